package sql

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
)

// queryCounts counts queries by what became of them. Those that were spread or fell back are among the compared.
type queryCounts struct {
	compared, spread, bothFailed, different int
	// fellBack counts those that ran on one node although EXPLAIN calls them distributed.
	fellBack int
}

func (c queryCounts) plus(d queryCounts) queryCounts {
	return queryCounts{c.compared + d.compared, c.spread + d.spread, c.bothFailed + d.bothFailed, c.different + d.different,
		c.fellBack + d.fellBack}
}

func (c queryCounts) String() string {
	return fmt.Sprintf("%d compared, %d of them spread and %d fallen back to one node, %d failed on both sides, %d different",
		c.compared, c.spread, c.fellBack, c.bothFailed, c.different)
}

// tally gathers what became of generated queries. It is safe for concurrent use.
type tally struct {
	mu      sync.Mutex
	sum     queryCounts
	byShape map[string]queryCounts
	// reasons counts the last lines of EXPLAIN of the queries that were planned for one node.
	reasons map[string]int
	// fallbacks has each shape's shortest queries that fell back.
	fallbacks map[string][]string
}

func newTally() *tally {
	return &tally{byShape: map[string]queryCounts{}, reasons: map[string]int{}, fallbacks: map[string][]string{}}
}

func (y *tally) add(shape string, c queryCounts) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.sum = y.sum.plus(c)
	y.byShape[shape] = y.byShape[shape].plus(c)
}

func (y *tally) addReason(line string) {
	y.mu.Lock()
	defer y.mu.Unlock()
	y.reasons[reasonKind(line)]++
}

func (y *tally) addFallback(shape, query string) {
	const kept = 5
	y.mu.Lock()
	defer y.mu.Unlock()
	queries := slices.Concat(y.fallbacks[shape], []string{query})
	slices.SortFunc(queries, func(a, b string) int { return len(a) - len(b) })
	y.fallbacks[shape] = queries[:min(len(queries), kept)]
}

func (y *tally) total() queryCounts {
	y.mu.Lock()
	defer y.mu.Unlock()
	return y.sum
}

// details has the counts of each shape, and the commonest reasons for one node.
func (y *tally) details() string {
	const shown = 30
	y.mu.Lock()
	defer y.mu.Unlock()
	var text strings.Builder
	for _, shape := range slices.Sorted(maps.Keys(y.byShape)) {
		fmt.Fprintf(&text, "\n%s: %v", shape, y.byShape[shape])
	}
	reasons := commonestFirst(y.reasons)
	for _, reason := range reasons[:min(len(reasons), shown)] {
		fmt.Fprintf(&text, "\n%6d %s", y.reasons[reason], reason)
	}
	return text.String()
}

// finish prints the totals and the queries that fell back. It checks that at least these shares of the queries had a result,
// and were spread.
func (y *tally) finish(t *testing.T, leastCompared, leastSpread float64) {
	y.mu.Lock()
	defer y.mu.Unlock()
	for _, shape := range slices.Sorted(maps.Keys(y.fallbacks)) {
		for _, query := range y.fallbacks[shape] {
			t.Logf("%s: EXPLAIN calls it distributed, but it ran on one node:\n%s", shape, query)
		}
	}
	t.Log(y.sum)
	all := float64(y.sum.compared + y.sum.bothFailed + y.sum.different)
	if y.sum.compared == 0 || float64(y.sum.compared) < leastCompared*all || float64(y.sum.spread) < leastSpread*all {
		t.Errorf("want %.0f%% of the queries compared and %.0f%% spread", leastCompared*100, leastSpread*100)
	}
}
