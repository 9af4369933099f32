// Package doctor judges a cluster's recent past: it names what is wrong, and what to do about it. It does no I/O.
package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Window is how far back the doctor looks.
const Window = 15 * time.Minute

// Facts are what one user may see of a cluster.
type Facts struct {
	Now time.Time
	// SplitMinBytes is the size from which a table is scanned on several nodes.
	SplitMinBytes uint64
	Groups        []Group
	Tables        []Table
	// Queries may be of any age.
	Queries []*clusterv1.Query
}

// Group is a compute group's ready nodes.
type Group struct {
	Name  string
	Nodes []string
	// Owners has the node of each bucket, by the number of buckets.
	Owners map[int][]string
	// Samples are those of the Window, each node's oldest first.
	Samples []*clusterv1.Sample
}

// Table is a table with parts, or one that reads Kafka.
type Table struct {
	Database, Name           string
	SortingKey, PartitionKey string
	// BucketKey is empty if parts are dealt to buckets.
	BucketKey   string
	BucketBytes []uint64

	// Crowding is the most parts in one partition and bucket. It need only be right from CrowdedAt on.
	Crowding uint64
	// DelayAt is the crowding at which inserts are delayed.
	DelayAt       uint64
	MergesStopped bool

	// Partitions are the states of a Kafka table's consumers, and Events what they have done.
	Partitions, Events []*clusterv1.Consumption
	ConsumersStopped   bool
}

// Severity says whether a finding calls for action.
type Severity string

// The severities.
const (
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is something that an operator should know.
type Finding struct {
	Severity Severity
	// Check names the test that found it, and Cause the reason, in words for programs.
	Check, Cause string
	// Group, Database and Table say what it is about, as far as they apply.
	Group, Database, Table string
	// Value is the figure that the check turns on.
	Value           float64
	Problem, Advice string
}

// Examine returns the findings, warnings first.
func Examine(f Facts) (found []Finding) {
	for _, t := range f.Tables {
		for _, g := range f.Groups {
			found = append(found, skew(t, g, f.SplitMinBytes)...)
		}
		found = slices.Concat(found, merges(t), consumers(t, f.Now))
	}
	for _, g := range f.Groups {
		small := cache(g)
		found = slices.Concat(found, small, nodes(g, f.Now, len(small) > 0))
	}
	found = append(found, queries(f)...)
	slices.SortStableFunc(found, func(a, b Finding) int { return cmp.Compare(b.Severity, a.Severity) })
	return found
}

func (t Table) warning(check, cause string, value float64, problem, advice string) Finding {
	return Finding{
		Severity: Warning, Check: check, Cause: cause, Database: t.Database, Table: t.Name, Value: value, Problem: problem, Advice: advice,
	}
}

// String is the table's name for a sentence, and sql that for a statement.
func (t Table) String() string { return t.Database + "." + t.Name }
func (t Table) sql() string    { return sqltext.Name(t.Database, t.Name) }

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func plural[N int | uint64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
