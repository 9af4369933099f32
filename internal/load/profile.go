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
		t.misfit = witness{at, strings.Clone(text)}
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
}

func (t *numberTally) see(n number) {
	t.whole, t.scale = max(t.whole, len(n.whole)), max(t.scale, len(n.fraction))
	t.negative, t.pointed = t.negative || n.negative, t.pointed || n.pointed
	if t.usual = t.usual || !n.oddSign; n.special || n.exponent != "" {
		t.scientific = true
		return
	}
	if len(n.whole) >= 19 {
		size, err := strconv.ParseUint(n.whole, 10, 64)
		t.beyondUint64 = t.beyondUint64 || err != nil
		t.beyondInt64 = t.beyondInt64 || size > math.MaxInt64
	}
	// Programs print a Float64 with up to 17 digits, but it holds whole numbers only up to 15.
	t.beyondFloat = t.beyondFloat || len(n.whole) > 15 || len(n.whole)+len(n.fraction) > 17 && len(strings.TrimLeft(n.whole+n.fraction, "0")) > 17
}

func (t *numberTally) add(o numberTally) {
	t.tally.add(o.tally)
	t.usual = t.usual || o.usual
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
	t.wide = t.wide || m.Unix() < 0 || m.Unix() > math.MaxUint32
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
	measure       witness // the first value, if it is a number with a unit or in JSON's quotes
	bools         tally
	objects       tally
	arrays        tally
	elements      *profile
	// numbers is by decimal mark, point first, and dates by order, day first. settle moves the right one to the front.
	numbers [2]numberTally
	dates   [2]dateTally
}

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
			p.marker = witness{at, text}
		}
		return
	}
	if p.values++; p.values == 1 && (c.isText() && withUnit.MatchString(text) || c.is == jsonString && inQuotes.MatchString(text)) {
		p.measure = witness{at, strings.Clone(text)}
	}
	typed := c.is >= jsonString // JSON says what is a number or a Boolean.
	p.bools.note(c.is == jsonBool || !typed && (strings.EqualFold(text, "true") || strings.EqualFold(text, "false")), at, text)
	p.objects.note(c.is == jsonObject, at, text)
	if p.arrays.note(c.is == jsonArray, at, text) {
		p.seeElements(c, at, o)
	}
	isNumber := false
	for i, mark := range [2]byte{'.', ','} {
		if mark = cmp.Or(o.decimal, mark); typed {
			mark = '.'
		}
		n, ok := parseNumber(text, mark)
		if p.numbers[i].note(ok && (c.is == jsonNumber || !typed && !n.code), at, text) {
			p.numbers[i].see(n)
			isNumber = true
		}
	}
	for i, order := range [2]string{dayFirst, monthFirst} {
		m, ok := moment{}, c.isText() && !isNumber
		if ok {
			m, ok = parseMoment(text, cmp.Or(o.dateOrder, order), o.dateOrder != "")
		}
		if p.dates[i].note(ok && m.Year() >= firstYear && m.Year() <= lastYear, at, text) {
			p.dates[i].see(m)
		}
	}
}

func (p *profile) seeElements(array cell, at place, o *Options) {
	if p.elements == nil {
		p.elements = &profile{}
	}
	for _, c := range members(array.text) {
		p.elements.see(c, at, o)
	}
}

// add takes in the settled profile of the same column in another file.
func (p *profile) add(o *profile) {
	p.values, p.nulls, p.blanks, p.marker = p.values+o.values, p.nulls+o.nulls, p.blanks+o.blanks, cmp.Or(p.marker, o.marker)
	p.measure = cmp.Or(p.measure, o.measure)
	p.bools.add(o.bools)
	p.objects.add(o.objects)
	p.arrays.add(o.arrays)
	p.numbers[0].add(o.numbers[0])
	p.dates[0].add(o.dates[0])
	if o.elements != nil {
		p.elements = cmp.Or(p.elements, &profile{})
		p.elements.add(o.elements)
	}
}
