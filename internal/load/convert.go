package load

import (
	"errors"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
)

// isMissing reports whether a cell holds no value for the type. In a column of text, NA is a value: it is the code of Namibia.
func (t *dataType) isMissing(c cell) bool {
	if t.family == textType {
		return c.is == absent || c.is == null || t.nullable && c.is == bare && c.text == ""
	}
	return c.isGap() &&
		(t.family != otherType || !strings.HasPrefix(t.name, "Enum") || !strings.Contains(t.name, "'"+c.text+"'") || !c.isText())
}

// appendValue adds a cell to out as JSON. The engine would wrap, clamp or cut a number or date that does not fit
// its type, so that is refused here. An error's text follows the value in a sentence.
func (t *dataType) appendValue(out []byte, c cell, s style) ([]byte, error) {
	if t.isMissing(c) {
		if !t.nullable && t.family != textType && t.family != arrayType && t.family != mapType && t.family != objectType {
			return nil, fmt.Errorf("is no value, and %s is not Nullable; make the column so, or give it a DEFAULT", t.name)
		}
		return append(out, "null"...), nil
	}
	var text string
	var err error
	switch t.family {
	case textType:
		text = c.text
	case boolType:
		truth, ok := booleans[strings.ToLower(strings.TrimSpace(c.text))]
		if !ok {
			return nil, errors.New("is not true or false")
		}
		return strconv.AppendBool(out, truth), nil
	case integerType, floatType, decimalType:
		text, err = t.numberText(c, s)
	case dateType, timeType:
		text, err = t.momentText(c, s)
	case arrayType, mapType, tupleType, objectType:
		return t.appendNested(out, c, s)
	case otherType:
		if !c.isText() {
			return append(out, c.text...), nil
		}
		text = c.text
	}
	return appendJSONString(out, text), err
}

var booleans = map[string]bool{
	"true": true, "t": true, "yes": true, "y": true, "on": true, "1": true,
	"false": false, "f": false, "no": false, "n": false, "off": false, "0": false,
}

func (t *dataType) numberText(c cell, s style) (string, error) {
	n, err := s.number(c)
	switch {
	case err != nil && t.bits == 8 && strings.EqualFold(c.text, "true"):
		return "1", nil
	case err != nil && t.bits == 8 && strings.EqualFold(c.text, "false"):
		return "0", nil
	case err == errNotNumber: //nolint:errorlint // One that wraps it names its own flag.
		return "", fmt.Errorf("%w; --null names a text that means no value, and --unit one to drop from numbers", err)
	case err != nil:
		return "", err
	case s.exact && n.code && c.isText():
		return "", errors.New("is spelled like a code, and would change as a number")
	case s.exact && t.family == floatType && t.bits == 64 && !n.fitsFloat():
		return "", fmt.Errorf("has more digits than %s keeps", t.name)
	case t.family == floatType:
		text := n.String()
		if n.exponent == "" && len(text) < 38 { // within the range of both sizes
			return text, nil
		}
		if value, err := strconv.ParseFloat(text, t.bits); err != nil || value == 0 && n.whole+n.fraction != "" {
			return "", t.errRange()
		}
		return text, nil
	}
	n, ok := n.plain()
	n.negative = n.negative && n.whole+n.fraction != ""
	switch {
	case ok && len(n.fraction) > t.scale:
		return "", fmt.Errorf("has more decimal places than %s holds", t.name)
	case !ok, t.family == decimalType && len(n.whole) > t.precision-t.scale, t.family == integerType && !t.holds(n):
		return "", t.errRange()
	}
	return n.String(), nil
}

func (t *dataType) holds(n number) bool {
	if (!n.negative || t.lowest.Sign() < 0) && len(n.whole) <= t.bits/4 { // A digit needs less than four bits.
		return true
	}
	if len(n.whole) > t.bits { // Reading it would take quadratic time.
		return false
	}
	value, _ := new(big.Int).SetString(n.String(), 10)
	return value.Cmp(t.lowest) >= 0 && value.Cmp(t.highest) <= 0
}

func (t *dataType) errRange() error { return fmt.Errorf("is beyond the range of %s", t.name) }

func (t *dataType) momentText(c cell, s style) (string, error) {
	m, err := s.moment(c)
	if errors.Is(err, errNotDate) {
		if counted, ok := parseDigits(strings.TrimSpace(c.text)); ok {
			m, err = counted, nil
		} else if serialPattern.MatchString(c.text) {
			err = fmt.Errorf("%w; if it is a spreadsheet's count of days, name the column with --serial-dates", err)
		}
	}
	if err != nil {
		return "", err
	}
	if t.family == dateType {
		if hour, minute, second := m.Clock(); hour+minute+second+m.Nanosecond() > 0 {
			return "", fmt.Errorf("has a time of day, which %s does not hold", t.name)
		}
		m.Time = time.Date(m.Year(), m.Month(), m.Day(), 0, 0, 0, 0, time.UTC)
	}
	instant := m.Time
	if t.family == timeType && !m.zoned {
		if instant, err = s.timeZones.instant(m.Time, t.zone); err != nil {
			return "", err
		}
	}
	switch {
	case instant.Unix() < t.from || instant.Unix() >= t.until:
		return "", t.errRange()
	case m.scale() > t.scale:
		return "", fmt.Errorf("has a finer fraction of a second than %s holds", t.name)
	case t.family == dateType:
		return m.Format(time.DateOnly), nil
	case m.zoned || s.timeZones.stated != nil:
		return instant.UTC().Format(time.RFC3339Nano), nil
	}
	return m.Format("2006-01-02 15:04:05.999999999"), nil // The engine applies the column's time zone.
}

// parseDigits reads 20260304, or a Unix time in seconds or their thousandths, millionths or billionths. The length tells which.
func parseDigits(text string) (m moment, ok bool) {
	whole, fraction, _ := strings.Cut(text, ".")
	switch n := len(whole); {
	case !allDigits(whole + fraction), len(fraction) > 9:
		return m, false
	case n == 8 && fraction == "":
		return parseISO(whole[:4] + "-" + whole[4:6] + "-" + whole[6:])
	case (n == 13 || n == 16 || n == 19) && fraction == "":
		whole, fraction = whole[:10], whole[10:]
	case n != 9 && n != 10 && text != "0":
		return m, false
	}
	return moment{Time: time.Unix(int64(atoi(whole)), int64(atoi((fraction + "000000000")[:9]))).UTC(), clock: true, zoned: true}, true
}
