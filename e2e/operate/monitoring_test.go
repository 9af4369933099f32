package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var sharedWatched = StartOnce(func(ctx context.Context) (w MonitoredCluster, err error) {
	var opts testcluster.Options
	opts, w.Metrics, err = WithMetrics(testcluster.Options{Nodes: 2, Env: []string{"TIDEHOUSE_LOG_FORMAT=json", "TIDEHOUSE_SLOW_QUERY=300ms"}})
	if err == nil {
		w.Cluster, err = Lab.Up(ctx, opts)
	}
	return w, err
})

// watchedCluster has 2 nodes with the smallest caches, which split every table and log JSON. Tests share it.
func watchedCluster(t testing.TB) MonitoredCluster {
	t.Helper()
	w, err := sharedWatched()
	Check(t, err)
	LogOnFailure(t, w)
	return w
}

// awaitMetrics waits until each sum has reached its value.
func awaitMetrics(t testing.TB, w MonitoredCluster, least map[string]float64) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		all := MetricsOf(t, w)
		for selector, want := range least {
			if got := all.Sum(selector); got < want {
				return fmt.Errorf("%s is %v, want at least %v", selector, got, want)
			}
		}
		return nil
	})
}

func TestMetricsAndHistoryFollowWorkAndFaults(t *testing.T) {
	t.Parallel()
	proxy := NewProxy(t, NewStorage(t))
	opts, addr, err := WithMetrics(testcluster.Options{Storage: &proxy.Storage, Secret: "the secret"})
	Check(t, err)
	w := MonitoredCluster{Cluster: StartCluster(t, opts), Metrics: addr}
	e := w.Endpoint

	Run(t, e, "CREATE TABLE m (n UInt64) ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1", "SYSTEM STOP MERGES")
	for range 6 {
		Run(t, e, "INSERT INTO m SELECT rand64() FROM numbers(20000)")
	}
	Run(t, e, "SELECT sum(n) FROM m", "SELECT sum(n) FROM m")
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT throwIf(1)"}), CodeThrowIf)
	awaitMetrics(t, w, map[string]float64{
		"cache_hit_bytes_total": 900_000, "cache_miss_bytes_total": 900_000, "cache_bytes": 900_000, "cache_limit_bytes": 8 << 20, "index_cache_hits_total": 6,
		`s3_requests_total operation="write"`: 6, `s3_bytes_total operation="write"`: 900_000, `s3_bytes_total operation="read"`: 900_000, "table_bytes": 900_000,
		`commits_total outcome="committed"`: 8, "commit_duration_seconds_count": 8, "statement_errors_total": 1,
		"disk_free_bytes": 1, "engine_memory_bytes": 1, "engine_memory_limit_bytes": 1 << 20, "cpu_seconds_total": 0.01,
	})
	all := MetricsOf(t, w)
	for selector, want := range map[string]float64{
		`statements_total kind="select"`: 3, `statements_total kind="insert"`: 6, `statements_total kind="other"`: 2, "statement_duration_seconds_count": 11,
		`statement_errors_total kind="select"`: 1, "inserted_rows_total": 120_000, "parts": 6, "most_parts_in_partition": 6, "merges_total": 0,
		`nodes state="ready"`: 1, "nodes_lost_total": 0, "metad_leader": 1, "s3_errors_total": 0, "engine_starts_total": 1, "index_cache_misses_total": 0,
	} {
		Equal(t, selector, all.Sum(selector), want)
	}
	WantResult(t, e, "SELECT any(node), any(compute_group), sum(selects), sum(failed_selects), sum(inserted_rows), sum(s3_writes) >= 6, sum(cache_hit_bytes) > 0, "+
		"max(event_time) > now() - 60, sum(seconds) > 0 FROM system.node_history", "node-1\tdefault\t3\t1\t120000\t1\t1\t1\t1")

	Run(t, e, "SYSTEM START MERGES")
	k := NewTopic(t, "watched", 1, "")
	k.Pipeline(e, "n UInt64", "CSV", "", "n")
	k.Produce(0, "1", "2", "bad", "4")
	awaitMetrics(t, w, map[string]float64{
		"merges_total": 1, "merged_bytes_total": 600_000, "kafka_messages_total": 2, "kafka_lag_messages": 2, "kafka_errors_total": 1, "kafka_failing": 1,
	})
	WantResult(t, e, "SELECT cause, table, problem LIKE '%offset 2 is bad%' FROM system.doctor WHERE check = 'consumers'", "failing\tq\t1")

	lift := proxy.Inject(testcluster.Deny, testcluster.Writes("log"))
	Run(t, e, "DROP TABLE q")
	awaitMetrics(t, w, map[string]float64{`s3_errors_total operation="write"`: 1, "archive_lag_seconds": 1.5})
	lift()

	for secret, want := range map[string]int{"": http.StatusUnauthorized, "another": http.StatusUnauthorized, "the secret": http.StatusOK} {
		status, _ := HTTPGet(t, addr+"/node-1/debug/pprof/heap", secret)
		Equal(t, fmt.Sprintf("a profile with the secret %q", secret), status, want)
	}

	Check(t, syscall.Kill(NodesOf(t, w.Admin, 1)[0].PID, syscall.SIGKILL))
	awaitMetrics(t, w, map[string]float64{"nodes_lost_total": 1})
	Eventually(t, Answers(e, "SELECT sum(n) > 0 FROM m", "1"))
	awaitMetrics(t, w, map[string]float64{"index_cache_misses_total": 1})
}

