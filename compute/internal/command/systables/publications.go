package systables

import (
	"context"
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
)

const publicationColumns = "name String, database String, table String, url String, user String, state String, node String, " +
	"up_to_date UInt8, version UInt64, snapshot_id Nullable(Int64), millis Nullable(Int64) EPHEMERAL, " +
	"published_at Nullable(DateTime64(3)) DEFAULT fromUnixTimestamp64Milli(millis), rows UInt64, files UInt64, bytes UInt64, " +
	"error String"

func publications(_ context.Context, r request, add func(...any)) error {
	all := r.Head.Records.Publications
	for _, name := range slices.Sorted(maps.Keys(all)) {
		def := all[name]
		if r.Caller.AuthorizeName(auth.RouteStatistics, def.Source.GetDatabase(), def.Source.GetName()) != nil {
			continue
		}
		p, state, upToDate := def.Published, "publishing", 1
		if def.Stopped {
			state = "stopped"
		} else if def.Error != "" {
			state = "failing"
		}
		if publish.Behind(r.Head, def) {
			upToDate = 0
		}
		var snapshot, millis any
		if p != nil {
			snapshot, millis = p.SnapshotId, p.UnixMillis
		}
		add(name, def.Source.GetDatabase(), def.Source.GetName(), def.Settings[resolve.LakeURL], def.User, state,
			publish.Node(r.Meta.Placement.Get(), def), upToDate,
			p.GetVersion(), snapshot, millis, p.GetRows(), p.GetFiles(), p.GetBytes(), def.Error)
	}
	return nil
}
