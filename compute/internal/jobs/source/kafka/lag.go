package kafka

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// extent is the offsets [start, end) that a partition holds, and the next one to be committed.
type extent struct {
	start, next, end int64
	// unplaced says that next is no place in this partition: it is not known, or is that of an earlier topic of this name.
	unplaced bool
	// current says that the brokers gave start and end when they were last asked.
	current bool
}

// lag leaves out the messages that retention has taken. With no place in the partition, all that it holds are waiting.
func (e extent) lag() uint64 {
	if e.unplaced {
		return uint64(max(e.end-e.start, 0))
	}
	return uint64(max(e.end-max(e.next, e.start), 0))
}

// lagMeter is the job that measures a node's share of a table's partitions. It depends on no consumer, since lag matters
// most while nothing is fetched. Its passes never fail: the consumer is the one to report errors.
type lagMeter struct {
	meta   *meta.Client
	share  share
	report reporter

	// broker is nil until a pass has dialed it, with these logins.
	broker *Broker
	logins *kafkaconn.Logins
	// stored is the catalog's offsets, as last read.
	stored []*storev1.Cursor
}

func (m *lagMeter) pass(ctx context.Context) (time.Duration, error) {
	if m.measure(ctx) != nil {
		m.report.outdate()
	}
	return describeEvery, nil
}

func (m *lagMeter) measure(ctx context.Context) (err error) {
	if logins := currentLogins(); m.broker == nil || logins != m.logins {
		m.disconnect()
		m.logins = logins
		if m.broker, err = dialFor(m.share.def); err != nil {
			return err
		}
	}
	l, _, err := m.broker.describe(ctx)
	if err != nil {
		return err
	}
	if err := m.readOffsets(ctx, l.group); err != nil {
		return err
	}
	m.report.measured(m.broker.measure(ctx, l, slices.Concat(m.share.mine(l.partitions, 1)...), m.stored))
	return nil
}

// readOffsets brings stored up to date. While metad is away nothing is committed, so the last ones then stand.
func (m *lagMeter) readOffsets(ctx context.Context, group string) error {
	ctx, cancel := context.WithTimeout(ctx, describeEvery)
	defer cancel()
	stored, err := m.meta.Cursors(ctx, group)
	if err == nil {
		m.stored = stored
	} else if m.stored == nil {
		return err
	}
	return nil
}

func (m *lagMeter) stopped() {
	m.disconnect()
	m.report.outdate()
}

func (m *lagMeter) disconnect() {
	if m.broker != nil {
		m.broker.Close()
		m.broker = nil
	}
}

// measure returns each partition's extent. One that the catalog does not know is taken to start where adopt would start it.
func (b *Broker) measure(ctx context.Context, l layout, partitions []partition, stored []*storev1.Cursor) map[partition]extent {
	extents := map[partition]extent{}
	if len(partitions) == 0 {
		return extents
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	offsets := byPartition(stored)
	if slices.ContainsFunc(partitions, func(p partition) bool { return offsets[p] == nil }) {
		b.addFirstOffsets(ctx, partitions, offsets)
	}
	// A broker that fails leaves out only its own partitions.
	starts, _ := b.admin.ListStartOffsets(ctx, b.cfg.Topics...)
	ends, _ := b.admin.ListEndOffsets(ctx, b.cfg.Topics...)
	for _, p := range partitions {
		start, hasStart := starts.Lookup(p.topic, p.number)
		end, hasEnd := ends.Lookup(p.topic, p.number)
		at := offsets[p]
		e := extent{start: start.Offset, next: start.Offset, end: end.Offset}
		e.current = hasStart && hasEnd && start.Err == nil && end.Err == nil && at != nil
		if at != nil && at.Position != atFirstMessage {
			e.next, e.unplaced = at.Position, at.Position < 0 || isOfAnotherTopic(at, l.ids[p.topic])
		}
		extents[p] = e
	}
	return extents
}

// atFirstMessage stands for the offset of a partition that neither the catalog nor the group knows.
const atFirstMessage = -2

// addFirstOffsets adds the group's offsets for the partitions that have none. It adds nothing if the group cannot be asked.
func (b *Broker) addFirstOffsets(ctx context.Context, partitions []partition, offsets map[partition]*storev1.Cursor) {
	committed, err := b.groupOffsets(ctx)
	if err != nil {
		return
	}
	for _, p := range partitions {
		if offsets[p] != nil {
			continue
		}
		offsets[p] = &storev1.Cursor{Position: atFirstMessage}
		if at, found := committed.Lookup(p.topic, p.number); found && at.At >= 0 {
			offsets[p].Position = at.At
		}
	}
}

// isOfAnotherTopic reports whether an offset was committed in an earlier topic than the one with this id.
func isOfAnotherTopic(at *storev1.Cursor, topicID []byte) bool {
	return len(at.StreamId) > 0 && len(topicID) > 0 && !bytes.Equal(at.StreamId, topicID)
}