func TestUpOffersItsChildrensProfiles(t *testing.T) {
	t.Parallel()
	w := watchedCluster(t)
	_, alive := HTTPGet(t, w.Metrics+"/livez", "")
	Equal(t, "/livez", alive, "Ok.\n")
	for child, frame := range map[string]string{"metad": "metasvc.Run", "node-2": "compute.Run", "node-9": "only metad, node-1, node-2"} {
		_, text := HTTPGet(t, w.Metrics+"/"+child+"/debug/pprof/goroutine?debug=1", "")
		Contains(t, "the goroutines of "+child, text, frame)
	}
}

func TestSlowStatementsAreMarkedAndLoggedAsJSON(t *testing.T) {
	t.Parallel()
	w := watchedCluster(t)
	node := NodesOf(t, w.Admin, 2)[0]
	e := InNewDatabase(t, node.Endpoint)
	Run(t, e, "SELECT sleep(0.3), 'private'")
	const own = " FROM system.query_log WHERE current_database = currentDatabase() AND type = 'QueryFinish' AND query LIKE 'SELECT sleep%'"
	WantResult(t, e, "SELECT is_slow, is_full_scan"+own, "1\t0")
	WantResult(t, e, "SELECT countIf(is_slow != (query_duration_ms >= 300)) FROM system.query_log", "0")
	id := Run(t, e, "SELECT query_id"+own)
	Eventually(t, func(context.Context) error {
		text, err := os.ReadFile(filepath.Join(w.Dir, "logs", node.ID+".log"))
		for line := range strings.Lines(string(text)) {
			var entry map[string]any
			if err := json.Unmarshal([]byte(line), &entry); err != nil || strings.Contains(line, "private") {
				return fmt.Errorf("the log has the line %q", line)
			}
			if entry["msg"] == "slow statement" && entry["level"] == "INFO" && entry["query_id"] == id {
				return nil
			}
		}
		return fmt.Errorf("the log does not name %s (%w)", id, err)
	})
}

func TestQueryLogMarksQueriesThatUseNoKey(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]*testcluster.Cluster{"spread": SpreadCluster(t), "whole": DefaultCluster(t)} {
		t.Run(name, func(t *testing.T) {
			e := InNewDatabase(t, c.Endpoint)
			Run(t, e, "CREATE TABLE t (k UInt64, p UInt8, v UInt64) ENGINE = MergeTree PARTITION BY p ORDER BY k SETTINGS buckets = 3, bucket_by = 'v'",
				"INSERT INTO t SELECT number, number % 2, number FROM numbers(300000)", "CREATE VIEW seen AS SELECT * FROM t",
				"CREATE TABLE small ENGINE = MergeTree ORDER BY k AS SELECT 1::UInt64 AS k")
			// Each has is_full_scan and used_sorting_key.
			cases := map[string]string{
				"SELECT sum(v) FROM t":                    "1 0",
				"SELECT sum(k) FROM t WHERE v % 7 = 1":    "1 0",
				"SELECT sum(k) FROM seen WHERE v % 7 = 1": "1 0",
				"SELECT * FROM t":                         "1 0",
				"SELECT sum(k) FROM t WHERE v % 7 IN (SELECT k FROM small WHERE k = 1)": "1 1",
				"SELECT sum(v) FROM t WHERE k = 5":                                      "0 1",
				"SELECT sum(v) FROM t WHERE p = 1":                                      "0 0",
				"SELECT * FROM t ORDER BY k LIMIT 3":                                    "0 0",
				"SELECT k FROM small WHERE k = 1":                                       "0 1",
				"SELECT count() FROM t":                                                 "0 0",
				"SELECT sum(number) FROM numbers(10)":                                   "0 0",
			}
			for sql := range cases { // One id for all, since clients may use one again.
				Succeed(t, e, testcluster.Request{SQL: sql, Params: url.Values{"query_id": {e.Database}}})
			}
			const own = " FROM system.query_log WHERE query_id = currentDatabase() AND type = 'QueryFinish'"
			Eventually(t, Answers(e, "SELECT count()"+own, strconv.Itoa(len(cases))))
			for line := range strings.Lines(Run(t, e, "SELECT query, concat(is_full_scan, ' ', used_sorting_key)"+own)) {
				sql, marks, _ := strings.Cut(strings.TrimSpace(line), "\t")
				Equal(t, sql, marks, cases[sql])
			}
			WantResult(t, e, "SELECT read_rows, selected_parts, total_parts"+own+" AND query = 'SELECT * FROM t'", "300000\t6\t6")

			conn := OpenNative(t, c.Native, e.Database)
			NativeRows(t.Context(), t, conn, "SELECT toString(sum(v)) AS native FROM t")
			Run(t, e, "INSERT INTO small SELECT max(v % 7) AS inserted FROM t")
			WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT sum(throwIf(v % 7 = 1)) AS failed FROM t"}), CodeThrowIf)
			Eventually(t, Answers(e, "SELECT arraySort(groupArray(extract(query, ' AS (\\\\w+) FROM'))) FROM system.query_log "+
				"WHERE current_database = currentDatabase() AND query_id != currentDatabase() AND is_full_scan", "['failed','inserted','native']"))
		})
	}
}
