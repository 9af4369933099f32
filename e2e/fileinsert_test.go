package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func putFile(t testing.TB, storage testcluster.Storage, name, text string) {
	t.Helper()
	s3, err := storage.Client()
	check(t, err)
	_, err = s3.PutObject(t.Context(), storage.Bucket, storage.Key(name), strings.NewReader(text), int64(len(text)), minio.PutObjectOptions{})
	check(t, err)
}

// killDuringInsertFromFiles kills the other of two nodes as it asks for its file, and checks that the insert into t fails.
func killDuringInsertFromFiles(t testing.TB, e testcluster.Endpoint, other testcluster.Node) {
	t.Helper()
	storage := newStorage(t)
	putFile(t, storage, "a.csv", "1\n")
	putFile(t, storage, "b.csv", "2\n")
	kill := sync.OnceValue(func() error { return syscall.Kill(other.PID, syscall.SIGKILL) })
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: storage.Addr})
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || !strings.HasSuffix(r.URL.Path, "b.csv") {
			forward.ServeHTTP(w, r)
		} else if err := kill(); err != nil {
			t.Error(err)
		}
	}))
	defer front.Close()
	storage.Addr = front.Listener.Addr().String()
	sql := fmt.Sprintf("INSERT INTO t SELECT * FROM s3('%s/*.csv', '%s', '%s', CSV, 'n UInt8')", storage.URL(), storage.AccessKey, storage.SecretKey)
	wantError(t, do(t, e, testcluster.Request{SQL: sql}), codeNetworkError, other.ID, "changed nothing")
}

func TestInsertFromFilesIsSpreadAndCommitsOnce(t *testing.T) {
	t.Parallel()
	nodes := nodesOf(t, spreadCluster(t).Admin, 3)
	e := inNewDatabase(t, nodes[0].Endpoint)
	storage := newStorage(t)
	for i := range 6 {
		putFile(t, storage, fmt.Sprintf("it's %d.csv", i), fmt.Sprintf("%d,00%[1]d\n1%[1]d,010\n", i))
	}
	inferred := fmt.Sprintf("s3('%s/*.csv', '%s', '%s')", storage.URL(), storage.AccessKey, storage.SecretKey)
	files := strings.TrimSuffix(inferred, ")") + ", CSV, 'n UInt8, s String')"
	run(t, e, "CREATE TABLE t (n UInt8, s String) ENGINE = MergeTree ORDER BY n",
		"CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY s SETTINGS buckets = 2 AS SELECT s, count() AS c FROM t GROUP BY s")
	const all = "SELECT groupArray((n, s)), (SELECT sum(c) FROM v) FROM (SELECT * FROM t ORDER BY ALL)"
	insert := func(sql string, params url.Values) (testcluster.Reply, string) {
		run(t, e, "TRUNCATE t", "TRUNCATE v")
		return succeed(t, e, testcluster.Request{SQL: "INSERT INTO t " + sql, Params: params}), run(t, e, all)
	}
	for sql, spread := range map[string]int{
		"SELECT * FROM " + inferred: 3, "SELECT n + 1, concat(s, _file) FROM " + files + " WHERE n < 2 OR n > 12": 3,
		"SELECT sumIf(n, n > 1), 'all' FROM " + files: 0,
	} {
		alone, want := insert(sql, url.Values{"s3_max_connections": {"8"}})
		reply, got := insert(sql, nil)
		equal(t, "nodes with a setting that is not harmless", alone.Nodes(), 0)
		equal(t, "nodes for "+sql, reply.Nodes(), spread)
		equal(t, sql, got, want)
		wantResult(t, e, fmt.Sprint(all, " SETTINGS as_of = ", reply.Version()-1), "[]\t0")
	}

	run(t, e, "TRUNCATE t", "INSERT INTO t VALUES (200, 'old')")
	s := newRoaming(t, nodes, e.Database)
	equal(t, "nodes in a transaction", s.run("BEGIN TRANSACTION", "TRUNCATE t", "INSERT INTO t SELECT * FROM "+files).Nodes(), 3)
	wantResult(t, e, "SELECT * FROM t", "200\told")
	s.run("COMMIT")
	check(t, openNative(t, nodes[1].Native, e.Database).Exec(t.Context(), "INSERT INTO t SELECT * FROM "+files))
	wantResult(t, e, "SELECT count(), sum(n) FROM t", "24\t180")

	// Without the view, the rows read are those of the files, each read on one node.
	run(t, e, "DROP TABLE v")
	reply := succeed(t, e, testcluster.Request{SQL: "INSERT INTO t SELECT * FROM " + files})
	contains(t, "the summary", reply.Header.Get("X-ClickHouse-Summary"), `"read_rows":"12"`, `"written_rows":"12"`)
	putFile(t, storage, "last.csv", "1,a\nbad,b\n")
	wantError(t, do(t, e, testcluster.Request{SQL: "INSERT INTO t SELECT * FROM " + files}), codeCannotParseInput, "last.csv")
	wantResult(t, e, "SELECT count() FROM t", "36")
}
