package kubeapi

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// Quantity is a number as Kubernetes writes it, such as "1500m" or "100k".
type Quantity float64

var scales = map[string]float64{
	"n": 1e-9, "u": 1e-6, "m": 1e-3, "": 1, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12, "P": 1e15, "E": 1e18,
	"Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30, "Ti": 1 << 40, "Pi": 1 << 50, "Ei": 1 << 60,
}

// MarshalText keeps three decimals, as an autoscaler does.
func (q Quantity) MarshalText() ([]byte, error) {
	return fmt.Appendf(nil, "%.0fm", math.Round(float64(q)*1000)), nil
}

// UnmarshalText takes any suffix or exponent.
func (q *Quantity) UnmarshalText(text []byte) error {
	digits := strings.TrimRight(string(text), "numkKMGTPEi")
	number, err := strconv.ParseFloat(digits, 64)
	scale, known := scales[string(text[len(digits):])]
	if err != nil || !known {
		return fmt.Errorf("%q is not a quantity", text)
	}
	*q = Quantity(number * scale)
	return nil
}
