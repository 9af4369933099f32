package kafka

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// describeEvery is how often the brokers are asked for new partitions, and for their offsets.
	describeEvery = 2 * time.Second
	// retryAfter is the pause before what has failed is tried again.
	retryAfter = time.Second
)

// Source reads a node's share of every Kafka table that has a materialized view.
type Source struct {
	Meta  *meta.Client
	Board *Board
	Sink  Sink
}

// Kind has two jobs for each such table on every worker: one consumes unless the table is stopped, and one measures its lag.
// Both start anew when the table's definition or the set of workers changes.
func (src Source) Kind() jobs.Kind {
	return jobs.Kind{Wanted: src.wanted, FirstRetry: retryAfter, LongestRetry: retryAfter}
}

func (src Source) wanted(state jobs.State) (wanted []jobs.Job) {
	var tables []string
	for _, s := range shares(state) {
		tables = append(tables, s.def.Id)
		report := reporter{src.Board, s.def.Id, state.Node}
		meter := &lagMeter{meta: src.Meta, share: s, report: report}
		wanted = append(wanted, jobs.Job{ID: "lag/" + s.def.Id, Revision: s, Pass: meter.pass, Stopped: meter.stopped})
		if !s.def.Kafka.Stopped {
			c := consumer{meta: src.Meta, sink: src.Sink, share: s, report: report}
			wanted = append(wanted, jobs.Job{ID: "consume/" + s.def.Id, Revision: s, Pass: c.pass, Failed: c.failed, Stopped: c.stopped})
		}
	}
	// A table's measurements outlast its jobs, and the engine too, so that its lag does not dip while those start anew.
	// One more job therefore drops the measurements of the tables that the node no longer reads.
	slices.Sort(tables)
	return append(wanted, jobs.Job{ID: "prune", Revision: strings.Join(tables, " "), Pass: func(context.Context) (time.Duration, error) {
		src.Board.keepExtents(tables)
		return describeEvery, nil
	}})
}

// share is a node's place among the workers, for one definition of a table.
type share struct {
	def          *storev1.Table
	place, nodes int
}

// shares returns a node's share of each Kafka table that has a materialized view. A node that is no worker has none.
func shares(s jobs.State) (list []share) {
	workers := model.Workers(s.Placement)
	place := slices.IndexFunc(workers, func(m *storev1.Member) bool { return m.Id == s.Node })
	if place < 0 {
		return nil
	}
	for t := range s.Head.Unordered() {
		// A KafkaView runs none of the views that read its name, so its messages would be committed and stored nowhere.
		if model.KindOf(t.Def) == model.KafkaTable && !t.Def.Detached && len(s.Head.ViewsOf(t.Def)) > 0 {
			list = append(list, share{def: t.Def, place: place, nodes: len(workers)})
		}
	}
	return list
}

// mine deals partitions to nodes in turn, each table starting at another node, and returns this node's, dealt to its consumers.
func (s share) mine(partitions []partition, consumers int) [][]partition {
	first, dealt, n := jobs.Spread(s.def.Id, s.nodes), make([][]partition, consumers), 0
	for i, p := range partitions {
		if (first+i)%s.nodes == s.place {
			dealt[n%consumers] = append(dealt[n%consumers], p)
			n++
		}
	}
	return dealt[:min(n, consumers)]
}
