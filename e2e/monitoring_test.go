package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// watched is a cluster with --metrics.
type watched struct {
	*testcluster.Cluster
	metrics string
}

func watchedOptions(opts testcluster.Options) (_ testcluster.Options, addr string, err error) {
	err = testcluster.FreeAddrs(&addr)
	opts.Flags = slices.Concat(opts.Flags, splitAll, []string{"--metrics", addr, "--cache-bytes", "16MiB"})
	return opts, addr, err
}

var sharedWatched = once(func(ctx context.Context) (w watched, err error) {
	var opts testcluster.Options
	opts, w.metrics, err = watchedOptions(testcluster.Options{Nodes: 2, Env: []string{"TIDEHOUSE_LOG_FORMAT=json", "TIDEHOUSE_SLOW_QUERY=300ms"}})
	if err == nil {
		w.Cluster, err = lab.Up(ctx, opts)
	}
	return w, err
})

// watchedCluster has 2 nodes with the smallest caches, which split every table and log JSON. Tests share it.
func watchedCluster(t testing.TB) watched {
	t.Helper()
	w, err := sharedWatched()
	check(t, err)
	logOnFailure(t, w)
	return w
}

func get(t testing.TB, target, secret string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+target, nil)
	check(t, err)
	if secret != "" {
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	check(t, err)
	return resp.StatusCode, string(text)
}

type series struct {
	name, labels string
	value        float64
}

type scrape []series

func metricsOf(t testing.TB, w watched) (all scrape) {
	t.Helper()
	status, text := get(t, w.metrics+"/metrics", "")
	if status != http.StatusOK {
		t.Fatalf("/metrics: HTTP %d: %s", status, text)
	}
	for line := range strings.Lines(text) {
		if name, rest, _ := strings.Cut(line, "{"); line[0] != '#' {
			labels, number, _ := strings.Cut(rest, "} ")
			value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			check(t, err)
			all = append(all, series{name, "," + labels, value})
		}
	}
	return all
}

// find returns a metric's series with a label that starts so, such as kind= or kind="select".
func (all scrape) find(name, label string) scrape {
	return slices.DeleteFunc(slices.Clone(all), func(s series) bool { return s.name != name || !strings.Contains(s.labels, ","+label) })
}

// sum adds up the series of one of Tidehouse's metrics, whose name may be followed by a space and a label.
func (all scrape) sum(selector string) (sum float64) {
	name, label, _ := strings.Cut(selector, " ")
	for _, s := range all.find("tidehouse_"+name, label) {
		sum += s.value
	}
	return sum
}

// awaitMetrics waits until each sum has reached its value.
func awaitMetrics(t testing.TB, w watched, least map[string]float64) {
	t.Helper()
	eventually(t, func(context.Context) error {
		all := metricsOf(t, w)
		for selector, want := range least {
			if got := all.sum(selector); got < want {
				return fmt.Errorf("%s is %v, want at least %v", selector, got, want)
			}
		}
		return nil
	})
}

func TestMetricsAndHistoryFollowWorkAndFaults(t *testing.T) {
	t.Parallel()
	proxy := newProxy(t, newStorage(t))
	opts, addr, err := watchedOptions(testcluster.Options{Storage: &proxy.Storage, Secret: "the secret"})
	check(t, err)
	w := watched{up(t, opts), addr}
	e := w.Endpoint

	run(t, e, "CREATE TABLE m (n UInt64) ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1", "SYSTEM STOP MERGES")
	for range 6 {
		run(t, e, "INSERT INTO m SELECT rand64() FROM numbers(20000)")
	}
	run(t, e, "SELECT sum(n) FROM m", "SELECT sum(n) FROM m")
	wantError(t, do(t, e, testcluster.Request{SQL: "SELECT throwIf(1)"}), codeThrowIf)
	awaitMetrics(t, w, map[string]float64{
		"cache_hit_bytes_total": 900_000, "cache_miss_bytes_total": 900_000, "cache_bytes": 900_000, "cache_limit_bytes": 8 << 20, "index_cache_hits_total": 6,
		`s3_requests_total operation="write"`: 6, `s3_bytes_total operation="write"`: 900_000, `s3_bytes_total operation="read"`: 900_000, "table_bytes": 900_000,
		`commits_total outcome="committed"`: 8, "commit_duration_seconds_count": 8, "statement_errors_total": 1,
		"disk_free_bytes": 1, "engine_memory_bytes": 1, "engine_memory_limit_bytes": 1 << 20, "cpu_seconds_total": 0.01,
	})
	all := metricsOf(t, w)
	for selector, want := range map[string]float64{
		`statements_total kind="select"`: 3, `statements_total kind="insert"`: 6, `statements_total kind="other"`: 2, "statement_duration_seconds_count": 11,
		`statement_errors_total kind="select"`: 1, "inserted_rows_total": 120_000, "parts": 6, "most_parts_in_partition": 6, "merges_total": 0,
		`nodes state="ready"`: 1, "nodes_lost_total": 0, "metad_leader": 1, "s3_errors_total": 0, "engine_starts_total": 1, "index_cache_misses_total": 0,
	} {
		equal(t, selector, all.sum(selector), want)
	}
	wantResult(t, e, "SELECT any(node), any(compute_group), sum(selects), sum(failed_selects), sum(inserted_rows), sum(s3_writes) >= 6, sum(cache_hit_bytes) > 0, "+
		"max(event_time) > now() - 60, sum(seconds) > 0 FROM system.node_history", "node-1\tdefault\t3\t1\t120000\t1\t1\t1\t1")

	run(t, e, "SYSTEM START MERGES")
	k := newTopic(t, "watched", 1, "")
	k.pipeline(e, "n UInt64", "CSV", "", "n")
	k.produce(0, "1", "2", "bad", "4")
	awaitMetrics(t, w, map[string]float64{
		"merges_total": 1, "merged_bytes_total": 600_000, "kafka_messages_total": 2, "kafka_lag_messages": 2, "kafka_errors_total": 1, "kafka_failing": 1,
	})
	wantResult(t, e, "SELECT cause, table, problem LIKE '%offset 2 is bad%' FROM system.doctor WHERE check = 'consumers'", "failing\tq\t1")

	lift := proxy.Inject(testcluster.Deny, testcluster.Writes("log"))
	run(t, e, "DROP TABLE q")
	awaitMetrics(t, w, map[string]float64{`s3_errors_total operation="write"`: 1, "archive_lag_seconds": 1.5})
	lift()

	for secret, want := range map[string]int{"": http.StatusUnauthorized, "another": http.StatusUnauthorized, "the secret": http.StatusOK} {
		status, _ := get(t, addr+"/node-1/debug/pprof/heap", secret)
		equal(t, fmt.Sprintf("a profile with the secret %q", secret), status, want)
	}

	check(t, syscall.Kill(nodesOf(t, w.Admin, 1)[0].PID, syscall.SIGKILL))
	awaitMetrics(t, w, map[string]float64{"nodes_lost_total": 1})
	eventually(t, answers(e, "SELECT sum(n) > 0 FROM m", "1"))
	awaitMetrics(t, w, map[string]float64{"index_cache_misses_total": 1})
}

