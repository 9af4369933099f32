package alter

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// CommitViews commits steps that may create, change or drop materialized views. The Iceberg tables that those follow get a new
// schema version in the same edit, under which no batch that was begun for the old views can commit.
func CommitViews(ctx context.Context, client *meta.Client, head *meta.Head, steps ...*storev1.Op) error {
	for _, id := range followedTables(head, steps) {
		latest, err := client.Current(ctx) // A busy follower has committed since the statement began.
		if err != nil {
			return err
		}
		if latest.ByID(id) == nil {
			return scope.ErrRace
		}
		steps = slices.Insert(steps, 0, model.AlterStep(latest.ByID(id).Def))
	}
	return client.Commit(ctx, head, steps...)
}

// followedTables returns the ids of the Iceberg tables whose materialized views the steps create, change or drop.
func followedTables(head *meta.Head, steps []*storev1.Op) []string {
	var ids []string
	for _, step := range steps {
		views := []*storev1.Table{step.GetCreateTable(), step.GetAlterTable().GetTable()}
		if old := head.ByID(cmp.Or(step.GetDropTable().GetTableId(), step.GetAlterTable().GetTable().GetId())); old != nil {
			views = append(views, old.Def)
		}
		for _, view := range views {
			if source := icebergSource(head, view); source != nil && !slices.Contains(ids, source.Def.Id) {
				ids = append(ids, source.Def.Id)
			}
		}
	}
	return ids
}

// icebergSource returns the Iceberg table that a materialized view follows. It returns nil for any other definition, and for nil.
func icebergSource(head *meta.Head, view *storev1.Table) *meta.Table {
	from := view.GetView().GetSource()
	if t := head.Table(from.GetDatabase(), from.GetName()); t != nil && model.KindOf(t.Def) == model.IcebergTable {
		return t
	}
	return nil
}
