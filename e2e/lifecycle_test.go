package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// ClickHouse's error codes for the life of a table.
const (
	codeBadArguments   = 36
	codeUnknownTable   = 60
	codeMemoryLimit    = 241
	codeNotEnoughSpace = 243
	codeTooManyParts   = 252
	codeUnfinished     = 341
)

// upBehindProxy starts a cluster whose requests to S3 the test can see and hold.
func upBehindProxy(t testing.TB, opts testcluster.Options) (*testcluster.Cluster, *testcluster.Proxy) {
	t.Helper()
	proxy := newProxy(t, newStorage(t))
	opts.Storage = &proxy.Storage
	return up(t, opts), proxy
}

// attempt runs a statement, whatever comes of it.
func attempt(t testing.TB, e testcluster.Endpoint, sql string) testcluster.Reply {
	t.Helper()
	return do(t, e, testcluster.Request{SQL: sql})
}

// begin sends a request, and returns a function that waits for its reply.
func begin(t testing.TB, e testcluster.Endpoint, r testcluster.Request) (finish func() testcluster.Reply) {
	var reply testcluster.Reply
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), statementTimeout)
		defer cancel()
		var err error
		reply, err = e.Do(ctx, r)
		done <- err
	}()
	return func() testcluster.Reply {
		t.Helper()
		check(t, <-done)
		return reply
	}
}

// stallUploads holds every upload of a pack. arrived waits for the first.
func stallUploads(t testing.TB, proxy *testcluster.Proxy) (arrived, lift func()) {
	proxy.Reset()
	lift = proxy.Inject(testcluster.Stall, testcluster.Writes(layout.Packs))
	t.Cleanup(lift)
	return func() {
		t.Helper()
		eventually(t, func(context.Context) error {
			if len(proxy.Requests(testcluster.Writes(layout.Packs))) == 0 {
				return fmt.Errorf("nothing has been written under %s", layout.Packs)
			}
			return nil
		})
	}, lift
}

// ofTable is a condition for system tables.
func ofTable(table string) string {
	return " WHERE database = currentDatabase() AND table = '" + table + "'"
}

// packsOf returns the objects that hold a table's parts.
func packsOf(t testing.TB, e testcluster.Endpoint, table string) (packs []string) {
	t.Helper()
	for name := range strings.FieldsSeq(run(t, e, "SELECT DISTINCT pack FROM system.parts"+ofTable(table))) {
		packs = append(packs, layout.Pack(name))
	}
	if len(packs) == 0 {
		t.Fatalf("%s has no parts", table)
	}
	return packs
}

// packsStored is a condition: S3 has just that many of these packs.
func packsStored(s testcluster.Storage, packs []string, want int) func(context.Context) error {
	return func(ctx context.Context) error {
		objects, err := s.List(ctx, layout.Packs)
		got := 0
		for _, name := range packs {
			if _, ok := objects[name]; ok {
				got++
			}
		}
		if err == nil && got != want {
			err = fmt.Errorf("S3 has %d of %v, want %d", got, packs, want)
		}
		return err
	}
}

func awaitMutations(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	eventually(t, answers(e, "SELECT command FROM system.mutations WHERE database = currentDatabase() AND NOT is_done", ""))
}
