package doctor

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	// namedQueries is how many of the most expensive shapes are reported.
	namedQueries = 5
	// costlyScans is the time at which full scans count as expensive together, though none is slow.
	costlyScans  = time.Minute
	excerptRunes = 200
)

// shape is the runs of queries that differ only in their literals.
type shape struct {
	runs, slow, outOfMemory int
	time, scanTime          time.Duration
	longest                 *clusterv1.Query
}

func queries(f Facts) (found []Finding) {
	shapes := map[string]*shape{}
	for _, q := range f.Queries {
		recent := q.Ended && q.StartedUnixMicros+q.ElapsedMicros >= f.Now.Add(-Window).UnixMicro()
		if !recent || q.LargestTableRows == 0 || activity.Kind(q.Text) != "Select" {
			continue
		}
		key := strings.Join(q.Tables, ",") + " " + withoutLiterals(q.Text)
		shapes[key] = cmp.Or(shapes[key], &shape{longest: q})
		shapes[key].add(q)
	}
	list := slices.DeleteFunc(slices.Collect(maps.Values(shapes)), func(s *shape) bool {
		return s.slow+s.outOfMemory == 0 && s.scanTime < costlyScans
	})
	slices.SortFunc(list, func(a, b *shape) int {
		return cmp.Or(cmp.Compare(b.time, a.time), cmp.Compare(a.longest.Id, b.longest.Id))
	})
	for _, s := range list[:min(len(list), namedQueries)] {
		found = append(found, s.finding(largestOf(f.Tables, s.longest.Tables)))
	}
	return found
}

func (s *shape) add(q *clusterv1.Query) {
	took := time.Duration(q.ElapsedMicros) * time.Microsecond
	s.runs++
	s.time += took
	if q.ElapsedMicros > s.longest.ElapsedMicros {
		s.longest = q
	}
	if q.Slow {
		s.slow++
	}
	if cherr.Code(q.ErrorCode) == cherr.MemoryLimitExceeded {
		s.outOfMemory++
	}
	if activity.FullScan(q) {
		s.scanTime += took
	}
}

// finding explains a shape whose largest table is t, which has no name if the user may not see it.
func (s *shape) finding(t Table) Finding {
	q := s.longest
	problem := fmt.Sprintf("%s took %v in %s. The longest, %s by %s, read %s (%s) in %v.",
		excerpt(q.Text), s.time.Round(time.Millisecond), plural(s.runs, "run"),
		excerpt(q.Id), q.User, plural(q.ReadRows, "row"), humanize.IBytes(q.ReadBytes),
		(time.Duration(q.ElapsedMicros) * time.Microsecond).Round(time.Millisecond))
	cause, advice := "slow", "Read fewer columns or rows, or keep its result up to date in a materialized view. "+
		"EXPLAIN shows whether it is spread over the nodes."
	switch {
	case s.outOfMemory > 0:
		cause, problem = "memory", problem+fmt.Sprintf(" Memory ran out in %s.", plural(s.outOfMemory, "run"))
		advice = "Group by fewer values, put the smaller table on the right of a join, or give the nodes or the user more memory."
	case s.scanTime > 0:
		cause, problem = "full_scan", problem+" It uses neither partition nor sorting key."
		advice = "Add a projection or a skip index for its conditions, or keep its result up to date in a materialized view."
		keys := slices.DeleteFunc([]string{t.SortingKey, t.PartitionKey}, func(k string) bool { return k == "" || k == "tuple()" })
		if len(keys) > 0 {
			advice = fmt.Sprintf("Filter %s on %s. Or else a%s", t, strings.Join(keys, " or "), advice[1:])
		}
	}
	return t.warning("queries", cause, s.time.Seconds(), problem, advice)
}

func largestOf(tables []Table, names []string) (largest Table) {
	var most uint64
	for _, t := range tables {
		var size uint64
		for _, bytes := range t.BucketBytes {
			size += bytes
		}
		if size > most && slices.Contains(names, t.String()) {
			largest, most = t, size
		}
	}
	return largest
}

// withoutLiterals puts one mark in the place of each literal, or list of them.
func withoutLiterals(sql string) string {
	var words []string
	for _, t := range sqltext.Lex(sql) {
		switch n := len(words); {
		case t.Kind != sqltext.Number && t.Kind != sqltext.String:
			words = append(words, t.Text)
		case n >= 2 && words[n-2] == "?" && words[n-1] == ",":
			words = words[:n-1]
		default:
			words = append(words, "?")
		}
	}
	return strings.Join(words, " ")
}

// excerpt returns the start of a text, on one line.
func excerpt(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > excerptRunes {
		return string(runes[:excerptRunes]) + "…"
	}
	return string(runes)
}
