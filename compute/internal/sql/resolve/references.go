package resolve

import (
	"cmp"
	"regexp"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Views may lie this deep inside each other, and one statement may use this many, counting each path to one.
const (
	maxDepth = 32
	maxViews = 1000
)

// reference notes the table or table function whose name starts at a position.
func (q *Query) reference(at parse.Reference) error {
	c := sqltext.Cursor{Text: q.text, Pos: at.Token}
	database, name, ok := TableName(q.Caller, &c, q.catalog, q.Database)
	qualified, table := c.Pos > at.Token+1, q.catalog.Table(database, name)
	if table == nil && (at.InFrom || qualified) {
		table = q.catalogTable(database, name)
	}
	// Only then is the name certain to mean a table.
	certain := qualified && (at.InFrom || table != nil) || at.InFrom && !q.isCTE(name)
	switch called := c.Peek().Is("("); {
	case !ok, called && !at.InFrom:
		return nil
	case called && !qualified && (table == nil || len(table.Def.Columns) > 0): // A view with parameters has none.
		return q.tableFunction(at.Token)
	case database == model.SystemDatabase && (qualified || certain):
		return q.systemTable(sqltext.Edit{From: at.Token, To: c.Pos}, name)
	case table == nil && qualified && at.InFrom && q.catalog.NeedDatabase(database) == nil:
		_, err := findTable(q.catalog, q.Caller, auth.RouteQuery, database, name)
		return err
	case table == nil:
		return nil
	case table == q.block:
		return q.useBlock(sqltext.Edit{From: at.Token, To: c.Pos}, certain)
	}
	if database == model.DeadLetterDatabase {
		q.name(hole{Edit: sqltext.Edit{From: at.Token, To: c.Pos, With: "." + name}, database: database})
		q.notePlace(at.Token, place{database, name, c.Pos})
		return q.use(table, database)
	}
	if !qualified && database != q.Database {
		database, q.Personal = q.Database, "A temporary table"
	} else if !qualified && certain {
		q.bare = append(q.bare, at.Token)
	}
	q.notePlace(at.Token, place{database, table.Def.Name, c.Pos})
	if err := q.use(table, database); err != nil &&
		(certain || q.Caller.Authority() == auth.InPlaceOfDefiner || cherr.Has(err, cherr.NotImplemented)) {
		return err
	}
	if qualified && !at.InFrom && q.text.At(0).Is("SELECT", "WITH", "(", "FROM", "AS", "CREATE", "DESC", "DESCRIBE", "SQL") {
		// After IN it becomes part of a column's name, unless it has an alias.
		alias := "." + sqltext.Name(name) + " AS " + sqltext.Name(database+"."+name) + ")"
		q.name(hole{Edit: sqltext.Edit{From: at.Token, To: c.Pos, With: alias}, before: "(", database: database})
	} else if qualified {
		q.name(hole{Edit: sqltext.Edit{From: at.Token, To: at.Token + 1}, database: database})
	}
	return nil
}

// isCTE reports whether the text defines a common table expression of this name.
func (q *Query) isCTE(name string) bool {
	if q.ctes == nil {
		q.ctes = map[string]bool{}
		for _, c := range q.Shape.CTEs {
			q.ctes[q.text.At(c.Name).Value()] = true
		}
	}
	return q.ctes[name]
}

func (q *Query) useBlock(name sqltext.Edit, certain bool) error {
	def := q.block.Def
	if !certain && q.isCTE(def.Name) {
		return cherr.Unsupported("A common table expression with the name of a materialized view's source")
	}
	if !certain && q.block.HasColumn(def.Name) {
		return nil
	}
	name.With = "." + sqltext.Name(def.Name)
	q.holes = append(q.holes, hole{Edit: name, database: BlockDatabase})
	if q.used.add(q.block) {
		q.Tables = append(q.Tables, q.block)
	}
	return q.Caller.AuthorizeRead(q.catalog.Base(), auth.RouteFeed, def)
}

func (q *Query) systemTable(edit sqltext.Edit, name string) error {
	edit.With = "." + sqltext.Name(name)
	if slices.Contains(engine.SystemTables, name) && (name != "settings" || !q.Caller.Profile().Constrains()) {
		edit.With = " " + model.SystemDatabase + edit.With
		q.edits = append(q.edits, edit)
		return nil
	}
	if q.system.add(name) {
		q.System = append(q.System, name)
	}
	if !q.Caller.IsDefault() {
		q.Personal = "A system table"
	}
	q.name(hole{Edit: edit, database: model.SystemDatabase})
	if q.Caller.Authority() == auth.InPlaceOfDefiner { // It may list less than it would for the definer.
		return q.Caller.Need(auth.Select, "", "")
	}
	return nil
}

// use makes a table readable under its name in a database.
func (q *Query) use(t *meta.Table, database string) error {
	if q.used[t] {
		return q.checkTravel(t, database)
	}
	if q.named[[2]string{database, t.Def.Name}] {
		return cherr.Unsupported("A query that reads both a temporary table and another called %s", t.Def.Name)
	}
	source, err := q.resolve(t, q.Caller, 0)
	if err != nil {
		return err
	}
	source.Database, source.Name = database, t.Def.Name
	q.noteTravel(t)
	q.used.add(t)
	q.named.add([2]string{database, t.Def.Name})
	q.Tables, q.Sources = append(q.Tables, t), append(q.Sources, source)
	return nil
}

// Describes reports whether the statement is DESCRIBE of a plain table, which needs no rows.
func (q *Query) Describes() bool {
	t := q.text
	return t.At(0).Is("DESC", "DESCRIBE") && t.Find(0, t.Len(), "(") == t.Len() && t.Find(0, t.Len(), "SELECT") == t.Len()
}

// resolve returns what the engine needs to read a table, if the caller may read it.
func (q *Query) resolve(t *meta.Table, caller auth.Principal, hops int) (Source, error) {
	route := auth.RouteQuery
	if q.Describes() {
		route = auth.RouteDefinition
	}
	return q.authorizedSource(t, caller, route, func(t *meta.Table, caller auth.Principal) (Source, error) {
		if route == auth.RouteQuery {
			if err := q.cluster.noteTable(t.Def); err != nil {
				return Source{}, err
			}
		}
		return q.sourceOf(t, caller, hops)
	})
}

func (q *Query) sourceOf(t *meta.Table, caller auth.Principal, hops int) (Source, error) {
	def, kind := t.Def, model.KindOf(t.Def)
	columns := ""
	if def.Schema.GetElements() != "" {
		columns = "(" + def.Schema.Elements + ") "
	}
	behind, err := caller.Behind(q.catalog.Base(), def)
	switch {
	case err != nil:
		return Source{}, err
	case kind.IsKafka() && !q.Describes() && !q.Defining:
		return Source{}, cherr.New(cherr.QueryNotAllowed, "A Kafka table cannot be read directly: read what its materialized views fill")
	case q.missingSecrets(def) != nil:
		return Source{}, q.missingSecrets(def)
	case kind == model.IcebergTable:
		return Source{Table: t, Lake: &Lake{Settings: def.Lake.Settings, Travel: q.travel(), Followed: q.Followed}}, nil
	case def.View.GetFilling():
		return Source{}, cherr.New(cherr.Unfinished,
			"Materialized view %s.%s is being populated. If the statement that created it has ended, drop it", def.Database, def.Name)
	case !kind.HasTarget() && !kind.IsComputed(), kind.HasTarget() && q.Describes():
		return Source{Table: t}, nil
	case q.Describes():
		return q.derive("VIEW", columns+"AS SELECT 1", q.Database, caller, (*Query).analyze)
	case kind == model.Dictionary:
		return q.derive("VIEW", "AS SELECT * FROM _", def.Database, caller, func(inner *Query) error {
			inner.holes = []hole{{Edit: sqltext.Edit{From: 4, To: 5, With: "." + sqltext.Name(def.Name)}, database: dictionaryDatabase(t)}}
			inner.Shape.Tables = []parse.Reference{{Token: 4, InFrom: true}}
			return inner.useDictionary(t)
		})
	case !kind.HasTarget():
		return q.derive("VIEW", columns+"SQL SECURITY INVOKER AS "+def.View.Query, def.View.Database, behind, (*Query).analyze)
	}
	pattern, except := def.Target.Name, t
	if kind != model.MergeTable {
		target, err := findTable(seenBy(q.catalog, behind), behind, auth.RouteQuery, def.Target.Database, def.Target.Name)
		if err != nil {
			return Source{}, err
		}
		if SameColumns(def, target.Def) && hops < maxDepth {
			return q.resolve(target, behind, hops+1)
		}
		if name := q.lacking(t, target); name != "" {
			return Source{}, cherr.New(cherr.NoSuchColumn, "Column %s of %s.%s is not in the table behind it", sqltext.Name(name),
				def.Database, def.Name)
		}
		pattern, except = "^"+regexp.QuoteMeta(pattern)+"$", nil
	}
	return q.derive("TABLE", columns+"ENGINE = Merge(_, "+sqltext.Quote(pattern)+")", def.Target.Database, behind,
		func(inner *Query) error {
			at := inner.text.Len() - 4
			inner.name(hole{Edit: sqltext.Edit{From: at, To: at + 1, With: "'"}, before: "'", database: inner.Database})
			return inner.merge(inner.Database, pattern, except)
		})
}

// lacking returns a column of t that the query may read and that its target lacks. A Merge table would give defaults for it.
func (q *Query) lacking(t, target *meta.Table) string {
	mentions, has := q.Mentions(), set[string]{}
	for _, c := range target.Def.Columns {
		has[c.Name] = true
	}
	for _, c := range t.Def.Columns {
		if !has[c.Name] && c.DefaultKind != "ALIAS" && (mentions(c.Name) || q.depth > 0 && q.merges) {
			return c.Name
		}
	}
	return ""
}

// derive returns a source that is defined by SQL, in which analyze finds what it reads.
func (q *Query) derive(kind, sql, database string, caller auth.Principal, analyze func(*Query) error) (Source, error) {
	if *q.budget--; q.depth == maxDepth || *q.budget < 0 {
		return Source{}, cherr.New(cherr.TooDeep, "Views refer to each other in a circle, lie more than %d deep, or are more than %d",
			maxDepth, maxViews)
	}
	catalog := seenBy(q.catalog, caller)
	if catalog.NeedDatabase(database) != nil && kind != "TABLE" {
		database = model.SystemDatabase // It has been dropped, and the view names its tables in full.
	}
	text := parse.New(sql)
	if kind == "VIEW" {
		text = parse.Fragment(parse.AfterName("CREATE", kind), sql)
	}
	s, err := Prepare(text, database, nil)
	if err != nil {
		return Source{}, err
	}
	s.Caller = caller
	s = s.withinLimits(q.user)
	inner := &Query{
		Statement: s, Head: q.Head, text: s.Tokens(), catalog: catalog, shapes: q.shapes, current: cmp.Or(q.current, database),
		user:   caller,
		budget: q.budget, depth: q.depth + 1, cluster: &namedCluster{},
	}
	if kind != "DICTIONARY" { // It is loaded once for all its readers.
		inner.user, inner.lakes.outer, inner.cluster = q.user, q.travel(), q.cluster
	}
	if err := analyze(inner); err != nil {
		return Source{}, err
	}
	q.Outside, q.parses = q.Outside || inner.Outside, q.parses || inner.parses
	if inner.Personal != "" {
		q.Personal = inner.Personal
	}
	return Source{Kind: kind, Inner: inner}, nil
}

// feed analyzes the query of a materialized view, for rows that q's caller inserts into its source.
func (q *Query) feed(view, source *meta.Table) (*Query, error) {
	if err := cherr.MissingSecrets(credential.OfTable(view.Def)); err != nil {
		return nil, err
	}
	caller, err := q.Caller.Behind(q.catalog.Base(), view.Def)
	if err != nil {
		return nil, err
	}
	feed, err := q.derive("", view.Def.View.Query, view.Def.View.Database, caller, func(inner *Query) error {
		inner.block, inner.cluster = source, nil // Its clusters were checked when it was defined.
		return inner.analyze()
	})
	return feed.Inner, err
}

// qualifiedColumns rewrites database.table.column, for the tables that the query reads.
func (q *Query) qualifiedColumns() error {
	for i, t := 0, q.text; i < t.Len(); i++ {
		if !t.At(i+3).Is(".") || !t.At(i+1).Is(".") || !t.At(i).IsName() || t.At(i-1).Is(".") {
			continue
		}
		q, database, name := q.at(i), t.At(i).Value(), t.At(i+2).Value()
		table := q.catalog.Table(database, name)
		if table != nil && table == q.block {
			database = BlockDatabase
		}
		if q.used[table] || database == model.SystemDatabase && q.system[name] {
			q.name(hole{Edit: sqltext.Edit{From: i, To: i + 1}, database: database, qualifies: q.used[table]})
		}
	}
	return nil
}

// missingSecrets fails if reading a table takes a secret that must be given again. A materialized view's are for its inserts.
func (q *Query) missingSecrets(def *storev1.Table) error {
	switch kind := model.KindOf(def); {
	case kind == model.IcebergTable:
		return cherr.MissingSecrets(cmp.Or(credential.OfTable(def), credential.OfCatalog(def.Database, q.catalog.Lake(def.Database))))
	case kind.IsComputed() && !q.Describes():
		return cherr.MissingSecrets(credential.OfTable(def))
	}
	return nil
}
