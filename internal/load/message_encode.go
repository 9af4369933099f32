package load

import (
	"errors"
	"fmt"
	"maps"
	"math/big"
	"strings"
)

// MessageColumn is a column that messages fill: by name in JSON, and by position in CSV.
type MessageColumn struct {
	Name, Type string
	// Copies are the columns of other tables that get its values.
	Copies []Copy
}

// Copy is a column to whose type the engine will cast another's values.
type Copy struct {
	// Name is what errors call it.
	Name, Type string
	// FillsNull says that something else stands in for a NULL.
	FillsNull bool
}

// MessageEncoder writes messages as JSONEachRow, and refuses those with a value that a column would change.
// It is not safe for concurrent use.
type MessageEncoder struct {
	reader  messageReader
	style   style
	columns []messageColumn
	index   map[string]int
	row     []cell
	spare   []byte
}

type messageColumn struct {
	name     string
	key      []byte
	dataType dataType
	copies   []copyCheck
}

type copyCheck struct {
	Copy
	dataType dataType
	// castable means that the engine's cast keeps every value that fits dataType.
	castable bool
}

// MessageSettings are those under which the engine must read what a MessageEncoder writes.
func MessageSettings() map[string]string {
	settings := maps.Clone(exactSettings)
	settings["input_format_json_read_bools_as_numbers"] = "0"
	return settings
}

// NewMessageEncoder takes types as the engine prints them. zone names that of times whose column has none; it is UTC if empty.
func NewMessageEncoder(f MessageFormat, zone string, columns []MessageColumn) *MessageEncoder {
	e := &MessageEncoder{reader: messageReader{delimiter: f.Delimiter}, index: map[string]int{}, row: make([]cell, len(columns))}
	e.style = f.style(&timeZones{server: zoneNamed(zone)})
	for i, c := range columns {
		column := messageColumn{name: c.Name, key: append(appendJSONString(nil, c.Name), ':'), dataType: parseType(c.Type)}
		for _, to := range c.Copies {
			check := copyCheck{Copy: to, dataType: parseType(to.Type)}
			check.castable = check.dataType.narrowToCastFrom(&column.dataType)
			if check.dataType.name != column.dataType.name || column.dataType.nullable && !check.dataType.nullable && !to.FillsNull {
				column.copies = append(column.copies, check)
			}
		}
		e.index[c.Name], e.columns = i, append(e.columns, column)
	}
	return e
}

// narrowToCastFrom reports whether the engine's cast from a type keeps every value that fits t. To that end it may narrow t.
func (t *dataType) narrowToCastFrom(from *dataType) bool {
	switch {
	case t.name == from.name, t.name == "String":
		return true
	case from.family == floatType && t.family == integerType:
		exactBits := map[int]int{32: 24, 64: 53}[from.bits]
		if t.bits > exactBits {
			t.bits, t.highest = exactBits, new(big.Int).Lsh(big.NewInt(1), uint(exactBits))
			t.lowest = new(big.Int).Mul(t.highest, big.NewInt(int64(t.lowest.Sign())))
		}
		return true
	case from.family == floatType:
		return t.family == floatType
	case from.family == integerType, from.family == decimalType, from.family == boolType:
		return t.family == integerType || t.family == decimalType || t.family == floatType || t.family == boolType
	case from.family == dateType:
		return t.family == dateType || t.family == timeType
	case from.family == timeType:
		return t.family == timeType
	case from.family != t.family || len(from.members) == 0 || len(from.members) != len(t.members):
		return false
	}
	for i := range t.members {
		to, from := &t.members[i], &from.members[i]
		if to.label != from.label || from.nullable && !to.nullable || !to.narrowToCastFrom(from) {
			return false
		}
	}
	return true
}

