package migrate

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// table names a table on some server.
type table struct{ database, name string }

func (t table) String() string { return sqltext.Name(t.database, t.name) }

// condition finds the table's rows in a system table.
func (t table) condition() string {
	return "database = " + sqltext.Quote(t.database) + " AND table = " + sqltext.Quote(t.name)
}

func (j Job) table(ctx context.Context) (t table, err error) {
	current, err := j.Cluster.Value(ctx, "SELECT currentDatabase()")
	if err != nil {
		return t, err
	}
	c, ok := sqltext.NewCursor(j.Table), false
	if t.database, t.name, ok = c.TableName(current); !ok || c.Rest() != "" {
		return t, fmt.Errorf("--table takes [database.]name, with back quotes where SQL needs them, not %q", j.Table)
	}
	return t, nil
}

// description is a table as the cluster lists it. The id is empty if there is none.
type description struct {
	id, statement, comment string
	rows                   uint64
}

func describe(ctx context.Context, c sqlclient.Client, t table) (description, error) {
	found, err := selectRows[struct {
		ID, Statement, Comment string
		Rows                   uint64 `json:",string"`
	}](ctx, c, "SELECT toString(uuid) AS id, create_table_query AS statement, comment, toString(ifNull(total_rows, 0)) AS rows "+
		"FROM system.tables WHERE "+t.condition())
	if err != nil || len(found) == 0 {
		return description{}, err
	}
	return description{found[0].ID, found[0].Statement, found[0].Comment, found[0].Rows}, nil
}

func (d description) definition(t table) (definition, error) {
	def, err := parseDefinition(d.statement)
	if err != nil {
		return def, fmt.Errorf("table %s: %w", t, err)
	}
	return def, nil
}

type column struct{ name, kind string }

func (c column) String() string { return sqltext.Name(c.name) + " " + c.kind }

func storedColumns(ctx context.Context, c sqlclient.Client, t table) (columns []column, err error) {
	found, err := selectRows[struct{ Name, Type string }](ctx, c, "SELECT name, type FROM system.columns WHERE "+t.condition()+
		" AND default_kind NOT IN ('ALIAS', 'EPHEMERAL') ORDER BY position")
	for _, row := range found {
		columns = append(columns, column{row.Name, row.Type})
	}
	return columns, err
}

func nameList(columns []column) string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = sqltext.Name(c.name)
	}
	return strings.Join(names, ", ")
}
