package stage

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Estimates choose among plans that all give the same answer. A table's come from the receiving node's share of it.

const (
	// fewRows are not worth an estimate, and sampleRows is how many one looks at.
	fewRows    = 200_000
	sampleRows = 32_768
	// These are guesses for what cannot be measured.
	guessedSelectivity = 0.3
	guessedRows        = 1000
	lakeBytesPerRow    = 50
)

// size has a table's rows: all of them, those that its indexes cannot rule out, and those that pass its filters.
type size struct{ total, scanned, rows float64 }

// keyStats describes the values of some expressions together.
type keyStats struct {
	// distinct counts them, and hottest is the part of the rows that has the most frequent.
	distinct, hottest float64
	// guessed says that nothing was measured.
	guessed bool
}

var unknownKeys = keyStats{distinct: guessedRows, guessed: true}

// roughRows guesses an input's rows from the catalog alone.
func (in *input) roughRows() float64 {
	switch {
	case in.query != nil:
		return in.query.roughRows()
	case in.table == nil || in.table.Table == nil:
		return guessedRows
	case in.table.Lake != nil && in.split != nil:
		_, _, bytes := in.split.Table.Totals()
		return float64(bytes) / lakeBytesPerRow
	}
	_, rows, _ := in.table.Table.Totals()
	return float64(rows)
}

func (q *query) roughRows() (rows float64) {
	for _, arm := range q.arms {
		rows += arm.roughRows()
	}
	if b := q.block; b != nil {
		for _, in := range b.sources {
			rows = max(rows, in.roughRows())
		}
		if !b.Where.Empty() {
			rows *= guessedSelectivity
		}
		return b.resultRows(rows, func() float64 { return rows * guessedSelectivity })
	}
	return rows
}

// tableRows counts those of all the tables that an input reads.
func (in *input) tableRows() (rows float64) {
	if in.query == nil {
		return in.roughRows()
	}
	for pending := []*query{in.query}; len(pending) > 0; pending = pending[1:] {
		pending = append(pending, pending[0].arms...)
		if b := pending[0].block; b != nil {
			for _, inner := range slices.Concat(b.sources, b.subqueries) {
				rows += inner.tableRows()
			}
		}
	}
	return rows
}

// resultRows estimates how many rows the block makes of so many.
func (b *block) resultRows(rows float64, groups func() float64) float64 {
	switch {
	case b.grouped() && b.GroupBy.Empty():
		return 1
	case b.grouped():
		rows = min(rows, groups())
	}
	if !b.Having.Empty() || !b.Qualify.Empty() {
		rows *= guessedSelectivity
	}
	if limit, isPlain := b.plainLimit(); isPlain {
		return min(rows, limit)
	}
	return rows
}

// rows estimates how many of an input's pass its filters.
func (in *input) rows() float64 {
	switch {
	case in.isTable():
		return in.measure().rows
	case in.planned != nil:
		return in.planned.rows()
	}
	return in.roughRows()
}

// projections returns the definitions of a table's.
func (in *input) projections() string {
	elements := sqltext.Parse(in.table.Table.Def.Schema.GetElements())
	return elements.Slice(elements.Find(0, elements.Len(), "PROJECTION"), elements.Len())
}

func (in *input) allFilters() []formula {
	if in.prewhere == nil {
		return in.filters
	}
	return append(slices.Clip(in.filters), in.prewhere)
}

// ownPart returns how much of a table the receiving node can measure. If a projection may answer the query, a sample would read more
// than the query does, and an exchange would pass the projection by.
func (in *input) ownPart() float64 {
	switch {
	case in.table.Lake != nil, strings.Contains(in.projections(), " GROUP BY "), in.split == nil && in.reader.p.Split(*in.table) != nil:
		return 0
	case in.split == nil:
		return 1
	}
	return in.partOn(0)
}

// partOn returns the part of a split table's bytes that a node has.
func (in *input) partOn(node int) float64 {
	var own, all float64
	for i, bucket := range in.split.Table.Buckets {
		if all += float64(bucket.Bytes); in.split.Owners[i] == node {
			own += float64(bucket.Bytes)
		}
	}
	return own / max(all, 1)
}

func (in *input) measure() size {
	if in.size != nil {
		return *in.size
	}
	total := in.roughRows()
	in.size = &size{total, total, total}
	if len(in.allFilters()) == 0 {
		return *in.size
	}
	in.size.rows *= guessedSelectivity
	if total < fewRows || in.ownPart() == 0 {
		return *in.size
	}
	where := condition(" WHERE ", in.allFilters(), in.quoted)
	explain := join("SELECT toString(sum(rows)) FROM (EXPLAIN ESTIMATE SELECT 1 FROM ", in.ownTable(), where, ")")
	if scanned, ok := in.numbers(explain, 1); ok {
		in.size.scanned = min(total, scanned[0]/in.ownPart())
		in.size.rows = in.size.scanned * guessedSelectivity
	}
	if in.size.scanned < fewRows {
		return *in.size
	}
	if s, ok := in.sample(nil); ok {
		in.size.rows = in.size.scanned * (s.passed + 1) / (s.seen + 1)
	}
	return *in.size
}

func (in *input) ownTable() Piece { return Piece{Table: &Table{*in.table, in.split != nil}} }

