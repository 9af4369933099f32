package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// batchBytes bounds a batch, apart from its last poll. Each message counts for messageBytes more than its size.
	batchBytes, messageBytes = 64 << 20, 200
	// pollMessages is the most that one poll takes.
	pollMessages = 10_000
	// faultLasts is longer than the client waits between two tries of a fetch.
	faultLasts = 15 * time.Second
	// A broker sends a producer's batch whole, whatever a fetch asks for. These bound it as sent, and decompressed.
	maxFetchedBytes, maxInflatedBytes = 100 << 20, 256 << 20
)

// Batch is messages to be committed at once.
type Batch struct {
	Table *storev1.Table
	Config
	// Group is the key of the offsets in the catalog.
	Group string
	Spans []Span
}

// Op returns the step that moves the batch's offsets.
func (b Batch) Op(advances []*storev1.CursorMove) *storev1.Op {
	return model.AdvanceStep(&storev1.AdvanceCursors{
		TableId: b.Table.Id, SchemaVersion: b.Table.SchemaVersion, Set: b.Group, Moves: advances,
	})
}

// Advances returns the moves past so many of each span's messages.
func (b Batch) Advances(taken []int) (advances []*storev1.CursorMove) {
	for i, s := range b.Spans {
		if taken[i] == 0 {
			continue
		}
		last := s.Messages[taken[i]-1]
		a := &storev1.CursorMove{Stream: s.Topic, Partition: s.Partition, From: new(s.From), To: last.Offset + 1}
		if last.LeaderEpoch >= 0 {
			a.Epoch = new(last.LeaderEpoch)
		}
		advances = append(advances, a)
	}
	return advances
}

// Outcome is what came of a batch.
type Outcome struct {
	// Taken is how many of each span's messages were committed.
	Taken []int
	Bad   Bad
	Rows  uint64
}

// Sink commits batches. After an error nothing is committed, unless its code says that this is unknown.
type Sink interface {
	Ingest(ctx context.Context, b Batch) (Outcome, error)
}

// queue is what has been fetched from a partition and not committed.
type queue struct {
	partition
	// start is where fetching begins.
	start     kgo.Offset
	next, end int64
	messages  []*Message
	// failure is why its first messages could not be committed. Nothing more is fetched until they are, after retryAt.
	failure error
	retryAt time.Time
	// limit is how many of them to try then.
	limit int
	// fault is the last error in fetching. One that is final needs an operator.
	fault error
	final bool
}

// newQueue starts at the catalog's offset, unless that says nothing about the topic with this id.
func newQueue(p partition, at *storev1.Cursor, topicID []byte) *queue {
	q := &queue{partition: p, next: at.Position, start: kgo.NewOffset().At(at.Position)}
	if at.Epoch != nil {
		q.start = q.start.WithEpoch(at.GetEpoch())
	}
	if at.Position < 0 {
		q.fault = errors.New("its offset is not known, since it was restored from the backup of a past version: use SYSTEM SEEK CONSUME")
	} else if isOfAnotherTopic(at, topicID) {
		q.fault = errors.New("the next messages are gone, because the topic was made anew: use SYSTEM SEEK CONSUME")
	}
	q.final = q.fault != nil
	return q
}

// worker fetches some of a node's partitions, and commits their messages in batches. kafka_num_consumers is how many a node runs.
type worker struct {
	Batch
	sink   Sink
	broker *Broker
	report reporter
	client *kgo.Client
	queues []*queue
	mirror chan []*storev1.CursorMove
	polled time.Time // when the last batch ended
	// fault is the last error in fetching that names no partition. It comes again for as long as it holds.
	fault   error
	faulted time.Time
}

// run polls and commits until that fails. It starts a mirror in mirrors, which ends once it has sent the last offsets.
func (w *worker) run(ctx context.Context, mirrors *sync.WaitGroup) (err error) {
	start := map[string]map[int32]kgo.Offset{}
	for _, q := range w.queues {
		if q.final {
			continue
		}
		if start[q.topic] == nil {
			start[q.topic] = map[int32]kgo.Offset{}
		}
		start[q.topic][q.number] = q.start
	}
	w.client, err = kgo.NewClient(append(slices.Clip(w.connection),
		kgo.ConsumePartitions(start), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.FetchMaxBytes(16<<20),
		kgo.BrokerMaxReadBytes(maxFetchedBytes), kgo.MaxDecompressBatchBytes(maxInflatedBytes))...)
	if err != nil {
		return err
	}
	defer w.client.Close()
	w.mirror = make(chan []*storev1.CursorMove, 1)
	defer close(w.mirror)
	mirrors.Go(func() { w.mirrorLoop(context.WithoutCancel(ctx)) })
	w.queueMirror()
	for err == nil {
		for _, q := range w.queues {
			w.report.state(q.partition, q.next, q.end, w.faultOf(q))
		}
		w.poll(ctx)
		if err = ctx.Err(); err == nil {
			err = w.flush(ctx)
		}
	}
	return err
}

