package resolve

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// namedCluster is the cluster that a statement names, itself or through tables and views. Any name means this cluster,
// so with two, the same rows would count as those of both. A macro such as {cluster} may stand for any plain name.
type namedCluster struct{ plain, macro string }

// note refuses a second name. A nil namedCluster takes any.
func (c *namedCluster) note(name string) error {
	if c == nil || name == "" {
		return nil
	}
	known := &c.plain
	if strings.Contains(name, "{") {
		known = &c.macro
	}
	if *known != "" && *known != name {
		return cherr.Unsupported("Naming two clusters in one statement, %.100s and %.100s, which would both mean this one,",
			sqltext.Quote(*known), sqltext.Quote(name))
	}
	*known = name
	return nil
}

// noteTable notes the cluster of a Distributed table.
func (c *namedCluster) noteTable(def *storev1.Table) error {
	if engine := def.Schema.GetDeclaredEngine(); strings.HasPrefix(engine, "Distributed(") {
		return c.note(sqltext.Parse(engine).At(2).Value())
	}
	return nil
}

// noteClusterArgument notes the first argument of the function whose bracket opens at a position.
func (q *Query) noteClusterArgument(open int) error {
	name, _, ok := q.nameArgument(open + 1)
	if !ok { // One server takes eu-west for a name too.
		name = q.text.Slice(open+1, q.text.Find(open+1, q.text.Skip(open), ","))
	}
	return q.cluster.note(name)
}

// noteTargetCluster notes the clusters through which an INSERT's rows reach their table.
func (q *Query) noteTargetCluster() error {
	if q.Target.Table == "" || q.Target.Function {
		return nil
	}
	catalog := q.catalog
	if p, is := catalog.(*past); is {
		catalog = p.today
	}
	t := catalog.Table(q.Target.Database, q.Target.Table)
	for hops := 0; t != nil && model.KindOf(t.Def).HasTarget() && hops < maxDepth; hops++ {
		if err := q.cluster.noteTable(t.Def); err != nil {
			return err
		}
		t = catalog.Table(t.Def.Target.Database, t.Def.Target.Name)
	}
	return nil
}
