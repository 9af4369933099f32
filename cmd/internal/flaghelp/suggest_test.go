package flaghelp

import (
	"strings"
	"testing"
)

func TestOnlyNearChoicesAreSuggested(t *testing.T) {
	choices := []string{"up", "sql", "scale", "status", "--cache-bytes", "--nodes"}
	for word, want := range map[string]string{
		"stauts": "status", "scal": "scale", "sq": "sql", "--cache": "--cache-bytes", "--nodez": "--nodes",
		"": "", "x": "", "ps": "", "query": "", "--n": "",
	} {
		if got := strings.TrimSuffix(strings.TrimPrefix(Suggest(word, choices), " (did you mean "), "?)"); got != want {
			t.Errorf("for %q got %q, want %q", word, got, want)
		}
	}
}
