package load

import (
	"context"
	"errors"
	"io"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
)

// encoder writes the rows of text files as JSONEachRow, with each value in the one spelling that the engine reads exactly.
type encoder struct {
	columns []column
	types   []dataType
	keys    [][]byte
	// numbered adds orderColumn, which counts on from next. It means that the table at hand has none of the real one's defaults.
	numbered bool
	next     uint64
	line     []byte
}

func newEncoder(columns []column) *encoder {
	e := &encoder{columns: columns}
	for _, c := range columns {
		e.types, e.keys = append(e.types, parseType(c.Type)), append(e.keys, append(appendJSONString(nil, c.Name), ':'))
	}
	return e
}

// write fails at the first value that its column cannot hold.
func (e *encoder) write(ctx context.Context, w io.Writer, s source, done *atomic.Int64) error {
	f, rows := s.text, 0
	_, err := f.each(ctx, done, func(r row, names []string) error {
		rows++
		if len(names) > len(s.targets) {
			return f.errChanged()
		}
		err := e.encode(r, s)
		if err == nil {
			_, err = w.Write(e.line)
		}
		return err
	})
	if err == nil && rows != f.rows {
		return f.errChanged()
	}
	return err
}

func (e *encoder) encode(r row, s source) (err error) {
	out := e.line[:0]
	out = append(out, '{')
	for i, to := range s.targets {
		var c cell
		if i < len(r.cells) {
			c = r.cells[i]
		}
		if to < 0 {
			continue
		}
		t, at := &e.types[to], place{s.name, r.line, label(s.text.names, i)}
		if e.columns[to].DefaultKind != "" && (c.is == absent || !t.nullable && t.isMissing(c)) {
			if e.numbered {
				return at.errorf("has no value, and a default cannot stand in within a load with Parquet files; load them apart")
			}
			continue
		}
		if len(out) > 1 {
			out = append(out, ',')
		}
		if out, err = t.appendValue(append(out, e.keys[to]...), c, s.text.styles[i]); err != nil {
			return at.errorf("%s %w", shown(c), err)
		}
	}
	if e.numbered {
		out = strconv.AppendUint(append(out, `,"`+orderColumn+`":`...), e.next, 10)
		e.next++
	}
	out = append(out, '}', '\n')
	e.line = out
	return nil
}

func shown(c cell) string {
	switch c.is {
	case absent:
		return "a missing key"
	case null:
		return "NULL"
	}
	return excerpt(c.text)
}

var (
	engineRow = regexp.MustCompile(`\(at row (\d+)\)`)
	engineKey = regexp.MustCompile(`\(while reading the value of key (.*?)\)`)
	errFound  = errors.New("found")
)

// locate puts the file, line and column before an engine's complaint about a row of the batch.
func locate(ctx context.Context, batch []source, columns []column, complaint error) error {
	m := engineRow.FindStringSubmatch(complaint.Error())
	if m == nil {
		return complaint
	}
	n := atoi(m[1])
	for _, s := range batch {
		if n > s.text.rows {
			n -= s.text.rows
			continue
		}
		at := place{file: s.name}
		if key := engineKey.FindStringSubmatch(complaint.Error()); key != nil {
			if i := slices.IndexFunc(s.targets, func(to int) bool { return to >= 0 && columns[to].Name == key[1] }); i >= 0 {
				at.column = label(s.text.names, i)
			}
		}
		// If this fails, the message lacks only its line.
		_, _ = s.text.each(ctx, new(atomic.Int64), func(r row, _ []string) error {
			n--
			if n > 0 {
				return nil
			}
			at.line = r.line
			return errFound
		})
		return at.errorf("%w", complaint)
	}
	return complaint
}
