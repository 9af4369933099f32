package door

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const summaryHeader = "X-ClickHouse-Summary"

func insertFlow(s *resolve.Statement) *flow {
	return &flow{lenient: s.Settings.On("ignore_materialized_views_with_dropped_target_table")}
}

// produceSpread is produce, but gives other nodes some of the files of a client's insert from s3(), if that is certainly right.
func (c *call) produceSpread(ctx context.Context, ticket *meta.Ticket, s *resolve.Statement, table *meta.Table) (production, error) {
	var files *resolve.FileInsert
	if s == c.Statement && !c.Consumed() && c.AsOf == "" && !model.IsTemporary(table.Def.Database) {
		files = s.FileInsert()
	}
	peers := slices.DeleteFunc(meta.Fellows(c.Meta.Placement.Get(), c.Node), func(m *storev1.Member) bool { return m.ReadOnly || m.Id == c.Node })
	var bounds []string
	if files != nil && len(peers) > 0 {
		bounds = cutFiles(c.listFiles(ctx, files), 1+len(peers), c.SplitMinBytes)
	}
	if len(bounds) == 0 {
		return c.produce(ctx, ticket, s, insertFlow(s), table)
	}
	var made production
	shares, ends := make([]*clusterv1.ProduceResponse, len(bounds)), append(slices.Clone(bounds[1:]), "")
	g, running := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		made, err = c.produceBetween(running, ticket, files, table, "", bounds[0])
		return err
	})
	for i := range shares {
		g.Go(func() (err error) {
			shares[i], err = c.askToProduce(running, peers[i], bounds[i], ends[i])
			return err
		})
	}
	err := g.Wait()
	for _, share := range shares {
		ticket.Adopt(share.GetPacks())
	}
	if err != nil && ctx.Err() != nil {
		return production{}, context.Cause(ctx)
	} else if err != nil {
		c.stopInEngine(ctx, c.Params.Get("query_id"))
		return production{}, err
	}
	c.Entry.Note(func(q *clusterv1.Query) { q.Nodes = uint32(1 + len(shares)) })
	return joinShares(made, shares)
}

func (c *call) produceBetween(ctx context.Context, ticket *meta.Ticket, files *resolve.FileInsert, table *meta.Table, from, to string) (production, error) {
	// Each engine would take the columns from whichever file it happens to remember.
	s := c.WithSQL(files.Between(from, to)).WithParam("schema_inference_use_cache_for_s3", "0")
	return c.produce(ctx, ticket, s, insertFlow(s), table)
}

// file is an object that s3() names.
type file struct {
	path  string
	bytes uint64
}

// listFiles returns the files in order. It returns none if the insert calls a function that may not work row by row, or
// after an error, which the insert itself will then meet.
func (c *call) listFiles(ctx context.Context, files *resolve.FileInsert) (list []file) {
	if q, err := c.Analyze(c.Statement); err != nil || len(q.Sources)+len(q.System) > 0 {
		return nil
	}
	if !c.rowWise(ctx, files.Functions) {
		return nil
	}
	formats, err := engine.Select[string](ctx, c.Engine, "SELECT name FROM system.formats")
	if err != nil {
		return nil
	}
	rows, _ := exec.Select[struct {
		Path  string `ch:"_path"`
		Bytes uint64 `ch:"bytes"`
	}](ctx, c.Runner, c.Head, c.WithSQL(files.Listing(formats)))
	for _, row := range rows {
		list = append(list, file{row.Path, row.Bytes})
	}
	return list
}

// rowWise reports whether functions are all the engine's own, deterministic, and no aggregates.
func (c *call) rowWise(ctx context.Context, functions []string) bool {
	if len(functions) == 0 {
		return true
	}
	type function struct {
		Name    string `ch:"name"`
		AnyCase bool   `ch:"any_case"`
	}
	known, err := engine.Select[function](ctx, c.Engine, "SELECT name, toBool(case_insensitive) AS any_case FROM system.functions "+
		"WHERE origin = 'System' AND NOT is_aggregate AND (deterministic OR name = 'arrayJoin')")
	return err == nil && !slices.ContainsFunc(functions, func(name string) bool {
		return !slices.ContainsFunc(known, func(f function) bool { return f.Name == name || f.AnyCase && strings.EqualFold(f.Name, name) })
	})
}

// cutFiles cuts a list into runs of about one size, at most so many, and returns the first path of each but the first.
// It returns none for fewer than least bytes.
func cutFiles(list []file, runs int, least uint64) (bounds []string) {
	var total, before uint64
	for _, f := range list {
		total += f.bytes
	}
	for i, f := range list {
		// A file belongs to the run that its middle is in.
		due := (before+f.bytes/2)*uint64(runs) >= total*uint64(len(bounds)+1)
		if due && total >= least && len(bounds) < runs-1 && i > 0 && f.path > list[i-1].path {
			bounds = append(bounds, f.path)
		}
		before += f.bytes
	}
	if !slices.IsSorted(bounds) {
		return nil
	}
	return bounds
}

func (c *call) askToProduce(ctx context.Context, node *storev1.Member, from, to string) (*clusterv1.ProduceResponse, error) {
	peer, err := c.Peers.Client(node)
	if err != nil {
		return nil, err
	}
	params := maps.Clone(c.Input.Params)
	params.Del("query_id")
	resp, err := peer.Produce(ctx, &clusterv1.ProduceRequest{
		User: c.Client.User, AccountId: c.Client.account.GetId(), Sql: []byte(c.Input.SQL), Database: c.Database, Params: params.Encode(),
		SessionParams: c.session.Params, FromPath: []byte(from), ToPath: []byte(to),
	})
	if err != nil {
		return nil, cherr.New(cherr.NetworkError, "Node %s failed during the insert, which changed nothing: %s", node.Id, status.Convert(err).Message())
	}
	return resp, cherr.Decode(resp.Exception)
}

// joinShares appends other nodes' parts, in the order of their files. All must have seen the same tables and views.
func joinShares(made production, shares []*clusterv1.ProduceResponse) (production, error) {
	sum := engine.SummaryOf(made.Header)
	for _, share := range shares {
		if !slices.EqualFunc(made.defs, share.Tables, func(def *storev1.Table, t *storev1.AddParts) bool {
			return def.Id == t.TableId && def.SchemaVersion == t.SchemaVersion
		}) {
			return production{}, errors.Join(cherr.New(cherr.Aborted, "A table changed as the insert began, which changed nothing and can be repeated"), scope.ErrRace)
		}
		for i, t := range share.Tables {
			made.Parts[i] = append(made.Parts[i], t.Parts...)
		}
		header := http.Header{}
		header.Set(summaryHeader, share.Summary)
		more := engine.SummaryOf(header)
		sum.ReadRows, sum.ReadBytes = sum.ReadRows+more.ReadRows, sum.ReadBytes+more.ReadBytes
		sum.WrittenRows, sum.WrittenBytes = sum.WrittenRows+more.WrittenRows, sum.WrittenBytes+more.WrittenBytes
		sum.ResultRows, sum.ResultBytes = sum.ResultRows+more.ResultRows, sum.ResultBytes+more.ResultBytes
	}
	made.Header.Set(summaryHeader, sum.Header().Get(summaryHeader))
	made.Header.Set(nodesHeader, strconv.Itoa(1+len(shares)))
	return made, nil
}
