package e2e

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
)

func TestGoDriverWorksOverHTTP(t *testing.T) {
	t.Parallel()
	c := spreadCluster(t)
	for _, method := range []clickhouse.CompressionMethod{clickhouse.CompressionNone, clickhouse.CompressionLZ4, clickhouse.CompressionZSTD, clickhouse.CompressionGZIP} {
		t.Run(method.String(), func(t *testing.T) {
			ctx := t.Context()
			options := &clickhouse.Options{
				Protocol: clickhouse.HTTP, Addr: []string{c.Addr}, Auth: clickhouse.Auth{Database: newDatabase(t, c.Endpoint)},
				Compression: &clickhouse.Compression{Method: method, Level: 3}, Settings: clickhouse.Settings{"max_execution_time": 60},
			}
			conn, err := clickhouse.Open(options)
			check(t, err)
			defer conn.Close()
			check(t, conn.Ping(ctx))
			check(t, conn.Exec(ctx, `CREATE TABLE t (id UInt64, at DateTime64(3), kind LowCardinality(String), tags Array(String), score Nullable(Float64))
				ENGINE = ReplacingMergeTree ORDER BY id SETTINGS buckets = 3`))
			batch, err := conn.PrepareBatch(ctx, "INSERT INTO t")
			check(t, err)
			start := time.Date(2024, 2, 29, 12, 0, 0, 0, time.UTC)
			for i := range 1000 {
				check(t, batch.Append(uint64(i), start.Add(time.Duration(i)*time.Millisecond), fmt.Sprint("k", i%4), []string{"a", fmt.Sprint(i)}, nil))
			}
			check(t, batch.Send())
			check(t, conn.Exec(ctx, "INSERT INTO t (id, kind, score) VALUES (?, ?, ?)", 5, "it's", 0.25))

			var (
				at    time.Time
				kind  string
				tags  []string
				score *float64
			)
			check(t, conn.QueryRow(ctx, "SELECT at, kind, tags, score FROM t FINAL WHERE id = {id:UInt64}", clickhouse.Named("id", "999")).Scan(&at, &kind, &tags, &score))
			equal(t, "row", fmt.Sprintln(at.Sub(start), kind, tags, score), "999ms k3 [a 999] <nil>\n")

			db := clickhouse.OpenDB(options)
			defer db.Close()
			var rows uint64
			var total float64
			check(t, db.QueryRowContext(ctx, "SELECT count(), sum(score) FROM t FINAL WHERE id >= ?", 0).Scan(&rows, &total))
			equal(t, "through database/sql", fmt.Sprint(rows, total), "1000 0.25")

			contains(t, "the error", fmt.Sprint(conn.Exec(ctx, "DROP TABLE missing")), "60", "missing does not exist")
		})
	}
}

func TestNativePortSaysToUseHTTP(t *testing.T) {
	t.Parallel()
	c := spreadCluster(t)
	for _, addr := range []string{c.Native, nodesOf(t, c.Admin, 3)[0].Native} {
		conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{addr}})
		check(t, err)
		err = conn.Ping(t.Context())
		check(t, conn.Close())
		exception, ok := errors.AsType[*clickhouse.Exception](err)
		if !ok {
			t.Fatalf("%s: want an exception, got %v", addr, err)
		}
		equal(t, "code", exception.Code, codeNotImplemented)
		contains(t, "the message", exception.Message, "HTTP")
	}
}
