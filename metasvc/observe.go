package metasvc

import (
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// meter counts a metad's work over all its terms.
type meter struct {
	edits    *prometheus.CounterVec
	duration prometheus.Histogram
}

// The values of the label outcome.
const committed, refused, failed = "committed", "refused", "failed"

func newMeter() *meter {
	m := &meter{
		edits: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metrics.Prefix + "commits_total", Help: "Edits of the catalog. One that failed may have been committed all the same.",
		}, []string{"outcome"}),
		duration: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: metrics.Prefix + "commit_duration_seconds", Help: "How long an edit waited for etcd.", Buckets: prometheus.ExponentialBuckets(0.001, 2, 14),
		}),
	}
	for _, outcome := range []string{committed, refused, failed} {
		m.edits.WithLabelValues(outcome)
	}
	return m
}

// edit counts one that has ended. outcome is nil if it is not known.
func (m *meter) edit(began time.Time, outcome *clusterv1.CommitResponse) {
	label := committed
	if outcome == nil {
		label = failed
	} else if outcome.GetRefused() != nil {
		label = refused
	}
	m.edits.WithLabelValues(label).Inc()
	m.duration.Observe(time.Since(began).Seconds())
}

func (s *service) collectors() []prometheus.Collector {
	return []prometheus.Collector{s.store.Meter, s.meter.edits, s.meter.duration, metrics.Reading(s.export)}
}

// export leaves the cluster's state to the leader, so that a sum over all metads counts it once.
func (s *service) export(sink metrics.Sink) {
	t, leads := s.route.Get().term, 0.0
	if t != nil && t.alive.Err() == nil {
		leads = 1
		t.export(sink)
	}
	sink.Gauge("metad_leader", "1 if this metad is the leader.", leads)
}

func (t *term) export(sink metrics.Sink) {
	v, p := t.version.Get(), t.view.Get().placement
	census := v.Census()
	sink.Gauge("catalog_version", "The catalog's version.", float64(v.Number))
	sink.Gauge("placement_epoch", "The placement's version, which each change of nodes or bucket maps raises.", float64(p.Epoch))
	sink.Gauge("archive_lag_seconds", "Age of the oldest commit that is not yet in S3. Commits stop at 4.", t.journal.Lag().Seconds())
	sink.Gauge("parts", "Parts in all tables.", float64(census.Parts))
	sink.Gauge("table_bytes", "Size of the parts in all tables.", float64(census.Bytes))
	sink.Gauge("most_parts_in_partition", "The most parts that any table has in one partition and bucket.", float64(census.Crowding))

	var losses float64
	t.inspect(func(r *roster.Roster) { losses = float64(r.Losses) })
	sink.Counter("nodes_lost_total", "Nodes that fell silent, or started again, without having left, under this leader.", losses)
	nodes := map[string]map[storev1.MemberState]float64{model.DefaultGroup: {}}
	for _, m := range p.Members {
		if nodes[model.Group(m)] == nil {
			nodes[model.Group(m)] = map[storev1.MemberState]float64{}
		}
		nodes[model.Group(m)][m.State]++
	}
	for group, counts := range nodes {
		for state := range nodeStates {
			name := strings.ToLower(strings.TrimPrefix(state.String(), "MEMBER_STATE_"))
			sink.Gauge("nodes", "Compute nodes in the cluster.", counts[state], "group", group, "state", name)
		}
	}
}
