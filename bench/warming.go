package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// compareWarming times each query's first run after a scale-out against its later ones, with warming and without.
func compareWarming(ctx context.Context, lab *testcluster.Lab, c *testcluster.Cluster, w workload, opts options) (string, error) {
	if _, err := load(ctx, lab, []system{front(c)}, w, opts.rows); err != nil {
		return "", err
	}
	report := fmt.Sprintf("The first run of %d queries over %d rows, after going from 1 to 2 nodes, against the median of later runs:\n\n", len(w.queries), opts.rows) +
		"| | `scale` | total time | geometric mean | worst query |\n| --- | ---: | ---: | ---: | ---: |\n"
	for _, mode := range []struct {
		name  string
		flags []string
	}{{"warmed", nil}, {"`--warm-timeout 0`", []string{"--warm-timeout", "0"}}} {
		log.Printf("scaling out, %s", mode.name)
		c.Options.Flags = mode.flags
		if err := c.Stop(ctx); err != nil {
			return "", err
		}
		if err := c.Start(ctx); err != nil {
			return "", err
		}
		row, err := timeFirstQueries(ctx, c, w.queries, opts.runs)
		if err != nil {
			return "", err
		}
		report += "| " + mode.name + " | " + row + " |\n"
	}
	return report, nil
}

func timeFirstQueries(ctx context.Context, c *testcluster.Cluster, queries []query, runs int) (string, error) {
	s := front(c)
	if _, err := measure(ctx, []system{s}, queries, 1); err != nil {
		return "", err
	}
	start := time.Now()
	if _, err := c.Admin.Scale(ctx, 2); err != nil {
		return "", err
	}
	scaling, first := time.Since(start), make([]time.Duration, len(queries))
	for i, q := range queries {
		var err error
		if _, first[i], err = s.query(ctx, q.sql); err != nil {
			return "", err
		}
	}
	later, err := measure(ctx, []system{s}, queries, runs)
	if err != nil {
		return "", err
	}
	var ratios []float64
	var firstTotal, laterTotal time.Duration
	for i, t := range later {
		ratios, firstTotal, laterTotal = append(ratios, paddedRatio(first[i], t.medians[0])), firstTotal+first[i], laterTotal+t.medians[0]
		log.Printf("%s: first %v, later %v", t.query, first[i], t.medians[0])
	}
	return fmt.Sprintf("%.1f s | %.2f | %.2f | %.2f", scaling.Seconds(), ratio(firstTotal, laterTotal), geometricMean(ratios), slices.Max(ratios)), nil
}
