package query

import (
	"cmp"
	"context"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/systables"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// builtin is what the engine comes with.
type builtin struct {
	// volatile has its functions that are not deterministic, in lower case.
	volatile map[string]bool
	// settings has the value of each, for a user's statement that sets none.
	settings map[string]string
	// aliases has the proper name of each setting that is another name for one.
	aliases map[string]string
	views   []*meta.Table
	// columns has those of each of engine.SystemTables.
	columns map[string][]*storev1.Column
}

// Init asks the engine what it comes with. It comes before any other use.
func (r *Runner) Init(ctx context.Context) error {
	r.read, _ = lru.New[column, bool](rememberedColumns) // It fails only for a count below one.
	r.trusted, _ = lru.New[uint64, time.Time](rememberedShapes)
	r.builtin = builtin{volatile: map[string]bool{}, settings: map[string]string{}, aliases: map[string]string{}}
	volatile, err := engine.Select[string](ctx, r.Engine, "SELECT name FROM system.functions WHERE NOT is_aggregate AND NOT ifNull(deterministic, 0)")
	if err != nil {
		return err
	}
	for _, name := range volatile {
		r.builtin.volatile[strings.ToLower(name)] = true
	}
	r.functions.volatile.Store(&r.builtin.volatile)
	settings, err := engine.Ask[struct {
		Name     string `ch:"name"`
		Value    string `ch:"value"`
		AliasFor string `ch:"alias_for"`
	}](ctx, r.Engine, engine.Request{SQL: "SELECT name, value, alias_for FROM system.settings"})
	if err != nil {
		return err
	}
	for _, s := range settings {
		r.builtin.settings[s.Name], r.builtin.aliases[s.Name] = s.Value, s.AliasFor
	}
	if r.builtin.columns, err = systables.EngineColumns(ctx, r.Engine); err != nil {
		return err
	}
	rows, err := engine.Select[struct {
		Database string `ch:"database"`
		Name     string `ch:"name"`
		Create   string `ch:"create_table_query"`
	}](ctx, r.Engine, "SELECT database, name, create_table_query FROM system.tables "+
		"WHERE database IN ('information_schema', 'INFORMATION_SCHEMA') ORDER BY database, name")
	for _, row := range rows {
		cur := sqltext.NewCursor(row.Create)
		cur.Pos = cur.Find(0, cur.Len(), "(")
		view, err := schema.ReadView(cur, row.Database)
		if err != nil {
			return err
		}
		r.builtin.views = append(r.builtin.views, &meta.Table{Def: &storev1.Table{
			Database: row.Database, Name: row.Name, Schema: schema.StandIn(view.Columns, "View"), Columns: schema.PlainColumns(view.Columns),
			View: &storev1.View{Query: view.Query, Database: statement.SystemDatabase},
		}})
	}
	return err
}

// Catalog returns all the names that statements can use at a version.
func (r *Runner) Catalog(head *meta.Head) statement.Catalog {
	return statement.CatalogAt(head, r.builtin.views)
}

// Setting returns the value that a setting has unless it is set, and whether the engine knows it.
func (r *Runner) Setting(name string) (value string, known bool) {
	value, known = r.builtin.settings[name]
	return value, known
}

// SettingName returns a setting's proper name.
func (r *Runner) SettingName(name string) string { return cmp.Or(r.builtin.aliases[name], name) }
