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
	var upload *Upload
	replies := make([]*clusterv1.ProduceResponse, len(shares)-1)
	g, running := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		upload, err = p.Produce(running, ticket, shares[0].of(in, files))
		return err
	})
	for i, share := range shares[1:] {
		g.Go(func() (err error) {
			replies[i], err = p.askPeer(running, others[i], in, share)
			return err
		})
	}
	err := g.Wait()
	for _, reply := range replies {
		ticket.Adopt(reply.GetPacks())
	}
	if err != nil && ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	if err != nil {
		p.cfg.Engine.KillQuery(ctx, in.Params.Get("query_id"))
		return nil, err
	}
	in.Entry.Note(func(q *clusterv1.Query) { q.Nodes = uint32(len(shares)) })
	return upload, upload.appendShares(replies)
}

// spreadableFiles returns the files of an insert whose form lets other nodes read some of them, or else nil.
func spreadableFiles(in Input) *resolve.FileInsert {
	if in.Client == nil || in.Rows.fromClient() || in.AsOf != "" || model.IsTemporary(in.Table.Def.Database) {
		return nil
	}
	return in.FileInsert()
}

// askPeer has another node make and upload the parts for a share. That node reads the statement as the client sent it.
func (p *Pipeline) askPeer(ctx context.Context, node *storev1.Member, in Input, share Share) (*clusterv1.ProduceResponse, error) {
	peer, err := p.cfg.Peers.Client(node)
	if err != nil {
		return nil, err
	}
	origin := in.Client.Origin
	params := maps.Clone(origin.Input.Params)
	params.Del("query_id")
	reply, err := peer.Produce(ctx, &clusterv1.ProduceRequest{
		User: origin.User, AccountId: origin.AccountID, SessionParams: origin.SessionParams,
		Sql: []byte(origin.Input.SQL), Database: in.Database, Params: params.Encode(),
		FromPath: []byte(share.From), ToPath: []byte(share.To),
	})
	if err != nil {
		const text = "Node %s failed during the insert, which changed nothing: %s"
		return nil, cherr.New(cherr.NetworkError, text, node.Id, status.Convert(err).Message())
	}
	return reply, cherr.Decode(reply.Exception)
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
	if err == nil {
		err = context.Cause(ctx) // The other node would never hear of the packs.
	}
	if err != nil {
		return nil, err
	}
	reply := &clusterv1.ProduceResponse{Packs: ticket.Packs(), Summary: upload.header.Get(summaryHeader)}
	for i, def := range upload.defs {
		reply.Tables = append(reply.Tables, &storev1.AddParts{TableId: def.Id, SchemaVersion: def.SchemaVersion, Parts: upload.parts[i]})
	}
	ticket.Disown()
	return reply, nil
}

// summaryHeader has the engine's counts of rows and bytes.
const summaryHeader = "X-ClickHouse-Summary"

// appendShares adds other nodes' parts and counts, in the order of their files. All must have seen the same tables and views.
func (u *Upload) appendShares(replies []*clusterv1.ProduceResponse) error {
	sameTable := func(def *storev1.Table, t *storev1.AddParts) bool {
		return def.Id == t.TableId && def.SchemaVersion == t.SchemaVersion
	}
	sum := engine.SummaryOf(u.header)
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
		more := engine.SummaryOf(header)
		sum.ReadRows += more.ReadRows
		sum.ReadBytes += more.ReadBytes
		sum.WrittenRows += more.WrittenRows
		sum.WrittenBytes += more.WrittenBytes
		sum.ResultRows += more.ResultRows
		sum.ResultBytes += more.ResultBytes
	}
	u.header.Set(summaryHeader, sum.Header().Get(summaryHeader))
	u.nodes = 1 + len(replies)
	return nil
}
