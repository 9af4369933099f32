package stage

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A block's tail is its DISTINCT, ORDER BY and limits. The nodes run the block without it, and add a column for each key that it needs.
// The receiving node then applies it to those columns, so it computes none of the user's expressions.

// hasPlainTail reports whether the block's tail can be applied in that way.
func (b *block) hasPlainTail() bool {
	byCounts := parse.Span{From: b.LimitBy.From, To: b.doc.FindKeyword(b.LimitBy, "BY")}
	for _, counts := range []parse.Span{b.Limit, byCounts} {
		for i := counts.From; i < counts.To; i++ {
			if b.doc.Identifier(i) || b.doc.OpensQuery(i) {
				return false
			}
		}
	}
	keys := slices.Clone(b.LimitByKeys)
	for _, k := range b.SortKeys {
		keys = append(keys, k.Expression)
	}
	return !b.Picks && !b.fills() && !slices.ContainsFunc(keys, func(k parse.Span) bool {
		_, ok := b.keyColumn(k)
		return !ok
	})
}

// position reads a key that is a number. ok is false if it is one that the planner does not take for the position of a column.
func (b *block) position(key parse.Span) (at int, isNumber, ok bool) {
	key = b.doc.Unbracketed(key)
	for i := key.From; i < key.To; i++ {
		if t := b.doc.At(i); t.Is("{") && b.doc.Skip(i) == key.To && i == key.From {
			return 0, true, false
		} else if t.Kind != sqltext.Number && !t.Is("-", "+", "(", ")") {
			return 0, false, true
		}
	}
	n, err := strconv.Atoi(b.doc.Slice(key.From, key.To))
	return n - 1, true, err == nil && n >= 1 && n <= len(b.owner.columns) && !b.p.changed("enable_positional_arguments")
}

// keyColumn returns which column of the result a key of the tail is, or -1 if it needs one of its own. ok is false if it is neither.
func (b *block) keyColumn(key parse.Span) (at int, ok bool) {
	if at, isNumber, ok := b.position(key); isNumber {
		return at, ok
	}
	if key.Len() == 1 && b.doc.At(key.From).Is("ALL") || b.expands(key) {
		return 0, false
	}
	if b.definesAlias(key) {
		return -1, true
	}
	identity := b.identity(key)
	for i, item := range b.Items {
		if at := b.positionOf(i); at >= 0 && b.itemIdentity(i, item) == identity {
			return at, true
		}
	}
	return -1, true
}

func (b *block) itemIdentity(i int, item parse.Span) string {
	if b.itemIdentities == nil {
		b.itemIdentities = make([]string, len(b.Items))
	}
	if b.itemIdentities[i] == "" {
		b.itemIdentities[i] = b.identity(item)
	}
	return b.itemIdentities[i]
}

// plainLimit returns how many rows the block needs at most, if it has a LIMIT with plain counts. An OFFSET alone is no such limit.
func (b *block) plainLimit() (rows float64, ok bool) {
	rows, ok = b.plainCounts(body(b.Limit))
	return rows, ok && b.doc.Keyword(b.Limit.From, "LIMIT")
}

// plainCounts reads the counts of a limit, if it is "n", "m, n" or "n OFFSET m" in whole numbers. It returns their sum.
func (b *block) plainCounts(counts parse.Span) (sum float64, ok bool) {
	for at := counts.From; at < counts.To; at = b.doc.Skip(at) + 1 {
		text := b.doc.At(at).Text
		if b.doc.At(at).Is("{") {
			text = b.p.root.Params.Get(engine.ParameterPrefix + b.doc.At(at+1).Value())
		}
		n, err := strconv.ParseUint(text, 10, 62)
		if next := b.doc.Skip(at); err != nil || next < counts.To && !b.doc.At(next).Is(",", "OFFSET") {
			return 0, false
		}
		sum += float64(n)
	}
	return sum, !counts.Empty()
}

