package load

import (
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
)

// suspectRows watches a delimited file for what parses well but may not mean what it seems to: a second row of
// headings, totals or remarks at the end, and backslashes between tabs. What only the user can tell is a refusal.
type suspectRows struct {
	first, last       row
	totals            int // rows that are labelled as such
	firstTotals       example
	remarks, trailing int // rows with words in the first field alone, and those of them at the end
	below             int // remarks that the reader has left out, which --footer would count
	escape            example
	literal           bool // Some backslash is no escape.
}

var totalsLabel = regexp.MustCompile(`^(?i)((grand |sub)?totals?|sum|summe|gesamt|totale|totaal)\s*:?$`)

func (s *suspectRows) see(r row, f *textFile) {
	s.last = r
	if s.first.line == 0 {
		s.first = r
	}
	if i := labelOfTotals(r); i >= 0 && firstValue(r) >= 0 {
		s.totals++
		if s.totals == 1 {
			s.firstTotals = example{place{f.name, r.line, label(f.names, i)}, r.cells[i].text}
		}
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
		s.literal = s.literal || literal
		if some && s.escape.line == 0 {
			s.escape = example{place{f.name, r.line, label(f.names, i)}, c.text}
		}
	}
}

func isRemark(r row) bool {
	return len(r.cells) > 2 && !slices.ContainsFunc(r.cells[1:], hasText) && strings.Contains(r.cells[0].text, " ") && !isValue(r.cells[0])
}

// labelOfTotals returns the index of a row's first word if that is the likes of "Total", or -1.
func labelOfTotals(r row) int {
	i := slices.IndexFunc(r.cells, func(c cell) bool { return c.text != "" && !isDigit(c.text[0]) && c.text[0] != '-' })
	if i < 0 || len(r.cells[i].text) > 16 || !mayBeTotals(r.cells[i].text) || !totalsLabel.MatchString(r.cells[i].text) {
		return -1
	}
	return i
}

// mayBeTotals is a quick test that keeps most labels from being matched against totalsLabel.
func mayBeTotals(text string) bool {
	return len(text) >= 3 && slices.ContainsFunc([]string{"tot", "sub", "sum", "gra", "ges"},
		func(start string) bool { return strings.EqualFold(text[:3], start) })
}

// trim adds a row that is plainly no data to those that the layout leaves out, and reports whether there was one.
func (s *suspectRows) trim(ctx context.Context, f *textFile) (bool, error) {
	if f.json {
		return false, nil
	}
	if s.mayEndWithTotals(f) {
		switch sure, err := holdsSums(ctx, f, s.last); {
		case err != nil:
			return false, err
		case sure:
			f.layout.footer = 1
			f.notef("left out line %d, which holds the sums of the rows above; --footer %d loads it", s.last.line, s.below)
			return true, nil
		}
	}
	if s.secondHeading(f) >= 0 && s.startsWithUnits(f) {
		f.layout.skip = 1
		f.notef("left out line %d, which holds units or dashes and no values; --skip 0 loads it", s.first.line)
		return true, nil
	}
	return false, nil
}

// mayEndWithTotals reports whether the last row is the only one labelled so, or lacks the label that all others have.
func (s *suspectRows) mayEndWithTotals(f *textFile) bool {
	if f.options.footer != nil || f.layout.footer > 0 || f.rows < 2 {
		return false
	}
	if s.totals > 0 {
		return s.totals == 1 && s.firstTotals.line == s.last.line
	}
	return f.rows > 3 && s.last.cells[0].text == "" && f.profiles[0].values == f.rows-1 &&
		!slices.ContainsFunc(s.last.cells, func(c cell) bool { return !c.isGap() && !isValue(c) })
}

