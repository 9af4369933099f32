package insert

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// newInsertion describes a graph in a form from which any node's engine can be set up. bound has an entry for each of the graph's queries.
func newInsertion(graph *viewGraph, bound []*exec.Bound) *clusterv1.Insertion {
	ins := &clusterv1.Insertion{Tables: graph.defs(), BlockDatabase: engine.Prefix + layout.NewID()}
	for _, e := range graph.edges {
		feed := &clusterv1.Feed{
			From: uint32(e.from), To: uint32(e.to), Columns: e.columns, CurrentDatabase: engine.EmptyDatabase,
			Query: []byte("SELECT * FROM " + sqltext.Name(ins.BlockDatabase, ins.Tables[e.from].Name)),
		}
		if e.query != nil {
			bound[0].SetBlock(ins.BlockDatabase)
			feed.Query, feed.CurrentDatabase, feed.Outside = []byte(bound[0].Render("")), bound[0].Current(), e.query.Outside
			bound = bound[1:]
		}
		ins.Feeds = append(ins.Feeds, feed)
	}
	return ins
}

// engineInsert is how the engine is given an insertion's rows.
type engineInsert struct {
	// request returns the INSERT into a table.
	request func(table string) engine.Request
	// hash and wire are as in scratch.Insert.
	hash bool
	wire engine.Wire
}

// runInsertion has this node's engine fill scratch copies of an insertion's tables, and uploads their parts. What its feeds read is pinned.
func (p *Pipeline) runInsertion(ctx context.Context, ticket *meta.Ticket, ins *clusterv1.Insertion, rows engineInsert) (scratch.Inserted, error) {
	prepare := func(databases []string) (engine.Request, error) {
		return rows.request(sqltext.Name(databases[0], ins.Tables[0].Name)), p.createViews(ctx, ins, databases)
	}
	return p.cfg.Writer.Insert(ctx, ticket, scratch.Insert{Tables: ins.Tables, Hash: rows.hash, Wire: rows.wire, Prepare: prepare})
}

// createViews makes each feed a materialized view in the engine. databases has that of each table's scratch copy.
func (p *Pipeline) createViews(ctx context.Context, ins *clusterv1.Insertion, databases []string) error {
	for i, feed := range ins.Feeds {
		user, _ := p.cfg.Engine.Account(engine.Request{Outside: feed.Outside})
		here := strings.NewReplacer(ins.BlockDatabase, databases[feed.From])
		name, to := sqltext.Name(databases[feed.From], fmt.Sprint(engine.Prefix, "feed_", i)), ins.Tables[feed.To].Name
		create := "CREATE MATERIALIZED VIEW " + name + " TO " + sqltext.Name(databases[feed.To], to) + " " + feed.Columns +
			" DEFINER = " + user + " SQL SECURITY DEFINER AS " + here.Replace(string(feed.Query))
		if err := p.cfg.Engine.ExecIn(ctx, feed.CurrentDatabase, create); err != nil {
			return err
		}
	}
	return nil
}