// tail returns the rows of a block that is finished on the nodes but for its tail. e has the edits for the nodes.
func (b *block) tail(e edits, l layout, filters []formula) (*relation, error) {
	e = b.keepNames(e)
	distinct := b.Distinct && !b.together(l, b.Items)
	limitBy := !b.LimitBy.Empty() && !b.together(l, b.LimitByKeys)
	if !distinct && !limitBy && b.Limit.Empty() && b.OrderBy.Empty() {
		return &relation{sql: b.withInherited(b.text(e), e), layout: b.resultLayout(l), pushed: b.need() == requires, work: b.work()}, nil
	}

	var extras []parse.Span
	columnFor := func(key parse.Span) string {
		at, _ := b.keyColumn(key)
		if at < 0 {
			at, extras = len(b.owner.columns)+len(extras), append(extras, key)
		}
		return columnName(at)
	}
	var sortKeys, byKeys []SQL
	for _, k := range b.SortKeys {
		sortKeys = append(sortKeys, join(columnFor(k.Expression)+" ", b.doc.render(k.Order, nil)))
	}
	for _, k := range b.LimitByKeys {
		byKeys = append(byKeys, join(columnFor(k)))
	}
	rows := &relation{p: b.p, keepsZones: b.owner.shownAsIs(), columns: b.owner.columns, settings: b.settings, layout: l, work: b.work()}
	rows.sql = b.withoutTail(e, extras, b.nearestFirst(e))
	if len(extras) > 0 {
		var err error
		described := withSettings(b.withoutTail(wholeEdits(b.sources, b.allSubqueries()), extras, nil), b.settings)
		if rows.columns, err = b.p.Facts.Columns(described); err != nil {
			return nil, err
		}
	}
	orderBy, limits := list(" ORDER BY ", ", ", sortKeys), join(" ", b.doc.render(b.Limit, nil))
	byCounts := parse.Span{From: b.LimitBy.From + 1, To: b.doc.FindKeyword(b.LimitBy, "BY")}
	if !b.LimitBy.Empty() {
		limits = join(" LIMIT ", b.doc.render(byCounts, nil), list(" BY ", ", ", byKeys), limits)
	}
	if first, isPlain := b.plainCounts(byCounts); isPlain && !b.LimitBy.Empty() && (!distinct || len(extras) == 0) {
		// A row that is not among the first of its key on its own node is not among the first of all.
		rows.sql = join("SELECT * FROM ", byPosition(rows.sql, len(rows.columns)), orderBy,
			" LIMIT "+strconv.FormatFloat(first, 'f', 0, 64), list(" BY ", ", ", byKeys))
	}
	rows.pushed, rows.rows = b.need() == requires, func() float64 { return b.resultRows(b.rows(), b.groups) }
	// Groups are all sent, since rows_before_limit_at_least counts them exactly.
	if first, isPlain := b.plainLimit(); isPlain && rows.pushed && b.LimitBy.Empty() && !b.Distinct && !b.grouped() {
		rows.sql = join("SELECT * FROM ", byPosition(rows.sql, len(rows.columns)), orderBy, " LIMIT "+strconv.FormatFloat(first, 'f', 0, 64))
	}
	g, err := rows.gather(filters)
	if err != nil {
		return nil, err
	}
	// Straight over a stage, the engine has each node sort and limit its own rows first. It does that wrongly for the rarer limits.
	from := join(g)
	if _, isPlain := b.plainLimit(); !b.LimitBy.Empty() || !b.Limit.Empty() && !isPlain {
		from = join("(SELECT * FROM ", from, ")")
	}
	head := "SELECT "
	if b.Distinct {
		head = "SELECT DISTINCT "
	}
	sql := join(list(head, ", ", userColumns(b.owner.columns)), " FROM ", from, orderBy, limits, " ", b.doc.render(b.Settings, nil))
	return &relation{sql: sql, work: "merges rows", limitsGroups: b.grouped() && !b.OrderBy.Empty() && !b.Limit.Empty()}, nil
}

// nearestFirst returns the ORDER BY and LIMIT that the nodes must have in the block itself, if it may search a vector index.
func (b *block) nearestFirst(e edits) SQL {
	indexed := slices.ContainsFunc(b.sources, func(in *input) bool {
		return in.isTable() && strings.Contains(in.table.Table.Def.Schema.GetElements(), "vector_similarity")
	})
	first, isPlain := b.plainLimit()
	if !indexed || !isPlain || b.Distinct || !b.LimitBy.Empty() {
		return nil
	}
	return join(b.doc.render(b.OrderBy, e), " LIMIT "+strconv.FormatFloat(first, 'f', 0, 64))
}

// withoutTail returns the block with some more columns, and with other clauses in place of ORDER BY and the limits.
func (b *block) withoutTail(e edits, extras []parse.Span, instead SQL) SQL {
	end := b.owner.To
	for _, clause := range []parse.Span{b.Settings, b.Limit, b.LimitBy, b.OrderBy} {
		if !clause.Empty() {
			end = min(end, clause.From)
		}
	}
	rest := parse.Span{From: b.Items[len(b.Items)-1].To, To: end}
	if b.doc.At(rest.From).Is(",") { // The items may end with a comma.
		rest.From++
	}
	head := b.doc.render(parse.Span{From: b.Body.From, To: b.Head.To}, e)
	items := list(" ", ", ", b.renderAll(slices.Concat(b.Items, extras), e))
	return b.withInherited(join(b.withClause(b.With, e), head, items, " ", b.doc.render(rest, e), " ", instead, " ",
		b.doc.render(b.Settings, nil)), e)
}

// resultLayout returns the layout of the block's result, given that of its joined rows.
func (b *block) resultLayout(l layout) layout {
	if l.confined {
		return layout{nodes: l.nodes, confined: true}
	}
	outputs := b.outputs()
	return layout{nodes: l.nodes, keys: mapKeys(l.keys, func(c columnID) columnID {
		return columnID{index: slices.IndexFunc(outputs, func(f formula) bool {
			output, isColumn := f.soleColumn()
			return isColumn && b.equal.same(output, c)
		})}
	})}
}
