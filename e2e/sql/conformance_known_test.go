package sql

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// knownGapsFile lists those of ClickHouse's own tests that do not match. testdata/README.md has its form.
const knownGapsFile = "testdata/known_gaps.txt"

// knownGap is how one file is expected to depart from one server.
type knownGap struct {
	// outcome is "refused" or "different".
	outcome string
	// words must be in each of its refusals, or in its difference.
	words string
}

// knownGaps are by file name. A file that is not among them must match.
type knownGaps map[string]knownGap

func readKnownGaps(t *testing.T) knownGaps {
	text, err := os.ReadFile(cmp.Or(os.Getenv("TIDEHOUSE_SQL_KNOWN"), knownGapsFile))
	Check(t, err)
	known, err := parseKnownGaps(string(text))
	Check(t, err)
	return known
}

func parseKnownGaps(text string) (knownGaps, error) {
	known := knownGaps{}
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Split(line, " | ")
		if len(fields) != 4 || fields[1] != "refused" && fields[1] != "different" {
			return nil, fmt.Errorf("want `name | refused or different | words | reason`, got %q", line)
		}
		known[fields[0]] = knownGap{outcome: fields[1], words: fields[2]}
	}
	return known, nil
}

// judge returns an error unless a file has fared just as the list says.
func (known knownGaps) judge(v verdict) error {
	gap, listed := known[v.file]
	expected := func(outcome, text string) bool { return gap.outcome == outcome && strings.Contains(text, gap.words) }
	if v.difference != "" && !expected("different", v.difference) {
		return fmt.Errorf("a new difference: %s", v.difference)
	}
	for _, refusal := range v.refusals {
		if !expected("refused", refusal) {
			return fmt.Errorf("a new refusal: %s", refusal)
		}
	}
	if listed && v.outcome() == "match" {
		return fmt.Errorf("%s now matches: take it off the list of known gaps", v.file)
	}
	return nil
}

func TestOnlyKnownGapsPassTheConformanceRunner(t *testing.T) {
	known, err := parseKnownGaps("# A comment.\n\nsets | refused | engine Set | why\nlimits | different | code 158 | why\n")
	Check(t, err)
	for _, c := range []struct {
		verdict verdict
		want    string
	}{
		{verdict{file: "other"}, ""},
		{verdict{file: "other", refusals: []string{"no engine Set"}}, "a new refusal"},
		{verdict{file: "other", difference: "code 158"}, "a new difference"},
		{verdict{file: "sets", refusals: []string{"no engine Set", "still no engine Set"}}, ""},
		{verdict{file: "sets", refusals: []string{"no engine Set", "no engine Log"}}, "a new refusal"},
		{verdict{file: "sets", refusals: []string{"no engine Set"}, difference: "engine Set"}, "a new difference"},
		{verdict{file: "sets"}, "sets now matches"},
		{verdict{file: "limits", difference: "HTTP 500 with code 158"}, ""},
		{verdict{file: "limits", difference: "other rows"}, "a new difference"},
		{verdict{file: "limits", refusals: []string{"code 158"}}, "a new refusal"},
		{verdict{file: "limits"}, "limits now matches"},
	} {
		got := ""
		if err := known.judge(c.verdict); err != nil {
			got, _, _ = strings.Cut(err.Error(), ":")
		}
		Equal(t, fmt.Sprintf("%+v", c.verdict), got, c.want)
	}
	if _, err := parseKnownGaps("sets | refused | a line without a reason"); err == nil {
		t.Error("a line without a reason was taken")
	}
	readKnownGaps(t) // The committed list is well formed.
}
