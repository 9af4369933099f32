package parse

import (
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Setting is one entry of a SETTINGS clause.
type Setting struct {
	Name, Value string
	From, To    int // its tokens, name included
}

// SettingsAt reads the SETTINGS clause whose keyword is at i.
func SettingsAt(t *sqltext.Text, i int) []Setting {
	var settings []Setting
	for i++; t.At(i).IsName(); i++ {
		s := Setting{Value: "1", From: i} // A bare name switches a setting on.
		components := []string{t.At(i).Value()}
		for i++; t.At(i).Is(".") && t.At(i+1).IsName(); i += 2 {
			components = append(components, t.At(i+1).Value())
		}
		s.Name = strings.Join(components, ".")
		if t.At(i).Is("=") {
			start := i + 1
			// The value runs to the next comma, closing bracket or keyword, so that no later entry can hide behind it.
			for i = t.Skip(start); i < t.Len() && !t.At(i).Is(",", ")", ";") && (!t.At(i).IsName() || t.At(i-1).Is("-", "+", ":", ".")); {
				i = t.Skip(i)
			}
			if s.Value = t.Slice(start, i); i == start+1 {
				s.Value = plainValue(t.At(start))
			}
		}
		s.To = i
		if settings = append(settings, s); !t.At(i).Is(",") {
			break
		}
	}
	return settings
}

// plainValue returns a literal as a URL takes it, where a whole number cannot be 1e6, 0x10 or 1_000.
func plainValue(t sqltext.Token) string {
	if t.Kind != sqltext.Number {
		return t.Value()
	}
	text := strings.ReplaceAll(t.Text, "_", "")
	if n, err := strconv.ParseUint(text, 0, 64); err == nil && strings.ContainsAny(text, "xXbB") {
		return strconv.FormatUint(n, 10)
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil && strings.ContainsAny(text, ".eE") {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return text
}
