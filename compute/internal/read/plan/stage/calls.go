package stage

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
)

// calls is what the functions in a block's own expressions do.
type calls struct {
	// aggregates are by their first tokens. They leave out window functions.
	aggregates map[int]aggregateCall
	// windows has what each window function's rows are partitioned by.
	windows [][]parse.Span
	// sensitivity is the most that any function has, and sensitive names that function.
	sensitivity sensitivity
	sensitive   string
	// multiplies says that it calls arrayJoin.
	multiplies bool
	// rowBound has the tokens that keep an expression from being computed at another step: the calls above, arrayJoin and the like.
	rowBound map[int]bool
}

// aggregateCall is name(parameters)(arguments) suffix, where the suffix is FILTER or the like.
type aggregateCall struct {
	parse.Span
	name                          aggregateName
	parameters, arguments, suffix parse.Span
	distinct                      bool
}

// bareTimes are the functions that give the time, and need no brackets. They are in lower case.
var bareTimes = words("current_date current_time current_timestamp curdate localtime localtimestamp now today")

func (d *document) isBareTime(i int) bool {
	name := d.At(i).Value()
	return d.Identifier(i) && bareTimes[strings.ToLower(name)] && !d.mayBeValue(name)
}

// namesFunction reports whether a token may be a function that is not steady in place of a lambda, as in arrayMap(rand, xs).
func (b *block) namesFunction(i int) bool {
	d, name := b.doc, b.doc.At(i).Value()
	return d.Identifier(i) && d.Function(i-2) && d.At(i+1).Is(",") && b.p.Functions.sensitivityOf(name) > steady && !d.mayBeValue(name)
}

func (b *block) readCalls() {
	b.aggregates, b.rowBound = map[int]aggregateCall{}, map[int]bool{}
	for _, s := range slices.Concat(b.usedWith(), []parse.Span{b.Body}) {
		for i := range b.ownTokens(s) {
			b.readCall(i)
		}
	}
	for _, s := range b.Sources {
		if s.Join.Kind == parse.PasteJoin {
			b.sense(ofBlocks, "PASTE JOIN")
		}
	}
}

func (b *block) sense(s sensitivity, what string) {
	if s > b.sensitivity {
		b.sensitivity, b.sensitive = s, what
	}
}

// usedWith returns the expressions of the WITH clause that the rest of the block leads to. The engine ignores the others.
func (b *block) usedWith() (used []parse.Span) {
	seen := map[string]bool{}
	for pending := []parse.Span{b.Body}; len(pending) > 0 && len(b.With) > 0; pending = pending[1:] {
		for i := range b.ownTokens(pending[0]) {
			name := b.doc.At(i).Value()
			a, found := b.aliases[name]
			if found && a.definition.To <= b.Body.From && (b.startsValue(i) || b.doc.Function(i)) && !seen[name] {
				seen[name], pending, used = true, append(pending, a.expression), append(used, a.expression)
			}
		}
	}
	return used
}

func (b *block) readCall(i int) {
	d := b.doc
	name := d.At(i).Value()
	_, spliced := d.splices[i]
	switch {
	case spliced:
		return
	case d.Keyword(i, "APPLY"):
		b.sense(ofNode, "APPLY")
	case d.Keyword(i, "OVER"):
		b.windows, b.rowBound[i] = append(b.windows, b.partitionOf(i+1, 0)), true
	case d.isBareTime(i):
		b.rowBound[i] = true
		b.sense(ofNode, name+" without brackets")
	case b.namesFunction(i):
		b.rowBound[i] = true
		b.sense(b.p.Functions.sensitivityOf(name), "the function "+name)
	}
	if !d.Function(i) || slices.ContainsFunc(b.Sources, func(s parse.Source) bool { return s.From == i }) {
		return
	}
	if aggregate, is := b.p.Functions.aggregate(name); is {
		b.rowBound[i] = true
		if blockAggregates[aggregate.base] {
			b.sense(ofBlocks, "the function "+name)
		}
		if call := b.aggregateAt(i, aggregate); !d.Keyword(call.To, "OVER") {
			b.aggregates[i] = call
		}
		return
	}
	s := b.p.Functions.sensitivityOf(name)
	b.sense(s, "the function "+name)
	b.multiplies = b.multiplies || multipliesRows(name)
	_, isLambda := b.aliases[name]
	b.rowBound[i] = s > steady || multipliesRows(name) || isLambda || strings.EqualFold(name, "grouping") ||
		strings.HasPrefix(name, "sleep") || name == "indexHint" || name == "isConstant"
}

