package merge

import (
	"maps"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// claims keeps a node's threads off each other's parts, and off those whose last task failed. Its zero value is ready for use.
type claims struct {
	mu sync.Mutex
	// until has the end of each part's quarantine, or the zero time while a task works on it.
	until map[partKey]time.Time
}

type partKey struct {
	table string
	id    uint64
}

// next chooses a table's next task among its unclaimed parts, and claims those that it takes. The caller calls release or fail.
func (c *claims) next(t *meta.Table, parts []*storev1.Part, maxBytes uint64, now time.Time) task {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.until == nil {
		c.until = map[partKey]time.Time{}
	}
	maps.DeleteFunc(c.until, func(_ partKey, until time.Time) bool { return !until.IsZero() && !until.After(now) })
	mutating := model.Reserved(t.State) // Parts up to this sequence belong to a pending mutation.
	next := policy{def: t.Def, now: now.Unix(), maxBytes: maxBytes, usable: func(p *storev1.Part) bool {
		_, claimed := c.until[partKey{t.Def.Id, p.Id}]
		return !claimed && p.MinSequence > mutating
	}}.choose(parts)
	for _, p := range next.parts() {
		c.until[partKey{t.Def.Id, p.Id}] = time.Time{}
	}
	return next
}

// release lets parts be chosen again.
func (c *claims) release(tableID string, parts []*storev1.Part) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range parts {
		delete(c.until, partKey{tableID, p.Id})
	}
}

// fail puts a task's parts in quarantine. If it ran out of memory, the first half of each run is released, since that may fit.
func (c *claims) fail(tableID string, failed task, outOfMemory bool, now time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, p := range failed.parts() {
		c.until[partKey{tableID, p.Id}] = now.Add(quarantine)
	}
	if !outOfMemory {
		return
	}
	for _, run := range failed.merges {
		for _, p := range run[:len(run)/2] {
			delete(c.until, partKey{tableID, p.Id})
		}
	}
}
