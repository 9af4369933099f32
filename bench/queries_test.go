package main

import (
	"slices"
	"testing"
)

func TestEmbeddedQueriesParse(t *testing.T) {
	if w, err := events(); err != nil || len(w.queries) < 20 {
		t.Fatalf("got %d queries, %v", len(w.queries), err)
	}
}

func TestParseQueries(t *testing.T) {
	got, err := parseQueries("-- name: a\nSELECT ';';\n\n-- Heading\n-- name: b\nSELECT\n2;\n")
	if want := []query{{"a", "SELECT ';'"}, {"b", "SELECT\n2"}}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v, want %q", got, err, want)
	}
	for _, bad := range []string{"-- name: a\nSELECT 1", "-- name: a\nSELECT 1; SELECT 2;", "-- name: a\nSELECT 1;\n-- name: a\nSELECT 2;"} {
		if _, err := parseQueries(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}

func TestMatching(t *testing.T) {
	all := []query{{name: "top_a"}, {name: "b"}}
	for pattern, want := range map[string][]query{"": all, "^top": all[:1], "none": nil, "(": nil} {
		if got, err := matching(all, pattern); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("%q gives %v, %v, want %v", pattern, got, err, want)
		}
	}
}
