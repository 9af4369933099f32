package resolve

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// tableFunctions read nothing but their arguments.
var tableFunctions = []string{
	"format", "fuzzjson", "generate_series", "generaterandom", "generateseries", "input", "null", "numbers", "numbers_mt",
	"primes", "values", "view", "zeros", "zeros_mt",
}

// outsideFunctions reach other servers, and need these privileges.
var outsideFunctions = map[string]auth.Privilege{
	"s3": auth.S3, "gcs": auth.S3, "oss": auth.S3, "cosn": auth.S3, "url": auth.URL, "remote": auth.Remote,
	"remoteSecure": auth.Remote, "azureBlobStorage": auth.Azure, "mysql": auth.MySQL, "postgresql": auth.Postgres,
}

var enumerating = []string{
	"merge", "eval", "loop", "mergeTreeIndex", "mergeTreeProjection", "mergeTreeTextIndex", "mergeTreeAnalyzeIndexes",
	"mergeTreeAnalyzeIndexesUUID",
}

// FindsTables reports whether a table function finds tables, or makes SQL, from strings.
func FindsTables(function string) bool { return slices.Contains(enumerating, function) }

// remoteAddress is a URL that cannot mean a local file.
var remoteAddress = regexp.MustCompile(`^(?i:https?|s3|gs|oss|cosn)://`)

// tableFunction notes the table function at a position.
func (q *Query) tableFunction(at int) error {
	name := q.text.At(at).Value()
	q.functions = append(q.functions, at)
	switch need := outsideFunctions[name]; {
	case name == "merge":
		return q.mergeFunction(at + 1)
	case name == "cluster", name == "clusterAllReplicas":
		return q.clusterFunction(at)
	case name == "dictionary":
		return q.dictionaryArgument(at+1, false)
	case slices.Contains(lakeFunctions, name):
		return q.lakeFunction(at)
	case need != 0:
		q.Outside, q.parses, q.Personal = true, true, "Table function "+name
		if err := q.Caller.Need(need, "", ""); err != nil {
			return err
		}
		if address, _, ok := q.constant(at + 2); need&(auth.S3|auth.URL) != 0 && (!ok || !remoteAddress.MatchString(address)) {
			return cherr.Unsupported("%s() of anything but a literal http, https or s3 address", name)
		}
	case !slices.Contains(tableFunctions, strings.ToLower(name)):
		return cherr.Unsupported("Table function %s", name)
	}
	q.parses = q.parses || strings.EqualFold(name, "format")
	return nil
}

// checkFunctions refuses table functions in places where they were not looked at. A merge() there would run
// over whichever tables happen to be pinned. Others are stopped by the engine's grants, unless those are wider for Outside.
func (q *Query) checkFunctions() error {
	var known set[int]
	for _, at := range q.functions {
		known.add(at)
	}
	for i, t := 0, q.text; i < t.Len(); i++ {
		if !t.At(i).IsName() || !t.At(i+1).Is("(") || i+1 == q.target.To || t.At(i-1).Is(".") {
			continue
		}
		name := t.At(i).Value()
		if name == "hasColumnInTable" {
			return cherr.Unsupported("Function %s", name)
		}
		if (FindsTables(name) || q.Outside && ReachesOutside(name)) && !known[i] {
			return cherr.Unsupported("Table function %s in this place", name)
		}
	}
	return nil
}

// ReachesOutside covers all the engine's table functions that the privileges of outsideFunctions allow.
func ReachesOutside(name string) bool {
	return outsideFunctions[name] != 0 || strings.HasSuffix(name, "Cluster") ||
		slices.ContainsFunc([]string{"iceberg", "deltaLake", "hudi", "paimon", "cluster"},
			func(p string) bool { return strings.HasPrefix(name, p) })
}

