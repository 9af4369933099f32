package model

import clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"

// AllFrom returns the needs of work that may use anything from a version on.
func AllFrom(version uint64) *clusterv1.Needs {
	return &clusterv1.Needs{AllFrom: version, TicketsFrom: version}
}

// AddNeeds widens sum by more.
func AddNeeds(sum, more *clusterv1.Needs) {
	sum.AllFrom, sum.TicketsFrom = min(sum.AllFrom, more.GetAllFrom()), min(sum.TicketsFrom, more.GetTicketsFrom())
	sum.Kept = append(sum.Kept, more.GetKept()...)
}

// Oldest returns the lowest version that is needed in any way. Format 1 keeps everything from there on.
func Oldest(n *clusterv1.Needs) uint64 {
	oldest := min(n.AllFrom, n.TicketsFrom)
	for _, k := range n.Kept {
		oldest = min(oldest, k.First)
	}
	return oldest
}
