package stage

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A grouping whose groups lie on several nodes is split. Each node groups its own rows into keys and states. The user's block then
// reads those, with a column in place of each key, and the merge of a column in place of each aggregate.

// grouping is what has been worked out about that.
type grouping struct {
	tried bool
	// keys and states are the partial result's columns, in this order. Both are empty if the grouping cannot be split.
	keys   []parse.Span
	states []aggregateCall
	// positions has the column of each, by its identity.
	positions map[string]int
	partial   []Column
}

// groupKeys returns the expressions that the block groups by, with items in place of positions and ALL. It leaves out those
// that it cannot find.
func (b *block) groupKeys() (keys []parse.Span) {
	keys, _ = b.findGroupKeys()
	return keys
}

func (b *block) findGroupKeys() (keys []parse.Span, complete bool) {
	complete = true
	for i, item := range b.Items {
		if b.GroupByAll && b.positionOf(i) >= 0 && !b.bindsRows(item, true) {
			keys = append(keys, item)
		}
	}
	for _, k := range b.GroupKeys {
		switch at, isNumber, ok := b.position(k); {
		case !isNumber:
			keys = append(keys, k)
		case ok && at < len(b.Items) && b.positionOf(at) == at:
			keys = append(keys, b.Items[at])
		default:
			complete = false
		}
	}
	return keys, complete
}

// countedValues returns the arguments of an exact count of distinct values, or nil for any other call.
func (b *block) countedValues(call aggregateCall) []parse.Span {
	name := b.properName(call)
	if name != "uniqExact" && name != "uniqExactIf" {
		return nil
	}
	arguments := b.doc.Elements(call.arguments)
	if name == "uniqExactIf" && len(arguments) > 0 {
		return arguments[:len(arguments)-1]
	}
	return arguments
}

// properName returns the function that a call comes to.
func (b *block) properName(call aggregateCall) string {
	name := call.name.String()
	if call.distinct {
		name += "Distinct"
	}
	if !b.p.changed("count_distinct_implementation") {
		switch name {
		case "countDistinct":
			return "uniqExact"
		case "countDistinctIf", "countIfDistinct":
			return "uniqExactIf"
		}
	}
	return name
}

// addsUp reports whether a call counts distinct values of which no two nodes have the same, so that their counts can be added.
func (b *block) addsUp(call aggregateCall, l layout) bool {
	counted := b.countedValues(call)
	return len(counted) > 0 && !b.Subtotals && !b.Totals && len(l.nodes) > 0 && b.together(l, slices.Concat(counted, b.groupKeys()))
}

// grows reports whether the state that a node sends for a call grows with its rows.
func (b *block) grows(call aggregateCall, l layout) bool {
	return growingStates.MatchString(b.properName(call)) && !b.addsUp(call, l)
}

func (b *block) growingCalls(l layout) (count int) {
	for _, call := range b.aggregates {
		if b.grows(call, l) {
			count++
		}
	}
	return count
}

// plainMerge returns the function that combines the results of a call, if it needs no state. Only such calls can use projections.
func (b *block) plainMerge(call aggregateCall, l layout) string {
	switch name := b.properName(call); {
	case name == "count", name == "countIf", name == "sum", name == "sumIf", b.addsUp(call, l):
		return "sum"
	case (name == "min" || name == "max") && call.suffix.Empty():
		return name
	}
	return ""
}

// splits reports whether the block's grouping can be split. The engine confirms that the merge gives the block's columns.
func (b *block) splits() bool {
	if !b.tried {
		b.tried = true
		if reason := b.trySplit(); reason != "" {
			b.p.note(reason)
			b.keys, b.states = nil, nil
		}
	}
	return len(b.keys)+len(b.states) > 0
}

