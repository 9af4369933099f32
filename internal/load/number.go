package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// number is a decimal number, with every digit that the file gave.
type number struct {
	negative        bool
	whole, fraction string // without leading and trailing zeros
	exponent        string // with its "e"
	// pointed means that it was written with a decimal mark or an exponent.
	pointed bool
	// special means that whole is "nan" or "inf".
	special bool
	// code means that it is spelled like a postcode, a telephone number or an address, which are text.
	code bool
	// oddSign means that it is written +1, (1) or 1-. A column is numeric only if some of its values have no such sign.
	oddSign bool
}

func (n number) String() string {
	text := cmp.Or(n.whole, "0")
	if n.fraction != "" {
		text += "." + n.fraction
	}
	if n.negative {
		text = "-" + text
	}
	return text + n.exponent
}

// floatDigits is how many digits a Float64 keeps of any number.
const floatDigits = 15

// fitsFloat reports whether a Float64 gives back every digit, as it does for whatever a program has printed from one.
func (n number) fitsFloat() bool {
	if n.special || n.exponent == "" && len(n.whole)+len(n.fraction) <= floatDigits {
		return true
	}
	digits := strings.Trim(n.whole+n.fraction, "0")
	value, err := strconv.ParseFloat(n.String(), 64)
	if err != nil || digits == "" {
		return err == nil
	}
	var buffer [32]byte
	for _, precision := range []int{-1, len(digits) - 1} {
		printed, _, _ := bytes.Cut(strconv.AppendFloat(buffer[:0], math.Abs(value), 'e', precision, 64), []byte("e"))
		if printed[0] == digits[0] && string(printed[min(2, len(printed)):]) == digits[1:] {
			return true
		}
	}
	return false
}

// plain moves the exponent into the digits, unless it is beyond every exact type.
func (n number) plain() (_ number, ok bool) {
	if n.exponent == "" {
		return n, !n.special
	}
	shift, err := strconv.Atoi(n.exponent[1:])
	if err != nil || shift < -200 || shift > 200 {
		return n, false
	}
	zeros := strings.Repeat("0", max(shift, -shift))
	digits, point := zeros+n.whole+n.fraction+zeros, len(zeros)+len(n.whole)+shift
	n.whole, n.fraction, n.exponent = strings.TrimLeft(digits[:point], "0"), strings.TrimRight(digits[point:], "0"), ""
	return n, true
}

// parseNumber reads a number whose decimal mark is '.' or ','. The other may stand between thousands.
func parseNumber(text string, mark byte) (n number, ok bool) {
	if whole, fraction, pointed, ok := cutPlain(text, mark); ok {
		return number{negative: text[0] == '-', whole: whole, fraction: fraction, pointed: pointed}, true
	}
	if strings.HasPrefix(text, "\xef") { // full-width digits and signs
		text = width.Narrow.String(text)
	}
	var oddSign bool
	if text, n.negative, oddSign = cutSign(text); text == "" {
		return n, false
	}
	if !isDigit(text[0]) && text[0] != mark {
		n.special, n.pointed, n.whole = true, true, "inf"
		if strings.EqualFold(text, "nan") {
			n.whole, n.negative = "nan", false
			return n, true
		}
		return n, strings.EqualFold(text, "inf") || strings.EqualFold(text, "infinity")
	}
	if i := strings.IndexAny(text, "eE"); i >= 0 {
		if _, err := strconv.ParseInt(text[i+1:], 10, 16); err != nil {
			return n, false
		}
		text, n.exponent = text[:i], "e"+text[i+1:]
	}
	whole, fraction, pointed := strings.Cut(text, string(rune(mark)))
	if !allDigits(fraction) || whole == "" && fraction == "" {
		return n, false
	}
	n.pointed, n.code = pointed || n.exponent != "", len(whole) > 1 && whole[0] == '0' || oddSign && !pointed && !n.negative && len(whole) > 6
	n.oddSign = oddSign && !pointed
	if !allDigits(whole) {
		groups, between := thousands(whole)
		if groups == nil || n.exponent != "" {
			return n, false
		}
		whole = strings.Join(groups, "")
		n.code = n.code || !pointed && (between == " " || between == "." && len(groups) == 4)
	}
	// 12E3 is more often a part's number than twelve thousand, which programs write as 1.2E4 or 12e+03.
	n.code = n.code || !pointed && len(whole) > 1 && n.exponent != "" && isDigit(n.exponent[1])
	n.whole, n.fraction = strings.TrimLeft(whole, "0"), strings.TrimRight(fraction, "0")
	return n, true
}