// faultOf returns what keeps a partition from being read, if anything does.
func (w *worker) faultOf(q *queue) error {
	if time.Since(w.faulted) > faultLasts {
		w.fault = nil
	}
	return cmp.Or(q.failure, q.fault, w.fault)
}

// poll gathers messages until the batch is full or the flush interval has passed since the last. Messages
// have been waiting in the client while that one was committed.
func (w *worker) poll(ctx context.Context) {
	began, event := time.Now(), &clusterv1.Consumption{Event: "POLL"}
	deadline := began.Add(retryAfter)
	if slices.ContainsFunc(w.queues, func(q *queue) bool { return len(q.messages) > 0 && (q.failure == nil || q.retryAt.IsZero()) }) {
		return // The last batch left some. Those of a paused partition wait, or many such would leave no time to poll.
	}
	hasRoom := func() bool {
		return int(event.Messages) < w.batchSize && event.Bytes+event.Messages*messageBytes < batchBytes
	}
	for ctx.Err() == nil && time.Now().Before(deadline) && hasRoom() {
		polling, cancel := context.WithDeadline(ctx, deadline)
		fetches := w.client.PollRecords(polling, min(pollMessages, w.batchSize-int(event.Messages)))
		cancel()
		if event.Messages == 0 && fetches.NumRecords() > 0 {
			began = time.Now()
			deadline = began.Add(max(w.flushEvery/5, w.flushEvery-began.Sub(w.polled)))
		}
		w.take(fetches)
		fetches.EachRecord(func(m *Message) { event.Messages, event.Bytes = event.Messages+1, event.Bytes+sizeOf(m) })
	}
	if event.Messages > 0 {
		w.report.event(event, began)
		w.polled = time.Now()
	}
}

// take queues what has been fetched. It looks for losses first: the client goes on where a log was cut, and may
// list those messages before its report of the cut.
func (w *worker) take(fetches kgo.Fetches) {
	queues := make(map[partition]*queue, len(w.queues))
	for _, q := range w.queues {
		queues[q.partition] = q
	}
	each := func(do func(*queue, kgo.FetchPartition)) {
		fetches.EachPartition(func(p kgo.FetchTopicPartition) {
			if q := queues[partition{p.Topic, p.Partition}]; q != nil && !q.final {
				do(q, p.FetchPartition)
			}
		})
	}
	fetches.EachError(func(topic string, _ int32, err error) { // A reply that is too large is blamed on no partition.
		if topic == "" && !errors.Is(err, context.DeadlineExceeded) && !errors.Is(err, context.Canceled) {
			w.fault = fmt.Errorf("cannot fetch, and a producer's batch may have up to %d MiB: %w", maxFetchedBytes>>20, err)
			w.faulted = time.Now()
		}
	})
	each(func(q *queue, p kgo.FetchPartition) {
		if errors.Is(p.Err, kerr.OffsetOutOfRange) || errors.Is(p.Err, kerr.UnknownTopicID) || errors.As(p.Err, new(*kgo.ErrDataLoss)) {
			q.fault = fmt.Errorf("the next messages are gone, by retention or because the topic was cut or made anew: "+
				"use SYSTEM SEEK CONSUME (%w)", p.Err)
			q.final = true
			w.client.RemoveConsumePartitions(map[string][]int32{q.topic: {q.number}})
		}
	})
	each(func(q *queue, p kgo.FetchPartition) {
		q.messages, q.end, q.fault = append(q.messages, p.Records...), max(q.end, p.HighWatermark), p.Err
		if large, ok := errors.AsType[*kgo.ErrDecompressTooLarge](p.Err); ok {
			q.fault = fmt.Errorf("the batch at offset %d has more than %d MiB once decompressed: "+
				"to skip it, use SYSTEM SEEK CONSUME with OFFSET %d",
				large.Offset, maxInflatedBytes>>20, large.NextOffset)
		}
	})
}

