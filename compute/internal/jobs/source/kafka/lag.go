package kafka

import (
	"bytes"
	"context"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Lag returns how many messages of a partition are waiting, as far as its state tells.
func Lag(state *clusterv1.Consumption) uint64 {
	if state.Lag == nil && state.Next >= 0 {
		return uint64(state.End - state.Next)
	}
	return state.GetLag()
}

// ActiveLag is the lag of a partition that is being read, and else 0: more nodes would not move on one that is paused or stopped.
func ActiveLag(state *clusterv1.Consumption) uint64 {
	if state.Error != "" || state.Idle {
		return 0
	}
	return Lag(state)
}

// extent is the offsets [start, end) that a partition holds, and the next one to be committed.
type extent struct {
	start, next, end int64
	// adrift says that next is no place in this partition: it is not known, or is that of an earlier topic of this name.
	adrift bool
	// current says that the brokers gave start and end when they were last asked.
	current bool
}

// lag leaves out the messages that retention has taken. With no place in the partition, all that it holds are waiting.
func (e extent) lag() uint64 {
	if e.adrift {
		return uint64(max(e.end-e.start, 0))
	}
	return uint64(max(e.end-max(e.next, e.start), 0))
}

// watchLag measures a node's share of a table's partitions until ctx ends. It depends on no consumer, since lag matters
// most while nothing is fetched. The consumer is the one to report errors.
func (m *Manager) watchLag(ctx context.Context, s share, report reporter) {
	defer report.outdate()
	broker, err := dialFor(s.def)
	if err != nil {
		return
	}
	defer broker.Close()
	var stored []*storev1.Offset
	for again := true; again; again = watched.Receive(ctx, time.After(describeEvery)) {
		l, _, err := broker.describe(ctx)
		if err == nil {
			stored, err = m.storedOffsets(ctx, l.group, stored)
		}
		if err != nil {
			report.outdate()
			continue
		}
		report.measured(broker.measure(ctx, l, slices.Concat(s.mine(l.partitions, 1)...), stored))
	}
}

// storedOffsets returns the catalog's offsets. While metad is away nothing is committed, so the last ones then stand.
func (m *Manager) storedOffsets(ctx context.Context, group string, last []*storev1.Offset) ([]*storev1.Offset, error) {
	ctx, cancel := context.WithTimeout(ctx, describeEvery)
	defer cancel()
	stored, err := m.Meta.Offsets(ctx, group)
	if err != nil && last != nil {
		return last, nil
	}
	return stored, err
}

// measure returns each partition's extent. One that the catalog does not know is taken to start where adopt would start it.
func (b *Broker) measure(ctx context.Context, l layout, partitions []partition, stored []*storev1.Offset) map[partition]extent {
	extents := map[partition]extent{}
	if len(partitions) == 0 {
		return extents
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	offsets := map[partition]*storev1.Offset{}
	for _, o := range stored {
		offsets[partition{o.Topic, o.Partition}] = o
	}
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
		if at != nil && at.Next != atFirstMessage {
			e.next, e.adrift = at.Next, at.Next < 0 || isOfAnotherTopic(at, l.ids[p.topic])
		}
		extents[p] = e
	}
	return extents
}

// atFirstMessage stands for the offset of a partition that neither the catalog nor the group knows.
const atFirstMessage = -2

// addFirstOffsets adds the group's offsets for the partitions that have none. It adds nothing if the group cannot be asked.
func (b *Broker) addFirstOffsets(ctx context.Context, partitions []partition, offsets map[partition]*storev1.Offset) {
	committed, err := b.groupOffsets(ctx)
	if err != nil {
		return
	}
	for _, p := range partitions {
		if offsets[p] != nil {
			continue
		}
		offsets[p] = &storev1.Offset{Next: atFirstMessage}
		if at, found := committed.Lookup(p.topic, p.number); found && at.At >= 0 {
			offsets[p].Next = at.At
		}
	}
}

// isOfAnotherTopic reports whether an offset was committed in an earlier topic than the one with this id.
func isOfAnotherTopic(at *storev1.Offset, topicID []byte) bool {
	return len(at.TopicId) > 0 && len(topicID) > 0 && !bytes.Equal(at.TopicId, topicID)
}
