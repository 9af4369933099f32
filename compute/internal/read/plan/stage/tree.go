package stage

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

// query is a SELECT or a set operation, at one place where it is used. A view or a named query has one for each reference to it.
type query struct {
	*parse.Query
	place
	block *block
	arms  []*query
	// large says that it reads a split table.
	large bool
	// outermost is set for the statement's own, whose columns' names the client sees.
	outermost bool
	columns   []Column
	// isStable is what stable has found, or nil.
	isStable *bool
}

// place is what surrounds a query.
type place struct {
	p   *planner
	doc *document
	// outer is the block around it in the same document, or nil.
	outer *block
	named *namedQuery
	// settings are the entries of the SETTINGS clauses around it, outermost first.
	settings []string
}

// namedQuery is a list of the common table expressions that are in scope. Inside its own text, a name has no query.
type namedQuery struct {
	name  string
	query *parse.Query
	next  *namedQuery
}

func (n *namedQuery) find(name string) *namedQuery {
	for n != nil && n.name != name {
		n = n.next
	}
	return n
}

// block is one SELECT.
type block struct {
	*parse.Block
	place
	owner *query
	// sources are the inputs in its FROM clause, and subqueries those in its expressions.
	sources, subqueries []*input
	// nested has the end of each query inside it, by its first token.
	nested map[int]int
	// isCorrelated says that it is a subquery that the engine joins to the block around it.
	isCorrelated bool
	// itemIdentities has those that itemIdentity has found.
	itemIdentities []string
	names
	calls
	conditions
	grouping
}

// input is a table or a query that a block reads.
type input struct {
	// span is what is replaced to read it from elsewhere.
	span parse.Span
	// source is nil for a subquery in an expression. For one of those, bare says that it is just a name, which has no brackets.
	source *parse.Source
	bare   bool
	// name qualifies its columns.
	name string
	// table is set for a table or a view of the catalog, and split if the block can read that table in shares.
	table *resolve.Source
	split *Split
	// query is set for a subquery, a named query, and a view that the planner can see into.
	query *query
	// viewSettings end a view's definition.
	viewSettings []string
	// portable says that a table function or a system table gives the same rows on any node.
	portable bool

	analysis
}

func (in *input) large() bool { return in.split != nil || in.query != nil && in.query.large }

// buildDocument builds the query in a span. The SETTINGS outside that span hold for all of it.
func (p *planner) buildDocument(doc *document, span parse.Span, around []string) (*query, error) {
	if word := doc.Unread(span); word != "" {
		return nil, obstacle("%.40s where the parser gives it no role", word)
	}
	syntax, err := doc.Outline(span)
	if err != nil {
		return nil, obstacle("%v", err)
	}
	before, _ := doc.settingsIn(parse.Span{To: span.From})
	after, _ := doc.settingsIn(parse.Span{From: span.To, To: doc.Len()})
	return place{p: p, doc: doc, settings: slices.Concat(around, before, after)}.build(syntax)
}

func (at place) build(syntax *parse.Query) (q *query, err error) {
	at.p.queries++
	at.p.tokens += syntax.Len()
	if at.p.queries > maxQueries || at.p.tokens > maxTokens {
		return nil, obstacle("more than %d subqueries or %d tokens, counting each use of a view or a named query", maxQueries, maxTokens)
	}
	q = &query{Query: syntax, place: at}
	if syntax.Block != nil {
		q.block, err = at.buildBlock(q)
		return q, err
	}
	for i, arm := range syntax.Arms {
		built, err := at.build(arm)
		if err != nil {
			return nil, err
		}
		q.arms, q.large = append(q.arms, built), q.large || built.large
		if i == 0 {
			if at.named, err = built.lendWith(parse.Span{From: arm.To, To: syntax.To}); err != nil {
				return nil, err
			}
		}
	}
	return q, nil
}

