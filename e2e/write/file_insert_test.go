package write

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

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// killDuringInsertFromFiles kills the other of two nodes as it asks for its file, and checks that the insert into t fails.
func killDuringInsertFromFiles(t testing.TB, e testcluster.Endpoint, other testcluster.Node) {
	t.Helper()
	storage := NewStorage(t)
	PutFile(t, storage, "a.csv", "1\n")
	PutFile(t, storage, "b.csv", "2\n")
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
	WantError(t, Do(t, e, testcluster.Request{SQL: sql}), CodeNetworkError, other.ID, "changed nothing")
}

func TestInsertFromFilesIsSpreadAndCommitsOnce(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	storage := NewStorage(t)
	for i := range 6 {
		PutFile(t, storage, fmt.Sprintf("it's %d.csv", i), fmt.Sprintf("%d,00%[1]d\n1%[1]d,010\n", i))
	}
	inferred := fmt.Sprintf("s3('%s/*.csv', '%s', '%s')", storage.URL(), storage.AccessKey, storage.SecretKey)
	files := strings.TrimSuffix(inferred, ")") + ", CSV, 'n UInt8, s String')"
	Run(t, e, "CREATE TABLE t (n UInt8, s String) ENGINE = MergeTree ORDER BY n",
		"CREATE MATERIALIZED VIEW v ENGINE = SummingMergeTree ORDER BY s SETTINGS buckets = 2 AS SELECT s, count() AS c FROM t GROUP BY s")
	const all = "SELECT groupArray((n, s)), (SELECT sum(c) FROM v) FROM (SELECT * FROM t ORDER BY ALL)"
	insert := func(sql string, params url.Values) (testcluster.Reply, string) {
		Run(t, e, "TRUNCATE t", "TRUNCATE v")
		return Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t " + sql, Params: params}), Run(t, e, all)
	}
	for sql, spread := range map[string]int{
		"SELECT * FROM " + inferred: 3, "SELECT n + 1, concat(s, _file) FROM " + files + " WHERE n < 2 OR n > 12": 3,
		"SELECT sumIf(n, n > 1), 'all' FROM " + files: 0,
	} {
		alone, want := insert(sql, url.Values{"totals_mode": {"before_having"}})
		reply, got := insert(sql, nil)
		Equal(t, "nodes with a setting that is not harmless", alone.Nodes(), 0)
		Equal(t, "nodes for "+sql, reply.Nodes(), spread)
		Equal(t, sql, got, want)
		WantResult(t, e, fmt.Sprint(all, " SETTINGS as_of = ", reply.Version()-1), "[]\t0")
	}

	Run(t, e, "TRUNCATE t", "INSERT INTO t VALUES (200, 'old')")
	s := NewRoamingSession(t, nodes, e.Database)
	Equal(t, "nodes in a transaction", s.Run("BEGIN TRANSACTION", "TRUNCATE t", "INSERT INTO t SELECT * FROM "+files).Nodes(), 3)
	WantResult(t, e, "SELECT * FROM t", "200\told")
	s.Run("COMMIT")
	Check(t, OpenNative(t, nodes[1].Native, e.Database).Exec(t.Context(), "INSERT INTO t SELECT * FROM "+files))
	WantResult(t, e, "SELECT count(), sum(n) FROM t", "24\t180")

	// Without the view, the rows read are those of the files, each read on one node.
	Run(t, e, "DROP TABLE v")
	reply := Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t SELECT * FROM " + files})
	Contains(t, "the summary", reply.Header.Get("X-ClickHouse-Summary"), `"read_rows":"12"`, `"written_rows":"12"`)
	PutFile(t, storage, "last.csv", "1,a\nbad,b\n")
	WantError(t, Do(t, e, testcluster.Request{SQL: "INSERT INTO t SELECT * FROM " + files}), CodeCannotParseInput, "last.csv")
	WantResult(t, e, "SELECT count() FROM t", "36")
}
