package load

// style is how one column of one file spells numbers and dates. What is zero is undecided: a value is then read
// if it has only one meaning, and refused otherwise.
type style struct {
	decimal byte
	// pointIsDecimal means that 1.234 needs no evidence, though 1,234 does.
	pointIsDecimal bool
	order          string
	stated         bool // The user gave the order.
	// exact refuses what a load's inference would have chosen another type for: a code such as 007 as a number, and a
	// number that a Float64 rounds. It is for columns whose types come from a sample.
	exact bool
	// units and currency are dropped from numbers.
	units     []string
	currency  string
	timeZones *timeZones
}

// evidence says, for each of two ways to read a column, whether its values speak for that way.
type evidence [2]bool

// weigh returns evidence for the reading that more values fit, and none after a tie.
func weigh(a, b tally) evidence { return evidence{a.fits > b.fits, b.fits > a.fits} }

func pick[T any](l evidence, first, second T) (undecided T) {
	switch l {
	case evidence{true, false}:
		return first
	case evidence{false, true}:
		return second
	}
	return undecided
}

// chooseStyles decides each column's style: by the options, else by its own values, else by the file's other columns
// if those agree.
func chooseStyles(columns []*profile, delimiter byte, o Options) []style {
	var marks, orders evidence
	for _, p := range columns {
		for i := range 2 {
			marks[i] = marks[i] || p.numbers[i].fits == p.values && p.numbers[1-i].fits < p.values
			orders[i] = orders[i] || p.dates[i].fits == p.values && p.dates[1-i].fits < p.values
		}
	}
	styles := make([]style, len(columns))
	for i, p := range columns {
		mark, order := weigh(p.numbers[0].tally, p.numbers[1].tally), weigh(p.dates[0].tally, p.dates[1].tally)
		// Between commas, "1,2" may as well be a list. It decides nothing for other columns, and yields to them.
		if delimiter == ',' && marks[0] || mark == (evidence{}) && (delimiter != ',' || !marks[1]) {
			mark = evidence{marks[0], marks[1] && delimiter != ','}
		}
		if order == (evidence{}) {
			order = orders
		}
		s := style{decimal: pick[byte](mark, '.', ','), pointIsDecimal: delimiter != ';' && !marks[1], order: pick(order, dayFirst, monthFirst)}
		s.units, s.currency = o.units, p.currency.text
		if s.decimal == ',' {
			p.numbers[0] = p.numbers[1]
		}
		if s.order == monthFirst {
			p.dates[0] = p.dates[1]
		}
		if o.decimal != 0 {
			s.decimal = o.decimal
		}
		if o.dateOrder != "" {
			s.order, s.stated = o.dateOrder, true
		}
		styles[i] = s
	}
	return styles
}
