package kafka

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Message is a record of a topic.
type Message = kgo.Record

// Header is one of a message's.
type Header = kgo.RecordHeader

// Bad is the reasons why messages cannot be parsed.
type Bad map[*Message]string

// Span is consecutive messages of a partition.
type Span struct {
	Topic     string
	Partition int32
	// From is the offset in the catalog that they continue.
	From     int64
	Messages []*Message
}

// HasData tells a message from a tombstone and from the marker of a transaction.
func HasData(m *Message) bool { return len(m.Value) > 0 && !m.Attrs.IsControl() }

// sizeOf returns the bytes of a message's key, value and headers.
func sizeOf(m *Message) uint64 {
	size := len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += len(h.Key) + len(h.Value)
	}
	return uint64(size)
}

// AppendFacts appends, in RowBinary, a message's values for the columns of rules.KafkaVirtuals. problem is empty unless it is bad.
func AppendFacts(to []byte, m *Message, problem string) []byte {
	to = binary.LittleEndian.AppendUint64(appendBytes(to, m.Topic), uint64(m.Partition))
	to = appendBytes(binary.LittleEndian.AppendUint64(to, uint64(m.Offset)), m.Key)
	if millis := m.Timestamp.UnixMilli(); millis < 0 {
		to = append(to, 1, 1)
	} else {
		to = binary.LittleEndian.AppendUint32(append(to, 0), uint32(millis/1000))
		to = binary.LittleEndian.AppendUint64(append(to, 0), uint64(millis))
	}
	to = binary.AppendUvarint(to, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		to = appendBytes(to, h.Key)
	}
	to = binary.AppendUvarint(to, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		to = appendBytes(to, h.Value)
	}
	if problem == "" {
		return append(to, 0, 0)
	}
	return appendBytes(appendBytes(to, m.Value), problem)
}

// Sift finds bad messages by halving, and adds them to bad. parse says why some cannot be parsed together, or
// fails if it cannot tell. Sift stops before one more than most, and returns how many messages it has settled.
func Sift(messages []*Message, most int, bad Bad, parse func([]*Message) (problem string, err error)) (settled int, err error) {
	for size := len(messages); settled < len(messages); {
		next := messages[settled:min(len(messages), settled+size)]
		problem, err := parse(slices.DeleteFunc(slices.Clone(next), func(m *Message) bool { return !HasData(m) }))
		switch {
		case err != nil:
			return 0, err
		case problem == "":
			settled, size = settled+len(next), 2*len(next)
		case len(next) > 1:
			size = len(next) / 2
		default:
			if bad[next[0]] = problem; most == 0 {
				return settled, nil
			}
			settled, most = settled+1, most-1
		}
	}
	return settled, nil
}
