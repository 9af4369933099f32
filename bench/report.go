package main

import (
	"fmt"
	"strings"
	"time"
)

// report is all that one run of the benchmark has found.
type report struct {
	options
	engine, machine string
	loads           []loaded
	timings         []timing
}

func (r report) markdown() string {
	var b strings.Builder
	fmt.Fprintf(&b, "ClickHouse %s on %s.\n", r.engine, r.machine)
	fmt.Fprintf(&b, "Rows: %d. Compute nodes: %d. Each time is the median of %d warm runs.\n\n", r.rows, r.nodes, r.runs)

	subject, baselines := r.loads[0], r.loads[1:]
	header := []string{"Query", subject.system + ", ms"}
	for _, baseline := range baselines {
		header = append(header, baseline.system+", ms", "Ratio")
	}
	writeHeader(&b, header...)
	padded := make([][]float64, len(baselines))
	for _, t := range r.timings {
		row := []string{t.query, milliseconds(t.medians[0])}
		for i, baseline := range t.medians[1:] {
			row = append(row, milliseconds(baseline), fmt.Sprintf("%.2f", ratio(t.medians[0], baseline)))
			padded[i] = append(padded[i], paddedRatio(t.medians[0], baseline))
		}
		writeRow(&b, row...)
	}
	for i, baseline := range baselines {
		fmt.Fprintf(&b, "\nGeometric mean of the ratio of (time + %d ms), %s / %s: **%.2f**\n",
			padding.Milliseconds(), subject.system, baseline.system, geometricMean(padded[i]))
	}

	b.WriteString("\n")
	writeHeader(&b, "System", "Load, s", "Parts")
	for _, l := range r.loads {
		writeRow(&b, l.system, fmt.Sprintf("%.1f", l.took.Seconds()), fmt.Sprint(l.partCount()))
	}
	return b.String()
}

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f", d.Seconds()*1000) }

// writeHeader begins a table with a column of names, and numbers in the others.
func writeHeader(b *strings.Builder, cells ...string) {
	writeRow(b, cells...)
	b.WriteString("| --- |" + strings.Repeat(" ---: |", len(cells)-1) + "\n")
}

func writeRow(b *strings.Builder, cells ...string) {
	b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}