// lendWith returns the named queries that the first arm of a set operation lends to the others, which stand in a span. The engine also
// copies the other expressions of its WITH into them.
func (q *query) lendWith(others parse.Span) (*namedQuery, error) {
	if q.block == nil {
		return q.arms[0].lendWith(others)
	}
	mentioned := map[string]bool{}
	if len(q.block.With) > 0 {
		q.doc.mentions(others, mentioned)
	}
	for _, e := range q.block.With {
		if mentioned[q.doc.At(e.To-1).Value()] {
			return nil, obstacle("a WITH expression in several arms of a set operation")
		}
	}
	return q.block.named, nil
}

func (at place) buildBlock(q *query) (*block, error) {
	b := &block{Block: q.Block, place: at, owner: q, nested: map[int]int{}}
	own, ofResult := b.doc.settingsIn(b.Settings)
	switch {
	case ofResult != "":
		return nil, obstacle("the setting %s in a subquery", ofResult)
	case len(b.Sources) > maxInputs:
		return nil, obstacle("a join of more than %d tables", maxInputs)
	case len(b.Items)+len(b.With)+len(b.GroupKeys)+len(b.SortKeys)+len(b.LimitByKeys) > maxItems:
		return nil, obstacle("a SELECT with more than %d items and keys", maxItems)
	}
	for _, n := range b.Named {
		if b.named.find(n.Name) != nil {
			return nil, obstacle("two common table expressions called %.100s", n.Name)
		}
		b.named, b.nested[n.Query.From] = &namedQuery{n.Name, n.Query, b.named}, n.Query.To
	}
	for _, s := range b.Subqueries {
		b.nested[s.From] = s.To
	}
	for _, s := range b.Sources {
		if s.Query != nil {
			b.nested[s.Query.From] = s.Query.To
		}
	}
	b.readNames()
	b.readCalls()

	inside := b.place
	inside.outer, inside.settings = b, slices.Concat(at.settings, own)
	if err := cmp.Or(b.buildSources(inside), b.buildSubqueries(inside)); err != nil {
		return nil, err
	}
	q.large = slices.ContainsFunc(slices.Concat(b.sources, b.subqueries), (*input).large)
	return b, nil
}

func (b *block) buildSources(inside place) (err error) {
	for i := range b.Sources {
		s := &b.Sources[i]
		in := &input{span: s.Span, source: s}
		if s.Query != nil {
			in.query, err = inside.build(s.Query)
		} else {
			err = b.buildReference(in, inside)
		}
		if err != nil {
			return err
		}
		if s.Alias >= 0 {
			in.name = b.doc.At(s.Alias).Value()
		}
		b.sources = append(b.sources, in)
	}
	return nil
}

// portableFunctions are the table functions whose rows depend on nothing but their arguments. They are in lower case.
var portableFunctions = words("dictionary format generate_series generateseries null numbers numbers_mt primes values zeros zeros_mt")

// buildReference fills in an input that is a name or a call.
func (b *block) buildReference(in *input, inside place) (err error) {
	first := b.doc.At(in.span.From).Value()
	table, end, isTable := b.doc.query.SourceAt(in.span.From)
	if in.span.Len() == 1 && b.doc.named[first] {
		switch n := b.named.find(first); {
		case n == nil, n.query == nil && !isTable:
			return obstacle("the name %.100s where its common table expression is not yet defined", first)
		case n.query != nil:
			inside.named = &namedQuery{name: first, next: n.next}
			in.name = first
			in.query, err = inside.build(n.query)
			return err
		}
	}
	var arguments parse.Span // of a view with parameters
	if isTable && end < in.span.To {
		arguments, in.span.To = b.doc.Inside(end), end
	}
	switch {
	case !isTable:
		in.portable = in.source != nil && in.source.Call && portableFunctions[strings.ToLower(first)]
		if in.source != nil && !in.source.Call {
			in.name = b.doc.At(in.span.To - 1).Value()
		}
		return nil
	case table.Table != nil:
		in.split = b.splitOf(table, in)
	case b.doc.namesLambda: // Written out here, the view would call the user's lambda, which could read what the view hides.
		b.p.note("a view beside a lambda that has a name")
	case table.Kind == "VIEW" && (in.source == nil || in.source.Modifiers.Empty()):
		in.query, in.viewSettings = b.buildView(table, arguments, inside.settings)
	}
	in.table, in.name = &table, table.Name
	return nil
}

