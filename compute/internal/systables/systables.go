// Package systables makes the tables of the system database that describe the cluster, from the catalog.
package systables

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// table is a system table. rows calls add with the values of each row, in the order of the
// columns that are not computed.
type table struct {
	columns string
	rows    func(ctx context.Context, c *meta.Client, head *meta.Head, add func(values ...any)) error
}

// Create makes a database in the engine with these system tables, as of head. The caller drops it.
func Create(ctx context.Context, e *engine.Engine, c *meta.Client, head *meta.Head, names []string) (database string, drop func(), err error) {
	for _, name := range names {
		if _, ok := tables()[name]; !ok {
			return "", nil, cherr.Unsupported("Table system.%s", name)
		}
	}
	if database, drop, err = e.NewScratch(ctx); err != nil {
		return "", nil, err
	}
	for _, name := range names {
		if err := fill(ctx, e, c, head, sqltext.Name(database, name), tables()[name]); err != nil {
			drop()
			return "", nil, err
		}
	}
	return database, drop, nil
}

func fill(ctx context.Context, e *engine.Engine, c *meta.Client, head *meta.Head, name string, t table) error {
	data := bytes.NewBufferString("\n")
	encoder := json.NewEncoder(data)
	// Strings, numbers and booleans always encode.
	if err := t.rows(ctx, c, head, func(values ...any) { _ = encoder.Encode(values) }); err != nil {
		return err
	}
	if err := e.Exec(ctx, "CREATE TABLE "+name+" ("+t.columns+") ENGINE = Memory"); err != nil {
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
