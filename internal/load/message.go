package load

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"unicode/utf8"
)

// MessageFormat says how the messages of a stream, such as a Kafka topic, are written.
type MessageFormat struct {
	// Delimiter stands between the fields of CSV. It is 0 for JSON.
	Delimiter byte
	// DateOrder is dmy, mdy or ymd, and Decimal is point or comma. Where one is empty, a value with two meanings is refused.
	DateOrder, Decimal string
}

// Check refuses a date order or a decimal mark that is not known.
func (f MessageFormat) Check() error {
	if _, err := oneOf(cmp.Or(f.DateOrder, dayFirst), dayFirst, monthFirst, yearFirst); err != nil {
		return fmt.Errorf("date order %s: %w", excerpt(f.DateOrder), err)
	}
	if _, err := oneOf(cmp.Or(f.Decimal, "point"), "point", "comma"); err != nil {
		return fmt.Errorf("decimal mark %s: %w", excerpt(f.Decimal), err)
	}
	return nil
}

func (f MessageFormat) options() Options {
	order, _ := oneOf(f.DateOrder, dayFirst, monthFirst, yearFirst)
	mark, _ := oneOf(f.Decimal, "point", "comma")
	return Options{dateOrder: order, decimal: map[string]byte{"point": '.', "comma": ','}[mark]}
}

// style is how every column of a message is read.
func (f MessageFormat) style(c *timeZones) style {
	o := f.options()
	return style{
		decimal: o.decimal, pointIsDecimal: f.Delimiter != ';', order: o.dateOrder, stated: o.dateOrder != "", exact: true, timeZones: c,
	}
}

// messageReader cuts messages into rows.
type messageReader struct {
	delimiter byte
	source    bytes.Reader
	text      *bufio.Reader
	pairs     []cell
}

// each calls visit with the fields of each row of CSV, or the keys and values, in turn, of each object of JSON.
func (r *messageReader) each(message []byte, visit func([]cell) error) error {
	switch {
	case len(message) > maxRowBytes:
		return fmt.Errorf("the message is longer than %d MiB", maxRowBytes>>20)
	case !utf8.Valid(message):
		return errors.New("the message is not UTF-8")
	case r.delimiter == 0:
		return r.eachObject(message, visit)
	case r.text == nil:
		r.text = bufio.NewReader(nil)
	}
	r.source.Reset(message)
	r.text.Reset(&r.source)
	for fields := (fieldReader{file: "the message", text: r.text, delimiter: r.delimiter}); ; {
		row, err := fields.next()
		if err == io.EOF { //nolint:errorlint // An error that wraps EOF is a message that ended early.
			return nil
		}
		if err == nil && (len(row.cells) > 1 || !row.isEmpty()) {
			err = visit(row.cells)
		}
		if err != nil {
			return err
		}
	}
}

// eachObject takes objects that follow each other, or stand in one array.
func (r *messageReader) eachObject(message []byte, visit func([]cell) error) error {
	message = bytes.TrimSpace(message)
	if last := len(message) - 1; last > 0 && message[0] == '{' && json.Valid(message) {
		return r.visitObject(message, visit)
	} else if last > 0 && message[0] == '[' && message[last] == ']' {
		message = message[1:last]
	}
	for {
		if message = bytes.TrimLeft(message, ", \t\r\n"); len(message) == 0 {
			return nil
		}
		if message[0] != '{' {
			return fmt.Errorf("each row must be a JSON object, but here is %s", excerpt(string(message)))
		}
		end := 1
		for n := (nesting{depth: 1}); n.depth > 0 && end < len(message); end++ {
			n.step(message[end])
		}
		object := message[:end]
		if !json.Valid(object) {
			if err := json.Unmarshal(withoutNaN(object), new(struct{})); err != nil {
				return fmt.Errorf("the row is not valid JSON: %w", err)
			}
		}
		if err := r.visitObject(object, visit); err != nil {
			return err
		}
		message = message[end:]
	}
}

func (r *messageReader) visitObject(valid []byte, visit func([]cell) error) error {
	r.pairs = r.pairs[:0]
	for i, c := range eachMember(string(valid)) {
		if i == 2*mostColumns {
			return fmt.Errorf("the row has more than %d keys", mostColumns)
		}
		r.pairs = append(r.pairs, c)
	}
	return visit(r.pairs)
}

// csvName is what the field at an index is called in messages of CSV.
func csvName(index int) string { return "c" + strconv.Itoa(index+1) }
