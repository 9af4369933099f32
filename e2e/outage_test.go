package e2e

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/minio/minio-go/v7"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	codeNetworkError = 210
	cutOff           = "has reached no leader"
	allowStale       = " SETTINGS allow_stale_reads = 1"
)

// awaitCutOff waits until a node has given up on metad.
func awaitCutOff(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	eventually(t, func(context.Context) error {
		if reply := attempt(t, e, "SELECT 1"); !strings.Contains(reply.Body, cutOff) {
			return fmt.Errorf("it answers %q", reply.Body)
		}
		return nil
	})
}

func TestLongWithoutMetadOnlyStaleReadsWork(t *testing.T) {
	skipUnlessLong(t)
	c, s3 := upBehindProxy(t, testcluster.Options{Nodes: 2, Flags: splitAll})
	nodes := nodesOf(t, c.Admin, 2)
	run(t, c.Endpoint, "SYSTEM STOP MERGES", batchTable, "CREATE TABLE late AS t", "CREATE TABLE copy AS t", "CREATE MATERIALIZED VIEW v TO copy AS SELECT * FROM t",
		"CREATE USER reader IDENTIFIED BY 'secret' SETTINGS allow_stale_reads = 1", "GRANT SELECT ON t TO reader", "INSERT INTO t VALUES (0, 1)")
	const both = "SELECT (SELECT count() FROM t), (SELECT count() FROM copy)"
	equal(t, "staleness while metad answers", succeed(t, c.Endpoint, testcluster.Request{SQL: "SELECT 1" + allowStale}).Header.Get("X-Tidehouse-Stale"), "")
	// A node needs a moment to know a version whole, and shows that only once it is cut off.
	writer := repeat(t, func(ctx context.Context) error {
		_, err := nodes[0].Query(ctx, "INSERT INTO t SELECT 1, 1 + sleep(0.2)")
		return err
	})
	writer.advance(12)
	writer.stop()

	arrived, lift := stallUploads(t, s3)
	finish := begin(t, nodes[0].Endpoint, testcluster.Request{SQL: "INSERT INTO late VALUES (1, 1)"})
	arrived()
	metad, err := c.ChildPID(t.Context(), "metad")
	check(t, err)
	thaw := freeze(t, metad)
	for _, n := range nodes {
		awaitCutOff(t, n.Endpoint)
	}
	lift()
	wantError(t, finish(), codeNetworkError, cutOff)

	var stale []testcluster.Reply
	for _, e := range []testcluster.Endpoint{c.Endpoint, nodes[0].Endpoint, nodes[1].Endpoint} {
		check(t, e.Ping(t.Context()))
		for _, sql := range []string{"INSERT INTO late" + allowStale + " VALUES (1, 1)", "DROP TABLE t" + allowStale, both + allowStale + ", as_of = 1"} {
			wantError(t, attempt(t, e, sql), codeNetworkError, cutOff)
		}
		wantError(t, attempt(t, e, both+" SETTINGS fallback_to_stale_replicas_for_distributed_queries = 1"), codeNetworkError, cutOff, "allow_stale_reads")
		wantError(t, attempt(t, e, "SELECT * FROM system.merges"+allowStale), codeNetworkError, "lacks something")
		reply := succeed(t, e, testcluster.Request{SQL: both, Params: url.Values{"allow_stale_reads": {"1"}}})
		equal(t, "staleness", reply.Header.Get("X-Tidehouse-Stale"), "1")
		stale = append(stale, reply)
	}
	reader := c.Endpoint
	reader.User, reader.Password = "reader", "secret"
	wantResult(t, reader, "SELECT min(n) FROM t", "1")
	contains(t, "a read without a grant", attempt(t, reader, "SELECT * FROM copy").Body, "ACCESS_DENIED")
	conn := openNative(t, c.Native, "default")
	check(t, conn.Ping(t.Context()))
	const text = "SELECT toString(min(n)) FROM t"
	want := nativeRows(clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"allow_stale_reads": 1})), t, conn, text)
	contains(t, "a native read", want, "1")
	check(t, conn.Exec(t.Context(), "SET allow_stale_reads = 1"))
	equal(t, "a native read after SET", nativeRows(t.Context(), t, conn, text), want)

	thaw()
	for _, n := range nodes {
		eventually(t, answers(n.Endpoint, "SELECT count() FROM late", "0"))
	}
	for _, reply := range stale {
		wantResult(t, nodes[0].Endpoint, fmt.Sprint(both, " SETTINGS as_of = ", reply.Version()), strings.TrimSpace(reply.Body))
	}
	run(t, nodes[0].Endpoint, "INSERT INTO late VALUES (1, 1)")
}

func TestLongStaleReadOfCollectedDataFails(t *testing.T) {
	skipUnlessLong(t)
	storage := newStorage(t)
	s3 := newProxy(t, storage)
	metad := startMetad(t, startEtcd(t), storage)
	writer := startComputed(t, "a", metad.Addr, s3.Storage)
	run(t, writer.Endpoint, "SYSTEM STOP MERGES", "CREATE TABLE t "+noiseTable)
	for i := range 2 {
		run(t, writer.Endpoint, "INSERT INTO t "+noiseRows(1, 20_000*i, 20_000))
	}
	packs := packKeys(t, storage)
	other := startComputed(t, "b", metad.Addr, storage)

	// This insert comes to commit when metad is dead, but has not been given up on.
	arrived, lift := stallUploads(t, s3)
	finish := begin(t, writer.Endpoint, testcluster.Request{SQL: "INSERT INTO t (id) VALUES (1)"})
	arrived()
	metad.Kill()
	lift()
	wantError(t, finish(), codeNetworkError, cutOff)
	equal(t, "packs", fmt.Sprint(packKeys(t, storage)), fmt.Sprint(packs))

	client, err := storage.Client()
	check(t, err)
	check(t, client.RemoveObject(t.Context(), storage.Bucket, storage.Key(packs[0]), minio.RemoveObjectOptions{}))
	for _, n := range []*testcluster.Computed{writer, other} { // One has the part's index, and one has nothing.
		awaitCutOff(t, n.Endpoint)
		wantError(t, attempt(t, n.Endpoint, "SELECT sum(cityHash64(noise)) FROM t"+allowStale), codeNetworkError, "no longer stored", packs[0])
	}
}
