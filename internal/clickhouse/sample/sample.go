// Package sample generates a wide web-analytics event table, as SQL that any ClickHouse can run.
//
// A row depends on nothing but its number, so the same range gives the same rows however it is cut into inserts.
// Eight consecutive rows are one session of one visitor. Sessions begin in the 30 days from 2026-01-15, UTC.
// Sites, visitors, pages, phrases, places and campaigns are skewed: a few are common and most are rare.
package sample

import (
	"fmt"
	"strings"
)

// Rows is the size of the table that `tidehouse up --sample` loads.
const Rows = 1_000_000

// Create returns the statement that creates table, which is SQL for its name, unless it exists.
func Create(table string) string {
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = "    " + c.name + " " + c.kind
	}
	return fmt.Sprintf("CREATE TABLE IF NOT EXISTS %s\n(\n%s\n)\nENGINE = MergeTree\nPARTITION BY toYYYYMM(event_date)\n"+
		"ORDER BY (site_id, event_date, visitor_id, event_time)", table, strings.Join(definitions, ",\n"))
}

// Insert returns the statement that adds to table the events whose event_id is in [from, from+rows).
func Insert(table string, from, rows int64) string {
	values := make([]string, len(columns))
	for i, c := range columns {
		values[i] = "    " + c.value + " AS " + c.name
	}
	return fmt.Sprintf("INSERT INTO %s\nWITH\n    %s\nSELECT\n%s\nFROM numbers(%d, %d)",
		table, strings.Join(helpers, ",\n    "), strings.Join(values, ",\n"), from, rows)
}
