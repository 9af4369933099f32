package plan

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// addView defines a view over the snapshots that its query reads.
func (pl *planner) addView(spec *clusterv1.Snapshot, s resolve.Source) {
	inner := pl.bind(s.Inner)
	definition := pl.functionVersions(s.Inner.SQL) + inner.Render("")
	spec.Derived = append(spec.Derived, &clusterv1.Derived{Kind: s.Kind, Name: s.Name, Definition: definition, Database: inner.Current()})
}

// addDictionary defines a dictionary, which has its snapshot to itself. Each node loads it from tables that are not split.
func (pl *planner) addDictionary(spec *clusterv1.Snapshot, s resolve.Source) {
	d := s.Dictionary.Def.View.Dictionary
	reads := planner{Inputs: pl.Inputs, userDatabases: pl.userDatabases}
	sql := reads.bind(s.Inner).Render("")
	arguments := "QUERY " + sqltext.Quote(sql)
	if d.Table != nil {
		t := sqltext.Parse(sql) // SELECT 1 FROM database.table [WHERE condition]
		database, table, condition := t.At(3).Value(), t.At(5).Value(), t.Slice(7, t.Len())
		arguments = "DB " + sqltext.Quote(database) + " TABLE " + sqltext.Quote(table) + " WHERE " + sqltext.Quote(condition)
	}
	definition := pl.functionVersions(d.Clauses+"\n"+s.Inner.SQL) + d.Clauses + " " + pl.DictionarySource(arguments)
	if stage.Volatile(s.Inner, pl.Functions.Volatile) { // The comment gives its snapshot a new name after each lifetime, and each SYSTEM RELOAD.
		lifetimes := pl.Now.Unix() / cmp.Or(schema.Lifetime(d), math.MaxInt64)
		definition += fmt.Sprintf(" COMMENT '%d %d'", s.Dictionary.Def.SchemaVersion, lifetimes)
	}
	spec.Derived = []*clusterv1.Derived{{Kind: s.Kind, Name: s.Name, Definition: definition, Database: engine.EmptyDatabase}}
	for _, inner := range reads.snapshots {
		spec.Reads = append(spec.Reads, pl.add(inner, ""))
	}
	if !pl.ShapeOnly {
		spec.Lineage = s.Dictionary.Def.Id
	}
}

// functionsMark begins the definition of a view or a dictionary that calls SQL functions.
const functionsMark = "/* functions"

// functionVersions returns a comment with the version of each SQL function that a definition calls. The engine copies
// their bodies into the view or dictionary, so its snapshot needs another name once one of them changes.
func (pl *planner) functionVersions(sql string) string {
	if pl.SQLFunctions == nil {
		return ""
	}
	versions := ""
	for _, name := range pl.SQLFunctions.Called(sql) {
		versions += fmt.Sprint(" ", pl.SQLFunctions.FunctionVersion(name))
	}
	if versions == "" {
		return ""
	}
	return functionsMark + versions + " */ "
}

// CallsSQLFunctions reports whether any view or dictionary in these snapshots does. A node that is asked to build them must then have
// bodies no older than those that the planning node had.
func CallsSQLFunctions(snapshots []*clusterv1.Snapshot) bool {
	marked := func(d *clusterv1.Derived) bool { return strings.HasPrefix(d.Definition, functionsMark) }
	return slices.ContainsFunc(snapshots, func(s *clusterv1.Snapshot) bool { return slices.ContainsFunc(s.Derived, marked) })
}