// trySplit fills in the grouping, or else names what is in the way.
func (b *block) trySplit() (reason string) {
	const unknown = "a grouping that cannot be split"
	keys, complete := b.findGroupKeys()
	if !complete || len(b.expanding) > 0 || b.redefines || b.p.changed("aggregate_functions_null_for_empty") ||
		b.p.changed("prefer_column_name_to_alias") && b.shadowsColumn() {
		return unknown
	}
	b.positions = map[string]int{}
	for _, k := range keys {
		identity := b.identity(k)
		isConstant := strings.HasPrefix(identity, "#")
		if (b.Subtotals || b.Totals) && (isConstant || b.containsKey(identity, keys)) || b.GroupByAll && isConstant ||
			(b.Totals && !b.Subtotals || b.doc.Keyword(b.GroupBy.From+2, "GROUPING")) && !keepsItsKey.MatchString(identity) {
			return unknown
		}
		if _, seen := b.positions[identity]; !seen {
			b.positions[identity], b.keys = len(b.keys), append(b.keys, k)
		}
	}
	for _, at := range slices.Sorted(maps.Keys(b.aggregates)) {
		call := b.aggregates[at]
		if name := b.properName(call); !call.name.mergeable || strings.HasPrefix(name, "count") && strings.Contains(name, "Distinct") {
			return "the aggregate function " + b.doc.At(at).Value()
		}
		if b.doc.namesLambda && at < b.Body.From { // Its arguments may be a lambda's parameters.
			return unknown
		}
		if _, seen := b.positions[b.identity(call.Span)]; !seen {
			b.positions[b.identity(call.Span)], b.states = len(b.keys)+len(b.states), append(b.states, call)
		}
	}
	if b.losesProjection() {
		return "a projection that holds the states of its aggregates"
	}
	e := wholeEdits(b.sources, b.allSubqueries())
	partial := b.partialSQL(e, &choice{})
	var err error
	if b.partial, err = b.p.Facts.Columns(withSettings(partial, b.settings)); err != nil || len(b.partial) != len(b.positions) {
		return unknown
	}
	if _, err := stageColumns(b.partial); err != nil {
		return err.Error()
	}
	isTuple := func(c Column) bool { return strings.HasPrefix(c.Type, "Tuple(") }
	if b.Subtotals && slices.ContainsFunc(b.partial[:len(b.keys)], isTuple) { // The engine makes a key of each element.
		return unknown
	}
	if b.mergeNeedsZone() {
		return "a time that is computed from a group's, under " + zoneSetting
	}
	e = b.mergeEdits(e, join("SELECT * FROM ", byPosition(partial, len(b.partial))), &choice{})
	merged, err := b.p.Facts.Columns(withSettings(b.withInherited(b.text(e), e), b.settings))
	if err != nil || !slices.EqualFunc(merged, b.owner.columns, func(x, y Column) bool { return x.Type == y.Type }) {
		return unknown
	}
	return ""
}

// keepsItsKey matches the identities of some everyday keys that the engine groups by as they are. In place of others, such as toString(k),
// it groups by the arguments, which shows in the rows of WITH TOTALS and GROUPING SETS.
var keepsItsKey = regexp.MustCompile(`^(@\{\d+ \d+\}|"[^"]*"|@\{\d+ \d+\} % \d+|"(toDate|toStartOf\w+|toYYYYMM|toYear|toMonth|toHour|` +
	`toMonday|intDiv|domain|lower|substring)" \( [^()]* \)) $`)

func (b *block) shadowsColumn() bool {
	for name := range b.aliases {
		for _, in := range b.sources {
			if _, isColumn := in.byName[name]; isColumn {
				return true
			}
		}
	}
	return false
}

// containsKey reports whether a key is computed from another. A subtotal empties each by itself, so it matters which of them an
// expression is taken for, and the planner does not know all the spellings of one.
func (b *block) containsKey(identity string, keys []parse.Span) bool {
	return slices.ContainsFunc(keys, func(k parse.Span) bool {
		other := b.identity(k)
		return other != identity && strings.Contains(identity, other)
	})
}

// losesProjection reports whether the block's table has a projection that may answer it, but that the engine does not use for states.
func (b *block) losesProjection() bool {
	if len(b.sources) != 1 || !b.sources[0].isTable() {
		return false
	}
	projections := b.sources[0].projections()
	return slices.ContainsFunc(b.states, func(call aggregateCall) bool {
		return b.plainMerge(call, layout{}) == "" && strings.Contains(projections, b.properName(call)+"(")
	})
}

// keyItems returns the expressions of the keys, each with the name that partialName gives.
func (b *block) keyItems(e edits) (items []SQL) {
	for i, k := range b.keys {
		expression := b.doc.render(k, e)
		if _, name := b.doc.CutAlias(b.doc.Unbracketed(k)); name >= 0 { // The WITH clause defines it.
			expression = join(b.doc.At(name).Text)
		}
		items = append(items, join("(", expression, ") AS "+partialName(i)))
	}
	return items
}

