package load

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	sampleBytes   = 1 << 20
	sampleRecords = 200
	mostTitleRows = 30
)

// layout is how a delimited file is arranged.
type layout struct {
	delimiter byte
	escapes   bool
	header    int // its line, or 0
	first     int // the line at which reading starts
	titled    bool
	fenced    bool // The file starts with Markdown's ```.
	// skip and footer count the rows that are left out at the start and at the end.
	skip, footer int
	// remarks means that lines which are plainly remarks are left out at the end, before footer is counted.
	remarks bool
	// width is the number of fields in a data row if that is not the header's, as when only rows end with a delimiter.
	width int
}

const fence = "```"

var (
	separatorLine = regexp.MustCompile(`^"?sep=([[:ascii:]])"?[,;\t]*[\r\n]`)
	fenceLine     = regexp.MustCompile(`^` + fence + `\w* *[\r\n]`)
)

// findLayout decides from the start of a file. whole says that this is all of it.
func findLayout(file, start string, whole bool, o Options) (layout, error) {
	l, from := layout{delimiter: o.delimiter, escapes: o.format == "tsv"}, 1
	if m := separatorLine.FindStringSubmatch(start); m != nil {
		l.delimiter, from = cmp.Or(l.delimiter, m[1][0]), 2
	}
	if l.fenced = fenceLine.MatchString(start); l.fenced {
		from = 2
	}
	l.skip, l.footer, l.remarks = orZero(o.skip), orZero(o.footer), o.footer == nil
	if o.header != nil {
		from = cmp.Or(*o.header, from)
	}
	sample := func(delimiter byte) (records []row, err error) {
		text := bufio.NewReader(strings.NewReader(start))
		f := &fieldReader{file: file, text: text, delimiter: delimiter, escapes: l.escapes, sampling: true}
		for err = f.skipTo(from); err == nil && len(records) < sampleRecords; {
			var r row
			if r, err = f.next(); err == nil && !r.isEmpty() && (whole || f.comesMore()) {
				records = append(records, r)
			}
		}
		return records, err
	}
	if l.escapes {
		l.delimiter = cmp.Or(l.delimiter, '\t')
	}
	if l.delimiter == 0 {
		l.delimiter = findDelimiter(func(d byte) []row { records, _ := sample(d); return records })
	}
	records, err := sample(l.delimiter) // An error further down comes again when the rows are read.
	if len(records) == 0 && !whole && errors.Is(err, io.EOF) {
		return l, place{file: file}.errorf("the first row with text must end within the first %d MiB", sampleBytes>>20)
	}
	if len(records) == 0 {
		return l, nothingToRead(file, err)
	}
	switch {
	case o.header != nil && *o.header == 0:
		l.first = from
		return l, nil
	case o.header != nil && records[0].line != from:
		return l, place{file: file, line: from}.errorf("--header names an empty line")
	case o.header == nil:
		at := findHeader(records)
		l.titled, records = at > 0 || l.fenced, records[at:]
		if i := firstValue(records[0]); i >= 0 && !namesYears(records[0]) {
			return l, place{file, records[0].line, strconv.Itoa(i + 1)}.errorf(
				"%s looks like data, not a column's name; give the line of the names with --header N, or --header 0 if there are none",
				excerpt(records[0].cells[i].text))
		}
	}
	l.header, l.first = records[0].line, records[0].line
	for len(records) > 1 && len(records[len(records)-1].cells) == 1 && len(records[0].cells) > 2 { // remarks
		records = records[:len(records)-1]
	}
	if width, n := usualWidth(records[1:]); n == len(records)-1 {
		l.width = width
	}
	return l, nil
}

func (f *fieldReader) comesMore() bool {
	_, err := f.text.Peek(1)
	return err == nil
}

// findDelimiter picks the one that gives the most records an equal number of fields. A comma is common within
// values, so it loses a tie with a tab or a semicolon.
func findDelimiter(sample func(delimiter byte) []row) byte {
	best, most := byte(','), 0
	for _, d := range []byte("\t;,|") {
		if width, n := usualWidth(sample(d)); width > 1 && n > most {
			best, most = d, n
		}
	}
	return best
}

// usualWidth returns the commonest number of fields, and how many records have it.
func usualWidth(records []row) (width, n int) {
	counts := map[int]int{}
	for _, r := range records {
		w := len(r.cells)
		counts[w]++
		if counts[w] > n || counts[w] == n && w > width {
			width, n = w, counts[w]
		}
	}
	return width, n
}

// findHeader returns the index of the first record that is not a title or a line such as "Exported,2026-01-05".
// In doubt it returns 0: a title taken for the header fails the load, but a header taken for a title loses a row.
func findHeader(records []row) int {
	width, _ := usualWidth(records)
	widest := 0 // of the records above
	for i, r := range records[:min(len(records), mostTitleRows)] {
		if i > 0 && len(r.cells) >= width-1 && r.filled() > widest && (r.filled() > 2 || r.filled()*2 > width) {
			setApart := r.line > records[i-1].line+1
			aboveValues := firstValue(r) < 0 && i+1 < len(records) && firstValue(records[i+1]) >= 0
			if setApart || aboveValues || widest == 1 && r.filled() > 2 {
				return i
			}
			return 0
		}
		// A title in one piece may hold the delimiter, but then has fewer fields than the rows.
		widest = max(widest, r.filled())
		if r.filled() > 2 && len(r.cells) >= width-1 {
			return 0
		}
	}
	return 0
}

// firstValue returns the index of the first number or date, or -1.
func firstValue(r row) int { return slices.IndexFunc(r.cells, isValue) }

func isValue(c cell) bool {
	text := strings.TrimSpace(c.text)
	point, isPoint := parseNumber(text, '.')
	_, isComma := parseNumber(text, ',')
	_, isDay := parseMoment(text, dayFirst, false)
	_, isMonth := parseMoment(text, monthFirst, false)
	return (isPoint || isComma) && !point.special || isDay || isMonth
}

// namesYears reports whether a record's values are consecutive years, as in "country,2024,2025".
func namesYears(r row) bool {
	var years []int
	for _, c := range r.cells {
		if !isValue(c) {
			continue
		}
		year, _ := strconv.Atoi(c.text)
		if year < 1800 || year > 2200 || len(years) > 0 && year != years[len(years)-1]+1 {
			return false
		}
		years = append(years, year)
	}
	return len(years) > 2
}
