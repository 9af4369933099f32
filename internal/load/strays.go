package load

import (
	"regexp"
	"slices"
	"strings"
)

// strays watches a delimited file for what parses well but may not mean what it seems to: a second row of
// headings, totals or remarks at the end, and backslashes between tabs. Only the user can tell, so each is a refusal.
type strays struct {
	first, last       row
	totals            int // rows that are labelled as such
	remarks, trailing int // rows with words in the first field alone, and those of them at the end
	escape            witness
	literal           bool // Some backslash is no escape.
}

var totalsLabel = regexp.MustCompile(`^(?i)((grand |sub)?totals?|sum|summe|gesamt|totale|totaal)\s*:?$`)

func (s *strays) see(r row, f *textFile) {
	if s.last = r; s.first.line == 0 {
		s.first = r
	}
	if labelOfTotals(r) >= 0 {
		s.totals++
	}
	if isRemark(r) {
		s.remarks, s.trailing = s.remarks+1, s.trailing+1
	} else {
		s.trailing = 0
	}
	if f.layout.delimiter != '\t' || f.options.format != "" {
		return
	}
	for i, c := range r.cells {
		some, literal := backslashes(c.text)
		if s.literal = s.literal || literal; some && s.escape.line == 0 {
			s.escape = witness{place{f.name, r.line, label(f.names, i)}, c.text}
		}
	}
}

func isRemark(r row) bool {
	return len(r.cells) > 2 && !slices.ContainsFunc(r.cells[1:], hasText) && strings.Contains(r.cells[0].text, " ") && !isValue(r.cells[0])
}

// labelOfTotals returns the index of a row's first word if that is the likes of "Total", or -1.
func labelOfTotals(r row) int {
	i := slices.IndexFunc(r.cells, func(c cell) bool { return c.text != "" && !isDigit(c.text[0]) && c.text[0] != '-' })
	if i < 0 || len(r.cells[i].text) > 16 || !totalsLabel.MatchString(r.cells[i].text) {
		return -1
	}
	return i
}

func (s *strays) check(f *textFile) error {
	if s.escape.line > 0 && !s.literal {
		return s.escape.errorf("the backslashes in %s may be escapes or text; say which with --format tsv (escapes) or --format csv (text)", excerpt(s.escape.text))
	}
	if i := labelOfTotals(s.last); i >= 0 && s.totals == 1 && f.rows > 2 && firstValue(s.last) >= 0 && f.options.footer == nil {
		return place{f.name, s.last.line, label(f.names, i)}.errorf("the last row looks like totals; --footer 1 leaves it out, and --footer 0 loads it")
	}
	if s.trailing > 0 && s.trailing == s.remarks && f.rows > s.trailing && f.options.footer == nil {
		return place{file: f.name, line: s.last.line}.errorf("the file seems to end with remarks, such as %s; --footer %d leaves them out, and --footer 0 loads them",
			excerpt(s.last.cells[0].text), s.trailing)
	}
	if i := s.secondHeading(f); i >= 0 && f.options.header == nil {
		return place{f.name, s.first.line, label(f.names, i)}.errorf(
			"the row looks like units or more headings, with %s above the values; remove it, or give the line of the names with --header N to load all below that",
			excerpt(s.first.cells[i].text))
	}
	return nil
}

// secondHeading returns a column that shows the first row to be no data, or -1. Such a row has no number or date,
// and has either dashes alone or the one text in a column of values.
func (s *strays) secondHeading(f *textFile) int {
	if firstValue(s.first) >= 0 {
		return -1
	}
	if !slices.ContainsFunc(s.first.cells, func(c cell) bool { return strings.Trim(c.text, "-–—") != "" }) {
		return slices.IndexFunc(s.first.cells, func(c cell) bool { return c.text != "" })
	}
	return slices.IndexFunc(f.profiles, func(p *profile) bool {
		return slices.ContainsFunc([]tally{p.numbers[0].tally, p.dates[0].tally}, func(t tally) bool {
			return t.fits > 1 && t.fits == p.values-1 && t.misfit.line == s.first.line
		})
	})
}