// overRows returns a query over the block's joined rows, from its SELECT clause and what follows its WHERE.
func (b *block) overRows(head, rest SQL, e edits) SQL {
	return b.withInherited(join(b.withClause(b.rowAliases(), e), head, " ", b.doc.render(b.From, e), " ",
		b.doc.render(b.filterClauses(), e), rest, " ",
		b.doc.render(b.Settings, nil)), e)
}

// partialSQL returns the query for a node's partial groups.
func (b *block) partialSQL(e edits, c *choice) SQL {
	items, keys := b.keyItems(e), make([]SQL, len(b.keys))
	for i := range keys {
		keys[i] = join(partialName(i))
	}
	having := ""
	for _, call := range b.states {
		if c.ending == countedOnNodes && b.countsApart(call, c.layout) {
			items = append(items, join("toUInt64(0)"))
			continue
		}
		name, merge := b.properName(call), b.plainMerge(call, c.layout)
		if merge == "" && !strings.HasSuffix(name, "State") {
			name += "State"
		}
		if len(b.keys) == 0 && (merge == "min" || merge == "max") {
			having = " HAVING count() > 0" // A node without rows would give a default, which is not the least or greatest of any.
		}
		item := join(name)
		if !call.parameters.Empty() {
			item = join(item, "(", b.doc.render(call.parameters, e), ")")
		}
		items = append(items, join(item, "(", b.doc.render(call.arguments, e), ") ", b.doc.render(call.suffix, e)))
	}
	return b.overRows(list("SELECT ", ", ", items), join(list(" GROUP BY ", ", ", keys), having), e)
}

func partialName(key int) string { return columnName(key) + "_key" }

// filterClauses are PREWHERE and WHERE.
func (b *block) filterClauses() parse.Span {
	return parse.Span{From: cmp.Or(b.Prewhere.From, b.Where.From), To: max(b.Prewhere.To, b.Where.To)}
}

// rowAliases returns the definitions of the aliases that have a value before the grouping, and that the partial query would lack.
func (b *block) rowAliases() (definitions []parse.Span) {
	for _, a := range b.aliases {
		if !b.From.Holds(a.definition.From) && !b.filterClauses().Holds(a.definition.From) && !b.bindsRows(a.expression, true) {
			definitions = append(definitions, a.definition)
		}
	}
	slices.SortFunc(definitions, func(x, y parse.Span) int { return (x.From-y.From)<<32 + y.To - x.To })
	outermost := definitions[:0]
	for _, d := range definitions {
		if len(outermost) == 0 || !outermost[len(outermost)-1].Holds(d.From) {
			outermost = append(outermost, d)
		}
	}
	return outermost
}

// mergeEdits adds to the edits for a block's subqueries those that make it merge the rows of a query for partial groups.
func (b *block) mergeEdits(e edits, partial SQL, c *choice) edits {
	e.set(b.From, "FROM (", partial, ")")
	if !b.filterClauses().Empty() {
		e.set(b.filterClauses())
	}
	for _, s := range slices.Concat(b.With, b.resultExpressions()) {
		b.replaceGroups(s, e, c)
	}
	for _, k := range b.GroupKeys {
		if _, isNumber, _ := b.position(k); !isNumber {
			e.set(b.unnamed(k), columnName(b.positions[b.identity(k)]))
		}
	}
	return e
}

// replaceGroups adds the edits that put a partial group's columns in place of the keys and aggregates in an expression.
func (b *block) replaceGroups(s parse.Span, e edits, c *choice) {
	d := b.doc
	replaced := func(s parse.Span) bool {
		identity := b.identity(s)
		at, isKey := b.positions[identity]
		if isKey = isKey && at < len(b.keys) && !strings.HasPrefix(identity, "#"); isKey {
			e.set(s, columnName(at))
		}
		return isKey
	}
	if s = b.unnamed(s); s.Empty() || replaced(s) {
		return
	}
	for i := s.From; i < s.To; {
		end := d.Skip(i)
		call, isAggregate := b.aggregates[i]
		switch {
		case isAggregate:
			end = call.To
			e.set(call.Span, b.mergeCall(call, c))
		case d.Function(i):
			if whole := (parse.Span{From: i, To: b.callEnd(i)}); !d.At(whole.To).Is("(", "OVER") && replaced(whole) {
				end = whole.To
			}
		case d.At(i).Is("(", "[") && !b.opensNested(i):
			for _, inner := range d.Elements(d.Inside(i)) {
				b.replaceGroups(inner, e, c)
			}
		case b.startsValue(i) || b.droppedDatabase(i):
			// A key may be a tuple, and the rest of the name one of its elements.
			end = b.pathEnd(i)
			for to := end; to > i && !replaced(parse.Span{From: i, To: to}); {
				to -= 2
			}
		}
		i = end
	}
}

