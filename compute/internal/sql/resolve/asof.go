package resolve

import (
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// maxMoments bounds the values that as_of has in one statement's subqueries. Each costs a copy of the catalog.
const maxMoments = 32

// maxNamesakes bounds the common table expressions of one name in a statement with as_of in a subquery.
const maxNamesakes = 100

// ScopeKind is the Kind of a source that stands for the subqueries which read another version. Its Inner has their
// sources and the statement's text. Render wants the names of that one's databases after the source's Name.
const ScopeKind = "SCOPE"

// Moment is a version that subqueries read, and its names.
type Moment struct {
	Head    *meta.Head
	Catalog Catalog
}

// asOfClauses returns those among these, with "" for DEFAULT, which means the present.
func asOfClauses(t *sqltext.Text, clauses []parse.Setting) (found []parse.Setting) {
	for _, c := range clauses {
		if c.Name != settings.AsOf {
			continue
		}
		if t.At(c.From + 2).Is("DEFAULT") {
			c.Value = ""
		}
		found = append(found, c)
	}
	return found
}

// takeAsOf moves the statement's own as_of from its text and parameters to its fields. That of subqueries stays in
// the text, for Analyze, and in Settings, which keeps the query on one node.
func (s *Statement) takeAsOf(t *sqltext.Text, whole, inner []parse.Setting) (*Statement, error) {
	if _, asked := s.Settings[settings.AsOf]; !asked {
		return s, nil
	}
	next, values := s.WithParam(settings.Placeholder, "1"), s.Params[settings.AsOf]
	next.Params.Del(settings.AsOf)
	whole, inner = asOfClauses(t, whole), asOfClauses(t, inner)
	if len(whole) > 0 {
		values = nil
	}
	for _, c := range whole {
		values = append(values, c.Value)
	}
	for i, value := range values {
		if i > 0 && value != next.AsOf {
			return nil, cherr.New(cherr.BadArguments, "%s has several values for the same query", settings.AsOf)
		}
		next.AsOf = value
	}
	for _, c := range inner {
		if c.Value == next.AsOf || slices.Contains(next.InnerAsOf, c.Value) {
			continue
		}
		next.InnerAsOf = append(next.InnerAsOf, c.Value)
		if len(next.InnerAsOf) > maxMoments {
			return nil, cherr.New(cherr.LimitExceeded, "%s can have %d values in a statement's subqueries", settings.AsOf, maxMoments)
		}
	}
	if len(next.InnerAsOf) == 0 {
		whole = append(whole, inner...)
		delete(next.Settings, settings.AsOf)
	}
	next.Statement = s.Edit(blanked(whole))
	return next, nil
}

func blanked(clauses []parse.Setting) (edits []sqltext.Edit) {
	for _, c := range clauses {
		edits = append(edits, sqltext.Edit{From: c.From, To: c.To, With: settings.Placeholder + " = 1"})
	}
	return edits
}

// scopes is what a query keeps track of for subqueries with an as_of of their own.
type scopes struct {
	spans   *spans
	valueAt func(at int) string
	// queries has one for each of InnerAsOf.
	queries []*Query
	ctes    map[string][]cte
	// sets are where those subqueries have a table's bare name after IN.
	sets []int
}

// cte is a common table expression: where its name stands, where it can be used, and its own query.
type cte struct {
	at            int
	visible, body span
}

// openScopes prepares a query for each version that subqueries read.
func (q *Query) openScopes() error {
	if len(q.InnerAsOf) == 0 {
		return nil
	}
	if _, filtered := q.Settings[settings.TableFilters]; filtered {
		return cherr.Unsupported("%s together with %s in a subquery", settings.TableFilters, settings.AsOf)
	}
	clauses := asOfClauses(q.text, q.Clauses())
	s := &scopes{spans: spansOf(q.text), ctes: map[string][]cte{}}
	q.scopes, s.valueAt, q.edits = s, s.spans.values(clauses, settings.AsOf, q.AsOf), append(q.edits, blanked(clauses)...)
	for _, value := range q.InnerAsOf {
		moment, known := q.Moments[value]
		if !known {
			return cherr.Unsupported("%s in this place", settings.AsOf)
		}
		inner := &Query{
			Statement: q.Statement, Head: moment.Head, text: q.text, catalog: moment.Catalog, current: q.current, user: q.user,
			budget: q.budget, cluster: q.cluster, shapes: q.shapes,
		}
		if q.Database != model.SystemDatabase && inner.databases.add(q.Database) {
			inner.Databases = []string{q.Database}
		}
		s.queries = append(s.queries, inner)
	}
	return s.noteCTEs(q.text, q.Shape.CTEs)
}

// noteCTEs works out where each common table expression can be used.
func (s *scopes) noteCTEs(t *sqltext.Text, ctes []parse.CTE) error {
	var recursive set[int32]
	for i := range t.Len() {
		if t.Has(i, "WITH", "RECURSIVE") {
			recursive.add(s.spans.of[i])
		}
	}
	for _, found := range ctes {
		i, open := found.Name, found.Query
		c := cte{at: i, visible: s.spans.list[s.spans.of[i]]}
		if !joinsQueries(t, c.visible.from) { // Those of the first arm hold in all.
			c.visible.to = t.Len()
			if c.visible.outer >= 0 {
				c.visible.to = t.Skip(c.visible.from - 1)
			}
		}
		if !recursive[s.spans.of[i]] {
			c.body = span{from: open, to: t.Skip(open)}
		}
		name := t.At(i).Value()
		s.ctes[name] = append(s.ctes[name], c)
		if len(s.ctes[name]) > maxNamesakes {
			return cherr.New(cherr.LimitExceeded, "With %s in a subquery, %d common table expressions can have one name", settings.AsOf,
				maxNamesakes)
		}
	}
	return nil
}

func (s span) has(at int) bool { return s.from <= at && at < s.to }

// at returns the query whose version holds at a token: q itself, or one of its scopes.
func (q *Query) at(index int) *Query {
	if q.scopes != nil {
		if i := slices.Index(q.InnerAsOf, q.scopes.valueAt(index)); i >= 0 {
			return q.scopes.queries[i]
		}
	}
	return q
}

// scopedReference is reference, at the version that holds at the position.
func (q *Query) scopedReference(at parse.Reference) error {
	in, t := q.at(at.Token), q.text
	in.lakes.at = at.Token
	if in == q || !t.At(at.Token).IsName() || t.At(at.Token+1).Is(".") {
		return in.reference(at)
	}
	// The engine would look for a bare name in the current database, which is that of the statement's version.
	name, called := t.At(at.Token).Value(), t.At(at.Token+1).Is("(")
	table := in.bareTable(at.Token)
	known := table != nil || q.bareTable(at.Token) != nil
	for _, c := range q.scopes.ctes[name] {
		switch {
		case called || !c.visible.has(at.Token) || c.body.has(at.Token):
		case known && (c.at > at.Token || q.Settings.Off("enable_global_with")):
			return errAmbiguous(name)
		default:
			return nil
		}
	}
	functions := len(in.functions)
	if err := in.reference(at); err != nil || called && !at.InFrom {
		return err
	}
	switch function := len(in.functions) > functions; {
	case function && name == "merge" && t.Skip(at.Token+1) == at.Token+4:
		in.name(hole{Edit: sqltext.Edit{From: at.Token + 2, To: at.Token + 2, With: "', "}, before: "'", database: q.Database})
	case function, !known:
	case table == nil:
		return cherr.New(cherr.UnknownTable, "Table %s.%s does not exist at version %d", q.Database, name, in.Head.Version)
	case !at.InFrom:
		q.scopes.sets = append(q.scopes.sets, at.Token)
		alias := "." + sqltext.Name(name) + " AS " + sqltext.Name(q.Database+"."+name) + ")"
		in.name(hole{Edit: sqltext.Edit{From: at.Token, To: at.Token + 1, With: alias}, before: "(", database: q.Database})
	default:
		in.name(hole{Edit: sqltext.Edit{From: at.Token, To: at.Token, With: "."}, database: q.Database})
	}
	return nil
}

func (q *Query) bareTable(at int) *meta.Table {
	database, name, _ := TableName(q.Caller, &sqltext.Cursor{Text: q.text, Pos: at}, q.catalog, q.Database)
	return q.catalog.Table(database, name)
}

func errAmbiguous(name string) error {
	return cherr.Unsupported("In a subquery with its own %s, the name %s for both a table and something else", settings.AsOf,
		sqltext.Name(name))
}

// closeScopes makes what the subqueries read the query's own.
func (q *Query) closeScopes() error {
	if q.scopes == nil {
		return nil
	}
	for i, in := range q.scopes.queries {
		prefix := "\x00" + strconv.Itoa(i) + "\x00"
		for _, h := range in.holes {
			h.database = prefix + h.database
			q.holes = append(q.holes, h)
		}
		q.Sources = append(q.Sources, Source{Kind: ScopeKind, Name: prefix, Inner: in})
		q.Tables, q.edits, q.functions = append(q.Tables, in.Tables...), append(q.edits, in.edits...), append(q.functions, in.functions...)
		q.Outside, q.parses, q.merges = q.Outside || in.Outside, q.parses || in.parses, q.merges || in.merges
		if in.Personal != "" {
			q.Personal = in.Personal
		}
	}
	if len(q.scopes.sets) == 0 {
		return nil
	}
	var taken set[string]
	for i, t := 0, q.text; i < t.Len(); i++ {
		if t.At(i-1).Is("AS") || t.Has(i+1, "-", ">") {
			taken.add(t.At(i).Value())
		}
	}
	for _, table := range q.Tables {
		for _, c := range table.Def.Columns {
			taken.add(c.Name)
		}
	}
	for _, at := range q.scopes.sets {
		if name := q.text.At(at).Value(); taken[name] {
			return errAmbiguous(name)
		}
	}
	return nil
}
