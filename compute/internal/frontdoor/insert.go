package frontdoor

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/compact"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/query"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/write"
	"github.com/tidehouse/tidehouse/internal/rules"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) insert(ctx context.Context) error {
	q, err := statement.Analyze(c.Statement, c.source)
	switch {
	case err != nil:
		return err
	case q.Target.Table == "": // A SELECT after all, in which the word INSERT stands somewhere.
		return c.read(ctx, c.Statement)
	case c.ReadOnly || c.Settings.ReadOnly():
		return c.errReadOnly()
	case c.External != nil:
		return cherr.Unsupported("INSERT with external tables")
	}
	table, err := c.head.NeedTable(q.Target.Database, q.Target.Table)
	if err != nil {
		return err
	}
	if err := c.awaitMerges(ctx, table); err != nil {
		return err
	}
	header, err := c.fill(ctx, c.Statement, table.Def)
	if err != nil {
		return err
	}
	return c.Reply(header, nil)
}

// fill runs an INSERT for a table, and commits its parts in one edit after any other steps.
func (c *call) fill(ctx context.Context, s *statement.Statement, def *storev1.Table, first ...*storev1.Op) (http.Header, error) {
	if len(def.BucketKey) > 0 {
		// Each of the user's partitions is one of the engine's for every bucket.
		const name = "max_partitions_per_insert_block"
		s = s.Force(name, strconv.FormatUint(min(s.Settings.Uint(name, 100), 1<<40)*uint64(def.Buckets), 10))
	}
	q, err := statement.Analyze(s, c.source)
	if err != nil {
		return nil, err
	}
	mode := query.Repeatable
	if c.fed() {
		mode = query.Once
	}
	ticket := c.Meta.Begin(c.head)
	defer ticket.Close()
	var result write.Inserted
	err = c.Runner.Run(ctx, c.source, q, mode, func(ctx context.Context, b *query.Bound) (err error) {
		result, err = c.Writer.Insert(ctx, ticket, def, c.Wire, func(table string) engine.Request {
			sql, params := b.Request(table)
			params.Del("compress") // There is no result.
			if b.Nodes > 1 {
				params.Set("parallel_distributed_insert_select", "0") // The scratch table exists only here.
			}
			return engine.Request{SQL: sql, Params: params, Data: c.Data}
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	deferred := s.Settings.Off("materialize_skip_indexes_on_insert") || s.Settings["exclude_materialize_skip_indexes_on_insert"] != ""
	for _, p := range result.Parts {
		p.Unindexed = deferred && len(schema.Indexes(def.Schema)) > 0
	}
	switch {
	case len(first) > 0:
		err = ticket.Commit(ctx, append(first, c.addOp(def, result.Parts))...)
	case len(result.Parts) > 0:
		err = c.commitParts(ctx, ticket, def, result.Parts)
	}
	result.Header.Set(versionHeader, strconv.FormatUint(max(c.head.Version, ticket.Committed), 10))
	return result.Header, err
}

func (c *call) addOp(def *storev1.Table, parts []*storev1.Part) *storev1.Op {
	add := &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, Parts: parts}
	if len(def.BucketKey) == 0 {
		add.FillBytes = &c.Runner.SplitMinBytes
	}
	return &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: add}}
}

// commitParts adds parts to a table. If an ALTER has rewritten the table since they were made, or is just
// finishing, they get the same treatment first.
func (c *call) commitParts(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, parts []*storev1.Part) error {
	for {
		refusal := ticket.Commit(ctx, c.addOp(def, parts))
		if !meta.Outdated(refusal) {
			return refusal
		}
		head, err := c.Meta.Await(ctx, func(h *meta.Head) bool { return h.ByID(def.Id) == nil || !rules.Closed(h.ByID(def.Id).State) })
		if err != nil {
			return err
		}
		t := head.ByID(def.Id)
		if t == nil {
			return cherr.New(cherr.UnknownTable, "Table %s.%s was dropped during the insert", def.Database, def.Name)
		}
		if parts, err = c.Worker.Convert(ctx, c.hold, ticket, t.Def, def.SchemaVersion, parts); err != nil {
			return err
		}
		def = t.Def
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
	switch most := uint64(compact.Crowding(parts)); {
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
