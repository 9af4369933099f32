package sample

import (
	"fmt"
	"hash/crc32"
	"strings"
)

// A draw is SQL for a pseudo-random UInt64. Draws with the same key and purpose are equal, and others independent.
type draw string

func per(key, purpose string) draw {
	return draw(fmt.Sprintf("intHash64(toUInt64(%s) * 4294967311 + %d)", key, crc32.ChecksumIEEE([]byte(purpose))))
}

func perEvent(purpose string) draw   { return per("number", purpose) }
func perSession(purpose string) draw { return per("session", purpose) }
func perVisitor(purpose string) draw { return per("visitor", purpose) }

// below is even over [0, n).
func (d draw) below(n int) string { return fmt.Sprintf("(%s %% %d)", d, n) }

// percent is true in n cases of a hundred.
func (d draw) percent(n int) string { return fmt.Sprintf("(%s < %d)", d.below(100), n) }

// skewed favours the low end of [0, n), the more so the higher the power.
// It multiplies because pow may round differently on another platform.
func (d draw) skewed(n, power int) string {
	return fmt.Sprintf("toUInt32(%d%s)", n, strings.Repeat(" * ("+d.below(1<<24)+" / 16777216)", power))
}

// among picks one of the comma-separated choices, favouring the first.
func (d draw) among(choices string) string {
	return nth(choices, d.skewed(strings.Count(choices, ",")+1, 2))
}

// nth is the choice at a position counted from 0. No choice may hold a quote.
func nth(choices, position string) string {
	return "['" + strings.ReplaceAll(choices, ",", "','") + "'][1 + " + position + "]"
}