// flush commits all partitions together. If that fails it tries each alone, so that one cannot hold up the rest.
func (w *worker) flush(ctx context.Context) error {
	var healthy, failing []*queue
	for _, q := range w.queues {
		if len(q.messages) > 0 && q.failure == nil {
			healthy = append(healthy, q)
		} else if len(q.messages) > 0 && !time.Now().Before(q.retryAt) {
			failing = append(failing, q)
		}
	}
	if len(healthy) < 2 {
		failing = append(healthy, failing...)
	} else if err := w.commit(ctx, healthy); mustRestart(ctx, err) {
		return err
	} else if err != nil {
		failing = append(healthy, failing...)
	}
	for _, q := range failing {
		if err := w.commit(ctx, []*queue{q}); mustRestart(ctx, err) {
			return err
		} else if err != nil {
			w.fail(q, err, len(q.tried())/2) // Halving finds the message at which a view throws, and commits those before it.
		}
	}
	return nil
}

// mustRestart reports whether, after an error, the catalog's offsets may not be those that the worker has.
func mustRestart(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || meta.Duplicate(err) || cherr.Has(err, cherr.UnknownStatusOfInsert))
}

// tried returns the messages for the next commit.
func (q *queue) tried() []*Message {
	if q.failure != nil {
		return q.messages[:q.limit]
	}
	return q.messages
}

// fail sets or clears a queue's failure. With fewer messages to try it is tried again at once.
func (w *worker) fail(q *queue, err error, fewer int) {
	q.failure, q.retryAt, q.limit = err, time.Time{}, max(1, fewer)
	if fewer == 0 {
		q.retryAt = time.Now().Add(retryAfter)
	}
	partitions := map[string][]int32{q.topic: {q.number}}
	if err != nil {
		w.client.PauseFetchPartitions(partitions)
	} else {
		w.client.ResumeFetchPartitions(partitions)
	}
}

func (w *worker) commit(ctx context.Context, queues []*queue) error {
	began, batch := time.Now(), w.Batch
	for _, q := range queues {
		batch.Spans = append(batch.Spans, Span{Topic: q.topic, Partition: q.number, From: q.next, Messages: q.tried()})
	}
	outcome, err := w.sink.Ingest(ctx, batch)
	if err != nil {
		return err
	}
	event := &clusterv1.Consumption{Event: "WRITE", Rows: outcome.Rows}
	for i, q := range queues {
		for _, m := range q.messages[:outcome.Taken[i]] {
			q.next, event.Messages, event.Bytes = m.Offset+1, event.Messages+1, event.Bytes+sizeOf(m)
			if problem := outcome.Bad[m]; problem != "" && w.Mode == Pause {
				w.report.event(&clusterv1.Consumption{
					Event: "EXCEPTION", Topic: q.topic, Partition: q.number, Next: m.Offset, Error: activity.Text("Skipped: " + problem),
				}, began)
			}
		}
		q.messages = slices.Clone(q.messages[outcome.Taken[i]:])
		if len(q.messages) > 0 && w.Mode == Pause && outcome.Bad[q.messages[0]] != "" {
			w.fail(q, fmt.Errorf("the message at offset %d is bad: %s", q.messages[0].Offset, outcome.Bad[q.messages[0]]), 0)
		} else if q.failure != nil {
			w.fail(q, nil, 0)
		}
	}
	if event.Messages > 0 {
		w.report.event(event, began)
		w.queueMirror()
	}
	return nil
}

// queueMirror has the latest offsets sent to the Kafka group, in place of any that are still waiting to be sent.
func (w *worker) queueMirror() {
	var offsets []*storev1.CursorMove
	for _, q := range w.queues {
		if !q.final {
			offsets = append(offsets, &storev1.CursorMove{Stream: q.topic, Partition: q.number, To: q.next})
		}
	}
	select {
	case <-w.mirror:
	default:
	}
	w.mirror <- offsets
}

func (w *worker) mirrorLoop(ctx context.Context) {
	for offsets := range w.mirror {
		if err := w.broker.Mirror(ctx, offsets); err != nil && !errors.Is(err, kgo.ErrClientClosed) {
			text := activity.Text("Cannot mirror the offsets to the group: " + err.Error())
			w.report.event(&clusterv1.Consumption{Event: "EXCEPTION", Error: text}, time.Now())
		}
	}
}
