package kafka

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cluster is one partition of topic t, which a table reads for group g.
type cluster struct {
	*kfake.Cluster
	*testing.T
	ctx    context.Context
	broker *Broker
}

func newCluster(t *testing.T, options ...kfake.Opt) cluster {
	t.Parallel()
	fake, err := kfake.NewCluster(append(options, kfake.NumBrokers(1), kfake.SeedTopics(1, "t"))...)
	check(t, err)
	t.Cleanup(fake.Close)
	broker, err := Dial(Config{Topics: []string{"t"}, Group: "g", connection: []kgo.Opt{kgo.SeedBrokers(fake.ListenAddrs()...)}})
	check(t, err)
	t.Cleanup(broker.Close)
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	return cluster{fake, t, ctx, broker}
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.ListenAddrs()...), kgo.DefaultProduceTopic("t"))...)
	check(c.T, err)
	c.Cleanup(client.Close)
	return client
}

func TestACutOverWaitsForMembersOfEitherProtocol(t *testing.T) {
	for name, options := range map[string][]kgo.Opt{"classic": nil, "consumer": {kgo.ServerSideBalancer()}} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			old := c.client(append(options, kgo.ConsumerGroup("g"), kgo.ConsumeTopics("t"))...)
			check(t, old.ProduceSync(c.ctx, &Message{}).FirstErr())
			check(t, old.PollFetches(c.ctx).Err())
			check(t, old.CommitUncommittedOffsets(c.ctx))
			if _, err := c.broker.adopt(c.ctx, []partition{{"t", 0}}); !strings.Contains(fmt.Sprint(err), "1 live members") {
				t.Errorf("got %v", err)
			}
			old.Close()
			if advances, err := c.broker.adopt(c.ctx, []partition{{"t", 0}}); err != nil || advances[0].To != 1 {
				t.Errorf("once it has left: %v (%v)", advances, err)
			}
		})
	}
}

func TestACutOverAsksAnOldBrokerForStableOffsets(t *testing.T) {
	c := newCluster(t, kfake.MaxVersions(kversion.V3_0_0()))
	stable := make(chan bool, 1)
	c.ControlKey(kmsg.OffsetFetch.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		c.DropControl()
		stable <- req.(*kmsg.OffsetFetchRequest).RequireStable
		return nil, nil, false
	})
	if _, err := c.broker.adopt(c.ctx, []partition{{"t", 0}}); err != nil || !<-stable {
		t.Errorf("it may miss a transaction's offsets (%v)", err)
	}
}

func TestSeekingToTheEndSkipsNoOpenTransaction(t *testing.T) {
	c := newCluster(t)
	check(t, c.client().ProduceSync(c.ctx, &Message{}).FirstErr())
	producer := c.client(kgo.TransactionalID("open"))
	check(t, producer.BeginTransaction())
	check(t, producer.ProduceSync(c.ctx, &Message{}).FirstErr())
	for want, to := range map[int64]Position{1: {}, 2: {Offset: new(int64(2))}} {
		if step, err := c.broker.Seek(c.ctx, to); err != nil || step.Moves[0].To != want {
			t.Errorf("got %v (%v), want offset %d", step, err, want)
		}
	}
}

func TestABatchThatIsTooLargeIsReported(t *testing.T) {
	for want, c := range map[string]struct {
		codec kgo.CompressionCodec
		limit kgo.Opt
	}{
		"a producer's batch may have up to 100 MiB": {kgo.NoCompression(), kgo.BrokerMaxReadBytes(10_000)},
		"SYSTEM SEEK CONSUME with OFFSET 1":         {kgo.GzipCompression(), kgo.MaxDecompressBatchBytes(10_000)},
	} {
		t.Run(want, func(t *testing.T) {
			k := newCluster(t)
			check(t, k.client(kgo.ProducerBatchCompression(c.codec)).ProduceSync(k.ctx, &Message{Value: make([]byte, 100_000)}).FirstErr())
			w := &worker{report: reporter{Board: &Board{}}, queues: []*queue{{partition: partition{"t", 0}}}}
			w.client, w.batchSize = k.client(c.limit, kgo.FetchMaxBytes(10_000), kgo.ConsumeTopics("t")), 1
			for w.faultOf(w.queues[0]) == nil && k.ctx.Err() == nil {
				w.poll(k.ctx)
			}
			if err := w.faultOf(w.queues[0]); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v", err)
			}
		})
	}
}
