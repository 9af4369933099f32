// Package systables makes the tables of the system database that describe the cluster, from the catalog.
package systables

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/access"
	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/rules"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Cluster is what the tables are made from, and for whom.
type Cluster struct {
	Meta    *meta.Client
	Head    *meta.Head
	Catalog statement.Catalog
	Caller  statement.Caller
	Node    string
	Queries func(context.Context, *clusterv1.QueriesRequest) ([]*clusterv1.Query, error)
}

// tables returns those on which the caller has a privilege.
func (c Cluster) tables(p access.Privilege) []*meta.Table {
	return slices.DeleteFunc(c.Catalog.Tables(), func(t *meta.Table) bool { return !c.has(p, t) })
}

// has counts a temporary table only for listing its definition.
func (c Cluster) has(p access.Privilege, t *meta.Table) bool {
	return c.Caller.Need(p, t.Def.Database, t.Def.Name) == nil && (p == access.Show || !rules.IsTemporary(t.Def.Database))
}

// databaseOf is empty for a temporary table.
func databaseOf(t *meta.Table) string {
	if rules.IsTemporary(t.Def.Database) {
		return ""
	}
	return t.Def.Database
}

// table is a system table. rows, if there can be any, calls add with the values of each, in the order of the
// columns that are not computed.
type table struct {
	columns string
	rows    func(ctx context.Context, c Cluster, add func(values ...any)) error
}

// Create makes a database in the engine with these system tables. The caller drops it.
func Create(ctx context.Context, e *engine.Engine, c Cluster, names []string) (database string, drop func(), err error) {
	for _, name := range names {
		if _, ok := tables()[name]; !ok {
			return "", nil, cherr.Unsupported("Table system.%s", name)
		}
	}
	if database, drop, err = e.NewScratch(ctx); err != nil {
		return "", nil, err
	}
	for _, name := range names {
		if err := fill(ctx, e, c, sqltext.Name(database, name), tables()[name]); err != nil {
			drop()
			return "", nil, err
		}
	}
	return database, drop, nil
}

func fill(ctx context.Context, e *engine.Engine, c Cluster, name string, t table) error {
	if err := e.Exec(ctx, "CREATE TABLE "+name+" ("+t.columns+") ENGINE = Memory"); err != nil || t.rows == nil {
		return err
	}
	data := bytes.NewBufferString("\n")
	encoder := json.NewEncoder(data)
	// Strings, numbers and booleans always encode.
	if err := t.rows(ctx, c, func(values ...any) { _ = encoder.Encode(values) }); err != nil {
		return err
	}
	var given []string
	definitions := sqltext.Parse(t.columns)
	for _, column := range definitions.List(0, definitions.Len()) {
		if !strings.Contains(column, " ALIAS ") && !strings.Contains(column, " DEFAULT ") {
			given = append(given, strings.Fields(column)[0])
		}
	}
	resp, err := e.Do(ctx, engine.Request{SQL: "INSERT INTO " + name + " (" + strings.Join(given, ", ") + ") FORMAT JSONCompactEachRow", Data: data})
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
