// Package insert turns rows into committed parts, for a table and for all that its materialized views feed.
//
// Every insert takes two steps. Produce has the engine make the parts, and uploads them under a ticket; a crash after it leaves
// only packs that metad sweeps. Commit adds them to their tables in one edit, with whatever else must change at the same time, such
// as a source's position. Insert, Stage and Fill run both steps for statements. Background sources call the steps themselves.
package insert

import (
	"context"
	"io"
	"net/http"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Converter brings parts that were written under an earlier version of a table's definition up to def, and keeps their order.
type Converter interface {
	Convert(
		ctx context.Context, hold *meta.Hold, ticket *meta.Ticket, def *storev1.Table, written uint64, parts []*storev1.Part,
	) ([]*storev1.Part, error)
}

// Config is what a Pipeline works with. All fields are required.
type Config struct {
	// Node is this node's id.
	Node string
	// SplitMinBytes is the size from which a table, or the files of an insert, are shared among nodes.
	SplitMinBytes uint64

	Peers     *peers.Pool
	Functions *functions.Registry
	Engine    *engine.Engine
	Meta      *meta.Client
	Runner    *exec.Runner
	Writer    *scratch.Writer
	Converter Converter
	// Queued counts the statements that wait for a slot on this node.
	Queued func() int
}

// Pipeline runs the inserts of one node. It is safe for concurrent use.
type Pipeline struct {
	cfg     Config
	batcher *batcher
}

// New returns a pipeline, which the caller closes.
func New(cfg Config) *Pipeline {
	return &Pipeline{cfg: cfg, batcher: newBatcher(batchInterval, cfg.Queued)}
}

// Close cancels the batches that are waiting or being written, and returns once each has told its inserts the outcome.
func (p *Pipeline) Close() { p.batcher.close() }

// Input is one insert.
type Input struct {
	// Scope has the INSERT statement, and for whom and at which version it runs.
	scope.Scope
	// Table is the one that the statement names. The caller has checked the right to insert into it. It need not be committed yet.
	Table *meta.Table
	Rows  Rows
	// Client is set if the statement is just as a client sent it, and nil if we wrote it. Only a client's own insert is compared
	// with earlier ones by its rows, batched with others, or has its files shared among nodes.
	Client *Client
	// Consuming says that Table is a Kafka or Iceberg table, and that the rows come from its source. Nothing else may write to one.
	Consuming bool
}

// Rows says where an insert's rows come from. In its zero value, the statement itself selects them.
type Rows struct {
	// Data has the rows in the statement's format, or is nil. Only a *strings.Reader can be read more than once, and so be batched.
	Data io.Reader
	// Wire, if set, runs an insert without Data in place of the engine's HTTP interface.
	Wire engine.Wire
}

// fromClient reports whether the client sends the rows, so that the engine cannot be asked to run the insert a second time.
func (r Rows) fromClient() bool { return r.Data != nil || r.Wire != nil && r.Wire.Fed() }

// Client is who sent an insert.
type Client struct {
	Origin scope.Origin
	// Pass has the statement's slot on the node, which it gives up while it waits for a batch.
	Pass *admission.Pass
}

// Result is the outcome of a client's insert.
type Result struct {
	// Header is the engine's reply, which counts the rows that were read and written.
	Header http.Header
	// Version is one that has the rows. It is 0 if they are left to a transaction.
	Version uint64
	// Duplicate says that some or all of the rows were left out, because the insert repeats an earlier one.
	Duplicate bool
	// Nodes is how many nodes made the insert's parts, or 0 if just this one did.
	Nodes int
}

// Insert runs and commits a client's insert. A small one shares its parts and its commit with others that run at the same time.
// q is the analysis of its statement.
func (p *Pipeline) Insert(ctx context.Context, in Input, q *resolve.Query) (Result, error) {
	if data := batchableData(in); data != nil {
		return p.insertBatched(ctx, in, q, data)
	}
	return p.insertAlone(ctx, in)
}

// insertAlone gives an insert parts and a commit of its own.
func (p *Pipeline) insertAlone(ctx context.Context, in Input) (Result, error) {
	ticket := p.cfg.Meta.Begin(in.Head)
	defer ticket.Close()
	upload, err := p.produceSpread(ctx, ticket, in)
	if err != nil {
		return Result{}, err
	}
	in.NoteSummary(engine.SummaryOf(upload.header))
	duplicate, err := p.commitDeduplicated(ctx, ticket, in.Scope, upload)
	if err != nil {
		return Result{}, err
	}
	result := Result{Header: upload.header, Version: max(in.Head.Version, ticket.Committed), Duplicate: duplicate, Nodes: upload.nodes}
	if duplicate && ticket.Committed == 0 {
		result.Header, result.Nodes = engine.Summary{}.Header(), 0
		result.Version, err = p.currentVersion(ctx)
	}
	return result, err
}

// Transaction takes an insert's steps, and the packs of its ticket, in place of a commit.
type Transaction interface {
	Stage(ctx context.Context, ticket *meta.Ticket, steps ...*storev1.Op) error
}

// Stage uploads the parts of a client's insert, and leaves committing them to a transaction.
func (p *Pipeline) Stage(ctx context.Context, in Input, txn Transaction) (Result, error) {
	ticket := p.cfg.Meta.Begin(in.Head)
	defer ticket.Close()
	upload, err := p.produceSpread(ctx, ticket, in)
	if err != nil {
		return Result{}, err
	}
	in.NoteSummary(engine.SummaryOf(upload.header))
	if upload.hasParts() {
		err = txn.Stage(ctx, ticket, append(upload.deduplicationSteps(in.Settings), p.addSteps(upload)...)...)
	}
	return Result{Header: upload.header, Nodes: upload.nodes}, err
}

// Fill gives a new table or materialized view its first rows, in one edit after the steps that define it. Unlike Commit it
// returns every refusal, since those steps must then be worked out anew.
func (p *Pipeline) Fill(ctx context.Context, in Input, define ...*storev1.Op) error {
	ticket := p.cfg.Meta.Begin(in.Head)
	defer ticket.Close()
	upload, err := p.produce(ctx, ticket, in)
	if err != nil {
		return err
	}
	in.NoteSummary(engine.SummaryOf(upload.header))
	return ticket.Commit(ctx, slices.Concat(define, p.addSteps(upload))...)
}

// Export runs INSERT INTO FUNCTION, whose analysis is q. It commits nothing, and what it has written stays if it fails.
func (p *Pipeline) Export(ctx context.Context, s scope.Scope, q *resolve.Query, rows Rows) (Result, error) {
	var header http.Header
	err := p.cfg.Runner.RunHere(ctx, s.Source, q, func(ctx context.Context, b *exec.Bound) (err error) {
		s.NoteStart(q, b.Nodes)
		s.Hold.Narrow(s.Head, q.TableIDs()...)
		header, err = p.cfg.Writer.Send(ctx, rows.Wire, engineRequest(b, "", rows.Data))
		return err
	})
	if err != nil {
		return Result{}, err
	}
	s.NoteSummary(engine.SummaryOf(header))
	return Result{Header: header}, nil
}

// currentVersion returns the version to report for an insert that was dropped as a duplicate. The insert that it repeats may have
// committed after this one began, so the version at which this one began may lack the rows.
func (p *Pipeline) currentVersion(ctx context.Context) (uint64, error) {
	head, err := p.cfg.Meta.Current(ctx)
	if err != nil {
		return 0, err
	}
	return head.Version, nil
}
