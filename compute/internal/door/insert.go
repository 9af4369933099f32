package door

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) insert(ctx context.Context) error {
	q, err := c.Analyze(c.Statement)
	switch {
	case err != nil:
		return err
	case q.Target.Table == "": // A SELECT after all, in which the word INSERT stands somewhere.
		return c.read(ctx, c.Statement)
	case c.readOnly(), c.ReadOnlyGroup != "":
		return c.errReadOnly()
	case c.External != nil:
		return cherr.Unsupported("INSERT with external tables")
	case q.Target.Function && c.visit != nil:
		return command.ErrNotStageable()
	case q.Target.Function:
		return c.export(ctx, q)
	}
	table, err := c.Table(auth.Insert, q.Target.Database, q.Target.Table)
	if err != nil {
		return err
	}
	if c.visit != nil {
		return c.stageInsert(ctx, table)
	}
	header, err := c.fillShared(ctx, q, table)
	if err != nil {
		return err
	}
	return c.Reply(header, nil)
}

// export runs INSERT INTO FUNCTION. What it has written stays if it fails.
func (c *call) export(ctx context.Context, q *resolve.Query) error {
	return c.Runner.Run(ctx, c.Source, q, exec.Once, func(ctx context.Context, b *exec.Bound) error {
		c.NoteStart(q, b.Nodes)
		c.Hold.Narrow(c.Head, q.TableIDs()...)
		header, err := c.Writer.Export(ctx, c.Wire, c.insertRequest(b, ""))
		if err != nil {
			return err
		}
		c.NoteSummary(engine.SummaryOf(header))
		return c.Reply(header, nil)
	})
}

func (c *call) insertRequest(b *exec.Bound, table string) engine.Request {
	req := b.Request(table)
	req.Data = c.Data
	if b.Nodes > 1 {
		req.Params.Set("parallel_distributed_insert_select", "0") // The scratch table exists only here.
	}
	return req
}

// fill runs an INSERT for a table, and commits its parts and all that its materialized views write in one edit, after any other steps.
func (c *call) fill(ctx context.Context, s *resolve.Statement, table *meta.Table, first ...*storev1.Op) (http.Header, error) {
	ticket := c.Meta.Begin(c.Head)
	defer ticket.Close()
	made, err := c.produceSpread(ctx, ticket, s, table)
	if err != nil {
		return nil, err
	}
	var repeated bool
	if c.NoteSummary(engine.SummaryOf(made.Header)); len(first) > 0 {
		err = ticket.Commit(ctx, append(first, c.addOps(made)...)...)
	} else {
		repeated, err = c.commitOnce(ctx, ticket, made)
	}
	version := max(c.Head.Version, ticket.Committed)
	if repeated && err == nil {
		if ticket.Committed == 0 {
			made.Header = engine.Summary{}.Header()
			version, err = c.versionWithRepeats(ctx)
		}
		made.Header.Set(duplicateHeader, "1")
	}
	made.Header.Set(versionHeader, strconv.FormatUint(version, 10))
	return made.Header, err
}

// production is what an INSERT has uploaded, for each of these tables.
type production struct {
	defs []*storev1.Table
	scratch.Inserted
	// The comparison and the id let the tables know the insert by its rows.
	comparison
	id contentID
}

// produce runs an INSERT for a table and its materialized views, and uploads their parts. f has only its options.
func (c *call) produce(ctx context.Context, ticket *meta.Ticket, s *resolve.Statement, f *flow, table *meta.Table) (production, error) {
	if err := f.start(c, table); err != nil {
		return production{}, err
	}
	// Only a client's own statement is known by its rows, and not one that does a part of it or some other work.
	var compared comparison
	if s == c.Statement {
		compared = f.comparison(table.Def, s.Settings)
	}
	defs, buckets := f.defs(), uint64(1)
	for _, t := range f.tables {
		if err := c.awaitMerges(ctx, t); err != nil {
			return production{}, err
		}
		if len(t.Def.BucketKey) > 0 {
			buckets = max(buckets, uint64(t.Def.Buckets))
		}
	}
	if buckets > 1 {
		// Each of the user's partitions is one of the engine's for every bucket.
		const name = "max_partitions_per_insert_block"
		s = s.Force(name, strconv.FormatUint(min(s.Settings.Uint(name, 100), 1<<40)*buckets, 10))
	}
	q, err := c.Analyze(s)
	if err != nil {
		return production{}, err
	}
	mode := exec.Repeatable
	if q.Feeds = f.queries(); c.Consumed() {
		mode = exec.Once
	}
	if err := c.CheckUnwritten(q.Feeds...); err != nil {
		return production{}, err
	}
	var result scratch.Inserted
	hash := compared.any() && q.MayBeHashed()
	err = c.Runner.Run(ctx, c.Source, q, mode, func(ctx context.Context, b *exec.Bound) (err error) {
		c.NoteStart(q, b.Nodes)
		c.Hold.Fills(defs)
		c.Hold.Narrow(c.Head, q.TableIDs()...)
		result, err = c.Writer.Insert(ctx, ticket, defs, hash, c.Wire, func(databases []string) (engine.Request, error) {
			return c.insertRequest(b, sqltext.Name(databases[0], defs[0].Name)), f.connect(ctx, c.Engine, databases, b.Feeds)
		})
		return err
	})
	if err != nil {
		return production{}, err
	}
	deferred := s.Settings.Off("materialize_skip_indexes_on_insert") || s.Settings["exclude_materialize_skip_indexes_on_insert"] != ""
	for i, parts := range result.Parts {
		for _, p := range parts {
			p.Unindexed = deferred && len(schema.Indexes(defs[i].Schema)) > 0
		}
	}
	made := production{defs: defs, Inserted: result, comparison: compared}
	if hash {
		made.id = identify(c.comparedColumns(q, table.Def), result.Hashes)
	}
	return made, nil
}

