package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// overall is the geometric mean of one system's padded times over another's.
func overall(timings []timing, system, baseline int) float64 {
	var ratios []float64
	for _, t := range timings {
		ratios = append(ratios, paddedRatio(t.medians[system], t.medians[baseline]))
	}
	return geometricMean(ratios)
}

func (r *rig) warmQueries(ctx context.Context, rep *report) error {
	for _, q := range r.queries { // Without reading ahead, filling the S3 disk's cache would take long.
		if err := r.disk.exec(ctx, q.sql); err != nil {
			return err
		}
	}
	timings, err := measure(ctx, r.warm(), r.queries, r.runs)
	if err != nil {
		return err
	}
	rep.add("Warm queries, one node", overall(timings, 0, 1), timesLocal, atMost(1.1), "the S3 disk takes %.2f", overall(timings, 2, 1))
	var b strings.Builder
	writeHeader(&b, "warm, ms", r.ours.name, r.local.name, r.disk.name)
	for _, t := range timings {
		writeRow(&b, "`"+t.query+"`", milliseconds(t.medians[0]), milliseconds(t.medians[1]), milliseconds(t.medians[2]))
	}
	rep.details = append(rep.details, b.String())
	return nil
}

// threeNodes counts the processor time of every process of the cluster, etcd too, while it runs the queries.
func (r *rig) threeNodes(ctx context.Context, rep *report) (err error) {
	if err := r.scale(ctx, 3); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.scale(ctx, 1)) }()
	systems, pids := r.warm()[:2], []int{r.cluster.Process.PID(), r.localPID}
	if _, err := measure(ctx, systems, r.queries, 1); err != nil {
		return err
	}
	var used [2][]time.Duration
	spread := map[string]bool{}
	for round := range r.runs {
		for _, i := range turns(2, round) {
			before, err := testcluster.CPUTime(ctx, pids[i])
			for _, q := range r.queries {
				reply, _, failure := systems[i].do(ctx, testcluster.Request{SQL: q.sql})
				if err = errors.Join(err, failure); reply.Nodes() == 3 {
					spread[q.name] = true
				}
			}
			after, failure := testcluster.CPUTime(ctx, pids[i])
			if err := errors.Join(err, failure); err != nil {
				return err
			}
			used[i] = append(used[i], after-before)
		}
	}
	ours, local := median(used[0]), median(used[1])
	rep.add("Warm queries, three nodes, processor time", ratio(ours, local), timesLocal, atMost(1.3),
		"%.1f s against %.1f s; %d of %d queries ran on all three", ours.Seconds(), local.Seconds(), len(spread), len(r.queries))
	return r.compareLookups(ctx, rep, "three nodes", target{}, target{})
}

func (r *rig) bulkLoad(_ context.Context, rep *report) error {
	ours, local, disk := r.loads[0], r.loads[1], r.loads[2]
	const from = "%.1f s against %.1f s"
	rep.add("Bulk load", ratio(ours.took, local.took), timesLocal, atMost(1.3), from+fmt.Sprintf(", in %d parts", ours.partCount()), ours.took.Seconds(), local.took.Seconds())
	rep.add("Bulk load", ratio(ours.took, disk.took), timesDisk, atMost(1), from, ours.took.Seconds(), disk.took.Seconds())
	return nil
}

// rollup compares a query over raw rows with one over the states that a materialized view would keep.
func (r *rig) rollup(ctx context.Context, rep *report) error {
	systems := r.warm()[:2]
	for _, s := range systems {
		if err := s.exec(ctx, "CREATE OR REPLACE TABLE hourly (hour DateTime, visitors AggregateFunction(uniqCombined(12), UInt64)) ENGINE = AggregatingMergeTree ORDER BY hour",
			"INSERT INTO hourly SELECT toStartOfHour(event_time) AS hour, uniqCombinedState(12)(visitor_id) FROM "+r.table+" GROUP BY hour"); err != nil {
			return err
		}
	}
	raw := "SELECT toStartOfHour(event_time) AS hour, uniqCombined(12)(visitor_id) FROM " + r.table + " GROUP BY hour ORDER BY hour"
	rolled := "SELECT hour, uniqCombinedMerge(12)(visitors) FROM hourly GROUP BY hour ORDER BY hour"
	want, _, err := r.ours.query(ctx, raw)
	got, _, failure := r.ours.query(ctx, rolled)
	if err := errors.Join(err, failure, compareAnswers(got, want)); err != nil {
		return err
	}
	t, err := measure(ctx, systems, []query{{"raw", raw}, {"rolled", rolled}}, 3*r.runs)
	if err != nil {
		return err
	}
	rep.add("Unique visitors per hour, from a rollup", ratio(t[0].medians[0], t[1].medians[0]), "times as fast as from raw rows", atLeast(10),
		"%s ms against %s ms; a local rollup takes %s ms", milliseconds(t[1].medians[0]), milliseconds(t[0].medians[0]), milliseconds(t[1].medians[1]))
	return nil
}
