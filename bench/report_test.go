package main

import (
	"testing"
	"time"
)

func TestReport(t *testing.T) {
	r := report{
		options: options{rows: 1000, runs: 3, nodes: 2}, engine: "1.2", machine: "a laptop",
		loads:   []loaded{{"Ours", 1500 * ms, "a\t1\nb\t2"}, {"Theirs", time.Second, "a\t3"}},
		timings: []timing{{"slow", []time.Duration{70 * ms, 10 * ms}}, {"even", []time.Duration{2500 * time.Microsecond, 2500 * time.Microsecond}}},
	}
	const want = `ClickHouse 1.2 on a laptop.
Rows: 1000. Compute nodes: 2. Each time is the median of 3 warm runs.

| Query | Ours, ms | Theirs, ms | Ratio |
| --- | ---: | ---: | ---: |
| slow | 70.0 | 10.0 | 7.00 |
| even | 2.5 | 2.5 | 1.00 |

Geometric mean of the ratio of (time + 10 ms), Ours / Theirs: **2.00**

| System | Load, s | Parts |
| --- | ---: | ---: |
| Ours | 1.5 | 2 |
| Theirs | 1.0 | 1 |
`
	if got := r.markdown(); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
