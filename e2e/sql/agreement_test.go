package sql

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// disagreement says how a reply differs from the reference's, or is empty. same compares two results.
func disagreement(got, want testcluster.Reply, same func(got, want string) bool) string {
	switch failed := want.Err() != nil; {
	case got.Code != want.Code || got.Status != want.Status:
		return fmt.Sprintf("HTTP %d with code %d, want HTTP %d with code %d", got.Status, got.Code, want.Status, want.Code)
	case failed && strings.Contains(got.Body, "_th_"):
		return "the error shows an internal name"
	case !failed && !same(got.Body, want.Body):
		return "another answer"
	}
	return ""
}

func sameText(got, want string) bool { return got == want }

func sameLines(got, want string) bool { return SortedLines(got) == SortedLines(want) }

// sameRows compares two results of a query as far as the query defines their order. Without an ORDER BY of its
// own they are multisets. With one, only rows that tie may change places; ask runs a query on the reference to
// learn which those are. Where it cannot tell, the order counts as total.
func sameRows(sql string, ask func(sql string) (string, bool)) func(got, want string) bool {
	return func(got, want string) bool {
		if got == want || !sameLines(got, want) {
			return got == want
		}
		t := sqltext.Parse(sql)
		end, ordered := orderEnd(t)
		if !ordered {
			return true
		}
		first, _, _ := strings.Cut(want, "\n")
		breakTies := func(direction string) (string, bool) {
			var keys string
			for column := range strings.Count(first, "\t") + 1 {
				keys += fmt.Sprintf(", %d %s ", column+1, direction)
			}
			return ask(t.Apply([]sqltext.Edit{{From: end, To: end, With: "\n" + keys}}))
		}
		up, upOK := breakTies("ASC NULLS LAST")
		down, downOK := breakTies("DESC NULLS FIRST")
		// Both ways of breaking ties have given the same rows just where a run of ties ends.
		ends := meetings(got, want)
		return upOK && downOK && strings.Count(up, "\n") == strings.Count(want, "\n") &&
			!slices.ContainsFunc(meetings(up, down), func(n int) bool { _, met := slices.BinarySearch(ends, n); return !met })
	}
}

// orderEnd finds the end of the ORDER BY that orders a query's whole result.
func orderEnd(t *sqltext.Text) (end int, found bool) {
	for _, operator := range []string{"UNION", "INTERSECT"} {
		if t.Find(0, t.Len(), operator) < t.Len() {
			return 0, false
		}
	}
	start := t.Find(0, t.Len(), "ORDER", "BY")
	for end = start; end < t.Len() && !t.At(end).Is("INTERPOLATE", "LIMIT", "OFFSET", "FETCH", "SETTINGS", "FORMAT"); {
		end = t.Skip(end)
	}
	return end, start < t.Len()
}

// meetings lists each n for which the first n lines of a and b are the same multiset.
func meetings(a, b string) (counts []int) {
	as, bs := slices.Collect(strings.Lines(a)), slices.Collect(strings.Lines(b))
	surplus := map[string]int{}
	add := func(line string, n int) {
		if surplus[line] += n; surplus[line] == 0 {
			delete(surplus, line)
		}
	}
	for i := range min(len(as), len(bs)) {
		add(as[i], 1)
		add(bs[i], -1)
		if len(surplus) == 0 {
			counts = append(counts, i+1)
		}
	}
	return counts
}

// distribution returns the last line of a query's EXPLAIN, which says whether the query would be spread, or else EXPLAIN's error.
func distribution(sql string, send func(sql string) testcluster.Reply) string {
	t := sqltext.Parse(sql)
	if at := t.Find(0, t.Len(), "FORMAT"); t.At(at+1).IsName() && (at+2 == t.Len() || t.At(at+2).Is("SETTINGS")) {
		sql = t.Apply([]sqltext.Edit{{From: at, To: at + 2}})
	}
	reply := send("EXPLAIN " + sql)
	if reply.Err() != nil {
		return fmt.Sprintf("EXPLAIN fails with code %d", reply.Code)
	}
	plan := strings.TrimSpace(reply.Body)
	return strings.ReplaceAll(plan[strings.LastIndexByte(plan, '\n')+1:], `\'`, "'")
}
