package pipeline

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/load"
)

const (
	maxCategories = 50 // values of a dimension
	maxDimensions = 3

	// Unix times are recognized from the year 2001 to 2096.
	firstSecond, lastSecond = 1e9, 4e9
)

var (
	eventTimeName = regexp.MustCompile(`(?i)^[@_]?(event_?)?(ts|time|timestamp|datetime)(_?ms)?$`)
	timeName      = regexp.MustCompile(`(?i:(^|[_@])(ts|time|timestamp|at|created)(_?ms)?)$|[a-z](At|Time|Timestamp)$`)
	idName        = regexp.MustCompile(`(?i:(^|_)id)$|[a-z]I[dD]$`)
)

// schema is the columns, and the parts that some of them play in the key and the rollup.
type schema struct {
	format     format
	columns    []Column
	time       string
	dimensions []string // those with the fewest values first
	measures   []string
}

func arrange(f format, fields []load.MessageColumn, messages []message) schema {
	var rows []row
	for _, m := range messages {
		rows = append(rows, m.rows...)
	}
	s := schema{format: f}
	var times []Column
	categories := map[string]int{}
	for _, field := range fields {
		values := valuesOf(field.Name, rows)
		c, base := Column{Name: field.Name, Field: field.Name, Read: field.Type, Stored: field.Type}, notNullable(field.Type)
		t, isTime := asTime(c, values)
		switch {
		case isTime:
			c = t
			if isRare(len(rows)-len(values), len(rows)) {
				times = append(times, c)
			}
		case (c.Read == "String" || c.Read == "Bool") && !slices.ContainsFunc(values, isNested):
			if n := distinct(values); n > 1 && n <= maxCategories && n*4 <= len(rows) {
				s.dimensions, categories[c.Name] = append(s.dimensions, c.Name), n
				c.Stored = strings.Replace(c.Read, "String", "LowCardinality(String)", 1)
			}
		case (base == "Int64" || base == "UInt64" || base == "Float64" || strings.HasPrefix(base, "Decimal")) &&
			!idName.MatchString(c.Name):
			s.measures = append(s.measures, c.Name)
		}
		s.columns = append(s.columns, c)
	}
	slices.SortStableFunc(s.dimensions, func(a, b string) int { return categories[a] - categories[b] })
	s.dimensions = s.dimensions[:min(len(s.dimensions), maxDimensions)]
	s.chooseTime(times)
	return s
}

// chooseTime picks the time of the key. Kafka's own stands in where the messages have none.
func (s *schema) chooseTime(candidates []Column) {
	if len(candidates) == 0 {
		for s.time = "kafka_time"; s.index(s.time) >= 0; {
			s.time += "_"
		}
		s.columns = slices.Insert(s.columns, 0, Column{Name: s.time, Stored: "DateTime", Expression: kafkaTime})
		return
	}
	s.time = candidates[max(0, slices.IndexFunc(candidates, func(c Column) bool { return eventTimeName.MatchString(c.Name) }))].Name
	c := &s.columns[s.index(s.time)]
	c.Stored = notNullable(c.Stored)
}

func (s *schema) index(name string) int {
	return slices.IndexFunc(s.columns, func(c Column) bool { return c.Name == name })
}

// asTime accepts a column of times, and one whose name and values both suggest Unix time, which a strict Kafka table reads as a time.
func asTime(c Column, values []any) (Column, bool) {
	base := notNullable(c.Read)
	if base != "Int64" || !timeName.MatchString(c.Name) {
		return c, strings.HasPrefix(base, "DateTime")
	}
	for _, unit := range []struct {
		perSecond int64
		stored    string
	}{{1, "DateTime"}, {1e3, "DateTime64(3)"}, {1e6, "DateTime64(6)"}, {1e9, "DateTime64(9)"}} {
		outside := 0
		for _, v := range values {
			digits, _ := v.(json.Number)
			if n, _ := digits.Int64(); n/unit.perSecond < firstSecond || n/unit.perSecond > lastSecond {
				outside++
			}
		}
		if isRare(outside, len(values)) {
			c.Stored = strings.Replace(c.Read, base, unit.stored, 1)
			c.Read = c.Stored
			return c, true
		}
	}
	return c, false
}

func valuesOf(name string, rows []row) (values []any) {
	for _, r := range rows {
		if r[name] != nil {
			values = append(values, r[name])
		}
	}
	return values
}

func distinct(values []any) int {
	seen := map[string]bool{}
	for _, v := range values {
		seen[fmt.Sprint(v)] = true
	}
	return len(seen)
}

func isNested(value any) bool { return kindOf(value) > text }
