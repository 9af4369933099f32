package load

import (
	"cmp"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// witness is a value that a message can point at.
type witness struct {
	place
	text string
}

// tally counts the values of a column that are of one kind.
type tally struct {
	fits   int
	misfit witness // the first that is not
}

func (t *tally) note(fits bool, at place, text string) bool {
	if fits {
		t.fits++
	} else if t.misfit.line == 0 {
		t.misfit = witness{at, forExcerpt(text)}
	}
	return fits
}

func (t *tally) add(other tally) {
	t.fits, t.misfit = t.fits+other.fits, cmp.Or(t.misfit, other.misfit)
}

type numberTally struct {
	tally
	whole, scale                           int  // the most digits before and after the mark
	usual                                  bool // Some value has no odd sign.
	negative, pointed, scientific          bool
	beyondInt64, beyondUint64, beyondFloat bool
	// unlikeDate means that some value is not a spreadsheet's date from 1954 to 2118, and unlikeToday from 2001 to 2036.
	unlikeDate, unlikeToday bool
}

func (t *numberTally) see(n number) {
	t.whole, t.scale = max(t.whole, len(n.whole)), max(t.scale, len(n.fraction))
	t.negative, t.pointed = t.negative || n.negative, t.pointed || n.pointed
	t.usual, t.scientific = t.usual || !n.oddSign, t.scientific || n.special || n.exponent != ""
	t.beyondFloat = t.beyondFloat || len(n.whole) > floatDigits || !n.fitsFloat()
	t.unlikeDate = t.unlikeDate || n.negative || n.exponent != "" || len(n.whole) != 5 || n.whole < "20000" || n.whole >= "80000"
	t.unlikeToday = t.unlikeToday || t.unlikeDate || n.whole < "37000" || n.whole >= "50000"
	if len(n.whole) >= 19 {
		size, err := strconv.ParseUint(n.whole, 10, 64)
		t.beyondUint64 = t.beyondUint64 || err != nil
		t.beyondInt64 = t.beyondInt64 || size > math.MaxInt64
	}
}

func (t *numberTally) add(o numberTally) {
	t.tally.add(o.tally)
	t.usual, t.unlikeDate, t.unlikeToday = t.usual || o.usual, t.unlikeDate || o.unlikeDate, t.unlikeToday || o.unlikeToday
	t.whole, t.scale = max(t.whole, o.whole), max(t.scale, o.scale)
	t.negative, t.pointed, t.scientific = t.negative || o.negative, t.pointed || o.pointed, t.scientific || o.scientific
	t.beyondInt64, t.beyondUint64, t.beyondFloat = t.beyondInt64 || o.beyondInt64, t.beyondUint64 || o.beyondUint64, t.beyondFloat || o.beyondFloat
}

type dateTally struct {
	tally
	clock bool
	wide  bool // beyond the range of Date and DateTime
	scale int
}

func (t *dateTally) see(m moment) {
	t.clock, t.scale = t.clock || m.clock, max(t.scale, m.scale())
	var margin int64
	if m.clock && !m.zoned {
		margin = secondsPerDay // for the column's time zone
	}
	t.wide = t.wide || m.Unix() < margin || m.Unix() > math.MaxUint32-margin
}

func (t *dateTally) add(o dateTally) {
	t.tally.add(o.tally)
	t.clock, t.wide, t.scale = t.clock || o.clock, t.wide || o.wide, max(t.scale, o.scale)
}

// profile sums up a column's values in constant space.
type profile struct {
	values, nulls int
	blanks        int     // empty texts, and the likes of NA
	marker        witness // the first NA or NULL that is spelled out
	first         witness
	measure       witness // the first value, if it is a number with a unit or in JSON's quotes
	currency      witness // the first sign of one. A number with another is text.
	bools         tally
	objects       tally
	arrays        tally
	elements      *profile
	depth         int // the arrays around its values
	// numbers is by decimal mark, point first, and dates by order, day first. settle moves the right one to the front.
	numbers [2]numberTally
	dates   [2]dateTally
}

// deepestArray bounds the profiles of a column, and the passes over a value. Arrays within that many others are kept as text.
const deepestArray = 8

var inQuotes = regexp.MustCompile(`^-?\d+(\.\d+)?$`)

var withUnit = regexp.MustCompile(`^-?(\p{Sc} ?-?\d[\d.,]*|\d[\d.,]*(\p{Zs}?[%\p{Sc}]|\p{Zs}[\pL°/]{1,4}))$`)

// see takes in a cell. What the options state holds for both readings.
func (p *profile) see(c cell, at place, o *Options) {
	text := strings.TrimSpace(c.text)
	switch {
	case c.is == absent:
		return
	case c.is == null:
		p.nulls++
		return
	case c.isGap():
		if p.blanks++; p.marker.line == 0 && c.is == bare && (text == "NA" || text == "NULL") {
			p.marker = witness{at, forExcerpt(text)}
		}
		return
	}
	if p.values++; p.values == 1 {
		p.first = witness{at, forExcerpt(text)}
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
		if mark = cmp.Or(o.decimal, mark); is >= jsonString {
			mark = '.'
		}
		if i == 0 || strings.IndexByte(digits, '.') >= 0 || strings.IndexByte(digits, ',') >= 0 || strings.HasPrefix(digits, "\xef") {
			n, ok = parseNumber(digits, mark)
		}
		if ok && currency != "" && p.currency.line == 0 {
			p.currency = witness{at, strings.Clone(currency)}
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

// add takes in the settled profile of the same column in another file.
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
