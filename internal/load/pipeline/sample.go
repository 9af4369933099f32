package pipeline

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	sampleMessages = 1000
	sampleBytes    = 2 << 20
	brokerWait     = 10 * time.Second // for the offsets, and again for the messages
)

type sample struct {
	values  [][]byte
	resumes bool // the group has committed offsets in the topic
}

// excerpts returns the starts of the first few messages.
func (s sample) excerpts() (list []string) {
	const messages, bytes = 20, 2000
	for _, v := range s.values[:min(len(s.values), messages)] {
		list = append(list, strings.ToValidUTF8(string(v[:min(len(v), bytes)]), "\uFFFD"))
	}
	return list
}

// span is the offsets [from, to) of one partition.
type span struct{ from, to int64 }

// takeSample reads the newest committed messages of each partition. It joins no group and creates no topic.
func takeSample(ctx context.Context, req Request) (s sample, err error) {
	client, err := connect(req.Kafka)
	if err != nil {
		return s, err
	}
	defer client.Close()

	asking, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	admin := kadm.NewClient(client)
	spans, err := newest(asking, admin, req.Topic)
	if err == nil {
		s.resumes = hasOffsets(asking, admin, req)
		s.values, err = read(ctx, client, req.Topic, spans)
	}
	switch {
	case ctx.Err() != nil:
		return s, ctx.Err()
	case err != nil:
		return s, explain(err, req)
	case len(s.values) == 0:
		return s, fmt.Errorf("topic %s has no messages to infer columns from: produce a few, then try again", req.Topic)
	}
	return s, nil
}

// newest returns the newest offsets to read, dividing the sample among the partitions that hold messages.
func newest(ctx context.Context, admin *kadm.Client, topic string) (map[int32]span, error) {
	topics, err := admin.ListTopics(ctx, topic)
	if err != nil {
		return nil, err
	}
	if err := topics[topic].Err; err != nil {
		return nil, err
	}
	starts, err := admin.ListStartOffsets(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends, err := admin.ListCommittedOffsets(ctx, topic)
	if err := errors.Join(err, starts.Error(), ends.Error()); err != nil {
		return nil, err
	}
	spans := map[int32]span{}
	for partition, end := range ends[topic] {
		if start := starts[topic][partition]; start.Offset < end.Offset {
			spans[partition] = span{start.Offset, end.Offset}
		}
	}
	for partition, s := range spans {
		share := max(sampleMessages/len(spans), 10)
		spans[partition] = span{max(s.from, s.to-int64(share)), s.to}
	}
	return spans, nil
}

// hasOffsets reports whether the consumer group has committed offsets. It only decides a note, so a failure counts as no.
func hasOffsets(ctx context.Context, admin *kadm.Client, req Request) bool {
	offsets, _ := admin.FetchOffsets(ctx, req.Group)
	for _, o := range offsets[req.Topic] {
		if o.Err == nil && o.At > 0 {
			return true
		}
	}
	return false
}

// read skips empty messages, and settles for what has arrived when the brokers are slow.
func read(ctx context.Context, client *kgo.Client, topic string, spans map[int32]span) (values [][]byte, _ error) {
	ctx, cancel := context.WithTimeout(ctx, brokerWait)
	defer cancel()
	from := map[int32]kgo.Offset{}
	for partition, s := range spans {
		from[partition] = kgo.NewOffset().At(s.from)
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{topic: from})
	for size := 0; len(spans) > 0; {
		fetches := client.PollFetches(ctx)
		for r := range fetches.RecordsAll() {
			s, wanted := spans[r.Partition]
			if r.Offset >= s.to-1 {
				delete(spans, r.Partition)
			}
			if !wanted || r.Attrs.IsControl() || len(r.Value) == 0 {
				continue
			}
			values = append(values, r.Value)
			size += len(r.Value)
			if size >= sampleBytes {
				return values, nil
			}
		}
		if err := fetches.Err(); err != nil && len(values) == 0 {
			return nil, err
		} else if err != nil {
			break
		}
	}
	return values, nil
}
