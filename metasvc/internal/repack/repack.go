// Package repack decides which packs to write anew without their dead parts. It does no I/O and reads no clock.
//
// A part is dead once no retained version has it. Unless it is known to hold only rows that live on in a merged part, it is
// taken to hold deleted ones, and its pack must go. So forgetting, as a new leader does, costs copying and leaks nothing.
package repack

import (
	"maps"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// settleFor is the least that a pack which only wastes space waits, since merges may yet take the rest of it.
	settleFor = 30 * time.Second
	// longestRest is the most that a pack which cannot be copied is left alone.
	longestRest = 24 * time.Hour
	// A round is one edit, and collection waits for it.
	roundParts, roundBytes = 4000, 1 << 30
)

// Job is a pack and those of its parts that are still needed, each once and in order.
type Job struct {
	Pack  string
	Parts []*storev1.Location
	// Count says that it is not known how many parts the pack has. Finding that out is the whole job.
	Count bool
}

// Moment is the time of a decision.
type Moment struct {
	Now time.Time
	// Grace is how long a pack with deleted rows waits, for more of it to die.
	Grace time.Duration
	// Soon is the horizon that retention will allow after another Grace.
	Soon uint64
}

// Planner remembers what it needs between decisions. It is not safe for concurrent use.
type Planner struct {
	merged  map[string]*merged // by pack
	waiting map[wait]time.Time // since when
	damaged map[string]damage
}

// NewPlanner returns one for a leader that begins at this version. A pack that has a dead part already does not wait again,
// or leaders that each last less than the wait would never repack it.
func NewPlanner(v *catalog.Version) *Planner {
	p := &Planner{merged: map[string]*merged{}, waiting: map[wait]time.Time{}, damaged: map[string]damage{}}
	for name, u := range usesOf(v, v.Number) {
		if u.dead() > 0 {
			p.waiting[wait{name, true}] = time.Time{}
		}
	}
	return p
}

// merged is those dead parts of a pack whose rows all live on, and the tables where they do.
type merged struct {
	offsets map[uint64]bool
	tables  map[string]bool
}

type wait struct {
	pack    string
	deleted bool // it holds deleted rows, and does not only waste space
}

// damage is a pack that could not be copied. It is forgotten once the pack loses a part, which may be the bad one.
type damage struct {
	parts        int
	since, until time.Time // the first failure, and the next try
}

// Collected takes note of the parts that one collection, between these versions, has let go of.
func (p *Planner) Collected(before, after *catalog.Version) {
	lostRows := map[string]bool{}
	for id, t := range before.Tables {
		gone := expired(t, after.Tables[id])
		if len(gone) == 0 {
			continue
		}
		lost := rowsLostInMerges(t)
		for _, part := range gone {
			// If a snapshot or running work has kept a part past the horizon, the deletion of its rows may have been collected before it.
			if part.RemovedBy != storev1.Cause_CAUSE_MERGE || lost[part.Removed] != 0 || part.Removed <= before.Horizon {
				lostRows[id] = true
				continue
			}
			m := p.merged[part.Location.Pack]
			if m == nil {
				m = &merged{map[uint64]bool{}, map[string]bool{}}
				p.merged[part.Location.Pack] = m
			}
			m.offsets[part.Location.Offset], m.tables[id] = true, true
		}
	}
	// The rows that a table has lost may have been in any part that was merged away before.
	maps.DeleteFunc(p.merged, func(_ string, m *merged) bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(m.tables)), func(id string) bool { return lostRows[id] })
	})
}

// Missed says that a collection may have happened of which Collected was not told.
func (p *Planner) Missed() { clear(p.merged) }

// Damaged says that a job has met a pack that is missing or corrupt. The fault may have been in one reply only, so the pack
// is left alone just as long as it has been failing.
func (p *Planner) Damaged(j Job, now time.Time) {
	d, known := p.damaged[j.Pack]
	if !known {
		d = damage{parts: len(j.Parts), since: now}
	}
	d.until = now.Add(min(now.Sub(d.since), longestRest))
	p.damaged[j.Pack] = d
}

// expired returns the parts of a table that its later state, which may be nil, no longer lists.
func expired(before, after *catalog.Table) (gone []*storev1.Part) {
	for i, b := range before.Buckets {
		var left []*storev1.Part
		if after != nil {
			if left = after.Buckets[i].Parts; after.Buckets[i].Revision == b.Revision {
				continue
			}
		}
		for _, part := range b.Parts { // Both are in the order of their ids.
			if len(left) > 0 && left[0].Id == part.Id {
				left = left[1:]
			} else {
				gone = append(gone, part)
			}
		}
	}
	return gone
}

