package statement

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// SystemDatabase holds the engine's own tables of functions and the like, and those made from the catalog.
const SystemDatabase = "system"

// Catalog is the names that exist, at one version.
type Catalog interface {
	NeedDatabase(name string) error
	Table(database, name string) *meta.Table
	Tables() []*meta.Table
}

// Query is a statement that reads tables, with the places where it names them.
type Query struct {
	*Statement
	// Tables are those that it may read. A name that is not a table is left for the engine to judge.
	Tables []*meta.Table
	// System are the tables of SystemDatabase that it reads and that the engine does not serve.
	System []string
	// Databases are the existing ones that it names, the current one first.
	Databases []string
	// Target is the table that an INSERT fills.
	Target struct{ Database, Table string }

	text     *sqltext.Text
	catalog  Catalog
	edits    []sqltext.Edit
	holes    []hole
	target   sqltext.Edit
	merges   []int // where it uses merge()
	subquery bool
}

// hole is a range of tokens that Render fills with the engine's name for a database.
type hole struct {
	sqltext.Edit
	database string
	literal  bool // as a string, not a name
}

// tableFunctions read nothing but their arguments. The others reach outside, or name tables in ways that are not rewritten.
var tableFunctions = []string{
	"format", "fuzzjson", "generate_series", "generaterandom", "generateseries", "input", "null", "numbers", "numbers_mt",
	"primes", "values", "view", "zeros", "zeros_mt",
}

// enumerating are the table functions that find tables, or make SQL, from strings.
var enumerating = []string{"merge", "eval", "loop", "mergeTreeIndex", "mergeTreeProjection", "mergeTreeTextIndex", "mergeTreeAnalyzeIndexes", "mergeTreeAnalyzeIndexesUUID"}

// Analyze finds the tables that a statement names.
func Analyze(s *Statement, catalog Catalog) (*Query, error) {
	q := &Query{Statement: s, text: sqltext.Parse(s.SQL), catalog: catalog}
	if s.Database != SystemDatabase {
		if err := catalog.NeedDatabase(s.Database); err != nil {
			return nil, err
		}
		q.Databases = []string{s.Database}
	}
	if err := q.findTarget(); err != nil {
		return nil, err
	}
	for _, at := range tablePositions(q.text) {
		if err := q.reference(at); err != nil {
			return nil, err
		}
	}
	// A merge() that was not expanded would run over whichever tables happen to be pinned. Other table
	// functions in such a place are stopped by the engine's grants, or fail to find their database.
	for i := range q.text.Len() {
		if q.text.At(i).IsName() && q.text.At(i+1).Is("(") && slices.Contains(enumerating, q.text.At(i).Value()) && !slices.Contains(q.merges, i) && i+1 != q.target.To {
			return nil, cherr.Unsupported("Table function %s in this place", q.text.At(i).Value())
		}
	}
	q.qualifiedColumns()
	q.sessionCalls()
	return q, q.checkVirtualColumns()
}

// Render returns the SQL for the engine. names has the engine's name for each of Databases, and for
// SystemDatabase if there are System tables. target replaces an INSERT's table.
func (q *Query) Render(names map[string]string, target string) string {
	edits := slices.Clone(q.edits)
	for _, h := range q.holes {
		name := names[h.database]
		if h.literal {
			name = sqltext.Quote(name)
		}
		edits = append(edits, sqltext.Edit{From: h.From, To: h.To, With: " " + name + h.With})
	}
	if q.target.To > 0 {
		edits = append(edits, sqltext.Edit{From: q.target.From, To: q.target.To, With: " " + target})
	}
	return q.text.Apply(edits)
}

func (q *Query) findTarget() error {
	c := sqltext.Cursor{Text: q.text}
	if !c.Peek().Is("INSERT", "WITH") {
		return nil
	}
	if c.Pos = c.Find(0, c.Len(), "INSERT", "INTO"); !c.Accept("INSERT", "INTO") {
		return nil
	}
	c.Accept("TABLE")
	if c.Peek().Is("FUNCTION") && c.At(c.Pos+2).Is("(") {
		return cherr.Unsupported("INSERT INTO FUNCTION")
	}
	if c.Find(c.Pos, c.Len(), "PARALLEL", "WITH") < c.Len() {
		return cherr.Unsupported("PARALLEL WITH")
	}
	q.target.From = c.Pos
	var ok bool
	if q.Target.Database, q.Target.Table, ok = c.TableName(q.Database); !ok {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected a table's name after INSERT INTO")
	}
	q.target.To = c.Pos
	return nil
}

// reference notes the table or table function whose name starts at a position.
func (q *Query) reference(at position) error {
	c := sqltext.Cursor{Text: q.text, Pos: at.index}
	database, name, ok := c.TableName(q.Database)
	qualified := c.Pos > at.index+1
	switch {
	case !ok:
	case !qualified && c.Peek().Is("(") && at.from:
		return q.tableFunction(at.index)
	case database == SystemDatabase && (qualified || at.from):
		q.systemTable(at.index, qualified, name)
	case qualified && strings.EqualFold(database, "information_schema"):
		return cherr.Unsupported("Database %s", database)
	case q.catalog.NeedDatabase(database) == nil:
		table := q.catalog.Table(database, name)
		if table == nil && qualified && at.from {
			return cherr.New(cherr.UnknownTable, "Table %s.%s does not exist", database, name)
		}
		if table != nil {
			q.use(table)
		}
		if table != nil && qualified {
			q.name(hole{Edit: sqltext.Edit{From: at.index, To: at.index + 1}, database: database})
		}
	}
	return nil
}