// buildView returns a view's query, or nil if the view must be read whole.
func (b *block) buildView(view resolve.Source, arguments parse.Span, around []string) (q *query, own []string) {
	p := b.p
	doc, err := p.newDocument(view.Inner)
	if err == nil {
		err = doc.fixArguments(b, arguments)
	}
	for i := 0; err == nil && i < doc.Len(); i++ {
		if doc.isBareTime(i) { // An alias around the view could give the name another meaning.
			err = obstacle("%s without brackets in a view", doc.At(i).Text)
		}
	}
	if err == nil {
		span := doc.QuerySpan()
		var ofResult string
		if own, ofResult = doc.settingsIn(parse.Span{From: span.To, To: doc.Len()}); ofResult != "" {
			err = obstacle("the setting %s in a view", ofResult)
		} else {
			q, err = p.buildDocument(doc, span, around)
		}
	}
	if err != nil {
		p.note(err.Error())
		return nil, nil
	}
	return q, own
}

// storageColumns are the prefixes of the virtual columns that tell where a row is stored.
var storageColumns = []string{"_part", "_block_", "_table", "_shard", "_sample_", "_disk_", "_row_exists"}

// splitOf returns where a table's buckets are, if the block gets the same rows from its shares as from all of it.
func (b *block) splitOf(table resolve.Source, in *input) *Split {
	split := b.p.Split(table)
	if split == nil || in.source == nil {
		return nil
	}
	for i := range b.ownTokens(b.owner.Span) {
		name := b.doc.At(i).Value()
		isStorage := slices.ContainsFunc(storageColumns, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		if b.doc.Identifier(i) && isStorage && !table.Table.HasColumn(name) {
			b.p.note("the virtual column " + name)
			return nil
		}
	}
	if sample := b.doc.FindKeyword(in.source.Modifiers, "SAMPLE"); sample < in.source.Modifiers.To && !b.samplesFraction(sample) {
		b.p.note("SAMPLE by row count")
		return nil
	}
	if b.sensitivity == ofBlocks {
		b.p.note(b.sensitive)
		return nil
	}
	return split
}

// samplesFraction tells SAMPLE 0.1 and SAMPLE 1/10 from SAMPLE 1000, a count that each node would take anew.
func (b *block) samplesFraction(sample int) bool {
	n, err := strconv.ParseFloat(b.doc.At(sample+1).Text, 64)
	if err == nil && b.doc.At(sample+2).Is("/") {
		var d float64
		d, err = strconv.ParseFloat(b.doc.At(sample+3).Text, 64)
		n /= d
	}
	return err == nil && n <= 1
}

func (b *block) buildSubqueries(inside place) error {
	for _, s := range b.Subqueries {
		q, err := inside.build(s)
		if err != nil {
			return err
		}
		b.subqueries = append(b.subqueries, &input{span: s.Span, query: q})
		b.p.hasScalars = b.p.hasScalars || !b.doc.At(s.From-2).Is("IN", "EXISTS")
	}
	for i := range b.ownTokens(b.owner.Span) {
		if !b.doc.sets[i] {
			continue
		}
		in := &input{span: parse.Span{From: i, To: b.pathEnd(i)}, bare: true}
		if err := b.buildReference(in, inside); err != nil {
			return err
		}
		if in.query == nil && in.table == nil {
			continue
		}
		if b.doc.mayBeValue(b.doc.At(i).Value()) {
			return obstacle("IN with a name that may be a table's or a column's")
		}
		b.subqueries = append(b.subqueries, in)
	}
	return nil
}

// mayBeValue reports whether a name may be that of a column or an alias, anywhere in the document.
func (d *document) mayBeValue(name string) bool {
	return d.aliases[name] || slices.ContainsFunc(d.query.Tables, func(t *meta.Table) bool { return t.HasColumn(name) })
}
