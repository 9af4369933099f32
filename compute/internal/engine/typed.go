package engine

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Every result that Tidehouse itself reads comes through this file, over the native protocol. There the values are typed, no setting
// changes how they are written, and a result counts only once the engine has sent the packet that ends it.

// ParameterPrefix starts the names of a Request's Params that are query parameters, and not settings.
const ParameterPrefix = "param_"

// HTTPOnly are the names of a Request's Params that are neither settings nor query parameters.
var HTTPOnly = []string{
	"buffer_size", "client_protocol_version", "close_session", "compress", "database", "decompress", "default_format",
	"password", "query", "query_id", "quota_key", "role", "session_check", "session_id", "session_timeout", "stacktrace",
	"user", "wait_end_of_query",
}

// Described is a row of DESCRIBE.
type Described struct {
	Name              string `ch:"name"`
	Type              string `ch:"type"`
	DefaultType       string `ch:"default_type"`
	DefaultExpression string `ch:"default_expression"`
	Comment           string `ch:"comment"`
	Codec             string `ch:"codec_expression"`
	TTL               string `ch:"ttl_expression"`
}

// Select runs a query with all rights and no settings. T is a struct with a `ch` tag for each column, or the type of the only column.
// Whatever the SQL holds of users' must be quoted, or must already have run as the restricted user.
func Select[T any](ctx context.Context, e *Engine, sql string) ([]T, error) {
	return collect[T](ctx, e, e.admin, sql)
}

// Ask is Select as the restricted user, for a request without data.
func Ask[T any](ctx context.Context, e *Engine, r Request) ([]T, error) {
	conn, err := e.connect(r.user(), r.Params.Get("database"), 1) // A connection keeps its database, so it is not shared.
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return ask[T](ctx, e, conn, r)
}

func ask[T any](ctx context.Context, e *Engine, conn clickhouse.Conn, r Request) ([]T, error) {
	settings, parameters := clickhouse.Settings{}, clickhouse.Parameters{}
	for name, values := range r.Params {
		if len(values) == 0 || slices.Contains(HTTPOnly, name) || changesPackets(name) {
			continue
		}
		value := values[len(values)-1] // As in a URL.
		if parameter, ok := strings.CutPrefix(name, ParameterPrefix); ok {
			parameters[parameter] = value
		} else {
			settings[name] = value
		}
	}
	id := clickhouse.WithQueryID(r.Params.Get("query_id"))
	return collect[T](clickhouse.Context(ctx, id, clickhouse.WithSettings(settings), clickhouse.WithParameters(parameters)), e, conn, r.SQL)
}

// changesPackets reports whether a setting would add to a result, or have it sent in a form that the driver does not read.
func changesPackets(setting string) bool {
	return setting == "extremes" || strings.HasPrefix(setting, "send_") || strings.Contains(setting, "_format_native_")
}

// One takes the outcome of a query that must give exactly one row, and returns that row.
func One[T any](rows []T, err error) (row T, _ error) {
	if err != nil {
		return row, err
	}
	if len(rows) != 1 {
		return row, fmt.Errorf("the engine gave %d rows in place of one", len(rows))
	}
	return rows[0], nil
}

// idleConnections is how many connections stay open for Select. Each takes a thread and two buffers of the engine's.
const idleConnections = 8

// connect returns a pool that dials when it is used. Callers bound their queries, so it neither times them out nor makes them wait.
func (e *Engine) connect(user, database string, idle int) (clickhouse.Conn, error) {
	const never = 100 * 365 * 24 * time.Hour
	return clickhouse.Open(&clickhouse.Options{
		Addr:     []string{e.Native},
		Auth:     clickhouse.Auth{Database: database, Username: user, Password: e.cfg.password(user)},
		Settings: clickhouse.Settings{"send_profile_events": 0},

		MaxIdleConns: idle, MaxOpenConns: math.MaxInt32, FreeBufOnConnRelease: true,
		DialTimeout: time.Minute, ReadTimeout: never,
		ConnMaxLifetime: 10 * time.Minute, // Below the hour after which the engine closes an idle connection.
	})
}

func collect[T any](ctx context.Context, e *Engine, conn clickhouse.Conn, sql string) (all []T, err error) {
	// The driver would turn a deadline into a setting, and into an error of the socket that races with the context's own.
	run, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	rows, err := conn.Query(run, sql)
	if err != nil {
		return nil, e.failure(ctx, err)
	}
	isStruct := reflect.TypeFor[T]().Kind() == reflect.Struct
	for err == nil && rows.Next() {
		var row T
		if isStruct {
			err = rows.ScanStruct(&row)
		} else {
			err = rows.Scan(&row)
		}
		all = append(all, row)
	}
	if err = errors.Join(err, rows.Close()); err != nil {
		return nil, e.failure(ctx, err)
	}
	return all, nil
}

// failure returns an error of the driver's as Do would have returned it.
func (e *Engine) failure(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if exception, ok := errors.AsType[*clickhouse.Exception](err); ok {
		code := cherr.Code(exception.Code)
		return cherr.OfEngine(code, exception.Message, e.codeNames[code])
	}
	if _, ok := errors.AsType[net.Error](err); ok || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	return fmt.Errorf("read the engine's result: %w", err)
}

// readCodeNames returns the name of each of the engine's error codes, which the native protocol leaves out of an exception.
func readCodeNames(ctx context.Context, e *Engine) (map[cherr.Code]string, error) {
	rows, err := Select[struct {
		Code int32  `ch:"code"`
		Name string `ch:"name"`
	}](ctx, e, "SELECT code, name FROM system.errors SETTINGS system_events_show_zero_values = 1")
	names := make(map[cherr.Code]string, len(rows))
	for _, row := range rows {
		names[cherr.Code(row.Code)] = row.Name
	}
	return names, err
}
