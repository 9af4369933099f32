package exec

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// readLakes chooses the state of each Iceberg table that a query reads. zone is the engine's time zone.
func readLakes(ctx context.Context, q *resolve.Query, zone string) (map[*resolve.Lake]*clusterv1.LakeReading, error) {
	tables := q.Lakes()
	if len(tables) == 0 {
		return nil, nil
	}
	return lakes.Read(ctx, tables, isUTC(zone) && !leavesUTC(q))
}

func isUTC(zone string) bool {
	return slices.Contains([]string{"", "UTC", "Etc/UTC", "UCT", "Etc/UCT", "Universal", "Zulu", "GMT"}, zone)
}

// leavesUTC reports whether a query, or one inside it, sets another time zone.
func leavesUTC(q *resolve.Query) bool {
	const name = "session_timezone"
	return !isUTC(q.Params.Get(name)) ||
		slices.ContainsFunc(q.Clauses(), func(s parse.Setting) bool { return s.Name == name && !isUTC(s.Value) }) ||
		slices.ContainsFunc(q.Feeds, leavesUTC) ||
		slices.ContainsFunc(q.Sources, func(s resolve.Source) bool { return s.Inner != nil && leavesUTC(s.Inner) })
}