// constant reads an argument that is a string, a parameter, currentDatabase(), or those joined by || or concat.
func (q *Query) constant(at int) (value string, end int, ok bool) {
	t, joiner := q.text, []string{"|", "|"}
	if t.Has(at, "concat", "(") {
		at, joiner = at+2, []string{","}
	}
	var pieces []string
	for ; ; at += len(joiner) {
		switch {
		case t.At(at).Kind == sqltext.String:
			pieces, at = append(pieces, t.At(at).Value()), at+1
		case t.At(at).Is("{") && t.Has(at+2, ":", "String", "}") &&
			!strings.Contains(q.Params.Get(engine.ParameterPrefix+t.At(at+1).Value()), `\`):
			pieces, at = append(pieces, q.Params.Get(engine.ParameterPrefix+t.At(at+1).Value())), at+5
		case sessionFunctions[strings.ToLower(t.At(at).Text)] == ofDatabase && t.Has(at+1, "(", ")"):
			pieces, at = append(pieces, q.Database), at+3
		default:
			return "", at, false
		}
		if !t.Has(at, joiner...) {
			break
		}
	}
	if len(joiner) == 1 {
		at++
	}
	return strings.Join(pieces, ""), at, t.At(at).Is(",", ")")
}

// nameArgument is constant for an argument that may also be a bare name.
func (q *Query) nameArgument(at int) (value string, end int, ok bool) {
	if q.text.At(at).IsName() && q.text.At(at+1).Is(",", ")") {
		return q.text.At(at).Value(), at + 1, true
	}
	return q.constant(at)
}

// NameArguments reads the arguments of an engine, as far as they are names or constant strings.
func NameArguments(s *Statement, t *sqltext.Text, open int) (names []string) {
	q := &Query{Statement: s, text: t}
	for at := open; t.At(at).Is("(", ","); {
		name, end, ok := q.nameArgument(at + 1)
		if !ok {
			break
		}
		names, at = append(names, name), end
	}
	return names
}

// mergeFunction expands merge([database,] 'pattern'), whose bracket opens at a position.
func (q *Query) mergeFunction(open int) error {
	t, database := q.text, q.Database
	last := t.Skip(open) - 2
	if t.At(last - 1).Is(",") {
		named, end, ok := q.nameArgument(open + 1)
		if !ok || end != last-1 {
			return cherr.Unsupported("merge() over a computed database name or a pattern of databases")
		}
		database = cmp.Or(named, database)
		q.name(hole{Edit: sqltext.Edit{From: open + 1, To: end, With: "'"}, before: "'", database: database})
	}
	if t.At(last).Kind != sqltext.String || last != open+1 && !t.At(last-1).Is(",") {
		return cherr.Unsupported("merge() with a pattern that is not a string literal")
	}
	return q.merge(database, t.At(last).Value(), nil)
}

// merge uses the tables of a database that match a pattern and that the caller may know of, except for one.
// The engine applies the pattern again, to a database that holds them all.
func (q *Query) merge(database, pattern string, except *meta.Table) error {
	if IsBuiltIn(database) {
		return cherr.Unsupported("merge() over system tables")
	}
	matcher, err := regexp.Compile("(?s)" + pattern)
	if err != nil {
		return cherr.New(cherr.BadArguments, "The pattern of merge() is wrong: %v", err)
	}
	q.merges = true
	if !q.Caller.IsDefault() {
		q.Personal = "merge()"
	}
	if q.all == nil {
		q.all = q.catalog.Tables()
	}
	for _, table := range q.all {
		def := table.Def
		switch {
		case table == except || !matcher.MatchString(def.Name):
		case def.Database == q.Caller.Temporary && database == q.Database:
			return cherr.Unsupported("merge() with a pattern that also matches a temporary table")
		case def.Database == database &&
			(q.Caller.Authority() == auth.InPlaceOfDefiner || q.Caller.Need(auth.Show, database, def.Name) == nil):
			if err := q.use(table, database); err != nil {
				return err
			}
		}
	}
	return q.catalog.NeedDatabase(database)
}

// clusterFunction turns cluster('name', database.table) into the table, which is the whole cluster's already.
func (q *Query) clusterFunction(at int) error {
	t, whole := q.text, sqltext.Edit{From: at, To: q.text.Skip(at + 1)}
	c := sqltext.Cursor{Text: t, Pos: t.Find(at+2, whole.To, ",") + 1}
	names := NameArguments(q.Statement, t, c.Pos-1)
	if database, name, ok := c.TableName(q.Database); ok && c.Pos == whole.To-1 {
		names = []string{database, name}
	} else if len(names) == 1 {
		names = strings.SplitN(names[0], ".", 2)
	}
	if len(names) < 2 {
		return cherr.Unsupported("cluster() of anything but a table")
	}
	if err := q.noteClusterArgument(at + 1); err != nil {
		return err
	}
	if names[0] == model.SystemDatabase {
		return q.systemTable(whole, names[1])
	}
	table, err := findTable(q.catalog, q.Caller, auth.RouteQuery, names[0], names[1])
	if err != nil {
		return err
	}
	if table == q.block {
		return q.useBlock(whole, true)
	}
	whole.With = "." + sqltext.Name(names[1])
	q.name(hole{Edit: whole, database: names[0]})
	q.notePlace(at, place{names[0], names[1], whole.To})
	return q.use(table, names[0])
}

// WithoutExpressions returns the statement so that it takes no SQL expressions from data in the format Values,
// which the door cannot look into.
func (s *Statement) WithoutExpressions() *Statement {
	return s.Force("input_format_values_interpret_expressions", "0").Force("input_format_values_deduce_templates_of_expressions", "0")
}
