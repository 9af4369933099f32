package load

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// delimitedReader reads the data rows of CSV or TSV.
type delimitedReader struct {
	fields *fieldReader
	layout layout
	header []string // with "" for a column that has no name
	footer int
	ahead  []row // read, but maybe part of the footer
	// repeats counts the copies of the header among the rows, as joining files leaves them.
	repeats int
}

func newDelimitedReader(file string, text *bufio.Reader, l layout, footer int) (*delimitedReader, error) {
	d := &delimitedReader{fields: &fieldReader{file: file, text: text, delimiter: l.delimiter, escapes: l.escapes}, layout: l, footer: footer}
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
	if strings.Contains(strings.Join(d.header, ""), "\x00") {
		return nil, errNotText(file)
	}
	return d, nil
}

func (d *delimitedReader) names() []string { return d.header }

func (d *delimitedReader) next() (row, error) {
	for len(d.ahead) <= d.footer {
		switch r, err := d.fields.next(); {
		case err != nil:
			return r, err
		case r.isEmpty():
		case d.repeatsHeader(r):
			d.repeats++
		default:
			d.ahead = append(d.ahead, r)
		}
	}
	r := d.ahead[0]
	d.ahead = slices.Delete(d.ahead, 0, 1)
	if d.header == nil {
		d.header = make([]string, len(r.cells))
	}
	return d.fit(r)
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

func errNotText(file string) error {
	return place{file: file}.errorf("this is not CSV, TSV, JSON or Parquet; if it is text, name its encoding with --encoding")
}
