package load

import (
	"cmp"
	"regexp"
	"strings"
)

// profile sums up a column's values in constant space.
type profile struct {
	values, nulls int
	blanks        int     // empty texts, and the likes of NA
	marker        example // the first NA or NULL that is spelled out
	first         example
	measure       example // the first value, if it is a number with a unit or in JSON's quotes
	currency      example // the first sign of one. A number with another is text.
	bools         tally
	objects       tally
	arrays        tally
	elements      *profile
	depth         int // the arrays around its values
	// numbers has a tally for each decimal mark, point first, and dates one for each order, day first.
	// chooseStyles moves the tally of the chosen reading to index 0.
	numbers [2]numberTally
	dates   [2]dateTally
}

// deepestArray bounds the profiles of a column, and the passes over a value. Arrays within that many others are kept as text.
const deepestArray = 8

var inQuotes = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

var withUnit = regexp.MustCompile(`^-?(\p{Sc} ?-?\d[\d.,]*|\d[\d.,]*(\p{Zs}?[%\p{Sc}]|\p{Zs}[\pL°/]{1,4}))$`)

// see adds a cell to the profile. A decimal mark or date order that the options give is used for both tallies of its kind.
func (p *profile) see(c cell, at place, o *Options) {
	text := strings.TrimSpace(c.text)
	switch {
	case c.is == absent:
		return
	case c.is == null:
		p.nulls++
		return
	case c.isGap():
		p.blanks++
		if p.marker.line == 0 && c.is == bare && (text == "NA" || text == "NULL") {
			p.marker = example{at, forExcerpt(text)}
		}
		return
	}
	p.values++
	if p.values == 1 {
		p.first = example{at, forExcerpt(text)}
		if c.isText() && withUnit.MatchString(text) || c.is == jsonString && inQuotes.MatchString(text) {
			p.measure = p.first
		}
	}
	typed := c.is >= jsonString // JSON says what is a number or a Boolean.
	p.bools.note(c.is == jsonBool || !typed && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")), at, text)
	p.objects.note(c.is == jsonObject && unheldNumber(text) == "", at, text)
	if p.arrays.note(c.is == jsonArray && p.depth < deepestArray, at, text) {
		p.seeElements(c, at, o)
	}
	mayBeDate := !p.seeNumber(text, c.is, at, o) && c.isText()
	var m moment
	var ok bool
	for i, order := range [2]string{dayFirst, monthFirst} {
		// Order makes no difference to what starts with its year.
		if mayBeDate && (i == 0 || len(text) < 4 || !allDigits(text[:4])) {
			m, ok = parseMoment(text, cmp.Or(o.dateOrder, order), o.dateOrder != "")
		}
		if p.dates[i].note(ok && m.Year() >= firstYear && m.Year() <= lastYear, at, text) {
			p.dates[i].see(m)
		}
	}
}

// seeNumber reports whether the text is a number with either decimal mark.
func (p *profile) seeNumber(text string, is spelling, at place, o *Options) (isNumber bool) {
	digits, currency := cutUnit(text, o.units)
	var n number
	var ok bool
	for i, mark := range [2]byte{'.', ','} {
		mark = cmp.Or(o.decimal, mark)
		if is >= jsonString {
			mark = '.'
		}
		if i == 0 || strings.IndexByte(digits, '.') >= 0 || strings.IndexByte(digits, ',') >= 0 || strings.HasPrefix(digits, "\xef") {
			n, ok = parseNumber(digits, mark)
		}
		if ok && currency != "" && p.currency.line == 0 {
			p.currency = example{at, strings.Clone(currency)}
		}
		fits := ok && (is == jsonNumber || is < jsonString && !n.code) && (currency == "" || currency == p.currency.text)
		if p.numbers[i].note(fits, at, text) {
			p.numbers[i].see(n)
			isNumber = true
		}
	}
	return isNumber
}

func (p *profile) seeElements(array cell, at place, o *Options) {
	if p.elements == nil {
		p.elements = &profile{depth: p.depth + 1}
	}
	for _, c := range eachMember(array.text) {
		p.elements.see(c, at, o)
	}
}

// add merges in the profile of the same column in another file. chooseStyles must have run on both.
func (p *profile) add(o *profile) {
	p.values, p.nulls, p.blanks, p.marker = p.values+o.values, p.nulls+o.nulls, p.blanks+o.blanks, cmp.Or(p.marker, o.marker)
	p.first, p.measure, p.currency = cmp.Or(p.first, o.first), cmp.Or(p.measure, o.measure), cmp.Or(p.currency, o.currency)
	p.bools.add(o.bools)
	p.objects.add(o.objects)
	p.arrays.add(o.arrays)
	if o.currency.line > 0 && o.currency.text != p.currency.text {
		p.numbers[0].note(false, o.currency.place, o.currency.text)
	} else {
		p.numbers[0].add(o.numbers[0])
	}
	p.dates[0].add(o.dates[0])
	if o.elements != nil {
		p.elements = cmp.Or(p.elements, &profile{})
		p.elements.add(o.elements)
	}
}
