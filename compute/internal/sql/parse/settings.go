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

// allSettings returns the entries of every SETTINGS clause, at any depth.
func allSettings(t *sqltext.Text) []Setting {
	var settings []Setting
	for i := 0; i < t.Len(); i++ {
		if !t.At(i).Is("SETTINGS") || t.At(i-1).Is(".", "(", ",") {
			continue
		}
		// A column named "settings" is usually followed by a keyword. Read as a bare setting, that is harmless.
		clause := SettingsAt(t, i)
		if len(clause) == 1 && clause[0].To == i+2 && t.At(i+1).Is("FROM", "AS", "WHERE") {
			continue
		}
		settings = append(settings, clause...)
		// Within a long clause, the word can only be a name or a value; starting anew there would take quadratic time.
		if len(clause) > 2 {
			i = clause[len(clause)-2].From
		}
	}
	return settings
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
			s.Value = t.Slice(start, i)
			if i == start+1 {
				s.Value = plainValue(t.At(start))
			}
		}
		s.To = i
		settings = append(settings, s)
		if !t.At(i).Is(",") {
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