func TestUpOffersItsChildrensProfiles(t *testing.T) {
	t.Parallel()
	w := watchedCluster(t)
	_, alive := get(t, w.metrics+"/livez", "")
	equal(t, "/livez", alive, "Ok.\n")
	for child, frame := range map[string]string{"metad": "metasvc.Run", "node-2": "compute.Run", "node-9": "only metad, node-1, node-2"} {
		_, text := get(t, w.metrics+"/"+child+"/debug/pprof/goroutine?debug=1", "")
		contains(t, "the goroutines of "+child, text, frame)
	}
}

func TestSlowStatementsAreMarkedAndLoggedAsJSON(t *testing.T) {
	t.Parallel()
	w := watchedCluster(t)
	node := nodesOf(t, w.Admin, 2)[0]
	e := inNewDatabase(t, node.Endpoint)
	run(t, e, "SELECT sleep(0.3), 'private'")
	const own = " FROM system.query_log WHERE current_database = currentDatabase() AND type = 'QueryFinish' AND query LIKE 'SELECT sleep%'"
	wantResult(t, e, "SELECT is_slow, is_full_scan"+own, "1\t0")
	wantResult(t, e, "SELECT countIf(is_slow != (query_duration_ms >= 300)) FROM system.query_log", "0")
	id := run(t, e, "SELECT query_id"+own)
	eventually(t, func(context.Context) error {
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
	for name, c := range map[string]*testcluster.Cluster{"spread": spreadCluster(t), "whole": stockCluster(t)} {
		t.Run(name, func(t *testing.T) {
			e := inNewDatabase(t, c.Endpoint)
			run(t, e, "CREATE TABLE t (k UInt64, p UInt8, v UInt64) ENGINE = MergeTree PARTITION BY p ORDER BY k SETTINGS buckets = 3, bucket_by = 'v'",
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
				succeed(t, e, testcluster.Request{SQL: sql, Params: url.Values{"query_id": {e.Database}}})
			}
			const own = " FROM system.query_log WHERE query_id = currentDatabase() AND type = 'QueryFinish'"
			eventually(t, answers(e, "SELECT count()"+own, strconv.Itoa(len(cases))))
			for line := range strings.Lines(run(t, e, "SELECT query, concat(is_full_scan, ' ', used_sorting_key)"+own)) {
				sql, marks, _ := strings.Cut(strings.TrimSpace(line), "\t")
				equal(t, sql, marks, cases[sql])
			}
			wantResult(t, e, "SELECT read_rows, selected_parts, total_parts"+own+" AND query = 'SELECT * FROM t'", "300000\t6\t6")

			conn := openNative(t, c.Native, e.Database)
			nativeRows(t.Context(), t, conn, "SELECT toString(sum(v)) AS native FROM t")
			run(t, e, "INSERT INTO small SELECT max(v % 7) AS inserted FROM t")
			wantError(t, do(t, e, testcluster.Request{SQL: "SELECT sum(throwIf(v % 7 = 1)) AS failed FROM t"}), codeThrowIf)
			eventually(t, answers(e, "SELECT arraySort(groupArray(extract(query, ' AS (\\\\w+) FROM'))) FROM system.query_log "+
				"WHERE current_database = currentDatabase() AND query_id != currentDatabase() AND is_full_scan", "['failed','inserted','native']"))
		})
	}
}