func (b *block) aggregateAt(i int, name aggregateName) aggregateCall {
	d := b.doc
	call, end := aggregateCall{name: name, arguments: d.Inside(i + 1)}, d.Skip(i+1)
	if d.At(end).Is("(") {
		call.parameters, call.arguments, end = call.arguments, d.Inside(end), d.Skip(end)
	}
	if d.Keyword(call.arguments.From, "DISTINCT", "ALL") {
		call.distinct = d.Keyword(call.arguments.From, "DISTINCT")
		call.arguments.From++
	}
	call.suffix = parse.Span{From: end, To: end}
	for d.Keyword(call.suffix.To, "FILTER", "RESPECT", "IGNORE") {
		call.suffix.To = d.Skip(call.suffix.To + 1)
	}
	call.Span = parse.Span{From: i, To: call.suffix.To}
	return call
}

// partitionOf returns the PARTITION BY of the window that starts at a position, which is a bracket or a name.
func (b *block) partitionOf(at, depth int) []parse.Span {
	d := b.doc
	if d.At(at).Is("(") {
		inside := d.Inside(at)
		if start := d.FindKeyword(inside, "PARTITION"); start < inside.To {
			keys := parse.Span{From: start + 2, To: inside.To}
			keys.To = d.FindKeyword(keys, "ORDER", "ROWS", "RANGE", "GROUPS")
			return d.Elements(keys)
		}
		at++
	}
	definitions := d.Elements(body(b.Window))
	for _, e := range definitions {
		if d.Identifier(at) && d.At(e.From).Value() == d.At(at).Value() && depth < len(definitions) {
			return b.partitionOf(e.From+2, depth+1)
		}
	}
	return nil
}

// grouped reports whether the block makes groups of its rows.
func (b *block) grouped() bool { return len(b.aggregates) > 0 || !b.GroupBy.Empty() }

// bindsRows reports whether an expression, or an alias that it uses, has any of the rowBound tokens. With aggregatesOnly it looks just
// for those that come after a grouping.
func (b *block) bindsRows(s parse.Span, aggregatesOnly bool) bool {
	seen := map[string]bool{}
	for pending := []parse.Span{s}; len(pending) > 0; pending = pending[1:] {
		for i := range b.ownTokens(pending[0]) {
			_, aggregates := b.aggregates[i]
			if aggregates || b.doc.At(i).Is("OVER", "grouping") && b.rowBound[i] || !aggregatesOnly && b.rowBound[i] {
				return true
			}
			name := b.doc.At(i).Value()
			if a, found := b.aliases[name]; found && b.startsValue(i) && !seen[name] && !a.definition.Holds(i) {
				seen[name], pending = true, append(pending, a.expression)
			}
		}
	}
	return false
}

// stable reports whether a query gives the same rows each time, on any node. Each node may then compute it for itself.
func (q *query) stable() bool {
	if q.isStable == nil {
		q.isStable = new(q.findStable())
	}
	return *q.isStable
}

func (q *query) findStable() bool {
	b := q.block
	if b == nil {
		return !slices.ContainsFunc(q.arms, func(arm *query) bool { return !arm.stable() })
	}
	if b.sensitivity > steady || len(b.windows) > 0 || b.Picks || b.Totals || !b.Limit.Empty() || !b.LimitBy.Empty() {
		return false
	}
	for _, call := range b.aggregates {
		if !exactAggregates[call.name.base] {
			return false
		}
	}
	for i := range b.sources {
		if !b.joinsAll(i) {
			return false
		}
	}
	return !b.inheritsSensitive() && !slices.ContainsFunc(slices.Concat(b.sources, b.allSubqueries()), func(in *input) bool { return !in.stable() })
}

func (in *input) stable() bool {
	if in.query != nil {
		return in.query.stable()
	}
	return in.portable || in.table != nil && in.table.Table != nil
}

// joinsAll reports whether a source is joined with every row that matches, and not with just any one.
func (b *block) joinsAll(source int) bool {
	j := b.Sources[source].Join
	return j.Kind == parse.CrossJoin || j.Strictness == "ALL" || j.Strictness == "" && !b.p.changed("join_default_strictness")
}
