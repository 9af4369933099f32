package load

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	dayFirst   = "dmy"
	monthFirst = "mdy"
	yearFirst  = "ymd"
)

// moment is a date, perhaps with a time. Without a zone, Time holds the reading of the clock as if in UTC.
type moment struct {
	time.Time
	clock, zoned bool
	shortYear    bool
}

// scale is the number of digits that the fraction of its second needs.
func (m moment) scale() int {
	scale := 9
	for n := m.Nanosecond(); scale > 0 && n%10 == 0; n /= 10 {
		scale--
	}
	return scale
}

var momentPattern = regexp.MustCompile(`^(?i)(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?` +
	`(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?([-/. ]) ?(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?\.?([-/., ]) ?(\d{1,4})` +
	`(?:(?:[T:]|,? +)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?(?:[ \x{202f}]?([ap])m)? ?(z|utc|gmt|(?:utc|gmt)?[-+]\d\d(?::?\d\d)?)?)?$`)

// parseMoment reads a date, with day and month in that order if its spelling leaves this open. Dots mean that
// the day is first, unless the user has stated the order.
func parseMoment(text, order string, stated bool) (m moment, ok bool) {
	if len(text) < len("1/2/26") || len(text) > 60 || !isDigit(text[len(text)-1]) && !strings.Contains(text, ":") {
		return m, false
	}
	if m, ok = parseISO(text); ok {
		return m, true
	}
	if !mayBeMoment(text) {
		return m, false
	}
	p := momentPattern.FindStringSubmatch(text)
	if p == nil {
		return m, false
	}
	a, b, c, between := p[1], p[3], p[5], p[2]
	numeric := allDigits(a) && allDigits(b)
	switch {
	case numeric && (between != p[4] || between == " "):
		return m, false
	case numeric && between == "." && len(a)+len(b)+len(c) < 6: // a version
		return m, false
	case !allDigits(a):
		order = monthFirst
	case len(a) == 4, order == yearFirst && len(c) <= 2:
		order = yearFirst
	case !numeric, between == "." && !stated:
		order = dayFirst
	}
	parts := [3]string{a, b, c}
	year, month, day := parts[strings.IndexByte(order, 'y')], monthNumber(parts[strings.IndexByte(order, 'm')]),
		parts[strings.IndexByte(order, 'd')]
	if len(year) != 2 && len(year) != 4 || len(day) > 2 || !allDigits(day) || month < 1 || month > 12 {
		return m, false
	}
	y := atoi(year)
	if m.shortYear = len(year) == 2; m.shortYear {
		y = 1969 + (y+31)%100
	}
	hour, minute, second := atoi(p[6]), atoi(p[7]), atoi(p[8])
	if half := strings.ToLower(p[10]); half != "" {
		if hour > 12 {
			return m, false
		}
		hour %= 12
		if half == "p" {
			hour += 12
		}
	}
	zone, zoneOK := parseZone(p[11])
	m.Time = time.Date(y, time.Month(month), atoi(day), hour, minute, second, atoi((p[9] + "000000000")[:9]), zone)
	m.clock, m.zoned = p[6] != "", p[11] != ""
	return m, zoneOK && m.Day() == atoi(day) && hour < 24 && minute < 60 && second < 60
}

// mayBeMoment spares most texts the pattern. A date starts with a month, a weekday, or a short number that is not half of a fraction.
func mayBeMoment(text string) bool {
	if !isDigit(text[0]) {
		return monthNumber(text[:3]) != 0 ||
			slices.Contains([]string{"mon", "tue", "wed", "thu", "fri", "sat", "sun"}, strings.ToLower(text[:3]))
	}
	rest := strings.TrimLeft(text, "0123456789")
	return len(text)-len(rest) <= 4 && len(rest) > 1 && !allDigits(rest[1:])
}

// parseISO is a short cut for the commonest spellings.
func parseISO(text string) (m moment, ok bool) {
	if len(text) < len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return m, false
	}
	var err error
	switch {
	case len(text) == len(time.DateOnly):
		m.Time, err = time.Parse(time.DateOnly, text)
	case len(text) == len(time.DateTime):
		m.Time, err = time.Parse(time.DateTime, text)
		m.clock = true
	default:
		m.Time, err = time.Parse(time.RFC3339, text)
		m.clock, m.zoned = true, true
	}
	return m, err == nil
}

func parseZone(text string) (*time.Location, bool) {
	i := strings.IndexAny(text, "+-")
	if i < 0 {
		return time.UTC, true
	}
	hours, minutes := atoi(text[i+1:i+3]), atoi(strings.TrimPrefix(text[i+3:], ":"))
	seconds := hours*3600 + minutes*60
	if text[i] == '-' {
		seconds = -seconds
	}
	return time.FixedZone("", seconds), hours < 24 && minutes < 60
}

func monthNumber(text string) int {
	if allDigits(text) {
		return atoi(text)
	}
	for month := time.January; month <= time.December; month++ {
		if name := month.String(); len(text) >= 3 && len(text) <= len(name) && strings.EqualFold(name[:len(text)], text) {
			return int(month)
		}
	}
	return 0
}

// atoi returns 0 for what is not a number.
func atoi(text string) int {
	n, _ := strconv.Atoi(text)
	return n
}

var errNotDate = errors.New("is not a date")

// moment reads a cell's text, and refuses one that the style leaves with two meanings.
func (s style) moment(c cell) (moment, error) {
	text := strings.TrimSpace(c.text)
	m, ok := parseMoment(text, cmp.Or(s.order, dayFirst), s.stated)
	if !ok || s.order == "" && m.Day() <= 12 && !allDigits(text[:4]) {
		otherOrder := monthFirst
		if s.order == monthFirst {
			otherOrder = dayFirst
		}
		switch other, otherOK := parseMoment(text, otherOrder, s.stated); {
		case otherOK && s.order != "":
			return m, fmt.Errorf("%w in the order %s, which --date-order sets", errNotDate, s.order)
		case otherOK && ok && !other.Equal(m.Time):
			const spelled = "2 January 2006"
			return m, fmt.Errorf("may be %s or %s; say which with --date-order dmy or --date-order mdy", m.Format(spelled), other.Format(spelled))
		case otherOK:
			m = other
		case !ok:
			return m, errNotDate
		}
	}
	if m.shortYear && !s.stated {
		return m, errors.New("has a year of two digits; with --date-order dmy, mdy or ymd it is read as one from 1969 to 2068")
	}
	return m, nil
}