// rowsLostInMerges returns, by version, how many rows its merges have replaced, collapsed or summed away.
func rowsLostInMerges(t *catalog.Table) map[uint64]int64 {
	lost := map[uint64]int64{}
	for _, b := range t.Buckets {
		for _, part := range b.Parts {
			if part.RemovedBy == storev1.Cause_CAUSE_MERGE {
				lost[part.Removed] += int64(part.Rows)
			}
			if part.AddedBy == storev1.Cause_CAUSE_MERGE {
				lost[part.Added] -= int64(part.Rows)
			}
		}
	}
	return lost
}

// use is what the retained versions need of a pack.
type use struct {
	parts []*storev1.Location
	bytes uint64
	// lasting says that it has a part of the present or of a snapshot, and lingering one that will not expire soon.
	lasting, lingering bool
}

// dead counts the pack's other parts. It is negative while the pack has not been counted.
func (u *use) dead() int { return int(u.parts[0].PackParts) - len(u.parts) }

func usesOf(v *catalog.Version, soon uint64) map[string]*use {
	type place struct {
		pack   string
		offset uint64
	}
	uses, seen := map[string]*use{}, map[place]bool{}
	expires, expiresSoon := v.Expires(v.Number), v.Expires(soon)
	for _, t := range v.Tables {
		for _, b := range t.Buckets {
			for _, part := range b.Parts {
				at := part.Location
				if at.PackParts == 1 {
					continue
				}
				u := uses[at.Pack]
				if u == nil {
					u = &use{}
					uses[at.Pack] = u
				}
				if !seen[place{at.Pack, at.Offset}] { // Clones share parts.
					seen[place{at.Pack, at.Offset}], u.parts, u.bytes = true, append(u.parts, at), u.bytes+max(part.Bytes, at.Length)
				}
				u.lasting, u.lingering = u.lasting || !expires(part), u.lingering || !expiresSoon(part)
			}
		}
	}
	return uses
}

// Choose returns the next round of jobs, and whether more are due. A pack that a job has written has no dead part, and so
// is not chosen again until one of its own dies.
func (p *Planner) Choose(v *catalog.Version, at Moment) (jobs []Job, more bool) {
	uses, waited := usesOf(v, at.Soon), p.waiting
	p.waiting = map[wait]time.Time{}
	maps.DeleteFunc(p.merged, func(name string, _ *merged) bool { return uses[name] == nil })
	maps.DeleteFunc(p.damaged, func(name string, d damage) bool { return uses[name] == nil || len(uses[name].parts) != d.parts })
	var parts, bytes uint64
	for name, u := range uses {
		uncounted := slices.ContainsFunc(u.parts, func(at *storev1.Location) bool { return at.PackParts == 0 })
		if !uncounted && !p.due(name, u, waited, at) || at.Now.Before(p.damaged[name].until) {
			continue
		}
		if parts >= roundParts || bytes >= roundBytes {
			more = true
			continue
		}
		if parts += uint64(len(u.parts)); !uncounted {
			bytes += u.bytes
		}
		jobs = append(jobs, Job{name, pack.Distinct(u.parts), uncounted})
	}
	return jobs, more
}

// due reports whether a pack is to be copied now, and notes since when it waits for that.
func (p *Planner) due(name string, u *use, waited map[wait]time.Time, at Moment) bool {
	if u.dead() <= 0 {
		return false
	}
	w, patience, diesInTime := wait{name, true}, at.Grace, !u.lingering
	if u.dead() == p.merged[name].deadBeside(u.parts) {
		if 2*u.bytes >= u.parts[0].PackBytes {
			return false
		}
		w, patience, diesInTime = wait{name, false}, max(at.Grace, settleFor), !u.lasting
	}
	since, known := waited[w]
	if !known {
		since = at.Now
	}
	p.waiting[w] = since
	return !diesInTime && at.Now.Sub(since) >= patience
}

// deadBeside counts the merged parts that are none of these, which a clone may still have. m may be nil.
func (m *merged) deadBeside(needed []*storev1.Location) int {
	if m == nil {
		return 0
	}
	n := len(m.offsets)
	for _, at := range needed {
		if m.offsets[at.Offset] {
			n--
		}
	}
	return n
}
