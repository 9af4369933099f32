package exec

import (
	"cmp"
	"context"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command/systables"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// builtin is what the engine comes with.
type builtin struct {
	functions resolve.Functions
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
	r.builtin = builtin{settings: map[string]string{}, aliases: map[string]string{}}
	if err := r.readFunctions(ctx); err != nil {
		return err
	}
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
			View: &storev1.View{Query: view.Query, Database: resolve.SystemDatabase},
		}})
	}
	return err
}

// readFunctions asks the engine for its functions. An alias gets the name and the category of what it stands for.
func (r *Runner) readFunctions(ctx context.Context) error {
	rows, err := engine.Select[struct {
		Name        string `ch:"name"`
		Proper      string `ch:"proper"`
		Category    string `ch:"categories"`
		Aggregate   bool   `ch:"aggregate"`
		Volatile    bool   `ch:"volatile"`
		HigherOrder bool   `ch:"takes_lambda"`
	}](ctx, r.Engine, `SELECT name, if(alias_to = '', name, alias_to) AS proper, categories, toBool(is_aggregate) AS aggregate,
		toBool(NOT is_aggregate AND NOT ifNull(deterministic, 0)) AS volatile, toBool(ifNull(higher_order, 0)) AS takes_lambda
		FROM system.functions ORDER BY alias_to != ''`)
	if err != nil {
		return err
	}
	all := resolve.Functions{Builtin: map[string]resolve.Function{}, Volatile: map[string]bool{}}
	for _, row := range rows {
		name := strings.ToLower(row.Name)
		f, isAlias := all.Builtin[strings.ToLower(row.Proper)]
		if !isAlias {
			f = resolve.Function{Name: row.Proper, Category: row.Category, Aggregate: row.Aggregate, HigherOrder: row.HigherOrder}
		}
		all.Builtin[name] = f
		if row.Volatile {
			all.Volatile[name] = true
		}
	}
	r.builtin.functions = all
	r.functions.all.Store(&all)
	return nil
}

// Catalog returns all the names that statements can use at a version.
func (r *Runner) Catalog(head *meta.Head) resolve.Catalog {
	return resolve.CatalogAt(head, r.builtin.views)
}

// Setting returns the value that a setting has unless it is set, and whether the engine knows it.
func (r *Runner) Setting(name string) (value string, known bool) {
	value, known = r.builtin.settings[name]
	return value, known
}

// SettingName returns a setting's proper name.
func (r *Runner) SettingName(name string) string { return cmp.Or(r.builtin.aliases[name], name) }

// Views returns the engine's own views, such as those of information_schema.
func (r *Runner) Views() []*meta.Table { return r.builtin.views }
