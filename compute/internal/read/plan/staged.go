package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// stageView is the name of a gathered stage's view in the snapshot that it has to itself.
const stageView = "stage"

// makeStaged plans a query for several nodes.
func makeStaged(in Inputs, q *resolve.Query, userDatabases map[string]string) (Plan, error) {
	c := newCluster(&in)
	if len(c.members) < 2 || !c.splitsAny(q) {
		return Plan{}, errNothingSplit
	}
	stages, err := stage.Make(stage.Inputs{
		Split: c.split, Workers: c.workers(), MemoryBytes: in.MemoryBytes, CacheBytes: in.CacheBytes, Now: in.Now,
		Functions: in.Functions, Facts: facts{c},
	}, q)
	if err != nil {
		return Plan{}, err
	}
	b := &stageBinder{
		cluster: c, gathers: map[*stage.Gather]string{}, exchanges: map[*stage.Exchange]*clusterv1.Exchange{},
		everywhere: planner{Inputs: in, userDatabases: userDatabases}, here: planner{Inputs: in, userDatabases: userDatabases},
	}
	p := Plan{Root: Binding{Query: q, userDatabases: userDatabases}, LimitsGroups: stages.LimitsGroups}
	for statement := stages.Statement; ; { // Its pieces before and after an INSERT's table.
		at := slices.IndexFunc(statement, func(p stage.Piece) bool { return p.Target })
		if at < 0 {
			p.Root.staged = append(p.Root.staged, b.render(&b.here, statement, false).sql)
			break
		}
		p.Root.staged, statement = append(p.Root.staged, b.render(&b.here, statement[:at], false).sql), statement[at+1:]
	}
	if stages.Output != nil && q.Target.Table != "" {
		p.Output = &Output{Database: b.gathers[stages.Output], View: stageView, Engines: c.engines(stages.Output.Nodes)}
	}
	if len(b.sent) > 0 {
		p.Exchanges = &clusterv1.Exchanges{Database: in.ExchangeDatabase, Engines: c.engines(c.all()), List: b.sent}
		b.nodes = c.all()
	}
	for i, m := range c.members {
		if i > 0 && slices.Contains(b.nodes, i) {
			p.Peers = append(p.Peers, m)
		}
	}
	p.Snapshots, p.Local, p.Stages = b.everywhere.snapshots, b.here.snapshots, b.lines
	return p, nil
}

// stageBinder gives the pieces of a staged query their names in the engines, and gathers what those need.
type stageBinder struct {
	*cluster
	// everywhere has the snapshots that other nodes read, and here those that only the receiving node does.
	everywhere, here planner
	// gathers has the database of each stage's view.
	gathers   map[*stage.Gather]string
	exchanges map[*stage.Exchange]*clusterv1.Exchange
	sent      []*clusterv1.Exchange
	// nodes run some stage, and lines describe the stages.
	nodes []int
	lines []string
}

// rendered is SQL for the engine. wave is the first in which it can run, which is 0 if it needs no exchange.
type rendered struct {
	sql  string
	wave uint32
}

// render binds the text of a stage, or that of the last statement, which keeps its query parameters.
func (b *stageBinder) render(pl *planner, sql stage.SQL, isStage bool) (r rendered) {
	var text strings.Builder
	for _, p := range sql {
		switch {
		case p.Gather != nil:
			database, wave := b.gather(p.Gather)
			text.WriteString(sqltext.Name(database, engine.GatherTable))
			r.wave = max(r.wave, wave)
		case p.Exchange != nil:
			x := b.exchange(p.Exchange)
			text.WriteString(sqltext.Name(b.ExchangeDatabase, x.Table))
			r.wave = max(r.wave, x.Wave+1)
		case p.Parameter && !isStage:
			text.WriteString(p.Written)
		default:
			text.WriteString(b.name(pl, p))
		}
	}
	r.sql = text.String()
	return r
}

// name returns the engine's text for a piece that is no stage, and adds the snapshot that it needs.
func (c *cluster) name(pl *planner, p stage.Piece) string {
	spec := &clusterv1.Snapshot{}
	switch {
	case p.Table != nil && p.Table.Share:
		s := p.Table.Source
		t := c.split(s)
		spec.Tables = []*clusterv1.SnapshotTable{{Name: s.Name, Table: t.Table.Def, Shares: c.shares(t), Lake: pl.Lakes[s.Lake]}}
		return sqltext.Name(engine.ShareDatabase(pl.add(spec, s.Database)), s.Name)
	case p.Table != nil:
		pl.addSource(spec, p.Table.Source)
		return sqltext.Name(pl.add(spec, p.Table.Source.Database), p.Table.Source.Name)
	case p.Database != nil:
		return pl.bindDatabase(p.Database.Query, p.Database.Name)
	}
	return p.Text
}

// gather returns the database of a stage's view, and the wave after the last exchange that it reads.
func (b *stageBinder) gather(g *stage.Gather) (database string, wave uint32) {
	r := b.render(&b.everywhere, g.SQL, true)
	if database, bound := b.gathers[g]; bound {
		return database, r.wave
	}
	engines := b.engines(g.Nodes)
	sql, _ := settings.Neutralize(r.sql, nil)
	// A snapshot is named by its definitions, so the comment must have all else that tells two apart.
	comment := fmt.Sprintf("/* %x */ ", fmt.Sprint(b.Engine, engines))
	view := &clusterv1.Derived{
		Kind: "VIEW", Name: stageView, Database: engine.EmptyDatabase, Gatherer: b.Engine, Engines: engines,
		Definition: b.everywhere.functionVersions(sql) + comment + columnList(g.Columns) + " SQL SECURITY INVOKER AS " + sqltext.Escape(sql),
	}
	b.gathers[g] = b.everywhere.add(&clusterv1.Snapshot{Derived: []*clusterv1.Derived{view}, Once: r.wave > 0}, "")
	b.note(g.Nodes, g.Work)
	return b.gathers[g], r.wave
}

func (b *stageBinder) exchange(x *stage.Exchange) *clusterv1.Exchange {
	if bound := b.exchanges[x]; bound != nil {
		return bound
	}
	pl := &b.everywhere
	if slices.Equal(x.Senders, []int{0}) {
		pl = &b.here
	}
	r := b.render(pl, x.SQL, true)
	bound := &clusterv1.Exchange{
		Table: fmt.Sprint("exchange_", len(b.sent)+1), Columns: columnList(x.Columns), Select: []byte(r.sql),
		CurrentDatabase: engine.EmptyDatabase, Senders: b.engines(x.Senders), Shard: x.Shard, EstimatedBytes: x.Bytes, Wave: r.wave,
	}
	b.exchanges[x], b.sent = bound, append(b.sent, bound)
	b.note(x.Senders, x.Work)
	return bound
}

func (b *stageBinder) note(nodes []int, work string) {
	where := fmt.Sprintf("each of %d nodes", len(nodes))
	if len(nodes) == 1 {
		where = "node " + b.members[nodes[0]].Id
	}
	b.nodes = append(b.nodes, nodes...)
	b.lines = append(b.lines, fmt.Sprintf("Stage %d: %s %s", len(b.lines)+1, where, work))
}

func columnList(columns []stage.Column) string {
	all := make([]string, len(columns))
	for i, c := range columns {
		all[i] = c.Name + " " + c.Type
	}
	return sqltext.Escape("(" + strings.Join(all, ", ") + ")")
}
