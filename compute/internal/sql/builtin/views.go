// Package builtin reads the views that the engine comes with, so that statements can name them like those of the catalog.
package builtin

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Views returns the views of the information schema, for a resolve.Resolver. They never change while an engine runs.
func Views(ctx context.Context, e *engine.Engine) ([]*meta.Table, error) {
	rows, err := engine.Select[struct {
		Database string `ch:"database"`
		Name     string `ch:"name"`
		Create   string `ch:"create_table_query"`
	}](ctx, e, "SELECT database, name, create_table_query FROM system.tables "+
		"WHERE database IN ('information_schema', 'INFORMATION_SCHEMA') ORDER BY database, name")
	if err != nil {
		return nil, err
	}
	var views []*meta.Table
	for _, row := range rows {
		cur := sqltext.NewCursor(row.Create)
		cur.Pos = cur.Find(0, cur.Len(), "(")
		view, err := schema.ReadView(cur, row.Database)
		if err != nil {
			return nil, err
		}
		views = append(views, &meta.Table{Def: &storev1.Table{
			Database: row.Database, Name: row.Name, Schema: schema.StandIn(view.Columns, "View"), Columns: schema.PlainColumns(view.Columns),
			View: &storev1.View{Query: view.Query, Database: model.SystemDatabase},
		}})
	}
	return views, nil
}
