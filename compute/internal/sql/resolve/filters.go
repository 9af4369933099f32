package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// maxKeyBytes is far more than the names of a database and a table take.
const maxKeyBytes = 4096

// checkExpression refuses a setting's SQL unless it needs neither a grant nor rewriting, since the engine gets it as it is.
func checkExpression(setting, sql string) error {
	t := sqltext.Parse(sql)
	plain := CheckBody(sql) == nil
	for i := range t.Len() {
		name, called := t.At(i).Value(), t.At(i+1).Is("(")
		switch {
		case !t.At(i).IsName():
		case strings.HasPrefix(name, engine.Prefix):
			return auth.ErrReservedName()
		case parse.IsSetFunction(name) && !t.At(i-1).Is(".") && maySetBeTable(t, i):
			plain = false
		case name == "_database", name == "_partition_id", name == "_partition_value",
			t.At(i).Is("currentUser", "current_user", "session_user"),
			called && (t.At(i).Is("hasColumnInTable", "dictionary", "format") || FindsTables(name) || ReachesOutside(name)):
			plain = false
		}
	}
	if !plain {
		return cherr.Unsupported("A subquery, table, dictionary, or the current database or user in the setting %s", setting)
	}
	return nil
}

// maySetBeTable reports whether the set of the IN at a position is a bare name, as in `x IN t`, `x IN (t)` and `in(x, t)`.
// The engine reads such SQL from a setting's value, so this check errs towards true and asks no parser.
func maySetBeTable(t *sqltext.Text, in int) bool {
	at := in + 1
	if t.At(at).Is("(") {
		at = t.Skip(at) - 2
		if t.At(at - 1).Is(".") {
			at -= 2
		}
		if !t.At(at-1).Is("(", ",") {
			return false
		}
	}
	return t.At(at).IsName() && !t.At(at).Is("NULL", "true", "false") && !t.At(at+1).Is("(")
}

// filterKeys returns where the keys stand in a value of additional_table_filters of the form {'table': 'condition', …}.
func filterKeys(t *sqltext.Text, s parse.Setting) (keys []int, ok bool) {
	if !t.Has(s.From+1, "=", "{") {
		return nil, false
	}
	at := s.From + 3
	for ; t.At(at).Kind == sqltext.String && t.At(at+1).Is(":") && t.At(at+2).Kind == sqltext.String && t.At(at+3).Is(",", "}"); at += 4 {
		keys = append(keys, at)
	}
	return keys, at == s.To
}

// checkFilters vets each additional_table_filters in a SELECT. Anywhere else, or in another form, it has to be empty.
func checkFilters(statement parse.Statement, clauses []parse.Setting) error {
	t := statement.Tokens()
	for _, s := range clauses {
		if s.Name != settings.TableFilters || s.Value == "" || s.Value == "{}" {
			continue
		}
		keys, ok := filterKeys(t, s)
		if !ok || statement.Kind != parse.Select {
			return errFilters()
		}
		for _, at := range keys {
			// The engine takes an empty key for every table without an alias, those inside views too.
			if key := t.At(at).Value(); key == "" || len(key) > maxKeyBytes || strings.HasPrefix(key, engine.Prefix) ||
				strings.HasPrefix(key, "__table") {
				return cherr.Unsupported("The key %.200s in %s", sqltext.Quote(key), settings.TableFilters)
			}
			if err := checkExpression(settings.TableFilters, t.At(at+2).Value()); err != nil {
				return err
			}
		}
	}
	return nil
}

func errFilters() error {
	return cherr.Unsupported("Setting %s, other than as {'table': 'condition'} in the SETTINGS of a SELECT,", settings.TableFilters)
}

// mapFilters repeats each entry of a settings.TableFilters under the engine's name for its table. The entry itself stays,
// since its key may be an alias.
func (q *Query) mapFilters() error {
	if _, asked := q.Settings[settings.TableFilters]; !asked {
		return nil
	}
	t, indirect, tables := q.text, set[string]{}, map[string][][2]string{}
	for _, name := range q.indirectNames() {
		indirect[name] = true
	}
	note := func(database, name string) {
		tables[database+"."+name] = append(tables[database+"."+name], [2]string{database, name})
	}
	for _, source := range q.Sources {
		note(source.Database, source.Name)
	}
	for _, name := range q.System {
		note(model.SystemDatabase, name)
	}
	for _, s := range q.Clauses() {
		if s.Name != settings.TableFilters {
			continue
		}
		keys, _ := filterKeys(t, s)
		for _, at := range keys {
			key := t.At(at).Value()
			for rest, dotted := key, true; dotted; _, rest, dotted = strings.Cut(rest, ".") {
				if indirect[rest] {
					return cherr.Unsupported("%s for %s, which may be a temporary table or one that is read through another,",
						settings.TableFilters, key)
				}
			}
			if q.Database == model.SystemDatabase && !strings.Contains(key, ".") {
				return cherr.Unsupported("%s for a system table without the name of its database", settings.TableFilters)
			}
			for _, table := range tables[key] {
				edit := sqltext.Edit{From: at, To: at + 1, With: "." + sqltext.Quote(table[1])[1:]}
				q.holes = append(q.holes, hole{Edit: edit, before: t.Slice(at, at+3) + ", '", database: table[0]})
			}
		}
	}
	return nil
}

// indirectNames returns the names for which a filter would not do what it does on one server, or would
// let the caller test the rows behind a definer's view.
func (q *Query) indirectNames() (names []string) {
	for _, t := range q.Tables {
		if t.Def.Database == q.Caller.Temporary {
			names = append(names, t.Def.Name)
		}
		for hops := 0; t != nil && model.KindOf(t.Def).HasTarget() && hops < maxDepth; hops++ {
			names = append(names, t.Def.Target.Name)
			t = q.catalog.Table(t.Def.Target.Database, t.Def.Target.Name)
		}
	}
	// No filter reaches the query that fills a dictionary.
	sources := func(q *Query) []Source {
		return slices.DeleteFunc(slices.Clone(q.Sources), func(s Source) bool { return s.Dictionary != nil })
	}
	var seen set[Source]
	for _, s := range sources(q) {
		// Snapshots are named by their contents, so two such may be one table in the engine.
		if !seen.add(Source{Name: s.Name, Table: s.Table}) {
			names = append(names, s.Name)
		}
		if s.Inner == nil {
			continue
		}
		names = append(names, s.Inner.indirectNames()...)
		for _, inner := range sources(s.Inner) {
			names = append(names, inner.Name)
		}
		for i, t := 0, s.Inner.text; i < t.Len(); i++ {
			if t.At(i).IsName() {
				names = append(names, t.At(i).Value())
			}
		}
	}
	return names
}
