package cluster

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/minio/minio-go/v7"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	cutOff     = "has reached no leader"
	allowStale = " SETTINGS allow_stale_reads = 1"
)

// awaitCutOff waits until a node has given up on metad.
func awaitCutOff(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		if reply := Attempt(t, e, "SELECT 1"); !strings.Contains(reply.Body, cutOff) {
			return fmt.Errorf("it answers %q", reply.Body)
		}
		return nil
	})
}

func TestLongWithoutMetadOnlyStaleReadsWork(t *testing.T) {
	SkipUnlessLong(t)
	c, s3 := StartBehindProxy(t, testcluster.Options{Nodes: 2, Flags: SplitAll})
	nodes := NodesOf(t, c.Admin, 2)
	Run(t, c.Endpoint, "SYSTEM STOP MERGES", BatchTable, "CREATE TABLE late AS t", "CREATE TABLE copy AS t", "CREATE MATERIALIZED VIEW v TO copy AS SELECT * FROM t",
		"CREATE USER reader IDENTIFIED BY 'secret' SETTINGS allow_stale_reads = 1", "GRANT SELECT ON t TO reader", "INSERT INTO t VALUES (0, 1)")
	const both = "SELECT (SELECT count() FROM t), (SELECT count() FROM copy)"
	Equal(t, "staleness while metad answers", Succeed(t, c.Endpoint, testcluster.Request{SQL: "SELECT 1" + allowStale}).Header.Get("X-Tidehouse-Stale"), "")
	// A node needs a moment to know a version whole, and shows that only once it is cut off.
	writer := Repeat(t, func(ctx context.Context) error {
		_, err := nodes[0].Query(ctx, "INSERT INTO t SELECT 1, 1 + sleep(0.2)")
		return err
	})
	writer.Advance(12)
	writer.Stop()

	arrived, lift := StallUploads(t, s3)
	finish := SendAsync(t, nodes[0].Endpoint, testcluster.Request{SQL: "INSERT INTO late VALUES (1, 1)"})
	arrived()
	metad, err := c.ChildPID(t.Context(), "metad")
	Check(t, err)
	thaw := Freeze(t, metad)
	for _, n := range nodes {
		awaitCutOff(t, n.Endpoint)
	}
	lift()
	WantError(t, finish(), CodeNetworkError, cutOff)

	var stale []testcluster.Reply
	for _, e := range []testcluster.Endpoint{c.Endpoint, nodes[0].Endpoint, nodes[1].Endpoint} {
		Check(t, e.Ping(t.Context()))
		for _, sql := range []string{"INSERT INTO late" + allowStale + " VALUES (1, 1)", "DROP TABLE t" + allowStale, both + allowStale + ", as_of = 1"} {
			WantError(t, Attempt(t, e, sql), CodeNetworkError, cutOff)
		}
		WantError(t, Attempt(t, e, both+" SETTINGS fallback_to_stale_replicas_for_distributed_queries = 1"), CodeNetworkError, cutOff, "allow_stale_reads")
		WantError(t, Attempt(t, e, "SELECT * FROM system.merges"+allowStale), CodeNetworkError, "lacks something")
		reply := Succeed(t, e, testcluster.Request{SQL: both, Params: url.Values{"allow_stale_reads": {"1"}}})
		Equal(t, "staleness", reply.Header.Get("X-Tidehouse-Stale"), "1")
		stale = append(stale, reply)
	}
	reader := c.Endpoint
	reader.User, reader.Password = "reader", "secret"
	WantResult(t, reader, "SELECT min(n) FROM t", "1")
	Contains(t, "a read without a grant", Attempt(t, reader, "SELECT * FROM copy").Body, "ACCESS_DENIED")
	conn := OpenNative(t, c.Native, "default")
	Check(t, conn.Ping(t.Context()))
	const text = "SELECT toString(min(n)) FROM t"
	want := NativeRows(clickhouse.Context(t.Context(), clickhouse.WithSettings(clickhouse.Settings{"allow_stale_reads": 1})), t, conn, text)
	Contains(t, "a native read", want, "1")
	Check(t, conn.Exec(t.Context(), "SET allow_stale_reads = 1"))
	Equal(t, "a native read after SET", NativeRows(t.Context(), t, conn, text), want)

	thaw()
	for _, n := range nodes {
		Eventually(t, Answers(n.Endpoint, "SELECT count() FROM late", "0"))
	}
	for _, reply := range stale {
		WantResult(t, nodes[0].Endpoint, fmt.Sprint(both, " SETTINGS as_of = ", reply.Version()), strings.TrimSpace(reply.Body))
	}
	Run(t, nodes[0].Endpoint, "INSERT INTO late VALUES (1, 1)")
}

func TestLongStaleReadOfCollectedDataFails(t *testing.T) {
	SkipUnlessLong(t)
	storage := NewStorage(t)
	s3 := NewProxy(t, storage)
	metad := StartMetad(t, StartEtcd(t), storage)
	writer := StartComputed(t, "a", metad.Addr, s3.Storage)
	Run(t, writer.Endpoint, "SYSTEM STOP MERGES", "CREATE TABLE t "+NoiseTable)
	for i := range 2 {
		Run(t, writer.Endpoint, "INSERT INTO t "+NoiseRows(1, 20_000*i, 20_000))
	}
	packs := PackKeys(t, storage)
	other := StartComputed(t, "b", metad.Addr, storage)

	// This insert comes to commit when metad is dead, but has not been given up on.
	arrived, lift := StallUploads(t, s3)
	finish := SendAsync(t, writer.Endpoint, testcluster.Request{SQL: "INSERT INTO t (id) VALUES (1)"})
	arrived()
	metad.Kill()
	lift()
	WantError(t, finish(), CodeNetworkError, cutOff)
	Equal(t, "packs", fmt.Sprint(PackKeys(t, storage)), fmt.Sprint(packs))

	client, err := storage.Client()
	Check(t, err)
	Check(t, client.RemoveObject(t.Context(), storage.Bucket, storage.Key(packs[0]), minio.RemoveObjectOptions{}))
	for _, n := range []*testcluster.Computed{writer, other} { // One has the part's index, and one has nothing.
		awaitCutOff(t, n.Endpoint)
		WantError(t, Attempt(t, n.Endpoint, "SELECT sum(cityHash64(noise)) FROM t"+allowStale), CodeNetworkError, "no longer stored", packs[0])
	}
}
