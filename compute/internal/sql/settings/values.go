package settings

import (
	"math"
	"regexp"
	"strconv"
	"strings"
)

// Values is the settings that a statement asks for, in its parameters and its text together.
type Values map[string]string

// ReadOnly reports whether the statement may change nothing.
func (v Values) ReadOnly() bool { return v.On("readonly") }

// On reports whether a setting is given, and not switched off.
func (v Values) On(name string) bool { return IsOn(v[name]) }

// Off reports whether a setting is given, and switched off.
func (v Values) Off(name string) bool { return IsOff(v[name]) }

// Uint returns a setting's whole number, or otherwise if it has none.
func (v Values) Uint(name string, otherwise uint64) uint64 { return Uint(v[name], otherwise) }

// IsOn reports whether a value is given, and does not switch its setting off.
func IsOn(value string) bool { return value != "" && !IsOff(value) }

// IsOff reports whether a value switches its setting off.
func IsOff(value string) bool { return value == "0" || strings.EqualFold(value, "false") }

// Uint returns the whole number in a value, or otherwise for any other text.
func Uint(value string, otherwise uint64) uint64 {
	if n, err := strconv.ParseUint(value, 10, 63); err == nil {
		return n
	}
	return otherwise
}

// Normal returns a value with true and false spelled as 1 and 0, so that two can be compared.
func Normal(value string) string {
	on, err := strconv.ParseBool(value)
	switch {
	case err != nil || len(value) == 1:
		return value
	case on:
		return "1"
	}
	return "0"
}

var withSuffix = regexp.MustCompile(`^(\d+)([kKMGT])(i?)$`)

// Amount reads a number, which may have a suffix as in 10G or 512Mi. It returns NaN for other text.
func Amount(value string) float64 {
	unit := 1.0
	if m := withSuffix.FindStringSubmatch(value); m != nil {
		base := map[string]float64{"": 1000, "i": 1024}[m[3]]
		value, unit = m[1], math.Pow(base, float64(1+strings.Index("KMGT", strings.ToUpper(m[2]))))
	}
	n, err := strconv.ParseFloat(Normal(value), 64)
	if err != nil || math.IsInf(n, 0) {
		return math.NaN()
	}
	return n * unit
}