// mergeCall returns the expression that merges a call's column of the partial groups.
func (b *block) mergeCall(call aggregateCall, c *choice) string {
	at := b.positions[b.identity(call.Span)]
	switch merge := b.plainMerge(call, c.layout); {
	case c.ending == countedOnNodes && b.countsApart(call, c.layout):
		return "sum(" + columnName(at) + ")"
	case c.ending == countedOnNodes && merge != "":
		return merge + "If(" + columnName(at) + ", " + columnName(len(b.partial)) + ")"
	case merge != "":
		return merge + "(" + columnName(at) + ")"
	}
	// The type is AggregateFunction([version, ] function[(parameters)], arguments…).
	t := sqltext.Parse(b.partial[at].Type)
	name := 2
	if t.At(name).Kind == sqltext.Number {
		name += 2
	}
	suffix := "Merge"
	if strings.HasSuffix(b.properName(call), "State") {
		suffix += "State"
	}
	return t.At(name).Text + suffix + t.Slice(name+1, t.Find(name, t.Len()-1, ",")) + "(" + columnName(at) + ")"
}

// exchangeKey returns the expression that hashes a partial group's keys, or "" if none of them can be hashed.
func (b *block) exchangeKey() string {
	var hashes []string
	for i := range b.keys {
		if hashClass(b.partial[i].Type) != "" {
			hashes = append(hashes, "ifNull(cityHash64("+columnName(i)+"), 0)")
		}
	}
	if len(hashes) < 2 {
		return strings.Join(hashes, "")
	}
	return "cityHash64(" + strings.Join(hashes, ", ") + ")"
}

// mergesOnNodes reports whether partial groups can be exchanged, and the block be finished where they arrive.
func (b *block) mergesOnNodes() bool {
	return len(b.p.Workers) > 1 && !b.Subtotals && !b.Totals && len(b.windows) == 0 && b.hasPlainTail() && b.exchangeKey() != ""
}

// merge returns the rows of a block whose grouping is split. e has the edits for the nodes.
func (b *block) merge(c *choice, e edits, filters []formula) (*relation, error) {
	partial := &relation{
		p: b.p, keepsZones: true, sql: b.partialSQL(e, c), columns: slices.Clone(b.partial), settings: b.settings, layout: c.layout, work: b.work() + " in part",
		rows: func() float64 { return min(b.rows(), b.groups()*b.p.nodeCount()) },
	}
	for i, call := range b.states {
		if b.addsUp(call, c.layout) {
			partial.columns[len(b.keys)+i].Type = "UInt64"
		}
	}
	if c.ending == countedOnNodes {
		var err error
		if partial, err = b.withCounts(partial, c, e); err != nil {
			return nil, err
		}
	}
	onKeys := make([]formula, len(b.owner.columns))
	for i, item := range b.Items {
		if at, isKey := b.positions[b.itemIdentity(i, item)]; isKey && at < len(b.keys) && len(filters) > 0 {
			onKeys[i] = columnFormula(columnID{index: at})
		}
	}
	if c.ending == mergedOnNodes {
		x, err := partial.send(allOver(filters, onKeys), workerOf(b.exchangeKey(), b.p.Workers), 1/b.p.nodeCount())
		if err != nil {
			return nil, err
		}
		x.Work += ", and exchanges the groups"
		return b.tail(b.mergeEdits(e, readPartial(partial, Piece{Exchange: x}), c), layout{nodes: b.p.Workers}, filters)
	}
	partial.pushed = len(b.p.Workers) > 0 && (b.need() == requires || b.need() == gains && len(c.layout.nodes) > 1)
	g, err := partial.gather(allOver(filters, onKeys))
	if err != nil {
		return nil, err
	}
	e = edits{}
	if err := gatherInputs(e, b.allSubqueries()); err != nil {
		return nil, err
	}
	e = b.keepNames(b.mergeEdits(e, readPartial(partial, g), c))
	return &relation{sql: b.withInherited(b.text(e), e), work: "merges groups"}, nil
}

// readPartial returns the query that reads the stage of the partial groups.
func readPartial(partial *relation, stage Piece) SQL {
	columns := slices.Clone(partial.columns)
	for i := range columns {
		columns[i].Name = columnName(i)
	}
	return readColumns(columns, stage)
}
