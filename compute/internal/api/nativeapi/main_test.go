package nativeapi

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

var stopEngine = func() {}

func TestMain(m *testing.M) {
	code := m.Run()
	stopEngine()
	os.Exit(code)
}

var sharedEngine = sync.OnceValues(func() (*engine.Engine, error) {
	ctx := context.Background()
	library, err := enginelib.Find(ctx, "", os.Stderr)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tidehouse-native-")
	if err != nil {
		return nil, err
	}
	e, err := engine.Start(ctx, engine.Config{Library: library, Dir: dir, Host: "127.0.0.1", Key: []byte("key")})
	stopEngine = func() {
		if e != nil {
			e.Stop()
		}
		os.RemoveAll(dir)
	}
	return e, err
})

func realEngine(t testing.TB) *engine.Engine {
	t.Helper()
	e, err := sharedEngine()
	check(t, err)
	return e
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantCode(t testing.TB, err error, code cherr.Code, words string) {
	t.Helper()
	if !cherr.Has(err, code) || !strings.Contains(err.Error(), words) {
		t.Errorf("want code %d and %q, got %v", code, words, err)
	}
}

// engineBlock returns a query's one block as the engine writes it for a revision.
func engineBlock(t testing.TB, revision uint64, sql string, settings ...string) []byte {
	t.Helper()
	params := url.Values{"client_protocol_version": {fmt.Sprint(revision)}, "wait_end_of_query": {"1"}, "enable_time_time64_type": {"1"}}
	for _, name := range settings {
		params.Set(name, "1")
	}
	resp, err := realEngine(t).Do(t.Context(), engine.Request{SQL: sql + " FORMAT Native", Params: params})
	check(t, err)
	defer resp.Body.Close()
	block, err := io.ReadAll(resp.Body)
	check(t, err)
	return block
}

func over(parts ...[]byte) *reader { return newReader(bytes.NewReader(bytes.Join(parts, nil))) }

// rest returns what has not been read.
func rest(r *reader) []byte {
	p, _ := io.ReadAll(r.src)
	return p
}
