package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// source is a surveyed file: one of text and parquet is set.
type source struct {
	*input
	text    *textFile
	parquet *parquetFile
	// targets has the index in the table of each of the file's columns, or -1.
	targets []int
	piece   piece // in a batch of Parquet
}

// plan says where each file's columns go.
type plan struct {
	columns []column
	isNew   bool
	// batches take one INSERT each: a piece of a Parquet file, or text files that follow each other.
	batches [][]source
	rows    int
	notes   []string
}

// newPlan takes the table's columns, or nil if there is no table yet.
func newPlan(sources []source, table []column) (p plan, err error) {
	var texts []*textFile
	var parquets []*parquetFile
	for _, s := range sources {
		if s.text != nil {
			texts, p.notes = append(texts, s.text), append(p.notes, s.text.notes...)
		} else {
			parquets = append(parquets, s.parquet)
		}
	}
	if err := checkSerials(texts); err != nil {
		return p, err
	}
	p.columns, p.isNew = table, table == nil
	inferred := p.isNew && parquets == nil
	if inferred {
		var notes []string
		p.columns, notes, err = inferColumns(texts)
		p.notes = append(p.notes, notes...)
		if err != nil {
			return p, err
		}
		if len(p.columns) == 0 || !slices.ContainsFunc(texts, func(f *textFile) bool { return f.rows > 0 }) {
			return p, errors.New(sources[0].name + " has no rows from which to infer a table; create the table first")
		}
	} else if p.isNew {
		p.columns = parquetColumns(parquets)
	}
	for _, s := range sources {
		if s.text != nil && len(s.text.names) == 0 && s.text.rows == 0 {
			continue
		}
		if s.targets, err = p.match(s, inferred); err != nil {
			return p, err
		}
		p.add(s)
		p.noteCurrencies(s)
	}
	return p, p.checkStaging()
}

func (p *plan) add(s source) {
	switch last := len(p.batches) - 1; {
	case s.parquet != nil:
		for _, s.piece = range s.parquet.pieces {
			p.batches, p.rows = append(p.batches, []source{s}), p.rows+int(s.piece.rows)
		}
		return
	case last >= 0 && p.batches[last][0].text != nil:
		p.batches[last] = append(p.batches[last], s)
	default:
		p.batches = append(p.batches, []source{s})
	}
	p.rows += s.text.rows
}

func (p *plan) noteCurrencies(s source) {
	for i, to := range s.targets {
		if s.text == nil || to < 0 || s.text.profiles[i].currency.line == 0 {
			continue
		}
		sign, family := s.text.profiles[i].currency, parseType(p.columns[to].Type).family
		if family == integerType || family == floatType || family == decimalType {
			p.notes = append(p.notes, fmt.Sprintf("%s: the sign %s is dropped from the column's numbers", sign.place, sign.text))
		}
	}
}

func (p *plan) match(s source, inferred bool) (_ []int, err error) {
	var names []string
	switch {
	case s.parquet != nil:
		for _, c := range s.parquet.columns {
			names = append(names, c.Name)
		}
	case inferred:
		names = s.text.newNames()
	default:
		if names, err = s.text.namesFor(p.columns); err != nil {
			return nil, err
		}
	}
	targets, notes, err := match(s.name, names, p.columns)
	for i, name := range names {
		if err == nil && p.isNew && name != "" && targets[i] < 0 {
			err = fmt.Errorf("%s has a column %s, which the first Parquet file lacks; create the table first", s.name, excerpt(name))
		}
	}
	p.notes = append(p.notes, notes...)
	return targets, err
}

// checkStaging refuses files that fill different columns if their rows are to wait in one table, from which
// the real one could not tell where its defaults apply.
func (p *plan) checkStaging() error {
	if p.isNew || len(p.batches) < 2 {
		return nil
	}
	sources := slices.Concat(p.batches...)
	for _, s := range sources[1:] {
		if !slices.Equal(p.filled(s), p.filled(sources[0])) {
			return fmt.Errorf("%s and %s fill different columns, which a load with Parquet files does not allow; load them apart",
				sources[0].name, s.name)
		}
	}
	return nil
}

// filled returns the table's columns for which any of the sources has values.
func (p *plan) filled(sources ...source) (columns []column) {
	for i, c := range p.columns {
		if slices.ContainsFunc(sources, func(s source) bool { return slices.Contains(s.targets, i) }) {
			columns = append(columns, c)
		}
	}
	return columns
}

func nameList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = sqltext.Name(c.Name)
	}
	return strings.Join(names, ", ")
}

func createStatement(table string, columns []column, orderBy string) string {
	lines := make([]string, len(columns))
	for i, c := range columns {
		lines[i] = "    " + sqltext.Name(c.Name) + " " + c.Type
	}
	return fmt.Sprintf("CREATE TABLE %s\n(\n%s\n)\nENGINE = MergeTree\nORDER BY %s", table, strings.Join(lines, ",\n"), orderBy)
}