func (in *input) numbers(sql SQL, count int) (numbers []float64, ok bool) {
	answer, err := in.reader.p.Facts.Estimate(sql)
	for _, text := range answer {
		if n, err := strconv.ParseFloat(text, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err == nil && len(numbers) == count
}

// sample counts, of the rows that it has seen, those that pass the filters, and among those the values of some keys: all distinct ones,
// those that are in both halves of the sample, and the rows of the most frequent.
type sample struct{ seen, passed, distinct, recurring, hottest float64 }

func (in *input) sample(keys []formula) (sample, bool) {
	const ok, number = engine.Prefix + "ok", engine.Prefix + "number"
	passes := join("1", condition(" AND ", in.allFilters(), in.quoted))
	items, names := []SQL{join("ifNull(", passes, ", 0) AS "+ok)}, ok
	for i, k := range keys {
		items, names = append(items, join("(", k.sql(in.quoted), ") AS "+columnName(i))), names+", "+columnName(i)
	}
	rows := join(list("SELECT ", ", ", items), " FROM ", in.ownTable(), " WHERE indexHint(", passes, fmt.Sprint(") LIMIT ", sampleRows))
	groups := join(fmt.Sprintf("SELECT %s AS ok, count() AS n, min(%s) < %d AND max(%[2]s) >= %[3]d AS recurs FROM ", ok, number, sampleRows/2),
		"(SELECT *, rowNumberInAllBlocks() AS "+number+" FROM (", rows, ")) GROUP BY "+names)
	n, answered := in.numbers(join("SELECT toString(arrayJoin([sum(n), sumIf(n, ok), countIf(ok), countIf(ok AND recurs), maxIf(n, ok)])) FROM (",
		groups, fmt.Sprintf(") SETTINGS max_threads = 1, max_block_size = %d", sampleRows/2)), 5)
	if !answered {
		return sample{}, false
	}
	return sample{n[0], n[1], n[2], n[3], n[4]}, true
}

// keyStats extends a sample to so many rows. Values that recur in its second half suggest that few are unseen. This is Chao's estimator,
// which also holds for a table that is sorted by the key: then none recurs, and the count grows with the rows.
func (s sample) keyStats(rows float64) keyStats {
	once := s.distinct - s.recurring
	distinct := min(s.distinct+once*once/(4*s.recurring+1), s.distinct*rows/s.passed)
	return keyStats{distinct: max(1, distinct), hottest: s.hottest / s.passed}
}

// keyStats describes some expressions over an input's rows that pass its filters.
func (in *input) keyStats(keys []formula) keyStats {
	if !in.isTable() {
		if in.planned == nil || in.planned.stats == nil {
			return unknownKeys
		}
		return in.planned.stats(keys)
	}
	text := condition("", keys, in.quoted).text()
	if stats, found := in.known[text]; found {
		return stats
	}
	const leastRows = 200
	stats := unknownKeys
	if rows := in.rows(); rows >= fewRows && in.ownPart() > 0 {
		if s, ok := in.sample(keys); ok && s.passed >= leastRows {
			stats = s.keyStats(rows)
		}
	}
	if in.known == nil {
		in.known = map[string]keyStats{}
	}
	in.known[text] = stats
	return stats
}

// keyStats describes some expressions over the block's joined rows. A nil formula stands for one about which nothing is known.
func (b *block) keyStats(keys []formula) keyStats {
	stats, bySource := keyStats{distinct: 1, hottest: 1}, make([][]formula, len(b.sources))
	const fewValues = 20
	for _, f := range keys {
		column, isColumn := f.soleColumn()
		switch source, ok := f.soleSource(); {
		case isColumn && hasFewValues(b.column(column).Type):
			stats.distinct, stats.hottest = stats.distinct*fewValues, stats.hottest/2
		case ok:
			bySource[source] = append(bySource[source], f)
		case f == nil || slices.ContainsFunc(f, func(t term) bool { return t.column != nil }):
			stats = keyStats{distinct: stats.distinct * fewValues, guessed: true}
		}
	}
	most := 1.0
	for source, own := range bySource {
		if len(own) > 0 {
			s := b.sources[source].keyStats(own)
			most, stats.hottest, stats.guessed = max(most, s.distinct), min(stats.hottest, s.hottest), stats.guessed || s.guessed
		}
	}
	stats.distinct *= most
	return stats
}

func (b *block) formulasOf(expressions []parse.Span) []formula {
	formulas := make([]formula, len(expressions))
	for i, e := range expressions {
		formulas[i] = b.formulaOf(e)
	}
	return formulas
}

// largest returns the source with the most rows.
func (b *block) largest() *input {
	if len(b.sources) == 1 {
		return b.sources[0]
	}
	return slices.MaxFunc(b.sources, func(x, y *input) int { return cmp.Compare(x.measuredTotal(), y.measuredTotal()) })
}

func (in *input) measuredTotal() float64 {
	if in.isTable() {
		return in.roughRows()
	}
	return in.rows()
}

// rows estimates how many the block's joins and WHERE give. It takes each join to lead from the largest source to a key of the other.
func (b *block) rows() float64 {
	if len(b.sources) == 0 {
		return 1
	}
	largest := b.largest()
	rows := largest.rows()
	for i, in := range b.sources {
		if in != largest && b.inner(i) {
			rows *= min(1, (in.rows()+1)/(in.measuredTotal()+1))
		}
	}
	return rows
}

// distinctIn estimates how many of so many values, spread evenly, some rows have.
func distinctIn(rows, values float64) float64 { return values * -math.Expm1(-rows/max(values, 1)) }
