package engine

// These tests pin what Tidehouse relies on in ClickHouse, so that an upgrade of the engine says what broke.

import (
	"context"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t *testing.T) (context.Context, *Engine) {
	t.Helper()
	library, err := enginelib.Find(t.Context(), "", os.Stderr)
	check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	e, err := Start(ctx, Config{Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("key")})
	check(t, err)
	t.Cleanup(e.Stop)
	return ctx, e
}

func overNative(ctx context.Context, e *Engine, user, password, sql string) error {
	conn, err := clickhouse.Open(&clickhouse.Options{Addr: []string{e.Native}, Auth: clickhouse.Auth{Username: user, Password: password}})
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Exec(ctx, sql)
}

func TestDefaultUserCannotOpenASecondSession(t *testing.T) {
	ctx, e := start(t)
	const sql, refusal = "SELECT 1", "overflown session count"
	for range 3 { // A refused session must not free the terminal's.
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+e.HTTP, strings.NewReader(sql))
		check(t, err)
		resp, err := e.client.Do(req)
		check(t, err)
		body, err := io.ReadAll(resp.Body)
		resp.Body.Close()
		if check(t, err); !strings.Contains(string(body), refusal) {
			t.Errorf("over HTTP: %s: %s", resp.Status, body)
		}
		if err := overNative(ctx, e, "default", "", sql); err == nil || !strings.Contains(err.Error(), refusal) {
			t.Errorf("over the native protocol: %v", err)
		}
	}
}

func TestErrorsOnNativeConnectionsDoNotAbortTheEngine(t *testing.T) {
	ctx, e := start(t)
	password := e.cfg.password(restrictedUser)
	for _, sent := range []string{"", "\x00\x05hel", "GET / HTTP/1.1\r\n\r\n"} {
		conn, err := net.Dial("tcp", e.Native)
		check(t, err)
		_, err = io.WriteString(conn, sent)
		check(t, err)
		check(t, conn.(*net.TCPConn).SetLinger(0)) // Closing then resets.
		check(t, conn.Close())
	}
	if overNative(ctx, e, restrictedUser, "wrong", "SELECT 1") == nil || overNative(ctx, e, restrictedUser, password, "SELECT throwIf(1)") == nil {
		t.Error("a wrong password or a failing query passed")
	}
	remote, err := e.Remote([]string{e.ID()}, EmptyDatabase, "missing")
	check(t, err)
	check(t, e.Exec(ctx, "CREATE TABLE "+EmptyDatabase+".r (n UInt8) ENGINE = "+remote))
	if err := e.Run(ctx, Request{SQL: "SELECT * FROM " + EmptyDatabase + ".r SETTINGS prefer_localhost_replica = 0"}); !cherr.Has(err, cherr.UnknownTable, 279) {
		t.Errorf("a query over a name that a node lacks: %v", err)
	}
	check(t, overNative(ctx, e, restrictedUser, password, "SELECT 1"))
	select {
	case <-e.Exited():
		t.Error("the engine has exited")
	default:
	}
}

// A tunnel's port is closed once Remotes no longer shows it.
func TestRemotesShowsEachAddressAndNoPassword(t *testing.T) {
	ctx, e := start(t)
	const routed = "127.0.0.1:1"
	e.cfg.Route = func(string) (string, error) { return routed, nil }
	remote, err := e.Remote([]string{e.ID(), "other"}, EmptyDatabase, "t")
	check(t, err)
	check(t, e.Exec(ctx, "CREATE TABLE "+EmptyDatabase+".spread (n UInt8) ENGINE = "+remote))
	text, err := e.Remotes(ctx)
	if err != nil || !strings.Contains(text, e.Native+","+routed) || strings.Contains(text, e.cfg.password(restrictedUser)) {
		t.Errorf("got %q, %v", text, err)
	}
}

// The door refuses these too. Here is the engine's own answer, for what the door misses.
func TestRestrictedUserIsHeldByTheEngine(t *testing.T) {
	ctx, e := start(t)
	scratch, _, err := e.NewScratch(ctx)
	check(t, err)
	file := filepath.Join(e.Dir(), "private.txt")
	check(t, os.WriteFile(file, []byte("private\n"), 0o600))
	const throwIf, constraint = 395, 452
	for sql, want := range map[string]cherr.Code{
		"CREATE TABLE " + scratch + ".t (n UInt8) ENGINE = MergeTree ORDER BY n":       0,
		"CREATE TABLE " + EmptyDatabase + ".t (n UInt8) ENGINE = MergeTree ORDER BY n": cherr.AccessDenied,
		"CREATE TABLE " + scratch + ".f (n UInt8) ENGINE = File(TSV)":                  cherr.AccessDenied,
		"SELECT * FROM file('" + file + "', LineAsString)":                             cherr.AccessDenied,
		"SELECT file('" + file + "')":                                                  throwIf,
		"SELECT 1 SETTINGS format_template_resultset = '" + file + "'":                 constraint,
		"SELECT * FROM system.disks":                                                   cherr.AccessDenied,
		"DROP DATABASE " + EmptyDatabase:                                               cherr.AccessDenied,
		"SYSTEM STOP MERGES " + scratch + ".t":                                         cherr.AccessDenied,
	} {
		if err := e.Run(ctx, Request{SQL: sql}); want == 0 && err != nil || want != 0 && !cherr.Has(err, want) {
			t.Errorf("%s: got %v, want code %d", sql, err, want)
		}
	}
	if _, err := os.Stat(filepath.Join(e.Dir(), "config.xml")); err == nil {
		t.Error("the file of passwords is still there")
	}
}

func TestNoUsersDatabaseNameExists(t *testing.T) {
	ctx, e := start(t)
	err := e.Run(ctx, Request{SQL: "SELECT 1", Params: url.Values{"database": {"default"}}})
	if !cherr.Has(err, cherr.UnknownDatabase) {
		t.Errorf("the database default: %v", err)
	}
}

// Queries that call these are kept on one node, on the engine's word.
func TestEngineMarksFunctionsOfPlaceAndOrder(t *testing.T) {
	ctx, e := start(t)
	names, err := Select[string](ctx, e, "SELECT name FROM system.functions WHERE NOT ifNull(deterministic, 0) AND name IN "+
		"('rand', 'hostName', 'rowNumberInAllBlocks', 'blockNumber', 'shardNum', 'generateUUIDv4', 'plus', 'toDate') ORDER BY name")
	check(t, err)
	got := strings.Join(names, " ")
	if want := "blockNumber generateUUIDv4 hostName rand rowNumberInAllBlocks shardNum"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

// Stored rows were dealt to buckets by this hash. If it changed, equal keys would no longer meet.
func TestBucketHashIsStable(t *testing.T) {
	ctx, e := start(t)
	got, err := One(Select[string](ctx, e, "SELECT concatWithSeparator(' ', cityHash64(toUInt32(1)), cityHash64('key', toDate('2024-01-01')), "+
		"cityHash64(toLowCardinality('key')) = cityHash64('key'))"))
	check(t, err)
	if want := "10577349846663553072 16286598014659910993 1"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
