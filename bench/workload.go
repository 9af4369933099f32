package main

import (
	_ "embed"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sample"
)

// workload is a generated table and the queries over it.
type workload struct {
	table string
	// create and generate return SQL for a table of any name. generate inserts the rows [from, from+rows).
	create   func(table string) string
	generate func(table string, from, rows int64) string
	queries  []query
}

//go:embed queries.sql
var eventQueries string

// events is web analytics over one wide table.
func events() (workload, error) {
	queries, err := parseQueries(eventQueries)
	return workload{table: "events", create: sample.Create, generate: sample.Insert, queries: queries}, err
}
