package insert

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// If the rows of an INSERT … SELECT are complete on each node, the plan has an Output, and each of those nodes makes parts of its own
// rows. This node has checked the grants and chosen the versions. The others get SQL that is ready for their engines.

// The engine's defaults for min_insert_block_size_rows and min_insert_block_size_bytes.
const defaultBlockRows, defaultBlockBytes = 1_048_449, 268_402_944

// writers returns the other nodes that make parts of their rows of b's Output. Without any, all rows must be gathered on this node.
func (p *Pipeline) writers(b *exec.Bound, graph *viewGraph, records *meta.Records) []*storev1.Member {
	if b.Output == nil || !seal.Exchanges.In(p.cfg.Meta.Format()) {
		return nil
	}
	if needsOneWriter(b.Query, graph.tables[0].Def, p.cfg.Functions.Deterministic) || graph.makesSnowflakeIDs(records) {
		return nil
	}
	others := slices.DeleteFunc(slices.Clone(b.Peers), func(m *storev1.Member) bool { return !slices.Contains(b.Output.Engines, m.Engine) })
	if slices.ContainsFunc(others, (*storev1.Member).GetReadOnly) {
		return nil
	}
	return others
}

// needsOneWriter reports whether several nodes that each inserted some rows of q into a table might store something else than one server.
func needsOneWriter(q *resolve.Query, table *storev1.Table, deterministic determinism) bool {
	list, plain := q.ColumnList()
	omitted := func(c *storev1.Column) bool {
		if list == "" {
			return c.DefaultKind == "MATERIALIZED" || c.DefaultKind == "EPHEMERAL"
		}
		return c.DefaultKind != "ALIAS" && (!plain || !slices.Contains(q.InsertedColumns(table), c.Name))
	}
	return fitsOneBlock(q) ||
		hasVaryingDefault(table, omitted, deterministic) || // One server gives all rows the same now().
		slices.ContainsFunc([]string{"limit", "offset", "additional_result_filter"}, q.Settings.On) ||
		slices.ContainsFunc(q.Feeds, func(f *resolve.Query) bool { return readsSystemTables(f) || readsVaryingDictionary(f, deterministic) })
}

// fitsOneBlock reports whether a query's tables are so small that one server would insert their rows as one block. Materialized views and
// engines that merge rows would then see them all at once, and they would make few parts.
func fitsOneBlock(q *resolve.Query) bool {
	blockRows := q.Settings.Uint("min_insert_block_size_rows", defaultBlockRows)
	blockBytes := q.Settings.Uint("min_insert_block_size_bytes", defaultBlockBytes)
	rows, bytes, known := sizeOfSources(q)
	return known && blockRows+blockBytes > 0 && (blockRows == 0 || rows < blockRows) && (blockBytes == 0 || bytes < blockBytes)
}

// sizeOfSources adds up the tables that a query reads, itself or through views. The size of an Iceberg table is not known.
func sizeOfSources(q *resolve.Query) (rows, bytes uint64, known bool) {
	for _, s := range q.Sources {
		var moreRows, moreBytes uint64
		known = s.Lake == nil
		if s.Table != nil {
			_, moreRows, moreBytes = s.Table.Totals()
		} else if s.Dictionary == nil && s.Inner != nil {
			moreRows, moreBytes, known = sizeOfSources(s.Inner)
		}
		if !known {
			return 0, 0, false
		}
		rows, bytes = rows+moreRows, bytes+moreBytes
	}
	return rows, bytes, true
}

// readsSystemTables reports whether a query reads any of those that are made on this node alone.
func readsSystemTables(q *resolve.Query) bool {
	return anyWithin(q, func(q *resolve.Query) bool { return len(q.System) > 0 })
}

// readsVaryingDictionary reports whether a query uses a dictionary that each node may have loaded with other rows.
func readsVaryingDictionary(q *resolve.Query, deterministic determinism) bool {
	varies := func(q *resolve.Query) bool { return q.Outside || !deterministic(q.SQL) }
	isVarying := func(s resolve.Source) bool {
		return s.Dictionary != nil && s.Inner != nil && anyWithin(s.Inner, varies)
	}
	return anyWithin(q, func(q *resolve.Query) bool { return slices.ContainsFunc(q.Sources, isVarying) })
}

