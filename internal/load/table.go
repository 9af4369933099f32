package load

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

func describe(ctx context.Context, client sqlclient.Client, what string) (columns []column, err error) {
	var text bytes.Buffer
	if err := client.With("print_pretty_type_names", "0").Run(ctx, "DESCRIBE TABLE "+what+" FORMAT JSONEachRow", nil, &text); err != nil {
		return nil, err
	}
	for rows := json.NewDecoder(&text); rows.More(); {
		var c column
		if err := rows.Decode(&c); err != nil {
			return nil, fmt.Errorf("read the description of the table: %w", err)
		}
		columns = append(columns, c)
	}
	return columns, nil
}

// tableName returns the components of [database.]table. What is not SQL, such as my-table, is one name.
func tableName(text string) []string {
	cur := sqltext.NewCursor(text)
	switch database, table, ok := cur.TableName(""); {
	case !ok || cur.Pos != cur.Len() || cur.Slice(0, cur.Len()) != text:
		return []string{text}
	case database == "":
		return []string{table}
	default:
		return []string{database, table}
	}
}
