package doctor

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// A cache is too small if it misses more than missShare of what is read, and those misses would fill it
	// turnovers times. Filling it once is only a cold start.
	missShare = 0.2
	turnovers = 2
	// busyShare is how much of its processors a group should use in its busiest minute.
	busyShare = 0.7
	// settled is how long a group must have been watched before it is told to shrink.
	settled = 10 * time.Minute
)

func cache(g Group) []Finding {
	type use struct{ hit, missed, limit uint64 }
	byNode := map[string]use{}
	for _, s := range g.Samples {
		u := byNode[s.Node]
		u.hit += s.Counts.GetCacheHitBytes()
		u.missed += s.Counts.GetCacheMissBytes()
		u.limit = max(u.limit, s.Levels.GetCacheLimitBytes())
		byNode[s.Node] = u
	}
	var sum use
	short := 0
	for _, u := range byNode {
		if u.limit > 0 && u.missed >= turnovers*u.limit && float64(u.missed) > missShare*float64(u.hit+u.missed) {
			short, sum = short+1, use{sum.hit + u.hit, sum.missed + u.missed, sum.limit + u.limit}
		}
	}
	if short == 0 {
		return nil
	}
	share := float64(sum.missed) / float64(sum.hit+sum.missed)
	return []Finding{{
		Severity: Warning, Check: "cache", Cause: "too_small", Group: g.Name, Value: share,
		Problem: fmt.Sprintf("On %d of %s, %s of the column data that queries read came from S3: %s, through caches of %s.",
			short, plural(len(byNode), "node"), percent(share), humanize.IBytes(sum.missed), humanize.IBytes(sum.limit)),
		Advice: "Raise --cache-bytes, or add nodes, each of which brings a cache. " +
			"If one large scan did this, run such queries in a compute group of their own.",
	}}
}

// minute is a group's load, as the mean over a minute.
type minute struct{ cores, running, queued, refused float64 }

// load is what a group has been asked for.
type load struct {
	minutes      []minute
	coresPerNode float64
	watched      time.Duration
}

func loadOf(g Group, now time.Time) load {
	l := load{minutes: make([]minute, Window/time.Minute)}
	cores, sum := map[string]uint64{}, 0.0
	for _, s := range g.Samples {
		age, length := max(0, now.Sub(time.UnixMilli(s.UnixMillis))), time.Duration(s.Millis)*time.Millisecond
		if age >= Window {
			continue
		}
		m := &l.minutes[age/time.Minute]
		m.cores += float64(s.Counts.GetCpuMicroseconds()) / float64(max(time.Minute, length).Microseconds())
		m.running += float64(s.Levels.GetRunningStatements()) * length.Minutes()
		m.queued += float64(s.Levels.GetQueuedStatements()) * length.Minutes()
		m.refused += float64(s.Counts.GetRefusedStatements())
		cores[s.Node], l.watched = s.Levels.GetCores(), max(l.watched, min(Window, age+length))
	}
	for _, n := range cores {
		sum += float64(n)
	}
	l.coresPerNode = sum / float64(max(1, len(cores)))
	return l
}

// nodes says how many nodes a group's busiest minute called for. It never advises fewer while their caches are too small.
func nodes(g Group, now time.Time, cacheShort bool) []Finding {
	l, have := loadOf(g, now), len(g.Nodes)
	if l.coresPerNode == 0 || have == 0 {
		return nil
	}
	busiest := slices.MaxFunc(l.minutes, func(a, b minute) int { return cmp.Compare(a.cores, b.cores) })
	longest := slices.MaxFunc(l.minutes, func(a, b minute) int { return cmp.Compare(a.queued, b.queued) })
	want := max(1, int(math.Ceil(busiest.cores/(busyShare*l.coresPerNode))))
	f := Finding{Severity: Note, Check: "nodes", Cause: "enough", Group: g.Name}
	evidence := fmt.Sprintf("its busiest minute used %.1f of %.0f cores", busiest.cores, l.coresPerNode*float64(have))
	if want > have {
		f.Cause = "cpu"
	}
	// A queue says that there is more to do, but not how much: those who wait send nothing more. Hence at most double.
	forQueue := min(2*have, int(math.Ceil(float64(have)*(1+longest.queued/max(1, longest.running)))))
	if longest.queued >= 1 && forQueue > want {
		want, f.Cause = forQueue, "queue"
		evidence = fmt.Sprintf("for a minute, %.0f statements were waiting behind %.0f that ran", longest.queued, longest.running)
	}
	strained := cacheShort || slices.ContainsFunc(l.minutes, func(m minute) bool { return m.queued > 0 || m.refused > 0 })
	if want < have && (strained || l.watched < settled) {
		want = have
	}
	scale := fmt.Sprintf("Run `tidehouse scale --group %s %d`, or let the autoscaler reach that.", g.Name, want)
	switch {
	case want > have:
		f.Severity, f.Advice = Warning, scale
	case want < have:
		f.Cause, f.Advice = "idle", scale+" Fewer nodes also cache less."
	}
	f.Value = float64(want)
	f.Problem = fmt.Sprintf("Group %s has %s, and its load over the last %v calls for %d: %s.", g.Name, plural(have, "node"),
		l.watched.Round(time.Second), want, evidence)
	return []Finding{f}
}
