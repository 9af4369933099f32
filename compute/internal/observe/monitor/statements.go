package monitor

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// The values of the label kind.
const selectKind, insertKind, otherKind = "select", "insert", "other"

// statements counts those that have ended. It has a lock of its own, so that none waits for a reading.
type statements struct {
	durations *prometheus.HistogramVec

	mu    sync.Mutex
	total clusterv1.Counts
}

func (s *statements) init() {
	s.durations = prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: metrics.Prefix + "statement_duration_seconds", Help: "How long clients' statements took, waiting included.",
		Buckets: []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300},
	}, []string{"kind"})
	for _, kind := range []string{selectKind, insertKind, otherKind} {
		s.durations.WithLabelValues(kind)
	}
}

func (s *statements) counts() *clusterv1.Counts {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Sum(&s.total)
}

// Ended counts a client's statement, and logs it without its text.
func (m *Monitor) Ended(q *clusterv1.Query) {
	kind, seconds := otherKind, float64(q.ElapsedMicros)/1e6
	switch activity.Kind(q.Text) {
	case "Select":
		kind = selectKind
	case "Insert":
		kind = insertKind
	}
	m.statements.durations.WithLabelValues(kind).Observe(seconds)
	m.statements.mu.Lock()
	count(&m.statements.total, kind, q)
	m.statements.mu.Unlock()
	level, message := slog.LevelDebug, "statement"
	if q.Slow {
		level, message = slog.LevelInfo, "slow statement"
	}
	m.log.LogAttrs(context.Background(), level, message, slog.String("query_id", q.Id), slog.String("user", q.User),
		slog.String("kind", kind), slog.Float64("seconds", seconds), slog.Int("code", int(q.ErrorCode)))
}

func count(c *clusterv1.Counts, kind string, q *clusterv1.Query) {
	ended, failed := &c.OtherStatements, &c.FailedOtherStatements
	switch kind {
	case selectKind:
		ended, failed = &c.Selects, &c.FailedSelects
		c.SelectMicroseconds += uint64(q.ElapsedMicros)
	case insertKind:
		ended, failed = &c.Inserts, &c.FailedInserts
	}
	if *ended++; q.ErrorCode != 0 {
		*failed++
	} else {
		c.InsertedRows, c.InsertedBytes = c.InsertedRows+q.WrittenRows, c.InsertedBytes+q.WrittenBytes
	}
	if q.Slow {
		c.SlowStatements++
	}
	if cherr.Code(q.ErrorCode) == cherr.TooManyQueries {
		c.RefusedStatements++
	}
}
