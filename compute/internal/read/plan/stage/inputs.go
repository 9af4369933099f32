package stage

import (
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// analysis is what planning its block has found out about an input.
type analysis struct {
	// reader is the block that has the input.
	reader  *block
	columns []Column
	// byName has the position of each column, or -1 for a name that several have.
	byName map[string]int
	// hidden has the columns that a star leaves out.
	hidden map[int]bool

	// filters may be applied to its rows before anything else is. consumed has the conditions in the text that are then redundant.
	filters  []formula
	consumed []parse.Span
	prewhere formula

	// planned is its rows, unless it is a table or a correlated subquery.
	planned    *relation
	correlated bool
	// byEqualities says that each condition of a correlated subquery is its own, or compares two columns of one type.
	byEqualities bool
	// layout says where its rows are before they are moved.
	layout layout
	// link is set for a subquery that needs, for each row of the block, only those of its rows that have an equal value.
	link *link

	size *size
	// neededWidth is what width has found, or 0.
	neededWidth float64
	// known has what has been asked about its keys, by their SQL.
	known map[string]keyStats
}

// link is an equality between a column of a block and one of an input of its subquery.
type link struct {
	outer columnID
	// inner is the subquery itself after IN, and its only table if it is correlated.
	inner *input
	index int
}

// isTable reports whether an input is a stored table in a FROM clause.
func (in *input) isTable() bool { return in.source != nil && in.table != nil && in.table.Table != nil }

// readColumns finds the columns of each source.
func (b *block) readColumns() (err error) {
	for _, in := range b.sources {
		in.reader, in.byName, in.hidden = b, map[string]int{}, map[int]bool{}
		switch {
		case in.isTable() && in.table.Lake == nil:
			in.takeColumns(*in.table)
		case in.table == nil && in.query != nil:
			in.columns, err = in.query.describe()
		default:
			in.columns, err = b.p.Facts.Columns(withSettings(in.selectAll(), b.settings))
		}
		if err != nil {
			return err
		}
		for i, c := range in.columns {
			if i < len(in.source.Names) {
				c.Name = b.doc.At(in.source.Names[i].From).Value()
			}
			if _, repeated := in.byName[c.Name]; repeated {
				i = -1
			}
			in.byName[c.Name] = i
		}
	}
	return nil
}

func (in *input) takeColumns(table resolve.Source) {
	for _, c := range table.Table.Def.Columns {
		if c.DefaultKind != "EPHEMERAL" {
			in.hidden[len(in.columns)] = c.DefaultKind == "ALIAS" || c.DefaultKind == "MATERIALIZED"
			in.columns = append(in.columns, Column{c.Name, c.Type})
		}
	}
}

// selectAll returns the query for all of a source that is no subquery.
func (in *input) selectAll() SQL {
	b := in.reader
	e := wholeEdits([]*input{in}, b.subqueries)
	return join("SELECT * FROM ", b.doc.render(in.source.Span, e), " ", b.doc.render(in.source.Modifiers, nil))
}

// planSources plans what each source is, once its filters are known.
func (b *block) planSources() (err error) {
	for _, in := range b.sources {
		switch {
		case in.isTable():
			in.layout = in.tableLayout()
			continue
		case in.query == nil, in.table != nil && !in.query.large:
			in.planned = &relation{p: b.p, sql: in.selectAll(), columns: in.columns, settings: b.settings, rows: in.roughRows, work: "reads a source"}
			in.planned.stats = func([]formula) keyStats { return unknownKeys }
			in.planned.totals = in.table != nil && (in.query == nil || in.query.hasTotals())
		case in.table != nil:
			in.planned, err = in.planView()
		default:
			in.planned, err = in.query.plan(in.filters)
		}
		if err != nil {
			return err
		}
		in.layout = in.planned.layout
	}
	return nil
}

// planSubquery plans one in an expression, unless it is correlated. Another block that inherits it may have done so already.
func (in *input) planSubquery(b *block) (err error) {
	if in.reader != nil {
		return nil
	}
	in.reader = b
	if in.query == nil {
		return nil // A table after IN is read whole.
	}
	columns, err := in.query.describe()
	if in.correlated = cherr.Has(err, cherr.UnknownIdentifier); in.correlated {
		return nil
	}
	if err != nil || in.table != nil {
		return err
	}
	if in.planned, err = in.query.plan(nil); err != nil {
		return err
	}
	in.columns, in.layout = columns, in.planned.layout
	if b.isExists(in) && in.large() {
		sql, err := in.planned.onReceiver(nil)
		in.columns, in.layout = []Column{{"1", "UInt8"}}, layout{}
		in.planned = &relation{
			p: b.p, sql: join("SELECT 1 FROM (", sql, ") LIMIT 1"), columns: in.columns, settings: in.planned.settings, work: "looks for a row",
			rows: func() float64 { return 1 },
		}
		return err
	}
	return nil
}

func (b *block) isExists(in *input) bool { return b.doc.At(in.span.From - 2).Is("EXISTS") }

// linkSubquery finds the link of a subquery in the block's WHERE, if it has one.
func (b *block) linkSubquery(in *input) error {
	switch {
	case in.correlated:
		return b.linkCorrelated(in)
	case !b.Where.Holds(in.span.From) || !in.large():
	case in.planned != nil && len(in.columns) == 1:
		for _, c := range b.doc.Conjuncts(body(b.Where)) {
			c = b.doc.Unbracketed(c)
			operator := b.doc.FindKeyword(c, "GLOBAL", "NOT", "IN")
			set := parse.Span{From: b.doc.FindKeyword(c, "IN") + 1, To: c.To}
			isSet := set == in.span || set == parse.Span{From: in.span.From - 1, To: in.span.To + 1}
			if outer, ok := b.columnOf(parse.Span{From: c.From, To: operator}); ok && isSet && set.From-operator <= 3 &&
				b.pathEnd(c.From) == operator {
				in.setLink(link{outer, in, 0}, b.column(outer))
			}
		}
	}
	return nil
}

func (b *block) linkCorrelated(in *input) error {
	inner := in.query.block
	if inner == nil || len(inner.sources) != 1 || !inner.sources[0].isTable() || len(inner.ArrayJoins) > 0 {
		return nil
	}
	table := inner.sources[0]
	if err := inner.readColumns(); err != nil {
		return err
	}
	if b.isExists(in) && len(inner.Items) == 1 && inner.Items[0].Len() == 1 && !inner.Distinct {
		delete(inner.stars, inner.Items[0].From) // Its columns are not looked at.
	}
	inner.isCorrelated = true
	inner.readConditions()
	table.layout, in.byEqualities = table.tableLayout(), true
	for _, c := range inner.doc.Conjuncts(body(inner.Where)) {
		outer, own, isEquality := b.correlation(inner, c)
		if !isEquality {
			in.byEqualities = in.byEqualities && inner.formulaOf(c) != nil
			continue
		}
		in.byEqualities = in.byEqualities && b.column(outer).Type == inner.column(own).Type
		if in.link == nil && table.split != nil && b.Where.Holds(in.span.From) {
			in.setLink(link{outer, table, own.index}, b.column(outer))
		}
	}
	return nil
}

// correlation returns the columns of the block and of its subquery that a condition in that subquery makes equal.
func (b *block) correlation(inner *block, condition parse.Span) (outer, own columnID, ok bool) {
	left, right, isEquality := inner.equality(condition)
	for _, sides := range [][2]parse.Span{{left, right}, {right, left}} {
		if !isEquality || !inner.lacks(sides[1].From) {
			continue
		}
		// The engine may take the table's own name to mean the subquery's, even if that has an alias.
		ambiguous := sides[1].Len() > 1 && b.doc.At(sides[1].From).Value() == inner.sources[0].table.Name
		own, isOwn := inner.columnOf(sides[0])
		if m := b.resolve(sides[1].From); isOwn && !ambiguous && m.column != nil && m.end == sides[1].To {
			return *m.column, own, true
		}
	}
	return outer, own, false
}

// ignoresRepeats are the aggregate functions that give the same if every row is there several times.
var ignoresRepeats = words("min max avg any uniq uniqExact argMin argMax")

// countsOuterRows reports whether a subquery's value depends on which other rows of its block the node has. Unless it is correlated by
// equalities of one type, the engine repeats its rows for each outer row with the same values.
func (in *input) countsOuterRows() bool {
	if !in.correlated || in.byEqualities || in.query.block == nil {
		return false
	}
	for _, call := range in.query.block.aggregates {
		if !ignoresRepeats[call.name.base] {
			return true
		}
	}
	return false
}

// lacks reports whether the name at a token is certain to be none of the block's own.
func (b *block) lacks(i int) bool {
	name := b.doc.At(i).Value()
	columns, _ := b.columnsAt(i)
	_, isAlias := b.aliases[name]
	return len(columns) == 0 && !isAlias && !b.unclear[name] && b.startsValue(i) && b.sources[0].name != name && !strings.HasPrefix(name, "_")
}

func (in *input) setLink(l link, outer Column) {
	if class := hashClass(outer.Type); class != "" && class == hashClass(l.inner.columns[l.index].Type) {
		in.link = &l
	}
}

// needed returns the positions of the columns of a table that its block may use, once the table's filters have been applied.
func (in *input) needed() (positions []int) {
	b, mentioned := in.reader, map[string]bool{}
	for _, e := range b.With {
		b.doc.mentions(e, mentioned)
	}
	skipped := slices.Clone(in.consumed)
	if in.prewhere != nil {
		skipped = append(skipped, b.Prewhere)
	}
	slices.SortFunc(skipped, func(a, b parse.Span) int { return a.From - b.From })
	from := b.Body.From
	for _, s := range append(skipped, parse.Span{From: b.owner.To}) {
		b.doc.mentions(parse.Span{From: from, To: s.From}, mentioned)
		from = s.To
	}
	for i, c := range in.columns {
		nested, _, _ := strings.Cut(c.Name, ".")
		if mentioned[c.Name] || mentioned[nested] || len(b.stars) > 0 && !in.hidden[i] {
			positions = append(positions, i)
		}
	}
	return positions
}

// movable reports whether an input can be replaced by a query for its rows.
func (in *input) movable() bool {
	b := in.reader
	if !in.isTable() {
		return in.planned != nil && !in.planned.totals && !slices.ContainsFunc(in.columns, b.p.losesZone) && (in.source == nil || in.query == nil || in.source.Modifiers.Empty())
	}
	natural := slices.ContainsFunc(b.Sources, func(s parse.Source) bool { return s.Join.Kind == parse.NaturalJoin })
	if natural || b.opaquePrewhere || len(in.source.Names) > 0 || in.split == nil && b.p.Split(*in.table) != nil {
		return false
	}
	for star := range b.stars { // Unlike a star, a pattern matches hidden columns.
		if b.doc.At(star).Is("COLUMNS") && slices.Contains(slices.Collect(maps.Values(in.hidden)), true) {
			return false
		}
	}
	if slices.ContainsFunc(in.needed(), func(i int) bool { return len(b.stars) > 0 && in.hidden[i] }) {
		return false
	}
	// A table can be called by its name even if it has an alias, and a subquery cannot.
	hasName := func(other *input) bool { return other.name == in.table.Name }
	for i := b.owner.From; i < b.owner.To && !slices.ContainsFunc(b.sources, hasName); i++ {
		if b.doc.At(i).Value() == in.table.Name && b.doc.At(i+1).Is(".") && !in.span.Holds(i) {
			return false
		}
	}
	return true
}

// scan returns the rows of a table that its block needs, and the position there of one column, which it includes.
func (in *input) scan(column int) (r *relation, position int) {
	positions := in.needed()
	if column >= 0 && !slices.Contains(positions, column) {
		positions = append(positions, column)
	}
	r = &relation{p: in.reader.p, keepsZones: true, layout: layout{nodes: in.layout.nodes}, settings: in.reader.innerSettings(), rows: in.rows, work: "scans " + in.table.Name}
	var items []SQL
	for _, i := range positions {
		r.columns, items = append(r.columns, in.columns[i]), append(items, join(in.quoted(i)))
	}
	if len(items) == 0 {
		r.columns, items = []Column{{columnName(0), "UInt8"}}, []SQL{join("1 AS " + columnName(0))}
	}
	r.sql = join(list("SELECT ", ", ", items), " FROM ", Piece{Table: &Table{*in.table, in.split != nil}}, " ",
		in.reader.doc.render(in.source.Modifiers, nil))
	if in.prewhere != nil {
		r.sql = join(r.sql, " PREWHERE ", in.prewhere.sql(in.quoted))
	}
	r.sql = join(r.sql, condition(" WHERE ", in.filters, in.quoted))
	return r, slices.Index(positions, column)
}

func (in *input) quoted(column int) string { return sqltext.Name(in.columns[column].Name) }

// innerSettings are the entries that hold inside the block.
func (b *block) innerSettings() []string {
	own, _ := b.doc.settingsIn(b.Settings)
	return slices.Concat(b.settings, own)
}

// extract returns an input's rows as a relation, the filters that remain to be applied to it, and the position there of one column.
// It adds the edits that take those filters out of the block.
func (in *input) extract(e edits, column int) (r *relation, filters []formula, position int) {
	if !in.isTable() {
		return in.planned, in.filters, column
	}
	for _, s := range in.consumed {
		e.set(s, "1")
	}
	if in.prewhere != nil {
		e.set(in.reader.Prewhere)
	}
	r, position = in.scan(column)
	return r, nil, position
}