// cutPlain is a short cut for the commonest spelling: perhaps a minus, digits with no zero in front, and perhaps a fraction.
func cutPlain(text string, mark byte) (whole, fraction string, pointed, ok bool) {
	text = strings.TrimPrefix(text, "-")
	i := 0
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	whole, pointed = text[:i], i < len(text)
	if i == 0 || i > 1 && text[0] == '0' || pointed && (text[i] != mark || !allDigits(text[i+1:])) {
		return "", "", false, false
	}
	if whole == "0" {
		whole = ""
	}
	if pointed {
		fraction = strings.TrimRight(text[i+1:], "0")
	}
	return whole, fraction, pointed, true
}

// cutUnit takes one of the stated units, or else a currency's sign, from either end of a text or from behind its minus.
func cutUnit(text string, stated []string) (rest, currency string) {
	sign, rest := "", text
	if strings.HasPrefix(text, "-") {
		sign, rest = "-", text[1:]
	}
	if rest == "" || isDigit(rest[0]) && isDigit(rest[len(rest)-1]) {
		return text, ""
	}
	for _, unit := range stated {
		if cut := strings.TrimSuffix(strings.TrimPrefix(rest, unit), unit); cut != rest {
			return sign + strings.TrimSpace(cut), ""
		}
	}
	if first, size := utf8.DecodeRuneInString(rest); unicode.Is(unicode.Sc, first) {
		return sign + strings.TrimSpace(rest[size:]), rest[:size]
	}
	if last, size := utf8.DecodeLastRuneInString(rest); unicode.Is(unicode.Sc, last) {
		return sign + strings.TrimSpace(rest[:len(rest)-size]), rest[len(rest)-size:]
	}
	return text, ""
}

// cutSign removes a number's sign. Any sign but a leading minus is reported as odd.
func cutSign(text string) (rest string, negative, odd bool) {
	switch {
	case strings.HasPrefix(text, "-"):
		return text[1:], true, false
	case strings.HasPrefix(text, "−"):
		return text[len("−"):], true, false
	case strings.HasPrefix(text, "+"):
		return text[1:], false, true
	case strings.HasPrefix(text, "(") && strings.HasSuffix(text, ")"):
		return text[1 : len(text)-1], true, true
	case strings.HasSuffix(text, "-"):
		return text[:len(text)-1], true, true
	}
	return text, false, false
}

// longestGrouped is more than the greatest Float64 takes with any mark between its thousands.
const longestGrouped = 1 << 10

// thousands cuts 1,234,567 into its groups, and returns nil for anything else.
func thousands(text string) (groups []string, between string) {
	rest := strings.TrimLeft(text, "0123456789")
	if first := len(text) - len(rest); first < 1 || first > 3 || text[0] == '0' || len(text) > longestGrouped {
		return nil, ""
	}
	for _, between := range []string{",", ".", " ", "\u00a0", "\u202f", "\u2009", "'", "’"} {
		if !strings.HasPrefix(rest, between) {
			continue
		}
		if len(rest)%(len(between)+3) != 0 {
			break
		}
		groups = strings.Split(text, between)
		for _, g := range groups[1:] {
			if len(g) != 3 || !allDigits(g) {
				return nil, ""
			}
		}
		return groups, between
	}
	return nil, ""
}

var errNotNumber = errors.New("is not a number")

// number reads a cell's text, and refuses one that the style leaves with two meanings.
func (s style) number(c cell) (number, error) {
	text, currency := cutUnit(strings.TrimSpace(c.text), s.units)
	switch {
	case currency != "" && s.currency == "":
		return number{}, errNotNumber
	case currency != "" && currency != s.currency:
		return number{}, errors.New("is not in " + s.currency + ", as the first amount in the column is")
	}
	mark := s.decimal
	if c.is == jsonNumber || mark == 0 && s.pointIsDecimal && !strings.Contains(text, ",") {
		mark = '.'
	}
	n, ok := parseNumber(text, cmp.Or(mark, '.'))
	if ok && (mark != 0 || allDigits(text)) {
		return n, nil
	}
	switch other, otherOK := parseNumber(text, '.'+','-cmp.Or(mark, '.')); {
	case otherOK && mark != 0:
		return n, fmt.Errorf("%w with %q as the decimal mark, which --decimal sets", errNotNumber, mark)
	case otherOK && ok && other.String() != n.String():
		return n, fmt.Errorf("may be %s or %s; say which with --decimal point or --decimal comma", n, other)
	case otherOK:
		return other, nil
	case !ok:
		return n, errNotNumber
	}
	return n, nil
}

func isDigit(b byte) bool { return b >= '0' && b <= '9' }

func allDigits(text string) bool {
	for i := range len(text) {
		if !isDigit(text[i]) {
			return false
		}
	}
	return true
}