// holdsSums reports whether at least half of the last row's numbers, zeros aside, are the sums of their columns.
func holdsSums(ctx context.Context, f *textFile, last row) (bool, error) {
	value := func(r row, i int) float64 {
		if i >= len(r.cells) {
			return 0
		}
		n, err := f.styles[i].number(r.cells[i])
		if err != nil || n.special {
			return 0
		}
		v, _ := strconv.ParseFloat(n.String(), 64)
		return v
	}
	sums := make([]float64, len(last.cells))
	_, err := f.each(ctx, new(atomic.Int64), func(r row, _ []string) error {
		for i := 0; i < len(sums) && r.line != last.line; i++ {
			sums[i] += value(r, i)
		}
		return nil
	})
	equal, other := 0, 0
	for i, sum := range sums {
		switch total := value(last, i); {
		case total == 0:
		case math.Abs(total-sum) <= 1e-9*math.Abs(total):
			equal++
		default:
			other++
		}
	}
	return equal > 0 && equal >= other, err
}

var unitPattern = regexp.MustCompile(`^([(\[].*[)\]]|\S{1,4}|\S*[°%/]\S*)$`)

// startsWithUnits reports whether the first row has nothing but dashes, and the likes of kg above numbers and dates.
func (s *suspectRows) startsWithUnits(f *textFile) bool {
	for i, c := range s.first.cells {
		if hasWords(c) && (!s.headsValues(f.profiles[i]) || !unitPattern.MatchString(c.text)) {
			return false
		}
	}
	return true
}

func hasWords(c cell) bool { return c.is == null || strings.Trim(c.text, "-–—") != "" }

// check returns an error for a suspect row that trim did not leave out, with the flags by which the user can decide.
func (s *suspectRows) check(f *textFile) error {
	if s.escape.line > 0 && !s.literal {
		return s.escape.errorf("the backslashes in %s may be escapes or text; say which with --format tsv (escapes) or --format csv (text)",
			excerpt(s.escape.text))
	}
	if s.totals == 1 && s.mayEndWithTotals(f) {
		return s.firstTotals.errorf("the last row looks like totals, but is not the sum of the others; "+
			"--footer %d leaves it out, and --footer %d loads it", s.below+1, s.below)
	}
	if s.trailing > 0 && s.trailing == s.remarks && f.rows > s.trailing && f.options.footer == nil {
		return place{file: f.name, line: s.last.line}.errorf("the file seems to end with remarks, such as %s; "+
			"--footer %d leaves them out, and --footer %d loads them",
			excerpt(s.last.cells[0].text), s.below+s.trailing, s.below)
	}
	if i := s.secondHeading(f); i >= 0 {
		return place{f.name, s.first.line, label(f.names, i)}.errorf(
			"the row may be units or more headings, with %s above the values; "+
				"--skip 1 leaves it out, --skip 0 loads it, and --header %d takes the names from it",
			excerpt(s.first.cells[i].text), s.first.line)
	}
	if s.totals > 0 {
		f.notes = append(f.notes, fmt.Sprintf("%s: %s may mark totals; such rows (%d) are loaded like the others", s.firstTotals.place,
			excerpt(s.firstTotals.text), s.totals))
	}
	return nil
}

// secondHeading returns a column that shows the first row to be no data, or -1. Such a row has no number or date,
// and has either dashes alone or the one text in a column of values.
func (s *suspectRows) secondHeading(f *textFile) int {
	if f.options.header != nil || f.options.skip != nil || f.layout.skip > 0 || firstValue(s.first) >= 0 {
		return -1
	}
	if !slices.ContainsFunc(s.first.cells, hasWords) {
		return slices.IndexFunc(s.first.cells, func(c cell) bool { return c.text != "" })
	}
	return slices.IndexFunc(f.profiles, s.headsValues)
}

// headsValues reports whether the first row has the only text in a column of numbers or dates.
func (s *suspectRows) headsValues(p *profile) bool {
	return slices.ContainsFunc([]tally{p.numbers[0].tally, p.dates[0].tally}, func(t tally) bool {
		return t.fits > 1 && t.fits == p.values-1 && t.mismatch.line == s.first.line
	})
}
