package nativeapi

import (
	"cmp"
	"context"
	"io"
	"net/http"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

type tableName struct{ database, table string }

func (r *reader) tableNames() (tables []tableName) {
	for range r.within(r.varint(), maxStatusTables, "tables in a request for their status") {
		tables = append(tables, tableName{r.name(), r.name()})
	}
	return tables
}

// tablesStatus tells another server which of some tables exist. None is a replica that could lag.
func (c *conn) tablesStatus(ctx context.Context) error {
	tables := c.in.tableNames()
	if c.in.err != nil {
		return c.in.err
	}
	var found int
	var entries proto.Buffer
	for _, t := range tables {
		var answer []byte
		err := c.node.Execute(ctx, door.Request{
			Client: c.client,
			Input:  resolve.Input{SQL: "EXISTS TABLE " + sqltext.Name(cmp.Or(t.database, c.client.Database, "default"), t.table) + " FORMAT TSV"},
			Reply: func(_ http.Header, body io.Reader) (err error) {
				answer, err = io.ReadAll(body)
				return err
			},
		})
		if err != nil {
			return c.exception(err)
		}
		if string(answer) == "1\n" {
			found++
			entries.PutString(t.database)
			entries.PutString(t.table)
			entries.PutBool(false)
		}
	}
	var b proto.Buffer
	b.PutUVarInt(serverTablesStatus)
	b.PutInt(found)
	b.PutRaw(entries.Buf)
	c.out.send(b.Buf)
	return nil
}
