package compute

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// An engine that is over its memory limit refuses every query, even one that would free memory or tell what has it. So what its
// running statements take is measured while it still answers, and the only cures are that they end or that it is replaced.
const (
	probeEvery, probeTimeout = time.Second, 10 * time.Second
	// failedProbes in a row make a node say that it is not ready.
	failedProbes = 3
	// An engine is replaced once it has failed for so long: with nothing running, for lack of memory that no running statement
	// was seen to have, or in another way while it is busy.
	idlePatience, memoryPatience, busyPatience = 10 * time.Second, time.Minute, 5 * time.Minute
)

var errProbeTimeout = errors.New("no answer within " + probeTimeout.String())

// probe is the outcome of a trivial query that has failed, and what the node was doing.
type probe struct {
	err error
	// busy says that the node has work under way in the engine. large says that a statement which still runs had much of the
	// engine's memory when that was last measured.
	busy, large bool
}

// failure follows an engine's failed probes. Its zero value is that of an engine that passed the last one.
type failure struct {
	probes int
	// unexplained is since when no large statement has accounted for a failure, and starved since when, besides, each failure
	// was for lack of memory. idle is since when nothing has run.
	unexplained, starved, idle time.Time
}

// after returns the failure with one more probe, and whether the engine should be replaced.
func (f failure) after(p probe, now time.Time) (next failure, replace bool) {
	outOfMemory := cherr.Has(p.err, cherr.MemoryLimitExceeded)
	if f.probes == 0 || !outOfMemory || p.large {
		f.starved = now
	}
	if f.probes == 0 || outOfMemory && p.large {
		f.unexplained = now
	}
	if f.probes == 0 || p.busy || p.large {
		f.idle = now
	}
	f.probes++
	overdue := now.Sub(f.idle) >= idlePatience || now.Sub(f.starved) >= memoryPatience || now.Sub(f.unexplained) >= busyPatience
	return f, f.probes >= failedProbes && overdue
}

// checkHealth probes the engine until the backend ends. While the engine fails, the node takes no work.
// If the engine does not recover, it ends the backend.
func (n *node) checkHealth(b *backend) {
	e := b.engine
	var f failure
	var memory map[string]uint64
	for watched.Receive(b.alive, time.After(probeEvery)) {
		busy := n.activity.Running() > 0 || b.snapshots.InUse() || len(b.rewriter.Running()) > 0
		ctx, cancel := context.WithTimeoutCause(b.alive, probeTimeout, errProbeTimeout)
		err := e.Run(ctx, engine.Request{SQL: "SELECT 1", Params: url.Values{"database": {engine.EmptyDatabase}, "log_queries": {"0"}}})
		if err == nil && busy {
			if measured, err := e.MemoryByQuery(ctx); err == nil {
				memory = measured
			}
		}
		cancel()
		if err == nil || cherr.Has(err, cherr.TooManyQueries) { // The second is a limit that an operator has set.
			f = failure{}
			if b.failing.Swap(false) {
				n.log.Info("the engine runs queries again")
			}
			continue
		}
		var replace bool
		f, replace = f.after(probe{err: err, busy: busy, large: n.stillHeld(memory) > uint64(e.MemoryBytes()/8)}, time.Now())
		if replace {
			b.end(fmt.Errorf("the engine cannot run a trivial query: %w", err))
		} else if f.probes >= failedProbes && !b.failing.Swap(true) {
			n.log.Warn("not ready, since the engine cannot run a trivial query", "error", err)
		}
	}
}

// stillHeld sums the memory of those statements, by id, that are still running.
func (n *node) stillHeld(memory map[string]uint64) (bytes uint64) {
	for _, q := range n.activity.List(&clusterv1.QueriesRequest{}) {
		bytes += memory[q.Id]
	}
	return bytes
}
