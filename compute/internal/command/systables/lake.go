package systables

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/model"
)

const lakeTableColumns = "database String, table String, url String, state String, node String, snapshot_id Nullable(Int64), " +
	"millis Nullable(Int64) EPHEMERAL, advanced_at Nullable(DateTime64(3)) DEFAULT fromUnixTimestamp64Milli(millis), error String"

func lakeTables(_ context.Context, r request, add func(...any)) error {
	for _, t := range r.tables(auth.RouteStatistics) {
		def := t.Def
		if model.KindOf(def) != model.IcebergTable {
			continue
		}
		f, state, node := def.Lake.Following, "following", ""
		switch {
		case f.GetStopped():
			state = "stopped"
		case len(r.Head.ViewsOf(def)) == 0:
			state = "no_views"
		case f.GetError() != "":
			state = "failing"
			fallthrough
		default:
			node = jobs.Owner(r.Meta.Placement.Get(), def.Id)
		}
		var snapshot, millis any
		if f != nil && f.SnapshotId != nil {
			snapshot, millis = f.SnapshotId, f.UnixMillis
		}
		add(def.Database, def.Name, def.Lake.Settings[resolve.LakeURL], state, node, snapshot, millis, f.GetError())
	}
	return nil
}
