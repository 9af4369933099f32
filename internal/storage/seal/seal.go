// Package seal wraps every stored record in a format version and a checksum.
//
// A sealed record is "TIDE", a big-endian uint16 format version, a big-endian CRC-32C, and a protobuf
// message. The checksum covers the message's type name too, so one kind of record never opens as another.
package seal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"google.golang.org/protobuf/proto"
)

const (
	magic      = "TIDE"
	headerSize = len(magic) + 2 + 4
)

var (
	// ErrCorrupt means that stored bytes are not what was written.
	ErrCorrupt = errors.New("corrupt data")
	// ErrNewer means that a later release wrote the record.
	ErrNewer = errors.New("written by a newer release of Tidehouse")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Checksum returns the CRC-32C of b.
func Checksum(b []byte) uint32 { return crc32.Checksum(b, castagnoli) }

// Marshal seals m in format 1, which every build reads.
func Marshal(m proto.Message) ([]byte, error) { return new(Format).Marshal(m) }

// Marshal seals m.
func (f *Format) Marshal(m proto.Message) ([]byte, error) {
	b, err := proto.MarshalOptions{Deterministic: true}.MarshalAppend(make([]byte, headerSize), m)
	if err != nil {
		return nil, fmt.Errorf("encode %s: %w", proto.MessageName(m).Name(), err)
	}
	copy(b, magic)
	binary.BigEndian.PutUint16(b[4:], uint16(f.Get()))
	binary.BigEndian.PutUint32(b[6:], sum(m, b))
	return b, nil
}

// Unmarshal opens a sealed record into m.
func Unmarshal(b []byte, m proto.Message) error {
	name := proto.MessageName(m).Name()
	if len(b) < headerSize || string(b[:4]) != magic {
		return fmt.Errorf("%w: not a sealed %s", ErrCorrupt, name)
	}
	if v := binary.BigEndian.Uint16(b[4:]); v > Newest {
		return fmt.Errorf("%s was %w: it has format %d, and this build reads up to %d", name, ErrNewer, v, Newest)
	}
	if binary.BigEndian.Uint32(b[6:]) != sum(m, b) {
		return fmt.Errorf("%w: %s fails its checksum", ErrCorrupt, name)
	}
	if err := proto.Unmarshal(b[headerSize:], m); err != nil {
		return fmt.Errorf("%w: %s: %w", ErrCorrupt, name, err)
	}
	return nil
}

func sum(m proto.Message, sealed []byte) uint32 {
	crc := Checksum([]byte(proto.MessageName(m)))
	crc = crc32.Update(crc, castagnoli, sealed[:6])
	return crc32.Update(crc, castagnoli, sealed[headerSize:])
}
