package harness

import (
	"context"
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
)

// OpenNative connects clickhouse-go to a database.
func OpenNative(t testing.TB, addr, database string) clickhouse.Conn {
	t.Helper()
	conn, err := clickhouse.Open(&clickhouse.Options{
		Addr: []string{addr}, Auth: clickhouse.Auth{Database: database}, MaxOpenConns: 1, ReadTimeout: StatementTimeout,
	})
	Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// NativeRows returns a query's rows, and then its totals, as text. Each column must be a String.
func NativeRows(ctx context.Context, t testing.TB, conn clickhouse.Conn, sql string) string {
	t.Helper()
	rows, err := conn.Query(ctx, sql)
	Check(t, err)
	defer rows.Close()
	var lines []string
	take := func(scan func(...any) error) {
		values, targets := make([]string, len(rows.Columns())), make([]any, len(rows.Columns()))
		for i := range values {
			targets[i] = &values[i]
		}
		if scan(targets...) == nil {
			lines = append(lines, strings.Join(values, " "))
		}
	}
	for rows.Next() {
		take(rows.Scan)
	}
	Check(t, rows.Err())
	take(rows.Totals)
	return strings.Join(lines, "\n")
}

// WantCode checks for a driver's error with this code, which shows nothing of the engines.
func WantCode(t testing.TB, err error, code int, words ...string) {
	t.Helper()
	exception, ok := errors.AsType[*clickhouse.Exception](err)
	if !ok {
		t.Fatalf("want exception %d, got %v", code, err)
	}
	Equal(t, "the code of "+exception.Message, int(exception.Code), code)
	Contains(t, "the exception", exception.Message, words...)
	if regexp.MustCompile(`_th_\w`).MatchString(exception.Message) || exception.StackTrace != "" {
		t.Errorf("the exception shows the engine: %+v", *exception)
	}
}

// PingNative logs in over the native protocol, and hangs up.
func PingNative(ctx context.Context, options *clickhouse.Options) error {
	conn, err := clickhouse.Open(options)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Ping(ctx)
}
