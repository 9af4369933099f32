package stage

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// plan returns a query's rows. filters are conditions on its columns that its reader applies, so it may apply them too.
func (q *query) plan(filters []formula) (r *relation, err error) {
	if _, err := q.describe(); err != nil {
		return nil, err
	}
	switch {
	case !q.large:
		r = &relation{sql: q.alone(), rows: q.roughRows, work: "computes a subquery"}
	case q.block != nil:
		r, err = q.block.plan(filters)
	default:
		r, err = q.planArms(filters)
	}
	if err != nil {
		return nil, err
	}
	if len(r.sql) > maxPieces {
		return nil, obstacle("too many subqueries that use each other")
	}
	if r.shared() && slices.Equal(r.nodes, receiver) {
		r.layout = layout{}
	}
	if r.stats == nil {
		r.stats = func([]formula) keyStats { return unknownKeys }
	}
	r.pushed = r.shared() && (q.need() == requires || r.pushed)
	r.p, r.columns, r.settings, r.totals = q.p, q.columns, q.settings, q.hasTotals()
	return r, nil
}

func (q *query) hasTotals() bool {
	if q == nil {
		return false
	}
	if q.block == nil {
		return slices.ContainsFunc(q.arms, (*query).hasTotals)
	}
	return q.block.Totals || slices.ContainsFunc(q.block.sources, func(in *input) bool { return in.query.hasTotals() })
}

// planArms plans a set operation. UNION ALL runs on the nodes if all its arms do, and anything else on the receiving node.
func (q *query) planArms(filters []formula) (*relation, error) {
	if names := repeatedNames(q.columns); len(names) > 0 { // In later arms they may have different values.
		return nil, obstacle("two columns called %.100s", names[0])
	}
	arms, armFilters := make([]*relation, len(q.arms)), make([][]formula, len(q.arms))
	union := &relation{work: "unites queries"}
	for i, arm := range q.arms {
		columns, err := arm.describe()
		if err != nil {
			return nil, err
		}
		if q.UnionAll && slices.EqualFunc(columns, q.columns, func(a, b Column) bool { return a.Type == b.Type }) {
			armFilters[i] = filters
		}
		if q.outermost && i == 0 { // It names the result's columns.
			for j := range min(len(columns), len(q.columns)) {
				columns[j].Name = q.columns[j].Name
			}
		}
		if arms[i], err = arm.plan(armFilters[i]); err != nil {
			return nil, err
		}
		union.nodes, union.pushed = union.nodes.with(arms[i].nodes), union.pushed || arms[i].pushed
	}
	if !q.UnionAll || slices.ContainsFunc(arms, func(r *relation) bool { return !r.shared() || r.confined }) {
		union.nodes = nil
	}
	e := edits{}
	for i, arm := range arms {
		sql := arm.sql
		if !union.shared() {
			var err error
			if sql, err = arm.onReceiver(armFilters[i]); err != nil {
				return nil, err
			}
		}
		e.set(q.arms[i].Span, "(", sql, ")")
	}
	union.sql = q.doc.render(q.Span, e)
	union.rows = func() (rows float64) {
		for _, arm := range arms {
			rows += arm.rows()
		}
		return rows
	}
	if union.shared() {
		union.stats = arms[0].stats
	}
	return union, nil
}

// planView returns the rows of a view, whose declared columns it takes from its query by name.
func (in *input) planView() (*relation, error) {
	inner, err := in.query.describe()
	if err != nil {
		return nil, err
	}
	items, unchanged := make([]SQL, len(in.columns)), make([]formula, len(in.columns))
	declared := slices.Repeat([]int{-1}, len(inner))
	for i, c := range in.columns {
		at := slices.IndexFunc(inner, func(other Column) bool { return other.Name == c.Name })
		switch {
		case at < 0:
			return nil, obstacle("a view whose query lacks one of its columns")
		case inner[at].Type == c.Type:
			items[i], unchanged[i], declared[at] = join(sqltext.Name(c.Name)), columnFormula(columnID{index: at}), i
		default:
			items[i] = join("_CAST(" + sqltext.Name(c.Name) + ", " + sqltext.Quote(c.Type) + ") AS " + sqltext.Name(c.Name))
		}
	}
	r, err := in.query.plan(allOver(in.filters, unchanged))
	if err != nil {
		return nil, err
	}
	view := *r
	view.columns, view.sql = in.columns, join(list("SELECT ", ", ", items), " FROM (", r.sql, ")", settingsClause(in.viewSettings))
	view.keys = mapKeys(r.keys, func(c columnID) columnID { return columnID{index: declared[c.index]} })
	view.stats = func(keys []formula) keyStats {
		if translated := allOver(keys, unchanged); len(translated) == len(keys) {
			return r.stats(translated)
		}
		return unknownKeys
	}
	return &view, nil
}

// allOver applies formula.over to each of some formulas, and leaves out those for which that fails.
func allOver(formulas, columns []formula) (translated []formula) {
	for _, f := range formulas {
		if f = f.over(columns); f != nil {
			translated = append(translated, f)
		}
	}
	return translated
}
