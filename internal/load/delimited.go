package load

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// delimitedReader reads the data rows of CSV or TSV.
type delimitedReader struct {
	fields *fieldReader
	layout layout
	header []string // with "" for a column that has no name
	ahead  []row    // read, but maybe part of the footer
	// remarks are held back, and left out unless a data row follows.
	remarks []row
	held    int // the size of those and of ahead
	skipped int
	gaps    int // places where empty rows lie between others
	// repeats counts the copies of the header among the rows, as joining files leaves them.
	repeats int
}

func newDelimitedReader(file string, text *bufio.Reader, l layout, limits Limits) (*delimitedReader, error) {
	fields := &fieldReader{file: file, text: text, delimiter: l.delimiter, escapes: l.escapes, limits: limits}
	d := &delimitedReader{fields: fields, layout: l}
	if err := d.fields.skipTo(l.first); err != nil || l.header == 0 {
		return d, err
	}
	r, err := d.fields.next()
	if err != nil {
		return nil, nothingToRead(file, err)
	}
	for _, c := range r.cells {
		d.header = append(d.header, strings.TrimSpace(c.text))
	}
	switch names := strings.Join(d.header, ""); {
	case strings.Contains(names, "\x00"):
		return nil, errNotText(file)
	case len(names) > mostNameBytes:
		return nil, errLongNames(place{file: file, line: r.line})
	}
	return d, nil
}

func (d *delimitedReader) names() []string { return d.header }

func (d *delimitedReader) leftOut() (what []string) {
	if d.repeats > 0 {
		what = append(what, plural(d.repeats, "row")+" that repeated the header")
	}
	if len(d.remarks) > 0 {
		what = append(what, fmt.Sprintf("%s below the table, from %s on line %d", plural(len(d.remarks), "line"),
			excerpt(d.remarks[0].cells[0].text), d.remarks[0].line))
	}
	return what
}

func (d *delimitedReader) next() (row, error) {
	for afterGap := false; len(d.ahead) <= d.layout.footer; {
		r, err := d.fields.next()
		if err != nil {
			return r, err
		}
		if r.isEmpty() {
			afterGap = true
			continue
		}
		if afterGap {
			d.gaps++
		}
		if most := d.fields.limits.row(); d.held > most {
			at := place{file: d.fields.file, line: r.line}
			return r, at.errorf("the rows that may be a footer take more than %d MiB; lower --footer", most>>20)
		}
		switch {
		case d.repeatsHeader(r):
			d.repeats++
		case d.skipped < d.layout.skip:
			d.skipped++
		case d.layout.remarks && len(d.remarks) < mostTitleRows && d.isRemark(r, afterGap && d.gaps == 1):
			d.remarks, d.held = append(d.remarks, r), d.held+r.size()
		default:
			d.ahead, d.remarks = append(append(d.ahead, d.remarks...), r), nil
			d.held += r.size()
		}
		afterGap = false
	}
	r := d.ahead[0]
	d.ahead[0], d.held = (row{}), d.held-r.size()
	if len(d.ahead) == 1 {
		d.ahead = d.ahead[:0]
	} else {
		d.ahead = d.ahead[1:]
	}
	if d.header == nil {
		d.header = make([]string, len(r.cells))
	}
	return d.fit(r)
}

var remarkStart = regexp.MustCompile(`^(?i)(# |// |\(\d+ rows?( affected)?\)$|(sources?|notes?|quelle):)`)

// isRemark is false for whatever may be a row that was cut short. setApart means that the file's only gap is above it.
func (d *delimitedReader) isRemark(r row, setApart bool) bool {
	text := r.cells[0].text
	switch {
	case text == fence && len(r.cells) == 1:
		return d.layout.fenced
	case len(d.header) < 2, len(r.cells) >= len(d.header) && slices.ContainsFunc(r.cells[1:], hasText):
		return false
	}
	return remarkStart.MatchString(text) || (setApart || d.remarks != nil) && r.filled() == 1 && strings.Contains(text, " ") &&
		!isValue(r.cells[0])
}

func (d *delimitedReader) repeatsHeader(r row) bool {
	return len(r.cells) > 1 && slices.EqualFunc(r.cells, d.header, func(c cell, name string) bool {
		return strings.TrimPrefix(c.text, byteOrderMark) == name
	})
}

// fit gives a row the header's width. Spare empty fields pass only if they are the file's habit: in a single
// row they mean that a stray delimiter has moved values into the wrong columns.
func (d *delimitedReader) fit(r row) (row, error) {
	have, want := len(r.cells), len(d.header)
	switch habit := have == d.layout.width; {
	case have == want:
		return r, nil
	case habit && have > want && !slices.ContainsFunc(r.cells[want:], hasText):
		r.cells = r.cells[:want]
		return r, nil
	case habit && have < want && strings.Join(d.header[have:], "") == "":
		return r, nil
	}
	at := place{d.fields.file, r.line, strconv.Itoa(want + 1)}
	advice := "a value that holds the delimiter needs quotes"
	if have < want {
		at.column, advice = label(d.header, have), "--footer N leaves out notes below the table"
	}
	if d.layout.header > 0 && r.line <= d.layout.header+mostTitleRows {
		advice += ", and --header and --delimiter correct the layout"
	}
	return r, at.errorf("the row has %s, not %d, when cut at %q; %s", plural(have, "field"), want, d.layout.delimiter, advice)
}

// label is what messages call a column.
func label(names []string, i int) string {
	if names[i] == "" {
		return strconv.Itoa(i + 1)
	}
	return names[i]
}

func nothingToRead(file string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return place{file: file}.errorf("the file is empty")
	}
	return err
}

func errLongNames(at place) error {
	return at.errorf("the columns' names have more than %d MiB together", mostNameBytes>>20)
}

func errNotText(file string) error {
	return place{file: file}.errorf("this is not CSV, TSV, JSON or Parquet; if it is text, name its encoding with --encoding")
}
