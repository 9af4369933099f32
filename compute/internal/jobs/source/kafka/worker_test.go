package kafka

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// polling returns a worker for two partitions, the second of which has these messages waiting.
func polling(t *testing.T, messages ...*Message) *worker {
	t.Parallel()
	broker, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(2, "t"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Close)
	w := &worker{report: reporter{Board: &Board{}}, queues: []*queue{{partition: partition{"t", 0}}, {partition: partition{"t", 1}}}}
	w.batchSize, w.flushEvery = len(messages), time.Second
	if w.client, err = kgo.NewClient(kgo.SeedBrokers(broker.ListenAddrs()...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ConsumeTopics("t")); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.client.Close)
	for _, m := range messages {
		m.Topic, m.Partition = "t", 1
	}
	if err := w.client.ProduceSync(t.Context(), messages...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	return w
}

// pollSome polls until the second partition has messages, and returns their size as the worker counted it.
func pollSome(t *testing.T, w *worker) uint64 {
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	for len(w.queues[1].messages) == 0 {
		if w.poll(ctx); ctx.Err() != nil {
			t.Fatal("nothing is fetched")
		}
	}
	return w.report.events[0].Bytes
}

func TestPausedPartitionThatIsDueDoesNotStarveTheOthers(t *testing.T) {
	w := polling(t, &Message{Value: []byte("v")})
	paused := w.queues[0]
	paused.messages = []*Message{{}}
	w.fail(paused, errors.New("bad"), 0)
	paused.retryAt = time.Now() // As it is whenever trying all paused partitions takes longer than their pause.
	pollSome(t, w)
}

func TestKeysAndHeadersCountTowardsABatch(t *testing.T) {
	w := polling(t, &Message{Key: []byte("key"), Value: []byte("v"), Headers: []Header{{Key: "h", Value: []byte("hv")}}})
	if size := pollSome(t, w); size != 7 {
		t.Errorf("counted %d bytes", size)
	}
}

func TestMessagesFromAfterACutAreNotTaken(t *testing.T) {
	w := polling(t, &Message{})
	fetch := func(p kgo.FetchPartition) kgo.Fetch {
		return kgo.Fetch{Topics: []kgo.FetchTopic{{Topic: "t", Partitions: []kgo.FetchPartition{p}}}}
	}
	w.take(kgo.Fetches{fetch(kgo.FetchPartition{Records: []*Message{{}}}), fetch(kgo.FetchPartition{Err: &kgo.ErrDataLoss{}})})
	if q := w.queues[0]; !q.final || len(q.messages) > 0 {
		t.Errorf("%d messages wait, with the fault %v", len(q.messages), q.fault)
	}
}
