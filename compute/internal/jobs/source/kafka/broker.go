package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// askTimeout bounds a question to the brokers.
const askTimeout = 10 * time.Second

// partition is one of a topic's.
type partition struct {
	topic  string
	number int32
}

// Broker asks a Kafka cluster about a table's topics and group.
type Broker struct {
	cfg   Config
	admin *kadm.Client
}

// Dial returns a broker that connects when first used. The caller closes it.
func Dial(cfg Config) (*Broker, error) {
	client, err := kgo.NewClient(append(slices.Clip(cfg.connection), kgo.MetadataMinAge(100*time.Millisecond))...)
	if err != nil {
		return nil, err
	}
	return &Broker{cfg: cfg, admin: kadm.NewClient(client)}, nil
}

// Close ends the connections.
func (b *Broker) Close() { b.admin.Close() }

// layout is what the brokers have of a table's topics.
type layout struct {
	// group is the key of the offsets in the catalog.
	group      string
	partitions []partition
	// ids tell a topic from an earlier one of its name. Old brokers have none.
	ids map[string][]byte
}

// describe returns the topics that exist, and why any other does not.
func (b *Broker) describe(ctx context.Context) (l layout, missing, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	metadata, err := b.admin.Metadata(ctx, b.cfg.Topics...)
	if err != nil {
		return l, nil, fmt.Errorf("cannot ask the brokers for the topics: %w", err)
	}
	l.group, l.ids = metadata.Cluster+"/"+b.cfg.Group, map[string][]byte{}
	for _, name := range b.cfg.Topics {
		topic := metadata.Topics[name]
		if len(topic.Partitions) == 0 {
			missing = fmt.Errorf("topic %s: %w", name, cmp.Or(topic.Err, error(kerr.UnknownTopicOrPartition)))
		}
		if topic.ID != (kadm.TopicID{}) {
			l.ids[name] = topic.ID[:]
		}
		for _, number := range slices.Sorted(slices.Values(topic.Partitions.Numbers())) {
			l.partitions = append(l.partitions, partition{name, number})
		}
	}
	return l, missing, nil
}

// adopt returns where to begin in partitions that the catalog does not know: at the group's offset, or else at the first message.
func (b *Broker) adopt(ctx context.Context, partitions []partition) (advances []*storev1.CursorMove, err error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	if members, err := b.members(ctx); err != nil {
		return nil, fmt.Errorf("cannot describe group %s: %w", b.cfg.Group, err)
	} else if members > 0 {
		return nil, fmt.Errorf("group %s has %d live members: stop them, and reading will go on from their offsets", b.cfg.Group, members)
	}
	committed, err := b.groupOffsets(kadm.RequireStable(ctx)) // A transaction may be about to move them.
	if err != nil {
		return nil, err
	}
	starts, err := b.admin.ListStartOffsets(ctx, b.cfg.Topics...)
	for _, p := range partitions {
		start, ok := starts.Lookup(p.topic, p.number)
		if at, found := committed.Lookup(p.topic, p.number); found && at.At >= 0 {
			start.Offset = at.At
		} else if !ok || start.Err != nil {
			return nil, fmt.Errorf("cannot find the start of partition %d of %s: %w", p.number, p.topic,
				cmp.Or(start.Err, err, error(kerr.UnknownTopicOrPartition)))
		}
		advances = append(advances, &storev1.CursorMove{Stream: p.topic, Partition: p.number, To: start.Offset})
	}
	return advances, nil
}

// groupOffsets returns those that the group has committed in Kafka.
func (b *Broker) groupOffsets(ctx context.Context) (kadm.OffsetResponses, error) {
	committed, err := b.admin.FetchOffsets(ctx, b.cfg.Group)
	if err = cmp.Or(err, committed.Error()); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return nil, fmt.Errorf("cannot fetch the offsets of group %s: %w", b.cfg.Group, err)
	}
	return committed, nil
}

