package kafka

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// lookEvery is how often the node's own knowledge of tables and members is looked at.
	lookEvery = 100 * time.Millisecond
	// describeEvery is how often the brokers are asked for new partitions.
	describeEvery = 2 * time.Second
	// retryAfter is the pause before what has failed is tried again.
	retryAfter = time.Second
)

var errRepartitioned = errors.New("the topics' partitions have changed")

// Manager runs a node's share of every Kafka table that has a materialized view. Of one that is stopped, it only measures the lag.
type Manager struct {
	Node  string
	Meta  *meta.Client
	Board *Board
	Sink  Sink
}

// share is a node's place among the ready ones, for one definition of a table.
type share struct {
	def          *storev1.Table
	place, nodes int
}

// mine deals partitions to nodes in turn, each table starting at another, and a node's to its consumers.
func (s share) mine(partitions []partition, consumers int) [][]partition {
	first, dealt, n := int(crc32.ChecksumIEEE([]byte(s.def.Id))%uint32(s.nodes)), make([][]partition, consumers), 0
	for i, p := range partitions {
		if (first+i)%s.nodes == s.place {
			dealt[n%consumers], n = append(dealt[n%consumers], p), n+1
		}
	}
	return dealt[:min(n, consumers)]
}

// Run ends with ctx.
func (m *Manager) Run(ctx context.Context) {
	running := map[share]func(){}
	var defs []*storev1.Table
	var logins *kafkaconn.Logins
	for listed := uint64(0); watched.Receive(ctx, time.After(lookEvery)); {
		if head := m.Meta.Known(); head.Records.Version != listed {
			listed, defs = head.Records.Version, nil
			for _, t := range head.Tables() {
				if t.Def.Kafka != nil && len(head.ViewsOf(t.Def)) > 0 {
					defs = append(defs, t.Def)
				}
			}
		}
		ready := meta.Workers(m.Meta.Placement.Get())
		place := slices.IndexFunc(ready, func(member *storev1.Member) bool { return member.Id == m.Node })
		earlier := logins
		logins, _ = kafkaconn.CurrentLogins() // A table that needs one reports the error.
		for s, stop := range running {
			if logins != earlier || s.place != place || s.nodes != len(ready) || !slices.Contains(defs, s.def) {
				stop()
				delete(running, s)
			}
		}
		for _, def := range defs {
			if s := (share{def, place, len(ready)}); place >= 0 && running[s] == nil {
				running[s] = m.start(ctx, s)
			}
		}
		m.Board.keepExtents(func(table string) bool {
			return place >= 0 && slices.ContainsFunc(defs, func(def *storev1.Table) bool { return def.Id == table })
		})
	}
	for _, stop := range running {
		stop()
	}
}

func (m *Manager) start(ctx context.Context, s share) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	report := reporter{m.Board, s.def.Id, m.Node}
	var running sync.WaitGroup
	running.Go(func() { m.watchLag(ctx, s, report) })
	if !s.def.Kafka.Stopped {
		running.Go(func() { m.keepConsuming(ctx, s, report) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

func (m *Manager) keepConsuming(ctx context.Context, s share, report reporter) {
	defer report.clear(true)
	for ctx.Err() == nil {
		err := m.consume(ctx, s, report)
		report.clear(false)
		pause := lookEvery
		if ctx.Err() == nil && !errors.Is(err, errRepartitioned) && !meta.Duplicate(err) {
			report.state(partition{}, 0, 0, err)
			pause = retryAfter
		}
		watched.Receive(ctx, time.After(pause))
	}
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

// consume reads from the catalog's offsets on, until that has to begin anew.
func (m *Manager) consume(ctx context.Context, s share, report reporter) error {
	broker, err := dialFor(s.def)
	if err != nil {
		return err
	}
	defer broker.Close()
	l, missing, err := broker.describe(ctx)
	if err != nil {
		return err
	}
	dealt := s.mine(l.partitions, broker.cfg.consumers)
	offsets, err := m.offsets(ctx, s.def, broker, l, slices.Concat(dealt...))
	if err != nil {
		return err
	}
	g, ctx := errgroup.WithContext(ctx)
	for _, mine := range dealt {
		w := &worker{Batch: Batch{Table: s.def, Config: broker.cfg, Group: l.group}, sink: m.Sink, broker: broker, report: report}
		for _, p := range mine {
			w.queues = append(w.queues, newQueue(p, offsets[p], l.ids[p.topic]))
		}
		g.Go(func() error { return w.run(ctx) })
	}
	g.Go(func() error {
		for report.state(partition{}, 0, 0, missing); watched.Receive(ctx, time.After(describeEvery)); {
			now, missing, err := broker.describe(ctx)
			if err == nil && !reflect.DeepEqual(now, l) {
				return errRepartitioned
			}
			if ctx.Err() == nil {
				report.state(partition{}, 0, 0, errors.Join(err, missing))
			}
		}
		return nil
	})
	return g.Wait()
}

// offsets returns the catalog's, after committing the first ones of any partitions that have none.
func (m *Manager) offsets(ctx context.Context, def *storev1.Table, broker *Broker, l layout, partitions []partition) (map[partition]*storev1.Offset, error) {
	hold := m.Meta.Hold()
	defer hold.Release()
	stored, err := m.Meta.Offsets(ctx, l.group)
	offsets := map[partition]*storev1.Offset{}
	for _, o := range stored {
		offsets[partition{o.Topic, o.Partition}] = o
	}
	partitions = slices.DeleteFunc(partitions, func(p partition) bool { _, known := offsets[p]; return known })
	if err != nil || len(partitions) == 0 {
		return offsets, err
	}
	advances, err := broker.adopt(ctx, partitions)
	if err != nil {
		return nil, err
	}
	for _, a := range advances {
		a.TopicId = l.ids[a.Topic]
		offsets[partition{a.Topic, a.Partition}] = &storev1.Offset{Next: a.To}
	}
	head, err := m.Meta.Current(ctx)
	if err == nil {
		err = m.Meta.Commit(ctx, head, Batch{Table: def, Group: l.group}.Op(advances))
	}
	if err != nil {
		return nil, fmt.Errorf("cannot commit the first offsets: %w", err)
	}
	return offsets, nil
}
