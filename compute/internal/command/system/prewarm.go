package system

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/dryrun"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Prewarmer runs SYSTEM PREWARM.
type Prewarmer struct {
	// Node is this node's id.
	Node   string
	Meta   *meta.Client
	Peers  *peers.Pool
	DryRun dryrun.Service
}

// prewarmStatement is a SYSTEM PREWARM, read.
type prewarmStatement struct {
	database, table string
	// partition is the expression after the keyword PARTITION, or empty for the whole table.
	partition   string
	indexesOnly bool
}

func readPrewarm(s scope.Scope) (p prewarmStatement, err error) {
	cur := s.Cursor()
	cur.Accept("SYSTEM", "PREWARM")
	p.indexesOnly = cur.Accept("MARK", "CACHE") || cur.Accept("PRIMARY", "INDEX", "CACHE")
	cur.Accept("TABLE")
	parse.SkipCluster(cur)
	var ok bool
	p.database, p.table, ok = s.TableName(cur)
	parse.SkipCluster(cur)
	if ok && cur.Accept("PARTITION") {
		p.partition, cur.Pos = cur.Rest(), cur.Len()
		ok = p.partition != ""
	}
	if !ok || !parse.AtEnd(cur) {
		return p, cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM PREWARM [TABLE] name [PARTITION partition]")
	}
	return p, nil
}

// Handle has every node of the group cache what it would read of a table or partition.
func (h Prewarmer) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	p, err := readPrewarm(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	t, err := req.StorageToRead(auth.RoutePrewarm, p.database, p.table)
	if err != nil {
		return command.Result{}, err
	}
	ask := &clusterv1.PrewarmRequest{TableId: t.Def.Id, IndexesOnly: p.indexesOnly}
	if p.partition != "" {
		if ask.PartitionId, err = h.DryRun.PartitionID(ctx, req.Scope, t.Def, p.partition); err != nil {
			return command.Result{}, err
		}
	}
	req.Hold.Narrow(req.Head) // Each node holds what it reads.
	g, ctx := errgroup.WithContext(ctx)
	for _, m := range meta.ReadyInGroup(h.Meta.Placement.Get(), h.Node) {
		g.Go(func() error { return h.prewarmOn(ctx, m, ask) })
	}
	return command.Result{}, g.Wait()
}

func (h Prewarmer) prewarmOn(ctx context.Context, m *storev1.Member, ask *clusterv1.PrewarmRequest) error {
	peer, err := h.Peers.Client(m)
	if err != nil {
		return err
	}
	resp, err := peer.Prewarm(ctx, ask)
	if err != nil {
		return cherr.New(cherr.NetworkError, "Node %s does not answer: %s", m.Id, status.Convert(err).Message())
	}
	return cherr.Decode(resp.Exception)
}
