// Package systables makes the tables of the system database that describe the cluster, from the catalog.
package systables

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Config is what the tables are made from.
type Config struct {
	// Node is this node's id.
	Node   string
	Engine *engine.Engine
	Meta   *meta.Client
	Peers  *peers.Cluster
	// Resolver binds the names in SQL to a version of the catalog.
	Resolver *resolve.Resolver
	// SplitMinBytes is the size from which a table is read in shares on several nodes.
	SplitMinBytes uint64
}

// Maker makes system tables in one engine. It is safe for concurrent use.
type Maker struct {
	Config
	// engineColumns has the columns of each system table that the engine serves itself.
	engineColumns map[string][]*storev1.Column
}

// New asks the engine about its own system tables, and returns a maker.
func New(ctx context.Context, cfg Config) (*Maker, error) {
	columns, err := engineColumns(ctx, cfg.Engine)
	if err != nil {
		return nil, err
	}
	return &Maker{Config: cfg, engineColumns: columns}, nil
}

// request is one query's view of the cluster: at which version it looks, and for whom.
type request struct {
	*Maker
	Head    *meta.Head
	Catalog resolve.Catalog
	Caller  auth.Principal
	// Settings are the statement's.
	Settings settings.Values
}

// tables returns those that the caller may read by a route.
func (r request) tables(route auth.Route) []*meta.Table {
	return slices.DeleteFunc(r.Catalog.Tables(), func(t *meta.Table) bool { return !r.has(route, t) })
}

// has reports whether the caller may read a table by a route. Of a temporary table, only the definition is listed.
func (r request) has(route auth.Route, t *meta.Table) bool {
	return t.Def.Database != model.DeadLetterDatabase && r.Caller.AuthorizeRead(r.Catalog.Base(), route, t.Def) == nil &&
		(route == auth.RouteDefinition || !model.IsTemporary(t.Def.Database))
}

// databaseOf returns a table's database as users see it, which for a temporary table is empty.
func databaseOf(t *meta.Table) string {
	if model.IsTemporary(t.Def.Database) {
		return ""
	}
	return t.Def.Database
}

// table is a system table. rows, if there can be any, calls add with the values of each, in the order of the
// columns that are not computed. DEFAULT and ALIAS compute one, and EPHEMERAL marks a value that only serves for that.
type table struct {
	columns string
	rows    func(ctx context.Context, r request, add func(values ...any)) error
}

// column is one entry of a table's columns. kind is DEFAULT, ALIAS, EPHEMERAL or empty.
type column struct{ name, typeName, kind, expression string }

// parse splits the text of the table's columns.
func (t table) parse() (list []column) {
	text := sqltext.Parse(t.columns)
	for at := 0; at < text.Len(); {
		end := text.Find(at, text.Len(), ",")
		kind := min(text.Find(at+1, end, "DEFAULT"), text.Find(at+1, end, "ALIAS"), text.Find(at+1, end, "EPHEMERAL"))
		list = append(list, column{
			name: text.At(at).Value(), typeName: text.Slice(at+1, kind),
			kind: text.Slice(kind, min(kind+1, end)), expression: text.Slice(kind+1, end),
		})
		at = end + 1
	}
	return list
}

// shown returns the columns that users see.
func (t table) shown() (list []*storev1.Column) {
	for _, col := range t.parse() {
		if col.kind == "ALIAS" {
			list = append(list, &storev1.Column{
				Name: col.name, Type: col.typeName, DefaultKind: col.kind, DefaultExpression: col.expression,
			})
		} else if col.kind != "EPHEMERAL" {
			list = append(list, &storev1.Column{Name: col.name, Type: col.typeName})
		}
	}
	return list
}

// engineColumns returns the columns of each system table that the engine serves itself.
func engineColumns(ctx context.Context, e *engine.Engine) (map[string][]*storev1.Column, error) {
	rows, err := engine.Select[struct {
		Table       string `ch:"table"`
		Name        string `ch:"name"`
		Type        string `ch:"type"`
		DefaultKind string `ch:"default_kind"`
		Default     string `ch:"default_expression"`
		Comment     string `ch:"comment"`
	}](ctx, e, "SELECT table, name, type, default_kind, default_expression, comment FROM system.columns WHERE database = 'system' "+
		"AND table IN ('"+strings.Join(engine.SystemTables, "', '")+"') ORDER BY table, position")
	all := map[string][]*storev1.Column{}
	for _, row := range rows {
		all[row.Table] = append(all[row.Table], &storev1.Column{
			Name: row.Name, Type: row.Type, DefaultKind: row.DefaultKind, DefaultExpression: row.Default, Comment: row.Comment,
		})
	}
	return all, err
}

// Create makes a database in the engine that has the tables in q.System, as q's user may see them at head. settings are those of the
// outermost statement. Unless there is an error, the caller calls drop.
func (m *Maker) Create(
	ctx context.Context, head *meta.Head, q *resolve.Query, settings settings.Values,
) (database string, drop func(), err error) {
	e, names := m.Engine, q.System
	r := request{Maker: m, Head: head, Catalog: m.Resolver.CatalogAt(head), Caller: q.Caller, Settings: settings}
	for _, name := range names {
		if !Has(name) {
			return "", nil, cherr.Unsupported("Table system.%s", name)
		}
	}
	if database, drop, err = e.NewScratch(ctx); err != nil {
		return "", nil, err
	}
	for _, name := range names {
		if name == "settings" {
			err = e.Exec(ctx, "CREATE VIEW "+sqltext.Name(database, name)+" SQL SECURITY INVOKER AS "+settingsQuery(r))
		} else {
			err = fill(ctx, e, r, sqltext.Name(database, name), tables()[name])
		}
		if err != nil {
			drop()
			return "", nil, err
		}
	}
	return database, drop, nil
}

// fill makes a system table under a name in the engine, and inserts its rows.
func fill(ctx context.Context, e *engine.Engine, r request, name string, t table) error {
	var declared, given, selected []string
	for _, col := range t.parse() {
		definition := col.name + " " + col.typeName
		switch col.kind {
		case "ALIAS":
			declared = append(declared, definition+" ALIAS "+col.expression)
		case "DEFAULT":
			declared = append(declared, definition)
			selected = append(selected, "CAST("+col.expression+" AS "+col.typeName+") AS "+col.name)
		case "EPHEMERAL":
			given = append(given, definition)
		default:
			declared = append(declared, definition)
			given = append(given, definition)
			selected = append(selected, col.name)
		}
	}
	if err := e.Exec(ctx, "CREATE TABLE "+name+" ("+strings.Join(declared, ", ")+") ENGINE = Memory"); err != nil || t.rows == nil {
		return err
	}
	data := bytes.NewBufferString("\n")
	encoder := json.NewEncoder(data)
	// Strings, numbers and booleans always encode.
	if err := t.rows(ctx, r, func(values ...any) { _ = encoder.Encode(values) }); err != nil {
		return err
	}
	input := "input(" + sqltext.Quote(strings.Join(given, ", ")) + ")"
	insert := "INSERT INTO " + name + " SELECT " + strings.Join(selected, ", ") + " FROM " + input
	return e.Run(ctx, engine.Request{SQL: insert + " FORMAT JSONCompactEachRow", Data: data})
}
