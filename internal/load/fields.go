package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

// fieldReader cuts delimited text into records. Unlike encoding/csv it tells a quoted field from a bare one,
// takes a lone CR for a line's end, leaves quoted text as it is, and bounds a record's size.
type fieldReader struct {
	file      string
	text      *bufio.Reader
	delimiter byte
	// escapes means that backslashes protect special characters, and quotes do not.
	escapes bool
	limits  Limits
	// sampling means that a record with too many fields is cut short, since the delimiter may be a wrong guess.
	sampling bool

	lines int // read to their end
	size  int // of the record so far
	field []byte
	width int // of the last record
}

const (
	// longestCut bounds the search for a line feed. In a file whose lines end with CR alone, it would scan the buffer for every row.
	longestCut = 4 << 10

	escapeLetters = `tnrbfav0\'`
	escapeCodes   = "\t\n\r\b\f\a\v\x00\\'"
)

var errLongRow = errors.New("the row is too long")

func (f *fieldReader) errLong() error {
	return fmt.Errorf("%w: it has more than %d MiB%s; is a quote or bracket left open?", errLongRow, f.limits.row()>>20, f.limits.remedy())
}

func (f *fieldReader) next() (row, error) {
	if _, err := f.text.Peek(1); errors.Is(err, io.EOF) {
		return row{}, io.EOF
	}
	r := row{line: f.lines + 1, cells: make([]cell, 0, f.width)}
	if f.cutLine(&r) {
		return r, nil
	}
	for f.size, r.cells = 0, r.cells[:0]; ; {
		line := f.lines + 1
		c, end, err := f.readField()
		if err != nil {
			return r, place{f.file, line, strconv.Itoa(len(r.cells) + 1)}.errorf("%w", err)
		}
		if len(r.cells) < mostColumns {
			r.cells = append(r.cells, c)
		} else if !f.sampling {
			return r, place{file: f.file, line: r.line}.errorf("the row has more than %d fields, when cut at %q", mostColumns, f.delimiter)
		}
		if end != f.delimiter {
			f.width = len(r.cells)
			return r, nil
		}
	}
}

// cutLine is a short cut for a record that is one line of the buffer, with no quotes but those around whole
// fields. Its cells share one string. For any other record it reads nothing.
func (f *fieldReader) cutLine(r *row) bool {
	buffered, _ := f.text.Peek(f.text.Buffered())
	size := bytes.IndexByte(buffered[:min(len(buffered), longestCut)], '\n') + 1
	if size == 0 {
		return false
	}
	line := bytes.TrimSuffix(buffered[:size-1], []byte("\r"))
	if bytes.IndexByte(line, '\r') >= 0 {
		return false
	}
	for rest := string(line); ; rest = rest[1:] {
		if !f.escapes && strings.HasPrefix(rest, `"`) {
			text, after, closed := strings.Cut(rest[1:], `"`)
			if !closed || after != "" && after[0] != f.delimiter {
				return false
			}
			r.cells, rest = append(r.cells, cell{text, quoted}), after
		} else {
			end := 0
			for ; end < len(rest) && rest[end] != f.delimiter; end++ {
				if rest[end] == '"' {
					return false
				}
			}
			r.cells, rest = append(r.cells, f.bareCell(rest[:end])), rest[end:]
		}
		if rest == "" {
			_, _ = f.text.Discard(size) // They are in the buffer.
			f.lines, f.width = f.lines+1, len(r.cells)
			return true
		}
	}
}

// readField also returns what ended the field: the delimiter, or '\n' for the record's end.
func (f *fieldReader) readField() (c cell, end byte, err error) {
	f.field = f.field[:0]
	for {
		b, err := f.readByte()
		switch {
		case errors.Is(err, io.EOF):
			b = '\n'
		case err != nil:
			return c, 0, err
		case b == '\r':
			f.accept('\n')
			b = '\n'
		}
		switch {
		case b == '\n' || b == f.delimiter:
			if c.is == quoted {
				return c, b, nil
			}
			return f.bareCell(string(f.field)), b, nil
		case c.is == quoted && b != ' ':
			return c, 0, errors.New(`text follows a closing quote; a quote within quotes is written "", and --format tsv takes quotes as text`)
		case b == '"' && !f.escapes && len(bytes.TrimLeft(f.field, " ")) == 0:
			if c, err = f.readQuoted(); err != nil {
				return c, 0, err
			}
		default:
			f.field = append(f.field, b)
		}
	}
}

func (f *fieldReader) readQuoted() (cell, error) {
	for f.field = f.field[:0]; ; {
		b, err := f.readByte()
		switch {
		case errors.Is(err, io.EOF):
			return cell{}, errors.New("a quote is never closed")
		case err != nil:
			return cell{}, err
		case b == '"' && !f.accept('"'):
			return cell{string(f.field), quoted}, nil
		}
		f.field = append(f.field, b)
	}
}

func (f *fieldReader) bareCell(text string) cell {
	if !f.escapes && text != "" && (text[0] == ' ' || text[len(text)-1] == ' ') {
		text = strings.Trim(text, " ")
	}
	switch {
	case text == `\N`:
		return cell{is: null}
	case f.escapes && text != "":
		return cell{unescape(text), quoted}
	}
	return cell{text, bare}
}

func (f *fieldReader) readByte() (byte, error) {
	f.size++
	if f.size > f.limits.row() {
		return 0, f.errLong()
	}
	b, err := f.text.ReadByte()
	if b == '\n' || b == '\r' && !f.comes('\n') {
		f.lines++
	}
	return b, err
}

func (f *fieldReader) comes(b byte) bool {
	next, _ := f.text.Peek(1)
	return len(next) == 1 && next[0] == b
}

func (f *fieldReader) accept(b byte) bool {
	if !f.comes(b) {
		return false
	}
	_, err := f.readByte()
	return err == nil
}

// skipTo passes all that is above a line, whatever quotes it holds.
func (f *fieldReader) skipTo(line int) error {
	for f.lines < line-1 {
		f.size = 0
		if _, err := f.readByte(); err != nil {
			return place{file: f.file}.errorf("cannot reach line %d: %s", line, err.Error())
		}
	}
	return nil
}

func unescape(text string) string {
	var out strings.Builder
	for {
		before, after, _ := strings.Cut(text, `\`)
		if after == "" {
			return out.String() + text
		}
		out.WriteString(before)
		if i := strings.IndexByte(escapeLetters, after[0]); i >= 0 {
			out.WriteByte(escapeCodes[i])
			text = after[1:]
		} else {
			out.WriteByte('\\')
			text = after
		}
	}
}

// backslashes reports whether text has any, and whether one of them cannot be an escape.
func backslashes(text string) (some, literal bool) {
	for {
		_, after, found := strings.Cut(text, `\`)
		if !found {
			return some, false
		}
		if after == "" || !strings.Contains(escapeLetters, after[:1]) {
			return true, true
		}
		some, text = true, after[1:]
	}
}

func hasText(c cell) bool { return c.is == null || strings.TrimSpace(c.text) != "" }

// isEmpty reports whether the row is a blank line. A lone "" is not: it is how a file of one column spells an empty text.
func (r row) isEmpty() bool {
	return !slices.ContainsFunc(r.cells, hasText) && (len(r.cells) != 1 || r.cells[0].is != quoted)
}

func (r row) filled() (n int) {
	for _, c := range r.cells {
		if hasText(c) {
			n++
		}
	}
	return n
}