// members counts the group's. One that uses the consumer protocol of Kafka 4 looks absent to the classic request.
func (b *Broker) members(ctx context.Context) (int, error) {
	classic, err := b.admin.DescribeGroups(ctx, b.cfg.Group)
	if err = cmp.Or(err, classic[b.cfg.Group].Err); err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return 0, err
	}
	if members := len(classic[b.cfg.Group].Members); members > 0 {
		return members, nil
	}
	brokers, err := b.admin.ApiVersions(ctx)
	if !slices.ContainsFunc(brokers.Sorted(), func(v kadm.BrokerApiVersions) bool {
		_, knows := v.KeyMaxVersion(kmsg.ConsumerGroupDescribe.Int16())
		return knows
	}) {
		return 0, err
	}
	groups, err := b.admin.DescribeConsumerGroups(ctx, b.cfg.Group)
	if err = cmp.Or(err, groups[b.cfg.Group].Err); errors.Is(err, kerr.GroupIDNotFound) || errors.Is(err, kerr.UnsupportedVersion) {
		return 0, nil
	}
	return len(groups[b.cfg.Group].Members), err
}

// Mirror tells the group of committed offsets, for the tools that show its lag. Nothing depends on it.
func (b *Broker) Mirror(ctx context.Context, advances []*storev1.CursorMove) error {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	var offsets kadm.Offsets
	for _, a := range advances {
		offsets.Add(kadm.Offset{Topic: a.Stream, Partition: a.Partition, At: a.To, LeaderEpoch: -1})
	}
	return b.admin.CommitAllOffsets(ctx, b.cfg.Group, offsets)
}

// Position is where to seek: to an offset, or else to the first message at or after a time, or else to the end.
type Position struct {
	Offset *int64
	Time   *time.Time
	// Topic and Partition narrow it, if set.
	Topic     string
	Partition *int32
}

// Seek returns the step that moves the group to a position.
func (b *Broker) Seek(ctx context.Context, to Position) (*storev1.AdvanceCursors, error) {
	l, _, err := b.describe(ctx)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	starts, startsErr := b.admin.ListStartOffsets(ctx, b.cfg.Topics...)
	ends, err := b.admin.ListEndOffsets(ctx, b.cfg.Topics...)
	found := ends
	if to.Time != nil && err == nil {
		found, err = b.admin.ListOffsetsAfterMilli(ctx, to.Time.UnixMilli(), b.cfg.Topics...)
	} else if to.Offset == nil && err == nil { // What open transactions have written is yet to come.
		found, err = b.admin.ListCommittedOffsets(ctx, b.cfg.Topics...)
	}
	step := &storev1.AdvanceCursors{Set: l.group, Seek: true}
	for _, p := range l.partitions {
		if to.Topic != "" && to.Topic != p.topic || to.Partition != nil && *to.Partition != p.number {
			continue
		}
		start, end := starts[p.topic][p.number], ends[p.topic][p.number]
		at, ok := found.Lookup(p.topic, p.number)
		if err := cmp.Or(err, startsErr, start.Err, end.Err, at.Err); err != nil || !ok {
			return nil, fmt.Errorf("cannot list the offsets of partition %d of %s: %w", p.number, p.topic,
				cmp.Or(err, error(kerr.UnknownTopicOrPartition)))
		}
		if to.Offset != nil {
			at.Offset = *to.Offset
		}
		if at.Offset < start.Offset || at.Offset > end.Offset {
			return nil, fmt.Errorf("partition %d of %s has the offsets from %d to %d, not %d", p.number, p.topic, start.Offset, end.Offset,
				at.Offset)
		}
		step.Moves = append(step.Moves, &storev1.CursorMove{Stream: p.topic, Partition: p.number, To: at.Offset, StreamId: l.ids[p.topic]})
	}
	if len(step.Moves) == 0 {
		return nil, errors.New("the table reads no such partition")
	}
	return step, nil
}
