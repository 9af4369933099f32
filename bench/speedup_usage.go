package main

import (
	"context"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// usage is what one statement took.
type usage struct {
	// busiest and total are processor time: that of the node that used the most, and that of all.
	busiest, total time.Duration
	clock          time.Duration
	// nodes is how many took part, or 0 if the reply does not say.
	nodes int
}

// usageBetween returns the processor time between two readings of each node's.
func usageBetween(start, end []time.Duration) usage {
	var u usage
	for i := range start {
		u.busiest = max(u.busiest, end[i]-start[i])
		u.total += end[i] - start[i]
	}
	return u
}

// medianUsage takes the median of each time, and the fewest nodes. It needs at least one run.
func medianUsage(runs []usage) usage {
	var busiest, total, clock []time.Duration
	nodes := runs[0].nodes
	for _, u := range runs {
		busiest, total, clock = append(busiest, u.busiest), append(total, u.total), append(clock, u.clock)
		nodes = min(nodes, u.nodes)
	}
	return usage{median(busiest), median(total), median(clock), nodes}
}

// A node is quiet once it uses less than quietUse of processor time within quietSpell.
const (
	quietSpell    = 20 * time.Millisecond
	quietUse      = 2 * time.Millisecond
	quietPatience = 2 * time.Second
)

// quietTimes reads each node's processor time once all are quiet, or after quietPatience. What nodes do after a statement's
// answer, such as dropping its temporary tables, thus counts for that statement.
func quietTimes(ctx context.Context, nodes []int) ([]time.Duration, error) {
	deadline := time.Now().Add(quietPatience)
	var previous []time.Duration
	for {
		current := make([]time.Duration, len(nodes))
		for i, pid := range nodes {
			var err error
			if current[i], err = testcluster.CPUTime(ctx, pid); err != nil {
				return nil, err
			}
		}
		if previous != nil && usageBetween(previous, current).busiest < quietUse || time.Now().After(deadline) {
			return current, nil
		}
		previous = current
		time.Sleep(quietSpell)
	}
}
