package insert

import (
	"context"
	"net/url"
	"sync"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// stagingTable is where the rows of a batch gather in the engine. It has the defaults and constraints of the inserts' own table,
// so that each insert meets its own errors.
type stagingTable struct {
	name string
	drop func()
	// numbered is set if tables compare the inserts with earlier ones. It keeps the rows of each member apart, by its index.
	numbered *scratch.BatchTable
	// spoiled says that the table may hold rows of an insert that has failed.
	spoiled atomic.Bool

	mu sync.Mutex // not needed once the batch commits, since no insert enters then
	// members is kept only with numbered.
	members members
}

// enter adds a member, and returns its index.
func (t *stagingTable) enter(m *member) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.members = append(t.members, m)
	return len(t.members) - 1
}

// newBatch returns a batch for inserts that are like its first. params are those that they have in common.
func (p *Pipeline) newBatch(ctx context.Context, first Input, params url.Values) *batch {
	staging := sync.OnceValue(func() *stagingTable { return p.newStagingTable(ctx, first) })
	return &batch{staging: staging, commit: func(ctx context.Context) batchOutcome {
		table := staging()
		if table == nil {
			return batchOutcome{dissolved: true}
		}
		defer table.drop()
		if table.spoiled.Load() {
			return batchOutcome{dissolved: true}
		}
		s := &resolve.Statement{Database: first.Database, Caller: first.Caller, Params: params, Settings: first.Settings}
		s = s.WithParam("insert_allow_materialized_columns", "1").WithParam("max_threads", "1")
		return p.commitBatch(ctx, first.With(s.WithSQL(selectStaged(first.Table.Def, table.name))), first.Table.Def, table)
	}}
}

// newStagingTable returns nil if inserts like this one cannot share a batch. It does so after an error too, which each of them
// will then meet and report by itself.
func (p *Pipeline) newStagingTable(ctx context.Context, in Input) *stagingTable {
	def := in.Table.Def
	plan, err := p.batchPlanOf(ctx, in)
	if err != nil || plan.unsafe {
		return nil
	}
	if plan.dedup.any() {
		if in.Settings.On("insert_allow_materialized_columns") {
			return nil // An insert would then have to give the column that numbers it.
		}
		numbered, err := p.cfg.Writer.NewBatchTable(ctx, def)
		if err != nil {
			return nil
		}
		return &stagingTable{name: numbered.Name(), drop: numbered.Drop, numbered: numbered}
	}
	database, drop, err := p.cfg.Engine.NewScratch(ctx)
	name := sqltext.Name(database, def.Name)
	if err == nil {
		err = p.cfg.Engine.Exec(ctx, "CREATE TABLE "+name+" "+schema.CheckedColumns(def)+" ENGINE = Memory")
	}
	if err != nil {
		drop()
		return nil
	}
	return &stagingTable{name: name, drop: drop}
}

func (p *Pipeline) batchPlanOf(ctx context.Context, in Input) (batchPlan, error) {
	graph, err := newViewGraph(ctx, in)
	if err != nil {
		return batchPlan{}, err
	}
	return planBatch(graph, in.Table.Def, in.Settings, p.cfg.Functions.Deterministic), nil
}

// selectStaged returns the INSERT that copies a staging table's rows into their own table.
func selectStaged(def *storev1.Table, staging string) string {
	stored := schema.NameList(scratch.StoredColumns(def))
	return "INSERT INTO " + sqltext.Name(def.Name) + " (" + stored + ") SELECT " + stored + " FROM " + staging
}

// commitBatch runs the statement of s, which selects from a staging table that was made for def. It does so at the current version,
// since the one of s may be older than that of a later insert in the batch.
func (p *Pipeline) commitBatch(ctx context.Context, s scope.Scope, def *storev1.Table, staging *stagingTable) batchOutcome {
	s, err := scope.Open(ctx, p.cfg.Meta, s.Resolver, s.Statement)
	if err != nil {
		return failedBatch(err, def.Database)
	}
	defer s.Hold.Release()
	in := Input{Scope: s, Table: s.Head.ByID(def.Id)}
	if in.Table == nil || in.Table.Def.SchemaVersion != def.SchemaVersion {
		return batchOutcome{dissolved: true}
	}
	plan, err := p.batchPlanOf(ctx, in)
	if err != nil {
		return failedBatch(err, def.Database)
	}
	// A table behind a view may have begun to compare inserts since the staging table was made.
	if plan.unsafe || plan.dedup.any() && staging.numbered == nil {
		return batchOutcome{dissolved: true}
	}
	var result Result
	if staging.numbered == nil {
		result, err = p.insertAlone(ctx, in)
	} else {
		result.Version, err = p.commitMembers(ctx, in, plan, staging)
	}
	if err != nil {
		return failedBatch(err, def.Database)
	}
	return batchOutcome{version: result.Version}
}

// failedBatch returns the outcome of a batch whose commit failed. Most errors may be the fault of one insert's rows, which must not
// fail the others. After an unknown outcome, though, no insert may run again.
func failedBatch(err error, database string) batchOutcome {
	if cherr.Has(err, cherr.UnknownStatusOfInsert, cherr.S3Error, cherr.TooManyParts, cherr.NetworkError) {
		return batchOutcome{err: engine.UnmaskError(err, database)}
	}
	return batchOutcome{dissolved: true}
}

// commitMembers commits the members that repeat no earlier insert, and returns a version that has the rows of all but those that
// must run alone. Each refusal by metad takes some members out, and the parts are then made anew without their rows.
func (p *Pipeline) commitMembers(ctx context.Context, in Input, plan batchPlan, staging *stagingTable) (version uint64, err error) {
	members := staging.members
	hashes, err := staging.numbered.Hashes(ctx, len(members))
	if err != nil {
		return 0, err
	}
	members.identify(hashes)
	if plan.cancels {
		in.Statement = in.Force("optimize_on_insert", "0")
	}
	upload := &Upload{}
	for {
		ids, where := members.included()
		if len(ids) == 0 {
			break
		}
		try := in
		try.Statement = in.WithSQL(in.SQL + where)
		upload, version, err = p.commitIncluded(ctx, try, plan.dedup, ids)
		if err == nil {
			break
		}
		repeats := meta.RepeatsOf(err)
		if repeats == nil {
			return 0, err
		}
		members.withdraw(upload, repeats)
	}
	members.settleCopies(upload)
	if version == 0 {
		return p.currentVersion(ctx)
	}
	return version, nil
}

// commitIncluded makes and commits the parts of the members with these ids. The version is 0 if nothing was committed.
func (p *Pipeline) commitIncluded(ctx context.Context, in Input, dedup dedupPlan, ids []contentID) (_ *Upload, version uint64, _ error) {
	ticket := p.cfg.Meta.Begin(in.Head)
	defer ticket.Close()
	upload, err := p.Produce(ctx, ticket, in)
	if err != nil {
		return nil, 0, err
	}
	upload.dedup = dedup
	if upload.hasParts() {
		err = p.Commit(ctx, ticket, in.Scope, upload, upload.contentSteps(ids...)...)
	}
	return upload, ticket.Committed, err
}
