package insert

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// produceSpread is Produce, but gives other nodes some of the files of a client's insert from s3(), if that is certainly right.
func (p *Pipeline) produceSpread(ctx context.Context, ticket *meta.Ticket, in Input) (*Upload, error) {
	files := spreadableFiles(in)
	if files == nil {
		return p.produce(ctx, ticket, in)
	}
	self := p.cfg.Node
	others := slices.DeleteFunc(meta.ReadyInGroup(p.cfg.Meta.Placement.Get(), self), func(m *storev1.Member) bool {
		return m.ReadOnly || m.Id == self
	})
	var shares []Share
	if len(others) > 0 {
		shares = cutFiles(p.listFiles(ctx, in.Scope, files), 1+len(others), p.cfg.SplitMinBytes)
	}
	if len(shares) < 2 {
		return p.produce(ctx, ticket, in)
	}
	graph, err := newViewGraph(ctx, in)
	if err != nil {
		return nil, err
	}
	if graph.makesSnowflakeIDs(in.Head.Records) {
		return p.produce(ctx, ticket, in)
	}
	var upload *Upload
	own := func(ctx context.Context) (err error) {
		upload, err = p.Produce(ctx, ticket, shares[0].of(in, files))
		return err
	}
	var requests []*clusterv1.ProduceRequest
	for _, share := range shares[1:] {
		requests = append(requests, shareRequest(in, share))
	}
	replies, err := p.produceWithPeers(ctx, ticket, own, others, requests)
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		p.cfg.Engine.KillQuery(ctx, in.Params.Get("query_id"))
		return nil, err
	}
	in.Entry.Note(func(q *clusterv1.Query) { q.Nodes = uint32(len(shares)) })
	return upload, upload.appendShares(replies, engine.Summary{}, in.Rows.Wire)
}

// produceWithPeers calls own while the first of some other nodes each serve a request. If one fails, all are stopped. Either way, the
// ticket gets the packs of those that have replied.
func (p *Pipeline) produceWithPeers(
	ctx context.Context, ticket *meta.Ticket, own func(context.Context) error, nodes []*storev1.Member, requests []*clusterv1.ProduceRequest,
) ([]*clusterv1.ProduceResponse, error) {
	replies := make([]*clusterv1.ProduceResponse, len(requests))
	g, running := errgroup.WithContext(ctx)
	g.Go(func() error { return own(running) })
	for i, req := range requests {
		g.Go(func() (err error) {
			replies[i], err = p.askPeer(running, nodes[i], req)
			return err
		})
	}
	err := g.Wait()
	for _, reply := range replies {
		ticket.Adopt(reply.GetPacks())
	}
	return replies, err
}

// spreadableFiles returns the files of an insert whose form lets other nodes read some of them, or else nil.
func spreadableFiles(in Input) *resolve.FileInsert {
	if in.Client == nil || in.Rows.fromClient() || in.AsOf != "" || model.IsTemporary(in.Table.Def.Database) {
		return nil
	}
	return in.FileInsert()
}

// shareRequest asks another node for a share of files. That node reads the statement as the client sent it.
func shareRequest(in Input, share Share) *clusterv1.ProduceRequest {
	origin := in.Client.Origin
	params := maps.Clone(origin.Input.Params)
	params.Del("query_id")
	return &clusterv1.ProduceRequest{
		User: origin.User, AccountId: origin.AccountID, SessionParams: origin.SessionParams,
		Sql: []byte(origin.Input.SQL), Database: in.Database, Params: params.Encode(),
		FromPath: []byte(share.From), ToPath: []byte(share.To),
	}
}

// askPeer has another node make and upload some parts.
func (p *Pipeline) askPeer(ctx context.Context, node *storev1.Member, req *clusterv1.ProduceRequest) (*clusterv1.ProduceResponse, error) {
	peer, err := p.cfg.Peers.Client(node)
	if err != nil {
		return nil, err
	}
	reply, err := peer.Produce(ctx, req)
	if err != nil {
		return nil, errNodeFailed(node.Id, status.Convert(err).Message())
	}
	return reply, cherr.Decode(reply.Exception)
}

func errNodeFailed(node, reason string) error {
	return cherr.New(cherr.NetworkError, "Node %s failed during the insert, which changed nothing: %s", node, reason)
}

// ProduceShare makes and uploads the parts for a share of another node's insert from files. s has the statement as the client sent
// it. The other node commits the packs or deletes them. Its hold is from before this call, and so keeps them meanwhile.
func (p *Pipeline) ProduceShare(ctx context.Context, s scope.Scope, share Share) (*clusterv1.ProduceResponse, error) {
	q, err := s.Analyze(ctx, s.Statement)
	if err != nil {
		return nil, err
	}
	table, err := s.Table(auth.Insert, q.Target.Database, q.Target.Table)
	if err != nil {
		return nil, err
	}
	files := s.FileInsert()
	if files == nil {
		return nil, cherr.New(cherr.Aborted, "The user's settings changed as the insert began, which changed nothing and can be repeated")
	}
	ticket := p.cfg.Meta.Begin(s.Head)
	defer ticket.Close()
	upload, err := p.Produce(ctx, ticket, share.of(Input{Scope: s, Table: table}, files))
	if err != nil {
		return nil, err
	}
	return upload.handOver(ctx, ticket)
}

// handOver returns the reply that gives an upload, and the packs of its ticket, to the node that asked for it.
func (u *Upload) handOver(ctx context.Context, ticket *meta.Ticket) (*clusterv1.ProduceResponse, error) {
	if err := context.Cause(ctx); err != nil { // The other node would never hear of the packs.
		return nil, err
	}
	reply := &clusterv1.ProduceResponse{Packs: ticket.Packs(), Summary: u.header.Get(summaryHeader)}
	for i, def := range u.defs {
		reply.Tables = append(reply.Tables, &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, Parts: u.parts[i]})
	}
	ticket.Disown()
	return reply, nil
}

// summaryHeader has the engine's counts of rows and bytes.
const summaryHeader = "X-ClickHouse-Summary"

// appendShares adds other nodes' parts and counts, in the order of their shares. All must have seen the same tables and views.
// sum has any counts to add beside theirs. A client that has a wire is told of them all.
func (u *Upload) appendShares(replies []*clusterv1.ProduceResponse, sum engine.Summary, wire engine.Wire) error {
	sameTable := func(def *storev1.Table, t *storev1.AddParts) bool {
		return def.Id == t.TableId && def.SchemaVersion == t.SchemaVersion
	}
	for _, reply := range replies {
		if !slices.EqualFunc(u.defs, reply.Tables, sameTable) {
			const text = "A table changed as the insert began, which changed nothing and can be repeated"
			return errors.Join(cherr.New(cherr.Aborted, text), scope.ErrRace)
		}
		for i, t := range reply.Tables {
			u.parts[i] = append(u.parts[i], t.Parts...)
		}
		header := http.Header{}
		header.Set(summaryHeader, reply.Summary)
		sum = sum.Plus(engine.SummaryOf(header))
	}
	sum.AddTo(u.header)
	u.nodes = 1 + len(replies)
	if wire != nil {
		return wire.Report(sum)
	}
	return nil
}
