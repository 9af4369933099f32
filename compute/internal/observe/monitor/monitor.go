// Package monitor keeps a node's figures: their totals for Prometheus, and their last hours for system tables.
package monitor

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/net/metrics"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	sampleEvery = 10 * time.Second
	keptSamples = int(6 * time.Hour / sampleEvery)
	// readTimeout keeps a hung engine from hiding the node's other figures.
	readTimeout = 3 * time.Second
)

// Reading is a node's figures at one moment, apart from those of its statements.
type Reading struct {
	// Process counts from the start of the process, and Engine from that of the engine's run with the name Run.
	// Engine is nil if the engine does not answer.
	Process, Engine *clusterv1.Counts
	Run             string
	Levels          *clusterv1.Levels
}

// Monitor is safe for concurrent use.
type Monitor struct {
	node, group string
	read        func(context.Context) Reading
	log         *slog.Logger
	statements  statements

	// mu is held while reading, so that totals never go back.
	mu   sync.Mutex
	runs runs
	// samples are the oldest first. last has the totals at the end of the newest.
	samples []*clusterv1.Sample
	last    *clusterv1.Sample
}

// New returns a monitor that calls read for each sample and scrape.
func New(node, group string, read func(context.Context) Reading, log *slog.Logger) *Monitor {
	m := &Monitor{node: node, group: group, read: read, log: log, last: &clusterv1.Sample{UnixMillis: time.Now().UnixMilli()}}
	m.statements.init()
	return m
}

// Run takes samples until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	for ticker := time.Tick(sampleEvery); watched.Receive(ctx, ticker); {
		m.sample(ctx)
	}
}

func (m *Monitor) sample(ctx context.Context) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := m.totals(ctx)
	m.samples, m.last = append(m.samples[max(0, len(m.samples)+1-keptSamples):], since(m.last, now)), now
}

// History returns the samples asked for, and one more for the time since. The caller must not change them.
func (m *Monitor) History(ctx context.Context, req *clusterv1.HistoryRequest) []*clusterv1.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	list := slices.DeleteFunc(slices.Clone(m.samples), func(s *clusterv1.Sample) bool { return s.UnixMillis <= req.AfterUnixMillis })
	return append(list, since(m.last, m.totals(ctx)))
}

// Collectors export the totals.
func (m *Monitor) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.statements.durations, metrics.Reading(func(sink metrics.Sink) {
		m.mu.Lock()
		now := m.totals(context.Background())
		m.mu.Unlock()
		export(sink, now)
	})}
}

// totals returns a sample whose counts are from the start of the process. The caller holds mu.
func (m *Monitor) totals(ctx context.Context) *clusterv1.Sample {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	r := m.read(ctx)
	m.runs = m.runs.with(r.Run, r.Engine)
	return &clusterv1.Sample{
		Node: m.node, Group: m.group, UnixMillis: time.Now().UnixMilli(), Levels: r.Levels,
		Counts: Sum(r.Process, m.runs.ended, m.runs.current, m.statements.counts()),
	}
}

// runs carries counts over the restarts of the engine, each of which begins at zero.
type runs struct {
	name           string
	ended, current *clusterv1.Counts
}

func (r runs) with(name string, counts *clusterv1.Counts) runs {
	switch {
	case counts == nil:
		return r
	case name != r.name:
		return runs{name, Sum(r.ended, r.current), counts}
	}
	return runs{name, r.ended, counts}
}

// since turns totals into the sample that leads to them from earlier ones.
func since(earlier, totals *clusterv1.Sample) *clusterv1.Sample {
	s := proto.CloneOf(totals)
	s.Millis = max(0, totals.UnixMillis-earlier.UnixMillis)
	combine(s.Counts, earlier.Counts, func(now, then uint64) uint64 { return now - min(now, then) })
	return s
}