// addOps returns a step for each table that has parts.
func (c *call) addOps(made production) (ops []*storev1.Op) {
	for i, def := range made.defs {
		add := &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, Parts: made.Parts[i]}
		if len(def.BucketKey) == 0 {
			add.FillBytes = &c.SplitMinBytes
		}
		if len(add.Parts) > 0 {
			ops = append(ops, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: add}})
		}
	}
	return ops
}

// commitParts adds parts to tables, after other steps. If an ALTER has rewritten one since they were made, or
// is just finishing, its parts get the same treatment first.
func (c *call) commitParts(ctx context.Context, ticket *meta.Ticket, made production, first ...*storev1.Op) error {
	for defs, parts := made.defs, made.Parts; ; {
		if refusal := ticket.Commit(ctx, slices.Concat(first, c.addOps(made))...); !meta.Outdated(refusal) || meta.Conflict(refusal) {
			return refusal
		} else if step := meta.RefusedStep(refusal); step >= 0 && step < len(first) && first[step].GetAlterTable() != nil {
			return refusal
		}
		head, err := c.Meta.Await(ctx, func(h *meta.Head) bool {
			return !slices.ContainsFunc(defs, func(def *storev1.Table) bool { return h.ByID(def.Id) != nil && model.Closed(h.ByID(def.Id).State) })
		})
		if err != nil {
			return err
		}
		for i, def := range defs {
			switch t := head.ByID(def.Id); {
			case len(parts[i]) == 0 && (i > 0 || t != nil):
			case t == nil:
				return cherr.New(cherr.UnknownTable, "Table %s.%s was dropped during the insert", def.Database, def.Name)
			case t.Def.FedFrom > def.SchemaVersion:
				return errors.Join(cherr.New(cherr.Aborted, "A materialized view was populated from %s.%s during the insert, which changed nothing and can be repeated", def.Database, def.Name), scope.ErrRace)
			default:
				if parts[i], err = c.Worker.Convert(ctx, c.Hold, ticket, t.Def, def.SchemaVersion, parts[i]); err != nil {
					return err
				}
				defs[i] = t.Def
			}
		}
	}
}

// awaitMerges delays an insert while a table's merges are behind, and refuses it once they are far behind.
func (c *call) awaitMerges(ctx context.Context, t *meta.Table) error {
	limit := func(name string, otherwise uint64) uint64 {
		return cmp.Or(c.Settings.Uint(name, 0), schema.Number(t.Def.Schema, name, otherwise), math.MaxInt64)
	}
	perPartition := uint64(1)
	if len(t.Def.BucketKey) > 0 {
		perPartition = uint64(t.Def.Buckets)
	}
	if total, _, _ := t.Totals(); total/perPartition >= limit("max_parts_in_total", 100_000) {
		return cherr.New(cherr.TooManyParts, "Too many parts (%d) in all partitions in total in table %s.%s", total, t.Def.Database, t.Def.Name)
	}
	delayAt, refuseAt := limit("parts_to_delay_insert", 1000), limit("parts_to_throw_insert", 3000)
	crowded := slices.DeleteFunc(slices.Clone(t.Buckets), func(b *clusterv1.BucketSummary) bool { return b.Parts < min(delayAt, refuseAt) })
	parts, err := c.Meta.Parts(ctx, t.Def.Id, crowded)
	switch most := model.Crowding(parts); {
	case err != nil:
		return err
	case most >= refuseAt:
		return cherr.New(cherr.TooManyParts, "Too many parts (%d) in one partition and bucket of table %s.%s. Merges are processing significantly slower than inserts",
			most, t.Def.Database, t.Def.Name)
	case most >= delayAt:
		longest := time.Duration(min(3600, schema.Number(t.Def.Schema, "max_delay_to_insert", 1))) * time.Second
		watched.Receive(ctx, time.After(time.Duration(float64(longest)*float64(most-delayAt+1)/float64(refuseAt-delayAt))))
	}
	return nil
}
