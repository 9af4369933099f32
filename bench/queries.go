package main

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

type query struct{ name, sql string }

// parseQueries reads statements that each follow a line "-- name: NAME" and end with a semicolon.
func parseQueries(text string) ([]query, error) {
	var queries []query
	for _, section := range strings.Split("\n"+text, "\n-- name: ")[1:] {
		name, body, _ := strings.Cut(section, "\n")
		statements, rest := sqltext.Split(body)
		if len(statements) != 1 || rest != "" {
			return nil, fmt.Errorf("query %s must be one statement that ends with a semicolon", name)
		}
		if slices.ContainsFunc(queries, func(q query) bool { return q.name == name }) {
			return nil, fmt.Errorf("two queries are named %s", name)
		}
		queries = append(queries, query{name: name, sql: statements[0]})
	}
	return queries, nil
}

// matching returns the queries whose names match a regular expression, of which there must be some.
func matching(queries []query, pattern string) ([]query, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("--only: %w", err)
	}
	kept := slices.DeleteFunc(slices.Clone(queries), func(q query) bool { return !re.MatchString(q.name) })
	if len(kept) == 0 {
		return nil, fmt.Errorf("--only: no query's name matches %q", pattern)
	}
	return kept, nil
}
