package kafka

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// loginsEvery is how often the node's logins are compared with those that a consumer has connected with.
const loginsEvery = 100 * time.Millisecond

// consumer is the job that reads one node's share of a table.
type consumer struct {
	meta   *meta.Client
	sink   Sink
	share  share
	report reporter
}

// pass reads from the catalog's offsets on, until it fails or until the partitions or the node's logins change.
func (c consumer) pass(ctx context.Context) (time.Duration, error) {
	defer c.report.clear(false)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	ctx, restart := context.WithCancel(ctx)
	defer restart()
	logins := currentLogins()
	watcher.Go(func() {
		for watched.Receive(ctx, time.After(loginsEvery)) {
			if currentLogins() != logins {
				restart()
			}
		}
	})
	if err := c.consume(ctx, restart); ctx.Err() == nil {
		return 0, err
	}
	return 0, nil
}

func (c consumer) failed(_ context.Context, f jobs.Failure) { c.report.state(partition{}, 0, 0, f.Err) }

func (c consumer) stopped() { c.report.clear(true) }

// currentLogins returns a pointer that changes with the node's file of logins. A table that needs one reports any error in dialing.
func currentLogins() *kafkaconn.Logins {
	logins, _ := kafkaconn.CurrentLogins()
	return logins
}

// dialFor returns the broker of a table's settings. The caller closes it.
func dialFor(def *storev1.Table) (*Broker, error) {
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return nil, err
	}
	cfg, err := ReadConfig(def.Kafka.Settings)
	if err != nil {
		return nil, err
	}
	return Dial(cfg)
}

// consume runs the share's workers until one fails or ctx ends. It calls restart if the topics' partitions change.
func (c consumer) consume(ctx context.Context, restart func()) error {
	broker, err := dialFor(c.share.def)
	if err != nil {
		return err
	}
	var mirrors sync.WaitGroup
	defer mirrors.Wait()
	defer broker.Close() // First, which ends any request that a mirror is waiting for.
	l, missing, err := broker.describe(ctx)
	if err != nil {
		return err
	}
	dealt := c.share.mine(l.partitions, broker.cfg.consumers)
	offsets, err := c.offsets(ctx, broker, l, slices.Concat(dealt...))
	if err != nil {
		return err
	}
	c.report.state(partition{}, 0, 0, missing)
	g, ctx := errgroup.WithContext(ctx)
	for _, mine := range dealt {
		w := &worker{Batch: Batch{Table: c.share.def, Config: broker.cfg, Group: l.group}, sink: c.sink, broker: broker, report: c.report}
		for _, p := range mine {
			w.queues = append(w.queues, newQueue(p, offsets[p], l.ids[p.topic]))
		}
		g.Go(func() error { return w.run(ctx, &mirrors) })
	}
	g.Go(func() error {
		if c.awaitNewLayout(ctx, broker, l) {
			restart()
		}
		return nil
	})
	return g.Wait()
}

// awaitNewLayout reports true once the brokers describe other partitions than l, or false once ctx ends.
func (c consumer) awaitNewLayout(ctx context.Context, broker *Broker, l layout) bool {
	for watched.Receive(ctx, time.After(describeEvery)) {
		now, missing, err := broker.describe(ctx)
		if err == nil && !reflect.DeepEqual(now, l) {
			return true
		}
		if ctx.Err() == nil {
			c.report.state(partition{}, 0, 0, errors.Join(err, missing))
		}
	}
	return false
}

// offsets returns the catalog's offsets, after committing the first ones of any partitions that have none.
func (c consumer) offsets(ctx context.Context, broker *Broker, l layout, partitions []partition) (map[partition]*storev1.Cursor, error) {
	defer c.meta.Hold().Release()
	stored, err := c.meta.Cursors(ctx, l.group)
	if err != nil {
		return nil, err
	}
	offsets := byPartition(stored)
	partitions = slices.DeleteFunc(partitions, func(p partition) bool { return offsets[p] != nil })
	if len(partitions) == 0 {
		return offsets, nil
	}
	advances, err := broker.adopt(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for _, a := range advances {
		a.StreamId = l.ids[a.Stream]
		offsets[partition{a.Stream, a.Partition}] = &storev1.Cursor{Position: a.To}
	}
	head, err := c.meta.Current(ctx)
	if err == nil {
		err = c.meta.Commit(ctx, head, Batch{Table: c.share.def, Group: l.group}.Op(advances))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot commit the first offsets: %w", err)
	}
	return offsets, nil
}

func byPartition(stored []*storev1.Cursor) map[partition]*storev1.Cursor {
	offsets := make(map[partition]*storev1.Cursor, len(stored))
	for _, o := range stored {
		offsets[partition{o.Stream, o.Partition}] = o
	}
	return offsets
}
