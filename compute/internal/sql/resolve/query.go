package resolve

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Query is a statement that reads tables, with the places where it names them.
type Query struct {
	*Statement
	// Sources are what it may read. A name that is not a table is left for the engine to judge.
	Sources []Source
	// Tables are the sources as it names them.
	Tables []*meta.Table
	// System are the tables of SystemDatabase that it reads and that the engine does not serve.
	System []string
	// Databases are the existing ones that it names, the current one first.
	Databases []string
	// Target is the table that an INSERT fills. It is a table function if Function is set.
	Target struct {
		Database, Table string
		Function        bool
	}
	// Feeds are the queries of the materialized views that an INSERT runs. They are the caller's to add.
	Feeds []*Query
	// Outside says that it reaches an outside source, itself or through a view.
	Outside bool
	// Personal names what it uses that means something else to another caller, if anything does.
	Personal string
	// Head is the version that it reads, if that is not the statement's own.
	Head *meta.Head
	// Shape is what the parser found in its text.
	Shape parse.Shape

	text    *sqltext.Text
	catalog Catalog
	shapes  *shapeFinder // shared with the queries inside it
	// current is the outermost query's database, which currentDatabase() gives in a view too.
	current string
	// user is the outermost query's, whom currentUser() names in a definer's view too.
	user auth.Principal
	// block is the table that stands for the inserted rows, in a materialized view's query.
	block *meta.Table
	// budget counts down the views that the outermost query may still use.
	budget    *int
	depth     int
	edits     []sqltext.Edit
	holes     []hole
	target    sqltext.Edit
	bare      []int         // where it names a table without its database
	places    map[int]place // what it names after FROM or IN, by token
	functions []int         // where it uses a table function
	ctes      map[string]bool
	merges    bool
	parses    bool // a table function reads text that may hold SQL values
	subquery  bool
	lakes     lakes
	scopes    *scopes       // set if subqueries read other versions
	cluster   *namedCluster // shared with the queries inside it
	// These find what is in Tables, Sources, System and Databases without a search, which would be quadratic.
	used              set[*meta.Table]
	named             set[[2]string]
	system, databases set[string]
	all               []*meta.Table // the catalog's, once a merge() has needed them
}

type set[K comparable] map[K]bool

// add reports whether the key is new.
func (s *set[K]) add(key K) bool {
	if *s == nil {
		*s = set[K]{}
	}
	had := (*s)[key]
	(*s)[key] = true
	return !had
}

// Source is something in the engine that a query reads.
type Source struct {
	// Database and Name are where the query looks for it. A dictionary has a database of its own.
	Database, Name string
	// Table holds its parts. Without one, it is made by CREATE, Kind, its name, and the SQL of Inner.
	Table *meta.Table
	Kind  string
	Inner *Query
	// Dictionary is the definition of one. Inner is then only the query that fills it.
	Dictionary *meta.Table
	// Lake is set for an Iceberg table. Table then has no parts.
	Lake *Lake
}

// BlockDatabase is the key, among the names that Render takes, for the scratch database that holds inserted rows.
const BlockDatabase = "\x00block"

// hole is a range of tokens that Render fills with before, the engine's name for a database, and With.
type hole struct {
	sqltext.Edit
	database, before string
	// qualifies says that it is the database in database.table.column.
	qualifies bool
}

func (q *Query) analyze() error {
	if q.Database != model.SystemDatabase {
		if err := q.catalog.NeedDatabase(q.Database); err != nil {
			return err
		}
		q.Databases = []string{q.Database}
		q.databases.add(q.Database)
	}
	if err := cmp.Or(q.findTarget(), q.noteTargetCluster()); err != nil {
		return err
	}
	var err error
	if q.Shape, err = q.shapes.shapeOf(q.Statement.Statement); err != nil {
		return err
	}
	if err := q.openScopes(); err != nil {
		return err
	}
	for _, at := range q.Shape.Tables {
		if err := q.scopedReference(at); err != nil {
			return err
		}
	}
	for _, step := range []func() error{q.dictionaryCalls, q.qualifiedColumns, q.closeScopes, q.checkFunctions, q.checkVirtualColumns,
		q.mapFilters} {
		if err := step(); err != nil {
			return err
		}
	}
	q.sessionCalls()
	q.maskExplains()
	return nil
}

// Render returns the SQL for the engine. names has the engine's name for the database of each source, for
// each of Databases, and for SystemDatabase if there are System tables. target replaces an INSERT's table.
func (q *Query) Render(names map[string]string, target string) string {
	edits := slices.Clone(q.edits)
	for _, h := range q.holes {
		edits = append(edits, sqltext.Edit{From: h.From, To: h.To, With: " " + h.before + names[h.database] + h.With})
	}
	if q.target.To > 0 {
		edits = append(edits, sqltext.Edit{From: q.target.From, To: q.target.To, With: " " + target})
	}
	return q.text.Apply(edits)
}

// Qualified returns the user's SQL with the current database before each table that it names without one.
func (q *Query) Qualified() string {
	var edits []sqltext.Edit
	for _, at := range q.bare {
		edits = append(edits, sqltext.Edit{From: at, To: at, With: sqltext.Name(q.Database) + "."})
	}
	return q.text.Apply(edits)
}

