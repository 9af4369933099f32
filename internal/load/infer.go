package load

import (
	"fmt"
	"slices"
)

// inferColumns makes a column for each name in the files, in the order in which they first appear.
func inferColumns(files []*textFile) (columns []column, notes []string, err error) {
	rows, profiles := 0, map[string]*profile{}
	for _, f := range files {
		rows += f.rows
		for i, name := range f.newNames() {
			if name == "" {
				continue
			}
			if profiles[name] == nil {
				profiles[name] = &profile{}
				columns = append(columns, column{Name: name})
			}
			profiles[name].add(f.profiles[i])
		}
	}
	for i, c := range columns {
		p := profiles[c.Name]
		var isText bool
		if columns[i].Type, isText = p.inferType(rows, true); isText {
			notes = append(notes, p.whyText()...)
			continue
		}
		if t := p.numbers[0]; t.fits == p.values && t.scientific && t.beyondFloat {
			notes = append(notes, fmt.Sprintf("column %s has numbers with more digits than Float64 keeps, which are rounded", c.Name))
		}
		if files[0].options.serials == nil {
			note, err := p.suspectSerials(c.Name)
			notes = append(notes, note...)
			if err != nil {
				return nil, notes, err
			}
		}
	}
	return columns, notes, nil
}

// inferType returns a type that holds every value in full. The column is to have that many cells.
func (p *profile) inferType(cells int, dates bool) (name string, isText bool) {
	switch all := p.values; {
	case all == 0:
		return "Nullable(String)", true
	case p.arrays.fits == all:
		e := p.elements
		name, _ = e.inferType(e.values+e.nulls+e.blanks, false)
		return "Array(" + name + ")", false
	case p.objects.fits == all:
		name = "JSON"
	case p.bools.fits == all:
		name = "Bool"
	case p.numbers[0].fits == all:
		name = p.numbers[0].typeName()
	case p.dates[0].fits == all && dates:
		name = p.dates[0].typeName()
	}
	present := p.values
	if isText = name == ""; isText {
		name, present = "String", p.values+p.blanks
	}
	if present < cells {
		name = "Nullable(" + name + ")"
	}
	return name, isText
}

// typeName returns "" if the values are better kept as text.
func (t numberTally) typeName() string {
	switch {
	case !t.usual, t.scientific && t.beyondFloat && t.whole > floatDigits:
		return ""
	case t.scientific, t.pointed && !t.beyondFloat:
		return "Float64"
	case t.whole+t.scale > 76:
		return ""
	case t.pointed && t.whole+t.scale > 38:
		return fmt.Sprintf("Decimal(76, %d)", t.scale)
	case t.pointed:
		return fmt.Sprintf("Decimal(38, %d)", t.scale)
	case !t.beyondInt64:
		return "Int64"
	case !t.beyondUint64 && !t.negative:
		return "UInt64"
	case t.whole <= 38:
		return "Int128"
	}
	return "Int256"
}

func (t dateTally) typeName() string {
	switch {
	case t.clock && (t.wide || t.scale > 0):
		return fmt.Sprintf("DateTime64(%d)", (t.scale+2)/3*3)
	case t.clock:
		return "DateTime"
	case t.wide:
		return "Date32"
	}
	return "Date"
}

// whyText says why a column is text although it mostly looks like something else.
func (p *profile) whyText() (notes []string) {
	kinds := []tally{p.numbers[0].tally, p.dates[0].tally, p.bools, p.objects, p.arrays}
	if i := slices.IndexFunc(kinds, func(t tally) bool { return t.fits*2 >= p.values && t.mismatch.line > 0 }); i >= 0 {
		kind := []string{
			"a plain number", "a date from 1900 to 2299", "true or false", "an object whose numbers the JSON type holds", "an array",
		}[i]
		notes = append(notes, fmt.Sprintf("%s: %s is not %s, so the column is a String", kinds[i].mismatch.place,
			excerpt(kinds[i].mismatch.text), kind))
	}
	if m := p.measure; m.line > 0 && notes == nil {
		how, remedy := "with a unit", "--unit drops that"
		if inQuotes.MatchString(m.text) {
			how, remedy = "in quotes", "for another type, create the table first"
		}
		notes = append(notes, fmt.Sprintf("%s: %s is a number %s, so the column is a String; %s", m.place, excerpt(m.text), how, remedy))
	}
	if m := p.marker; m.line > 0 {
		notes = append(notes, fmt.Sprintf("%s: %s is kept as text in a String column; --null %[2]s makes it NULL", m.place, m.text))
	}
	return notes
}
