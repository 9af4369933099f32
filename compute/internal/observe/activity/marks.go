package activity

import (
	"cmp"
	"slices"
	"sort"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Kind names a statement's kind as ClickHouse's query log does.
func Kind(sql string) string {
	first := sqltext.NewLexer(sql).Next()
	switch {
	case first.Is("WITH") && !sqltext.IsRead([]byte(sql)):
		return "Insert"
	case first.Is("WITH", "FROM", "("):
		return "Select"
	case first.Is("DESC"):
		return "Describe"
	case first.Is("KILL"):
		return "KillQuery"
	case first.Kind != sqltext.Word:
		return ""
	}
	return strings.ToUpper(first.Text[:1]) + strings.ToLower(first.Text[1:])
}

// AddScans replaces each ended statement with a copy that has the sum of its scans. An id may be used again, so
// a scan must also have begun during the statement.
func AddScans(list []*clusterv1.Query, scans []*clusterv1.Scan) {
	byID := map[string][]*clusterv1.Scan{}
	for _, s := range scans {
		byID[s.QueryId] = append(byID[s.QueryId], s)
	}
	for _, same := range byID {
		slices.SortFunc(same, func(a, b *clusterv1.Scan) int { return cmp.Compare(a.StartedUnixMicros, b.StartedUnixMicros) })
	}
	for i, q := range list {
		same := byID[q.Id]
		from := func(micros int64) int {
			return sort.Search(len(same), func(i int) bool { return same[i].StartedUnixMicros >= micros })
		}
		if own := same[from(q.StartedUnixMicros):from(q.StartedUnixMicros+q.ElapsedMicros+1)]; q.Ended && len(own) > 0 {
			list[i] = withScans(q, own)
		}
	}
}

func withScans(q *clusterv1.Query, scans []*clusterv1.Scan) *clusterv1.Query {
	sum := &clusterv1.Scan{}
	for _, s := range scans {
		sum.ReadRows, sum.ReadBytes = max(sum.ReadRows, s.ReadRows), max(sum.ReadBytes, s.ReadBytes)
		sum.Parts, sum.TotalParts, sum.Marks = sum.Parts+s.Parts, sum.TotalParts+s.TotalParts, sum.Marks+s.Marks
		sum.KeySearches += s.KeySearches
	}
	q = proto.CloneOf(q)
	// The door hears only of what was read before the result began.
	q.Scan, q.ReadRows, q.ReadBytes = sum, max(q.ReadRows, sum.ReadRows), max(q.ReadBytes, sum.ReadBytes)
	return q
}

// FullScan reports whether a statement read its largest table without the help of its partition or sorting key, and
// nothing else, such as a LIMIT or a skip index, spared it any rows. The engine counts over all of a query's tables.
func FullScan(q *clusterv1.Query) bool {
	s := q.GetScan()
	switch {
	case s.GetKeySearches() >= s.GetParts():
		return false
	case s.KeySearches == 0 && s.Parts < s.TotalParts:
		return false
	case s.KeySearches == 0 && q.ErrorCode != 0: // It would have read them all.
		return true
	}
	return s.ReadRows >= q.LargestTableRows
}