// Mentions returns a test for whether the query names a column, or may mean it by a star or a pattern.
func (q *Query) Mentions() func(column string) bool {
	names, all := map[string]bool{}, false
	for i, t := 0, q.text; i < t.Len(); i++ {
		all = all || t.At(i).Is("COLUMNS") || t.At(i).Is("*") && !t.At(i-2).Is("count") && t.At(i-1).Is("SELECT", "DISTINCT", ",", ".", "(")
		if t.At(i).IsName() {
			names[t.At(i).Value()] = true
		}
	}
	return func(column string) bool {
		nested, _, _ := strings.Cut(column, ".")
		return all || names[column] || names[nested]
	}
}

// Merges reports whether the query reads tables through merge(), or is the definition of a Merge table.
func (q *Query) Merges() bool { return q.merges }

// Temporary reports whether the query reads a temporary table.
func (q *Query) Temporary() bool {
	return slices.ContainsFunc(q.Tables, func(t *meta.Table) bool { return t.Def.Database == q.Caller.Temporary })
}

func (q *Query) findTarget() error {
	c := sqltext.Cursor{Text: q.text}
	if q.Kind != parse.Insert {
		return nil
	}
	c.Pos = c.Find(0, c.Len(), "INSERT", "INTO")
	if !c.Accept("INSERT", "INTO") {
		return nil
	}
	c.Accept("TABLE")
	if c.Find(c.Pos, c.Len(), "PARALLEL", "WITH") < c.Len() {
		return cherr.Unsupported("PARALLEL WITH")
	}
	if c.Peek().Is("FUNCTION") && c.At(c.Pos+2).Is("(") {
		name := c.At(c.Pos + 1).Value()
		q.Target.Table, q.Target.Function = name, true
		if outsideFunctions[name] == 0 && name != "null" {
			return cherr.Unsupported("INSERT INTO FUNCTION %s", name)
		}
		return q.tableFunction(c.Pos + 1)
	}
	q.target.From = c.Pos
	var ok bool
	if q.Target.Database, q.Target.Table, ok = TableName(q.Caller, &c, q.catalog, q.Database); !ok {
		return cherr.New(cherr.SyntaxError, "Syntax error: expected a table's name after INSERT INTO")
	}
	q.target.To = c.Pos
	return nil
}

// TableName reads [database.]table. A name without a database is first looked for among the temporary tables.
func TableName(caller auth.Principal, cur *sqltext.Cursor, catalog Catalog, current string) (database, table string, ok bool) {
	start := cur.Pos
	database, table, ok = cur.TableName(current)
	if cur.Pos == start+1 && caller.Temporary != "" && catalog.Table(caller.Temporary, table) != nil {
		database = caller.Temporary
	}
	if database == model.SystemDatabase && table == model.DeadLetterTable && catalog.Table(model.DeadLetterDatabase, table) != nil {
		database = model.DeadLetterDatabase
	}
	return database, table, ok
}

// name notes a hole, and the database that it needs.
func (q *Query) name(h hole) {
	q.holes = append(q.holes, h)
	if h.database != model.SystemDatabase && q.catalog.NeedDatabase(h.database) == nil && q.databases.add(h.database) {
		q.Databases = append(q.Databases, h.database)
	}
}

// maskExplains takes internal names out of each EXPLAIN in a subquery. The door does that for a whole statement.
func (q *Query) maskExplains() {
	for i, t := 0, q.text; i < t.Len(); i++ {
		if !t.Has(i, "(", "EXPLAIN") || !t.At(i+2).Is("(") && t.Find(i+2, t.Skip(i), "SELECT") == t.Skip(i) {
			continue
		}
		column, database := "explain", q.Database
		if t.At(i + 2).Is("ESTIMATE") {
			column = "database"
		}
		if len(q.Tables) > 0 {
			database = q.Tables[0].Def.Database
		}
		pieces := "splitByRegexp(" + sqltext.Quote(engine.NamePattern) + ", " + column + ")"
		q.edits = append(q.edits, sqltext.Edit{From: t.Skip(i) - 1, To: t.Skip(i) - 1, With: ")"},
			sqltext.Edit{From: i + 1, To: i + 1,
				With: "SELECT * REPLACE (arrayStringConcat(" + pieces + ", " + sqltext.Quote(database) + ") AS " + column + ") FROM ("})
	}
}

// checkVirtualColumns refuses the virtual columns whose values in the engine are not the user's.
func (q *Query) checkVirtualColumns() error {
	var checked set[string]
	for i := range q.text.Len() {
		token := q.text.At(i)
		if !token.IsName() {
			continue
		}
		name := token.Value()
		ofPartition := name == "_partition_id" || name == "_partition_value"
		if !ofPartition && name != "_database" || !checked.add(name) {
			continue
		}
		for _, t := range q.Tables {
			switch {
			case t.HasColumn(name):
			case !ofPartition:
				return cherr.Unsupported("Virtual column %s", name)
			case len(t.Def.BucketKey) > 0 || model.KindOf(t.Def).HasTarget():
				return cherr.Unsupported("Virtual column %s of a table that is bucketed by key, or that stands for another,", name)
			}
		}
	}
	return nil
}
