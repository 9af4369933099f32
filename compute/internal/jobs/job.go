// Package jobs supervises a node's background work. A job has a definition in the catalog and an owner chosen by placement.
// Each kind of job is a package below this folder, which says which jobs a node should run and does one pass of one.
// The supervisor starts and stops them, keeps their timers, and runs a pass again after it has failed.
//
// Ownership never matters for safety. Two nodes may run one job for a while, so every commit must be one that the catalog
// refuses once another has done the same work. A job that reads a source gets that by moving a cursor in the edit that adds its rows.
package jobs

import (
	"context"
	"hash/crc32"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// State is all that decides which jobs a node runs.
type State struct {
	Head      *meta.Head
	Placement *storev1.Placement
	// Node is the id of the node that asks.
	Node string
}

// Kind is one sort of background work.
type Kind struct {
	// Wanted returns the jobs that the node should be running. It does no I/O and changes nothing.
	// A job that is already running under the same ID and Revision carries on, and the new value is dropped unused.
	Wanted func(State) []Job
	// EveryVersion has Wanted called for each version of the catalog, as a kind needs that looks at tables' parts or mutations.
	// Otherwise it is called only when the placement, a definition or a record has changed.
	EveryVersion bool
	// FirstRetry is the pause after a job's first failure. It doubles with each further one in a row, up to LongestRetry.
	FirstRetry, LongestRetry time.Duration
}

// Job is one piece of background work. Its functions are called by one goroutine, so they may share state without a lock.
type Job struct {
	// ID is unique within the kind. Two jobs with one ID never overlap on a node.
	ID string
	// Revision is a comparable value, or nil. When it changes, the job is stopped and the new one is started in its place.
	Revision any
	// Pass does the work that is due, and returns the least time to wait before the next pass. It returns soon after ctx ends.
	// A conflict with another commit is no failure: the pass is just run again.
	Pass func(ctx context.Context) (pause time.Duration, err error)
	// Failed, if set, stores the job's last error where users look for it.
	Failed func(ctx context.Context, f Failure)
	// Stopped, if set, is called once after the last pass, even if there was none.
	Stopped func()
}

// Failure is a pass that has failed.
type Failure struct {
	Err error
	// Count is how many passes have failed since the last that succeeded, including this one.
	Count int
	// Backoff is how long the job waits because of it.
	Backoff time.Duration
}

// Owner returns the node that runs the job with this id, for a kind whose jobs each run on one node. It is "" if none can.
func Owner(p *storev1.Placement, id string) string {
	workers := model.Workers(p)
	if len(workers) == 0 {
		return ""
	}
	return workers[Spread(id, len(workers))].Id
}

// Spread maps an id to a number below n. Nodes of different builds must agree on it, or some work would have no owner.
func Spread(id string, n int) int { return int(crc32.ChecksumIEEE([]byte(id)) % uint32(n)) }
