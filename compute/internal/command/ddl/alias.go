package ddl

import (
	"cmp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// aliasEngines stand for other tables. Each maps to how many of its arguments come before the database.
var aliasEngines = map[string]int{"Distributed": 1, "Buffer": 0, "Merge": 0}

// readAlias reads one of aliasEngines, whose name is at a position. It returns the engine as one server would show it, and its target.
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
	declared = sqltext.Escape(name + "(" + strings.Join(arguments, ", ") + ")")
	return declared, target, cmp.Or(checkName(target.Database), checkName(target.Name))
}

// checkTarget refuses a table that stands for tables which the user cannot use. Put in place of a table that a definer's view reads
// or fills, it would lead that view to them.
func checkTarget(user auth.Principal, def *storev1.Table) error {
	switch model.KindOf(def) {
	case model.MergeTable:
		return user.Need(auth.Select, def.Target.Database, "")
	case model.AliasTable:
		return user.Need(auth.Select|auth.Insert, def.Target.Database, def.Target.Name)
	}
	return nil
}
