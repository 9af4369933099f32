package load

import (
	"cmp"
	"math"
	"strconv"
)

// example is a value of a file and where it stands, for use in a message.
type example struct {
	place
	text string
}

// tally counts the values of a column that are of one kind.
type tally struct {
	fits     int
	mismatch example // the first value that is not of the kind
}

func (t *tally) note(fits bool, at place, text string) bool {
	if fits {
		t.fits++
	} else if t.mismatch.line == 0 {
		t.mismatch = example{at, forExcerpt(text)}
	}
	return fits
}

func (t *tally) add(other tally) {
	t.fits, t.mismatch = t.fits+other.fits, cmp.Or(t.mismatch, other.mismatch)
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
	t.beyondInt64, t.beyondUint64 = t.beyondInt64 || o.beyondInt64, t.beyondUint64 || o.beyondUint64
	t.beyondFloat = t.beyondFloat || o.beyondFloat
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
