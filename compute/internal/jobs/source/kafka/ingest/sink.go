// Package ingest commits the messages of Kafka tables. It has the engine parse them, sets aside those that are bad, and runs the
// rest through the insert pipeline. Rows, dead letters and offsets go into one edit.
package ingest

import (
	"context"
	"math"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/kafka"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxBadInSpan is how many bad messages of a partition one batch takes. Each costs a few calls of the engine.
const maxBadInSpan = 200

// Sink is the kafka.Sink of a node. It is safe for concurrent use.
type Sink struct {
	Engine  *engine.Engine
	Meta    *meta.Client
	Runner  *exec.Runner
	Writer  *scratch.Writer
	DryRun  dryrun.Service
	Inserts *insert.Pipeline
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
}

// Ingest commits a batch of a Kafka table's messages: what its views make of them, their dead letters and their offsets.
func (k *Sink) Ingest(ctx context.Context, b kafka.Batch) (kafka.Outcome, error) {
	s, err := scope.Open(ctx, k.Meta, k.Resolver, &resolve.Statement{Caller: auth.Background(b.Table), Database: b.Table.Database})
	if err != nil {
		return kafka.Outcome{}, err
	}
	defer s.Hold.Release()
	maxBad := maxBadInSpan
	if b.Mode == kafka.Pause {
		maxBad = min(b.Skip, math.MaxInt32)
	}
	outcome, err := k.ingest(ctx, s, b, maxBad, func(taken []int) *storev1.Op { return b.Op(b.Advances(taken)) })
	return outcome, engine.UnmaskError(err, b.Table.Database)
}

// ingest commits each span of a batch as far as it has at most maxBad bad messages. consume returns the step that keeps so many
// messages of each span from being ingested again.
func (k *Sink) ingest(
	ctx context.Context, s scope.Scope, b kafka.Batch, maxBad int, consume func(taken []int) *storev1.Op,
) (kafka.Outcome, error) {
	table := s.Head.ByID(b.Table.Id)
	if table == nil || table.Def.Detached || len(s.Head.ViewsOf(table.Def)) == 0 {
		return kafka.Outcome{}, cherr.New(cherr.UnknownTable, "Table %s.%s is gone, or has no materialized view", b.Table.Database, b.Table.Name)
	}
	run := &ingestion{
		sink: k, scope: s, table: table, batch: b, consume: consume,
		parser:   parser{writer: k.Writer, def: table.Def, format: formatFor(s.Head, table.Def, b.Config), params: b.Params},
		selected: selectAll(b.Spans, maxBad),
	}
	err := run.commit(ctx)
	if b.Strict != nil && b.Mode == kafka.DeadLetters && cannotConvert(err) {
		if err = run.findUnconvertible(ctx); err == nil {
			err = run.commit(ctx)
		}
	}
	return kafka.Outcome{Taken: run.selected.taken, Bad: run.selected.bad, Rows: run.rows}, err
}