// writeOutput has this node and others insert their rows of b's Output, and gives upload the parts of all.
func (p *Pipeline) writeOutput(
	ctx context.Context, ticket *meta.Ticket, in Input, b *exec.Bound, others []*storev1.Member, upload *Upload, ins *clusterv1.Insertion,
) error {
	share := newOutputShare(b, ins, in.Head.Version)
	whole := b.Request("")
	upload.parts, upload.header = make([][]*storev1.Part, len(ins.Tables)), engine.Summary{}.Header()
	own := func(ctx context.Context) error {
		if !slices.Contains(b.Output.Engines, p.cfg.Engine.ID()) {
			return nil
		}
		ids := url.Values{} // By its id, the statement's progress and memory are found in the engine.
		for _, name := range []string{"query_id", "replace_running_query"} {
			if whole.Params.Has(name) {
				ids[name] = whole.Params[name]
			}
		}
		return p.insertOutput(ctx, ticket, share, ids, in.Rows.Wire, upload)
	}
	requests := slices.Repeat([]*clusterv1.ProduceRequest{{Output: share}}, len(others))
	replies, err := p.produceWithPeers(ctx, ticket, own, others, requests)
	if err == nil {
		err = upload.appendShares(replies, whole.Earlier, in.Rows.Wire)
	}
	if err != nil {
		return err
	}
	sum := engine.SummaryOf(upload.header)
	return b.Spend(&clusterv1.Sent{ReadRows: sum.ReadRows - whole.Earlier.ReadRows, ReadBytes: sum.ReadBytes - whole.Earlier.ReadBytes})
}

// newOutputShare returns what each node is asked to do. base is the version of the statement's ticket.
func newOutputShare(b *exec.Bound, ins *clusterv1.Insertion, base uint64) *clusterv1.OutputShare {
	columns, _ := b.Query.ColumnList()
	rows, params := settings.Neutralize(columns+" SELECT * FROM "+sqltext.Name(b.Output.Database, b.Output.View), b.StepParams())
	maps.DeleteFunc(params, func(name string, _ []string) bool { return settings.Lookup(name).Is(settings.OfResult) })
	params.Set("parallel_distributed_insert_select", "0")
	share := &clusterv1.OutputShare{Insertion: ins, Rows: []byte(rows), Params: params.Encode(), Outside: b.Query.Outside, Base: base}
	if slices.ContainsFunc(b.Query.Feeds, (*resolve.Query).ReadsMore) {
		// Those that last for just this run are stages of the query itself.
		share.Snapshots = slices.DeleteFunc(slices.Clone(b.Local), (*clusterv1.Snapshot).GetOnce)
	}
	return share
}

// insertOutput makes and uploads the parts of this node's rows, under further params, and puts them in upload.
func (p *Pipeline) insertOutput(
	ctx context.Context, ticket *meta.Ticket, share *clusterv1.OutputShare, more url.Values, wire engine.Wire, upload *Upload,
) error {
	params, err := url.ParseQuery(share.Params)
	if err != nil {
		return err
	}
	maps.Copy(params, more)
	params.Set("database", engine.EmptyDatabase)
	request := func(table string) engine.Request {
		sql := "INSERT INTO " + table + " " + string(share.Rows)
		params.Set("max_query_size", strconv.Itoa(max(len(sql)+1024, resolve.DefaultMaxSize)))
		return engine.Request{SQL: sql, Params: params, Outside: share.Outside}
	}
	inserted, err := p.runInsertion(ctx, ticket, share.Insertion, engineInsert{request: request, wire: wire})
	if err == nil {
		upload.parts, upload.header = inserted.Parts, inserted.Header
	}
	return err
}

// ProduceOutput makes and uploads the parts for this node's rows of another's INSERT … SELECT. The other node has pinned the query's
// snapshots here, and commits the packs or deletes them. Its hold keeps them meanwhile, and the versions that are read.
func (p *Pipeline) ProduceOutput(ctx context.Context, share *clusterv1.OutputShare) (*clusterv1.ProduceResponse, error) {
	ticket := p.cfg.Meta.Begin(&meta.Head{Version: share.Base})
	defer ticket.Close()
	upload := &Upload{defs: share.Insertion.Tables}
	err := p.cfg.Runner.WithSnapshots(ctx, share.Snapshots, func() error { return p.insertOutput(ctx, ticket, share, nil, nil, upload) })
	if errors.Is(err, engine.ErrUnreachable) {
		err = errNodeFailed(p.cfg.Node, err.Error())
	}
	if err != nil {
		return nil, err
	}
	return upload.handOver(ctx, ticket)
}
