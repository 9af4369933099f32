package main

import (
	"context"
	"fmt"
	"strings"
)

// agreed runs a query on every system and returns the answer, which must be the same on all.
func agreed(ctx context.Context, systems []system, sql string) (string, error) {
	var first string
	for i, s := range systems {
		answer, _, err := s.query(ctx, sql)
		if err != nil {
			return "", err
		}
		if i == 0 {
			first = answer
		} else if err := compareAnswers(answer, first); err != nil {
			return "", fmt.Errorf("%s differs from %s: %w", s.name, systems[0].name, err)
		}
	}
	return first, nil
}

// compareAnswers returns an error that shows the first difference, if there is one.
func compareAnswers(got, want string) error {
	if got == want {
		return nil
	}
	g, w := strings.Split(got, "\n"), strings.Split(want, "\n")
	for i := range min(len(g), len(w)) {
		if g[i] != w[i] {
			return fmt.Errorf("row %d is %q, not %q", i+1, g[i], w[i])
		}
	}
	return fmt.Errorf("there are %d rows, not %d", len(g), len(w))
}