func (q *Query) use(t *meta.Table) {
	if !slices.Contains(q.Tables, t) {
		q.Tables = append(q.Tables, t)
	}
}

func (q *Query) name(h hole) {
	q.holes = append(q.holes, h)
	if h.database != SystemDatabase && !slices.Contains(q.Databases, h.database) {
		q.Databases = append(q.Databases, h.database)
	}
}

func (q *Query) systemTable(at int, qualified bool, name string) {
	edit := sqltext.Edit{From: at, To: at + 1}
	if !qualified {
		edit.With = "." + sqltext.Name(name)
	}
	if slices.Contains(engine.SystemTables, name) {
		edit.With = " " + SystemDatabase + edit.With
		q.edits = append(q.edits, edit)
		return
	}
	if !slices.Contains(q.System, name) {
		q.System = append(q.System, name)
	}
	q.name(hole{Edit: edit, database: SystemDatabase})
}

func (q *Query) tableFunction(at int) error {
	name := q.text.At(at).Value()
	if name == "merge" {
		return q.merge(at + 1)
	}
	if !slices.Contains(tableFunctions, strings.ToLower(name)) {
		return cherr.Unsupported("Table function %s", name)
	}
	return nil
}

// merge expands merge([database,] 'pattern'), whose bracket opens at a position. The engine applies the
// pattern again, to a database that holds every table that matches.
func (q *Query) merge(open int) error {
	t, database := q.text, q.Database
	last := t.Skip(open) - 2
	if t.At(last - 1).Is(",") {
		_, current := sessionCall(t, open+1, "")
		if first := t.At(open + 1); last == open+3 && (first.IsName() || first.Kind == sqltext.String) {
			database = cmp.Or(first.Value(), database)
		} else if !current || last != open+5 {
			return cherr.Unsupported("merge() over a computed database name or a pattern of databases")
		}
		q.name(hole{Edit: sqltext.Edit{From: open + 1, To: last - 1}, database: database, literal: true})
	}
	if t.At(last).Kind != sqltext.String || last != open+1 && !t.At(last-1).Is(",") {
		return cherr.Unsupported("merge() with a pattern that is not a string literal")
	}
	if database == SystemDatabase {
		return cherr.Unsupported("merge() over system tables")
	}
	pattern, err := regexp.Compile("(?s)" + t.At(last).Value())
	if err != nil {
		return cherr.New(cherr.BadArguments, "The pattern of merge() is wrong: %v", err)
	}
	q.merges = append(q.merges, open-1)
	for _, table := range q.catalog.Tables() {
		if table.Def.Database == database && pattern.MatchString(table.Def.Name) {
			q.use(table)
		}
	}
	return q.catalog.NeedDatabase(database)
}

// qualifiedColumns rewrites database.table.column, for the tables that the query reads.
func (q *Query) qualifiedColumns() {
	for i, t := 0, q.text; i < t.Len(); i++ {
		if !t.At(i+3).Is(".") || !t.At(i+1).Is(".") || !t.At(i).IsName() || t.At(i-1).Is(".") {
			continue
		}
		database, name := t.At(i).Value(), t.At(i+2).Value()
		if slices.Contains(q.Tables, q.catalog.Table(database, name)) || database == SystemDatabase && slices.Contains(q.System, name) {
			q.name(hole{Edit: sqltext.Edit{From: i, To: i + 1}, database: database})
		}
	}
}

// sessionCalls turns currentDatabase() and its kin into literals. In a SELECT an alias keeps the name that
// the result's column would have had.
func (q *Query) sessionCalls() {
	selects := 0
	for i, t := 0, q.text; i < t.Len(); i++ {
		if t.At(i).Is("SELECT") {
			selects++
		}
		e, ok := sessionCall(t, i, q.Database)
		if !ok && selects > 0 {
			e, ok = bareCall(t, i, q.Database)
			ok = ok && !q.mayBeColumn(t.At(i).Text)
		}
		if !ok || slices.ContainsFunc(q.holes, func(h hole) bool { return h.From == i }) {
			continue
		}
		if selects > 0 {
			e.With = "(" + e.With + " AS " + sqltext.Name(t.At(i).Value()+t.Slice(i+1, e.To)) + ")"
		}
		e.With = " " + e.With
		q.edits = append(q.edits, e)
	}
	q.subquery = selects > 1
}

// mayBeColumn reports whether a session function's name may stand for something else in the query. The short
// ones are common names of columns, which may come from anything that has a FROM.
func (q *Query) mayBeColumn(name string) bool {
	short := !strings.HasPrefix(strings.ToLower(name), "current") && !strings.Contains(name, "_")
	for i, t := 0, q.text; i < t.Len(); i++ {
		if short && t.At(i).Is("FROM", "JOIN") || t.At(i).Text == name && (t.At(i-1).Is("AS") || t.Has(i+1, "-", ">")) {
			return true
		}
	}
	return slices.ContainsFunc(q.Tables, func(t *meta.Table) bool { return t.HasColumn(name) })
}

// checkVirtualColumns refuses the virtual columns whose values in the engine are not the user's.
func (q *Query) checkVirtualColumns() error {
	for i := range q.text.Len() {
		token := q.text.At(i)
		if !token.IsName() {
			continue
		}
		name := token.Value()
		ofPartition := name == "_partition_id" || name == "_partition_value"
		if !ofPartition && name != "_database" {
			continue
		}
		for _, t := range q.Tables {
			switch {
			case t.HasColumn(name):
			case !ofPartition:
				return cherr.Unsupported("Virtual column %s", name)
			case len(t.Def.BucketKey) > 0:
				return cherr.Unsupported("Virtual column %s of a table that is bucketed by key", name)
			}
		}
	}
	return nil
}
