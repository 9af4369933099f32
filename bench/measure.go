package main

import (
	"context"
	"fmt"
	"log"
	"time"
)

// timing is a query's median time on each system.
type timing struct {
	query   string
	medians []time.Duration
}

// measure warms every system with every query, and then times them. Each round runs all the queries, and each
// of those on all systems in a row, so that a slow spell of the machine touches few runs of any one query,
// and all systems alike. Every answer is checked.
func measure(ctx context.Context, systems []system, queries []query, runs int) ([]timing, error) {
	log.Print("warming")
	answers, times := make([]string, len(queries)), make([][][]time.Duration, len(queries))
	for i, q := range queries {
		var err error
		if answers[i], err = agreed(ctx, systems, q.sql); err != nil {
			return nil, fmt.Errorf("query %s: %w", q.name, err)
		}
		if answers[i] == "" {
			log.Printf("query %s finds no rows", q.name)
		}
		times[i] = make([][]time.Duration, len(systems))
	}
	for round := range runs {
		log.Printf("run %d of %d", round+1, runs)
		for i, q := range queries {
			for _, s := range turns(len(systems), round+i) {
				answer, took, err := systems[s].query(ctx, q.sql)
				if err != nil {
					return nil, fmt.Errorf("query %s: %w", q.name, err)
				}
				if err := compareAnswers(answer, answers[i]); err != nil {
					return nil, fmt.Errorf("query %s: %s has changed its answer: %w", q.name, systems[s].name, err)
				}
				times[i][s] = append(times[i][s], took)
			}
		}
	}
	timings := make([]timing, len(queries))
	for i, q := range queries {
		timings[i].query = q.name
		for _, samples := range times[i] {
			timings[i].medians = append(timings[i].medians, median(samples))
		}
	}
	return timings, nil
}

// turns returns the order in which n systems go in a round. Each goes first in turn.
func turns(n, round int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = (round + i) % n
	}
	return order
}
