package insert

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Upload is the parts that an insert has put in S3, and that are not committed yet.
type Upload struct {
	// defs has the tables that the insert writes, as they were defined when their parts were made. The one that it names is first.
	defs []*storev1.Table
	// parts has those of each table, in the order that FINAL must see.
	parts [][]*storev1.Part
	// header is the engine's reply.
	header http.Header
	// nodes is how many nodes made its parts, or 0 if just this one did.
	nodes int
	// dedup says which of the tables remember the insert, and id is what they remember it by.
	dedup dedupPlan
	id    contentID
}

// Add has the parts of one more table committed with the insert's. They were uploaded under the same ticket.
func (u *Upload) Add(def *storev1.Table, parts []*storev1.Part) {
	u.defs = append(u.defs, def)
	u.parts = append(u.parts, parts)
}

func (u *Upload) hasParts() bool {
	return slices.ContainsFunc(u.parts, func(parts []*storev1.Part) bool { return len(parts) > 0 })
}

// Produce is produce for an insert that is not itself a client's statement, such as a source's rows, a batch, or a node's share of
// files. The door does not run it again, so it does without a node that fails while its query is spread.
func (p *Pipeline) Produce(ctx context.Context, ticket *meta.Ticket, in Input) (upload *Upload, err error) {
	err = exec.FailOver(func(attempt scope.Attempt) (err error) {
		in.Attempt = attempt
		upload, err = p.produce(ctx, ticket, in)
		return err
	})
	return upload, err
}

// produce runs an insert, for its table and all that materialized views feed from it, and uploads their parts.
func (p *Pipeline) produce(ctx context.Context, ticket *meta.Ticket, in Input) (*Upload, error) {
	graph, err := newViewGraph(ctx, in)
	if err != nil {
		return nil, err
	}
	for _, t := range graph.tables {
		if err := p.throttle(ctx, in.Settings, t); err != nil {
			return nil, err
		}
	}
	upload := &Upload{defs: graph.defs()}
	if in.Client != nil {
		upload.dedup = planDedup(graph, in.Table.Def, in.Settings)
	}
	s := withPartitionLimit(in.Statement, upload.defs)
	if !upload.dedup.any() { // A retry must be cut as the first try was, whatever has been inserted since.
		s = withBlockBytes(s, blockBytes(graph.tables, in.Settings, p.cfg.SplitMinBytes))
	}
	q, err := in.Analyze(ctx, s)
	if err != nil {
		return nil, err
	}
	q.Feeds = graph.queries()
	if err := in.CheckUnwritten(q.Feeds...); err != nil {
		return nil, err
	}
	mode := exec.Repeatable
	if in.Rows.fromClient() {
		mode = exec.Once
	}
	err = p.cfg.Runner.Try(ctx, in.Source, q, mode, in.Attempt, func(ctx context.Context, b *exec.Bound) error {
		in.NoteStart(q, b.Nodes)
		in.Hold.Fills(upload.defs)
		in.Hold.Narrow(in.Head, q.TableIDs()...)
		return p.write(ctx, ticket, in, b, upload, graph)
	})
	if err != nil {
		return nil, err
	}
	upload.markUnindexed(in.Settings)
	return upload, nil
}

// write has a bound INSERT run, on this node or on all that have its rows, and gives upload the parts.
func (p *Pipeline) write(ctx context.Context, ticket *meta.Ticket, in Input, b *exec.Bound, upload *Upload, graph *viewGraph) error {
	ins := newInsertion(graph, b.Feeds)
	hash := upload.dedup.any() && b.Query.MayBeHashed() // An insert's hashes depend on the order of all its rows.
	if others := p.writers(b, graph, in.Head.Records); len(others) > 0 && !hash {
		return p.writeOutput(ctx, ticket, in, b, others, upload, ins)
	}
	request := func(table string) engine.Request { return engineRequest(b, table, in.Rows.Data) }
	inserted, err := p.runInsertion(ctx, ticket, ins, engineInsert{request: request, hash: hash, wire: in.Rows.Wire})
	if err != nil {
		return err
	}
	upload.parts, upload.header = inserted.Parts, inserted.Header
	if hash {
		upload.id = newContentID(comparedColumns(b.Query, in.Table.Def, p.cfg.Functions.Deterministic), inserted.Hashes)
	}
	return nil
}

// engineRequest returns a bound INSERT as the engine takes it, with table in place of the one that it names.
func engineRequest(b *exec.Bound, table string, data io.Reader) engine.Request {
	req := b.Request(table)
	req.Data = data
	if b.Nodes > 1 {
		req.Params.Set("parallel_distributed_insert_select", "0") // The scratch table exists only on this node.
	}
	return req
}

// bucketsPerPartition returns into how many of the engine's partitions one of the user's is split.
func bucketsPerPartition(def *storev1.Table) uint64 {
	if len(def.BucketKey) == 0 {
		return 1
	}
	return uint64(def.Buckets)
}

// withPartitionLimit scales max_partitions_per_insert_block, so that it counts the user's partitions and not the engine's.
func withPartitionLimit(s *resolve.Statement, defs []*storev1.Table) *resolve.Statement {
	buckets := uint64(1)
	for _, def := range defs {
		buckets = max(buckets, bucketsPerPartition(def))
	}
	if buckets == 1 {
		return s
	}
	const name = "max_partitions_per_insert_block"
	return s.Force(name, strconv.FormatUint(min(s.Settings.Uint(name, 100), 1<<40)*buckets, 10))
}

// markUnindexed notes on the parts that the settings have left their skip indexes for a merge to build.
func (u *Upload) markUnindexed(asked settings.Values) {
	deferred := asked.Off("materialize_skip_indexes_on_insert") || asked["exclude_materialize_skip_indexes_on_insert"] != ""
	for i, parts := range u.parts {
		for _, part := range parts {
			part.Unindexed = deferred && len(schema.Indexes(u.defs[i].Schema)) > 0
		}
	}
}
