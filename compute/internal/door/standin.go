package door

import (
	"cmp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// aliasEngines stand for other tables. Each maps to how many of its arguments come before the database.
var aliasEngines = map[string]int{"Distributed": 1, "Buffer": 0, "Merge": 0}

// readAlias reads one of aliasEngines, whose name is at a position, and returns it as one server would show it.
func readAlias(s *resolve.Statement, t *sqltext.Text, at int) (declared string, target *storev1.Reference, err error) {
	name := t.At(at).Value()
	first, names := aliasEngines[name], resolve.NameArguments(s, t, at+1)
	if len(names) < first+2 || names[first+1] == "" {
		return "", nil, cherr.Unsupported("Engine %s without a database and a table that are constants", name)
	}
	names[first] = cmp.Or(names[first], s.Database)
	if resolve.IsBuiltIn(names[first]) {
		return "", nil, cherr.Unsupported("Engine %s over a system table", name)
	}
	arguments := t.List(at+2, t.Skip(at+1)-1)
	for i := range first + 2 {
		arguments[i] = sqltext.Quote(names[i])
	}
	target = &storev1.Reference{Database: names[first], Name: names[first+1]}
	return sqltext.Escape(name + "(" + strings.Join(arguments, ", ") + ")"), target, cmp.Or(checkName(target.Database), checkName(target.Name))
}

// mayAlias refuses another name for tables that the user cannot use. Put in place of a table that a definer's view
// reads or fills, it would lead that view to them.
func (c *call) mayAlias(spec *tableSpec) error {
	switch {
	case spec.target == nil:
		return nil
	case strings.HasPrefix(spec.alias, "Merge("):
		return c.Caller.Need(auth.Select, spec.target.Database, "")
	}
	return c.Caller.Need(auth.Select|auth.Insert, spec.target.Database, spec.target.Name)
}

// holder returns the table whose rows a statement changes when it names t, if the user has privileges on each on the way.
func (c *call) holder(t *meta.Table, p auth.Privilege) (*meta.Table, error) {
	for hops := 0; t.Def.Target != nil && !model.IsMerge(t.Def) && hops < scope.MaxForwards; hops++ {
		var err error
		if t, err = c.Table(p, t.Def.Target.Database, t.Def.Target.Name); err != nil {
			return nil, err
		}
	}
	if !model.Stores(t.Def) {
		return nil, cherr.New(cherr.NotImplemented, "Table engine %s holds no rows that could be changed", schema.EngineName(t.Def))
	}
	return t, nil
}

// changesRows reports whether an ALTER command is about a table's rows, not its definition.
func changesRows(command string) bool {
	return movesParts(command) || sqltext.NewLexer(command).Next().Is("UPDATE", "DELETE")
}

// checkStandIn refuses an ALTER command that would work on the MergeTree that stands in for a table, but not on that table.
func checkStandIn(def *storev1.Table, command string) error {
	t := sqltext.Parse(command)
	if def.Database == model.DeadLetterDatabase && !t.At(0).Is("DELETE") {
		return cherr.Unsupported("An ALTER of system.dead_letter_queue other than DELETE")
	}
	ofColumns := t.At(1).Is("COLUMN", "CONSTRAINT") && t.Find(0, t.Len(), "TTL") == t.Len() && (def.View == nil || model.Stores(def))
	if def.Schema.DeclaredEngine == "" || ofColumns || t.At(0).Is("UPDATE", "DELETE") || t.Has(0, "MODIFY", "COMMENT") {
		return nil
	}
	return cherr.New(cherr.NotImplemented, "ALTER TABLE … %s is not supported by storage %s", t.Slice(0, 2), schema.EngineName(def))
}

// alterPrivilege returns what an ALTER command needs on its own table.
func alterPrivilege(command string) auth.Privilege {
	switch first := sqltext.NewLexer(command).Next(); {
	case first.Is("UPDATE"):
		return auth.AlterUpdate
	case !changesRows(command):
		return auth.AlterDefinition
	case first.Is("ATTACH"):
		return auth.Insert
	case first.Is("REPLACE"):
		return auth.Insert | auth.AlterDelete
	case first.Is("MOVE"):
		return auth.Select | auth.AlterDelete
	}
	return auth.AlterDelete
}