// Append adds a message's rows to out. If the message is refused it adds none, and the error names the column and the cause.
func (e *MessageEncoder) Append(out, message []byte) (_ []byte, rows int, err error) {
	before := out
	err = e.reader.each(message, func(cells []cell) (err error) {
		rows++
		if e.reader.delimiter == 0 {
			cells, err = e.byName(cells)
		} else if len(cells) != len(e.columns) {
			err = fmt.Errorf("the row has %s, and the table %s", plural(len(cells), "field"), plural(len(e.columns), "column"))
		}
		if err == nil {
			out, err = e.appendRow(out, cells)
		}
		return err
	})
	if err != nil {
		return before, 0, err
	}
	return out, rows, nil
}

// byName puts an object's values in the order of the columns. Other keys are left out, unless they look like a misspelling.
func (e *MessageEncoder) byName(pairs []cell) ([]cell, error) {
	clear(e.row)
	var stranger *cell
	known := 0
	for ; len(pairs) > 0; pairs = pairs[2:] {
		i := known
		if i == len(e.columns) || e.columns[i].name != pairs[0].text { // Most objects have their keys in order.
			var found bool
			if i, found = e.index[pairs[0].text]; !found {
				stranger = &pairs[0]
				continue
			}
		}
		if e.row[i].is != absent {
			return nil, fmt.Errorf("column %s: the row has this key twice", pairs[0].text)
		}
		e.row[i] = pairs[1]
		known++
	}
	for i := 0; stranger != nil && i < len(e.columns); i++ {
		t := &e.columns[i].dataType
		if e.row[i].is == absent && (known == 0 || t.family == textType && !t.nullable) {
			return nil, fmt.Errorf("column %s: the row lacks this key, and has %s, which is no column",
				e.columns[i].name, excerpt(stranger.text))
		}
	}
	return e.row, nil
}

func (e *MessageEncoder) appendRow(out []byte, cells []cell) (_ []byte, err error) {
	out = append(out, '{')
	start := len(out)
	for i, c := range cells {
		column, before := &e.columns[i], len(out)
		if before > start {
			out = append(out, ',')
		}
		if out, err = column.dataType.appendValue(append(out, column.key...), c, e.style); err != nil {
			return nil, mismatch(column.name, c, err)
		}
		if c.is == absent { // The engine takes that for a null, and a short message stays short however wide its table is.
			out = out[:before]
		}
		for j := range column.copies {
			if err := e.checkCopy(&column.dataType, &column.copies[j], c); err != nil {
				return nil, mismatch(column.copies[j].Name, c, err)
			}
		}
	}
	return append(out, '}', '\n'), nil
}

func (e *MessageEncoder) checkCopy(from *dataType, to *copyCheck, c cell) (err error) {
	switch missing := from.isMissing(c); {
	case missing && from.nullable && !to.dataType.nullable && !to.FillsNull:
		return fmt.Errorf("is no value, and %s is not Nullable", to.dataType.name)
	case missing && (from.nullable || to.castable):
		return nil
	case !to.castable:
		return fmt.Errorf("is read as %s, and could change on its way to %s; give both columns one type", from.name, to.dataType.name)
	}
	e.spare, err = to.dataType.appendValue(e.spare[:0], c, e.style)
	return err
}

// messageAdvice puts a Kafka table's settings in place of the flags that errors name, and drops advice that it has no use for.
var messageAdvice = strings.NewReplacer(
	"--date-order dmy or --date-order mdy", "kafka_date_order = 'dmy' or 'mdy'",
	"--decimal point or --decimal comma", "kafka_decimal_mark = 'point' or 'comma'",
	"--date-order", "kafka_date_order",
	"--decimal", "kafka_decimal_mark",
	"; --null names a text that means no value, and --unit one to drop from numbers", "",
	"; if it is a spreadsheet's count of days, name the column with --serial-dates", "",
	"; --timezone names the zone of the file's times", "",
	", or give it a DEFAULT", "",
)

func mismatch(column string, c cell, cause error) error {
	return errors.New("column " + column + ": " + shown(c) + " " + messageAdvice.Replace(cause.Error()))
}
