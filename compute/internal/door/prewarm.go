package door

import (
	"context"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// prewarm has every node of the group cache what it would read of a table or partition. cur is after the keyword PREWARM.
func (c *call) prewarm(ctx context.Context, cur *sqltext.Cursor) error {
	req := &clusterv1.PrewarmRequest{IndexesOnly: cur.Accept("MARK", "CACHE") || cur.Accept("PRIMARY", "INDEX", "CACHE")}
	cur.Accept("TABLE")
	parse.SkipCluster(cur)
	database, name, ok := c.TableName(cur)
	parse.SkipCluster(cur)
	partition := ""
	if ok && cur.Accept("PARTITION") {
		partition, cur.Pos = cur.Rest(), cur.Len()
		ok = partition != ""
	}
	if !ok || !parse.AtEnd(cur) {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM PREWARM [TABLE] name [PARTITION partition]")
	}
	t, err := c.StorageToRead(auth.RoutePrewarm, database, name)
	if err == nil && partition != "" {
		req.PartitionId, err = c.dryRun().PartitionID(ctx, c.Scope, t.Def, partition)
	}
	if err != nil {
		return err
	}
	req.TableId = t.Def.Id
	c.Hold.Narrow(c.Head) // Each node holds what it reads.
	g, ctx := errgroup.WithContext(ctx)
	for _, m := range meta.Fellows(c.Meta.Placement.Get(), c.Node) {
		g.Go(func() error { return c.prewarmOn(ctx, m, req) })
	}
	return g.Wait()
}

func (c *call) prewarmOn(ctx context.Context, m *storev1.Member, req *clusterv1.PrewarmRequest) error {
	peer, err := c.Peers.Client(m)
	if err != nil {
		return err
	}
	resp, err := peer.Prewarm(ctx, req)
	if err != nil {
		return cherr.New(cherr.NetworkError, "Node %s does not answer: %s", m.Id, status.Convert(err).Message())
	}
	return cherr.Decode(resp.Exception)
}
