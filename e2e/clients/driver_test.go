package clients

import (
	"fmt"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestGoDriverWorks(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	for _, way := range []struct {
		protocol clickhouse.Protocol
		addr     string
		method   clickhouse.CompressionMethod
	}{
		{clickhouse.HTTP, c.Addr, clickhouse.CompressionNone}, {clickhouse.HTTP, c.Addr, clickhouse.CompressionLZ4},
		{clickhouse.HTTP, c.Addr, clickhouse.CompressionZSTD}, {clickhouse.HTTP, c.Addr, clickhouse.CompressionGZIP},
		{clickhouse.Native, c.Native, clickhouse.CompressionNone}, {clickhouse.Native, c.Native, clickhouse.CompressionLZ4},
		{clickhouse.Native, c.Native, clickhouse.CompressionZSTD},
	} {
		t.Run(fmt.Sprint(way.protocol, "/", way.method), func(t *testing.T) {
			ctx := t.Context()
			options := &clickhouse.Options{
				Protocol: way.protocol, Addr: []string{way.addr}, Auth: clickhouse.Auth{Database: NewDatabase(t, c.Endpoint)},
				Compression: &clickhouse.Compression{Method: way.method, Level: 3}, Settings: clickhouse.Settings{"max_execution_time": 60},
			}
			conn, err := clickhouse.Open(options)
			Check(t, err)
			defer conn.Close()
			Check(t, conn.Ping(ctx))
			Check(t, conn.Exec(ctx, `CREATE TABLE t (id UInt64, at DateTime64(3), kind LowCardinality(String), tags Array(String), score Nullable(Float64))
				ENGINE = ReplacingMergeTree ORDER BY id SETTINGS buckets = 3`))
			batch, err := conn.PrepareBatch(ctx, "INSERT INTO t")
			Check(t, err)
			start := time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
			for i := range 1000 {
				Check(t, batch.Append(uint64(i), start.Add(time.Duration(i)*time.Millisecond), fmt.Sprint("k", i%4), []string{"a", fmt.Sprint(i)}, nil))
			}
			Check(t, batch.Send())
			Check(t, conn.Exec(ctx, "INSERT INTO t (id, kind, score) VALUES (?, ?, ?)", 5, "it's", 0.25))

			var (
				at    time.Time
				kind  string
				tags  []string
				score *float64
			)
			Check(t, conn.QueryRow(ctx, "SELECT at, kind, tags, score FROM t FINAL WHERE id = {id:UInt64}", clickhouse.Named("id", "999")).Scan(&at, &kind, &tags, &score))
			Equal(t, "row", fmt.Sprintln(at.Sub(start), kind, tags, score), "999ms k3 [a 999] <nil>\n")

			db := clickhouse.OpenDB(options)
			defer db.Close()
			tx, err := db.BeginTx(ctx, nil)
			Check(t, err)
			insert, err := tx.PrepareContext(ctx, "INSERT INTO t (id, score)")
			Check(t, err)
			for i := range 10 {
				_, err = insert.ExecContext(ctx, uint64(1000+i), 1.0)
				Check(t, err)
			}
			Check(t, tx.Commit())
			var rows uint64
			var total float64
			Check(t, db.QueryRowContext(ctx, "SELECT count(), sum(score) FROM t FINAL WHERE id >= ?", 0).Scan(&rows, &total))
			Equal(t, "through database/sql", fmt.Sprint(rows, total), "1010 10.25")

			Contains(t, "the error", fmt.Sprint(conn.Exec(ctx, "DROP TABLE missing")), "60", "missing does not exist")
			WantCode(t, db.QueryRowContext(ctx, "SELECT sum(throwIf(id = 7)) FROM t").Scan(&rows), CodeThrowIf)
			WantCode(t, conn.Exec(ctx, "SELECT * FROM missing"), CodeUnknownTable, "missing")
		})
	}
}
