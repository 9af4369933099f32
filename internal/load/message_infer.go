package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
)

// MessageSchema is what a sample of messages shows.
type MessageSchema struct {
	// Format has the date order and the decimal mark that were given, or else those for which the sample has evidence.
	Format  MessageFormat
	Columns []MessageColumn
	Notes   []string
}

// Readable reports whether a message is well-formed.
func (f MessageFormat) Readable(message []byte) bool {
	_, err := f.rowsOf(message)
	return err == nil
}

// namedCell is a value with the name of its column.
type namedCell struct {
	name string
	cell
}

func (f MessageFormat) rowsOf(message []byte) (rows [][]namedCell, err error) {
	reader := messageReader{delimiter: f.Delimiter}
	err = reader.each(message, func(cells []cell) error {
		var row []namedCell
		seen := map[string]bool{}
		for i, c := range cells {
			switch {
			case f.Delimiter != 0:
				row = append(row, namedCell{csvName(i), c})
			case i%2 == 1:
				row = append(row, namedCell{cells[i-1].text, c})
			case seen[c.text]:
				return errors.New("the row has a key twice")
			default:
				seen[c.text] = true
			}
		}
		rows = append(rows, row)
		return nil
	})
	return rows, err
}

// sampledColumn is all that a sample has under one name.
type sampledColumn struct {
	name    string
	cells   []cell
	profile profile
}

// InferMessages chooses columns for readable messages as a load does for a new table. Like a load, it refuses values with two meanings.
func InferMessages(f MessageFormat, messages [][]byte) (MessageSchema, error) {
	columns, rows, err := f.sample(messages)
	if err != nil {
		return MessageSchema{}, err
	}
	var profiles []*profile
	for _, c := range columns {
		profiles = append(profiles, &c.profile)
	}
	schema, styles := MessageSchema{Format: f}, chooseStyles(profiles, f.Delimiter, f.options())
	for i, c := range columns {
		name, _ := c.profile.inferType(rows, true)
		schema.Columns = append(schema.Columns, MessageColumn{Name: c.name, Type: name})
		switch parseType(name).family {
		case dateType, timeType:
			schema.Format.DateOrder = cmp.Or(schema.Format.DateOrder, styles[i].order)
		case integerType, floatType, decimalType:
			if f.Delimiter != 0 {
				schema.Format.Decimal = cmp.Or(schema.Format.Decimal, map[byte]string{'.': "point", ',': "comma"}[styles[i].decimal])
			}
		default:
		}
	}
	for i, c := range columns {
		styles[i].timeZones = &timeZones{}
		odd, err := c.compare(parseType(schema.Columns[i].Type), styles[i], schema.Format.style(&timeZones{}))
		if err != nil {
			return schema, err
		}
		if odd != nil {
			note := fmt.Sprintf("The column %s is a String, since %s is no plain value of %s.", c.name, shown(*odd), schema.Columns[i].Type)
			schema.Columns[i].Type, schema.Notes = "String", append(schema.Notes, note)
			if c.profile.values+c.profile.blanks < rows {
				schema.Columns[i].Type = "Nullable(String)"
			}
		}
	}
	return schema, nil
}

// sample returns the columns in the order in which they first appear.
func (f MessageFormat) sample(messages [][]byte) (columns []*sampledColumn, count int, _ error) {
	named, options := map[string]*sampledColumn{}, f.options()
	for _, message := range messages {
		rows, err := f.rowsOf(message)
		if err != nil {
			return nil, 0, err
		}
		for _, row := range rows {
			count++
			for _, value := range row {
				c := named[value.name]
				switch {
				case value.name == "":
					continue
				case c == nil && len(columns) == mostColumns:
					return nil, 0, fmt.Errorf("the messages have more than %d different keys, and each would be a column", mostColumns)
				case c == nil:
					c = &sampledColumn{name: value.name}
					named[c.name], columns = c, append(columns, c)
				}
				c.cells = append(c.cells, value.cell)
				c.profile.see(value.cell, place{line: count}, &options)
			}
		}
	}
	return columns, count, nil
}

// compare returns a value that the style which all columns share would not read as the column's own does, if there is one.
// A value that an option would settle is an error.
func (c *sampledColumn) compare(t dataType, own, shared style) (odd *cell, _ error) {
	stated := own
	stated.order, stated.stated, stated.decimal = cmp.Or(own.order, dayFirst), true, cmp.Or(own.decimal, '.')
	for i, value := range c.cells {
		meant, err := t.appendValue(nil, value, own)
		if err != nil {
			if _, still := t.appendValue(nil, value, stated); still == nil {
				return nil, fmt.Errorf("column %s: %s %w", c.name, shown(value), err)
			}
			return &c.cells[i], nil
		}
		if read, err := t.appendValue(nil, value, shared); err != nil || !bytes.Equal(read, meant) {
			return &c.cells[i], nil //nolint:nilerr // The column becomes text instead.
		}
	}
	return nil, nil
}
