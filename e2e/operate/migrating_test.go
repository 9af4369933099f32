package operate

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/plainengine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	ordersTable = ` (k UInt32, day Date, v UInt64, kind Enum8('a' = 1, 'it''s' = 2), n Nested(x UInt8), j JSON, luck UInt32 MATERIALIZED rand(), twice ALIAS v * 2,
		INDEX i v TYPE minmax, PROJECTION p (SELECT kind, count() GROUP BY kind)) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(day) ORDER BY k
		SETTINGS index_granularity = 64, deduplicate_merge_projection_mode = 'rebuild', lightweight_mutation_projection_mode = 'rebuild'`
	ordersSum   = "SELECT count(), sum(cityHash64(k, day, v, kind, n.x, toString(j), luck, twice)) FROM "
	totalsTable = ` (kind String, keys AggregateFunction(uniqExact, UInt32), sums AggregateFunction(sumMap, Array(UInt8), Array(Decimal32(2))))
		ENGINE = AggregatingMergeTree ORDER BY kind`
	totalsQuery = " AS SELECT toString(kind) AS kind, uniqExactState(k) AS keys, sumMapState([toUInt8(k %% 3)], [toDecimal32(v, 2)]) AS sums FROM %s GROUP BY kind"
	totalsSum   = "SELECT kind, uniqExactMerge(keys), sumMapMerge(sums) FROM %s GROUP BY kind ORDER BY kind"
)

func tableFolder(t testing.TB, e testcluster.Endpoint, table string) string {
	t.Helper()
	return Run(t, e, "SELECT data_paths[1] FROM system.tables WHERE database = currentDatabase() AND name = '"+table+"'")
}

// stoppedCopy returns a copy of a table's folder, as a server that stopped now would leave it.
func stoppedCopy(t testing.TB, e testcluster.Endpoint, table string) string {
	t.Helper()
	Run(t, e, "SYSTEM STOP MERGES "+table)
	dir := t.TempDir()
	Check(t, os.CopyFS(dir, os.DirFS(tableFolder(t, e, table))))
	return dir
}

func folderSum(t testing.TB, dirs ...string) string {
	t.Helper()
	h := sha256.New()
	for _, dir := range dirs {
		Check(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			text, _ := os.ReadFile(path) // A folder has none.
			fmt.Fprintf(h, "%s %x\n", path, text)
			return err
		}))
	}
	return fmt.Sprintf("%x", h.Sum(nil))
}

// exportTo does what the manual says to give a stock server a table.
func exportTo(t testing.TB, from, stock testcluster.Endpoint, table string, args ...string) {
	t.Helper()
	dir := t.TempDir()
	MustTransfer(t, from, "export", table, append(args, dir)...)
	for _, file := range []string{"table.sql", "attach.sql"} {
		text, err := os.ReadFile(filepath.Join(dir, file))
		Check(t, err)
		if strings.Contains(string(text), "bucket") {
			t.Errorf("%s speaks of buckets: %s", file, text)
		}
		statements, _ := sqltext.Split(string(text))
		if Run(t, stock, statements...); file == "table.sql" {
			Check(t, os.CopyFS(filepath.Join(tableFolder(t, stock, table), "detached"), os.DirFS(filepath.Join(dir, "parts"))))
		}
	}
}

func TestLongShardsAndAViewsTargetMakeTheRoundTrip(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	old, e, back := InNewDatabase(t, Reference(t)), InNewDatabase(t, SpreadCluster(t).Endpoint), InNewDatabase(t, Reference(t))
	Run(t, old, "CREATE TABLE totals"+totalsTable)
	var shards []string
	for shard := range 3 {
		name := fmt.Sprint("s", shard)
		fill := func(round, rows int) string { // Each key comes several times in one part, and only the order tells which row counts.
			return fmt.Sprintf(`INSERT INTO %s (k, day, v, kind, n.x, j) SELECT number %% 200 * 3 + %d AS k, toDate('2026-01-01') + (k < 30) * 40, number * 10 + %d,
				number %% 2 + 1, [k %% 7], concat('{"a": ', k, '}') FROM numbers(%d) SETTINGS optimize_on_insert = 0`, name, shard, round, rows)
		}
		Run(t, old, "CREATE TABLE "+name+ordersTable, "CREATE MATERIALIZED VIEW "+name+"_totals TO totals"+fmt.Sprintf(totalsQuery, name),
			fill(1, 500), fill(2, 300), "OPTIMIZE TABLE "+name+" FINAL", "DELETE FROM "+name+" WHERE k % 10 = 1", "SYSTEM STOP MERGES "+name, fill(3, 10), fill(4, 5)+", max_block_size = 5")
		if shard == 0 {
			Run(t, old, fill(5, 450))
		}
		shards = append(shards, stoppedCopy(t, old, name))
	}
	WantResult(t, old, "SELECT countIf(NOT active) > 0, max(has_lightweight_delete), uniqExact(name) < count() FROM system.parts WHERE database = currentDatabase() AND table != 'totals'", "1\t1\t1")
	Run(t, old, "ALTER TABLE totals FREEZE WITH NAME '"+old.Database+"'")
	root, store, _ := strings.Cut(tableFolder(t, old, "totals"), "/store/")
	frozen, schema := filepath.Join(root, "shadow", old.Database, "store", store), filepath.Join(t.TempDir(), "orders.sql")
	replicated := strings.Replace(Run(t, old, "SHOW CREATE TABLE s0 FORMAT TSVRaw"), "ReplacingMergeTree", "ReplicatedReplacingMergeTree('/t/{shard}', '{replica}')", 1)
	Check(t, os.WriteFile(schema, []byte(replicated+", buckets = 3"), 0o600))
	before, args := folderSum(t, shards...), append([]string{"--schema", schema}, shards...)

	// A damaged part stops the first run, after those of two shards.
	damaged, err := filepath.Glob(filepath.Join(shards[2], "202601_*_1_*", "data.bin"))
	if len(damaged) == 0 {
		t.Fatal("there is no merged part", err)
	}
	whole, err := os.ReadFile(damaged[0])
	Check(t, err)
	Check(t, os.WriteFile(damaged[0], make([]byte, len(whole)), 0o600))
	output, err := RunTransfer(t, e, "import", "orders", args...)
	WantFailure(t, output, err, filepath.Dir(damaged[0]), "resumes")
	Check(t, os.WriteFile(damaged[0], whole, 0o600))
	WantResult(t, e, "SELECT count() FROM orders", "0")
	// As if it had died between a part's commit and the note of that.
	Run(t, e, "DELETE FROM tidehouse_imports WHERE parts = "+Run(t, e, "SELECT max(parts) FROM tidehouse_imports"),
		"CREATE MATERIALIZED VIEW totals"+totalsTable+" SETTINGS buckets = 2"+fmt.Sprintf(totalsQuery, "orders"))
	Contains(t, "the second run", MustTransfer(t, e, "import", "orders", args...), "Resuming")
	Contains(t, "the third run", MustTransfer(t, e, "import", "orders", append(args, "--append")...), "already")
	Equal(t, "the source", folderSum(t, shards...), before)
	WantResult(t, e, "SELECT count() FROM totals", "0")
	MustTransfer(t, e, "import", "totals", frozen)
	WantResult(t, e, "SHOW TABLES", "orders\ntidehouse_imports\ntotals")

	orders := Run(t, old, ordersSum+"(SELECT *, luck, twice FROM s0 FINAL UNION ALL SELECT *, luck, twice FROM s1 FINAL UNION ALL SELECT *, luck, twice FROM s2 FINAL)")
	totals := fmt.Sprintf(totalsSum, "totals")
	WantResult(t, e, ordersSum+"orders FINAL", orders)
	WantResult(t, e, totals, Run(t, old, totals))

	exportTo(t, e, back, "totals")
	version := VersionAfter(t, e)
	Run(t, e, "TRUNCATE orders")
	exportTo(t, e, back, "orders", "--as-of", fmt.Sprint(version))
	WantResult(t, back, ordersSum+"orders FINAL", orders)
	WantResult(t, back, totals, Run(t, old, totals))
	WantResult(t, back, "SELECT groupUniqArray(length(partition_id)) FROM system.parts WHERE database = currentDatabase() AND table = 'orders'", "[6]")
}

func TestLongImportCountsEachRowOnceOrRefuses(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	old, e := InNewDatabase(t, Reference(t)), InNewDatabase(t, DefaultCluster(t).Endpoint)
	const create = "CREATE TABLE t (v UInt64) ENGINE = MergeTree ORDER BY v SETTINGS replicated_deduplication_window = 0, min_bytes_for_wide_part = 0"
	Run(t, old, create, "SYSTEM STOP MERGES t", "INSERT INTO t VALUES (1)", "INSERT INTO t SELECT rand64() FROM numbers(2500000)", "ALTER TABLE t DELETE WHERE v = 1 SETTINGS mutations_sync = 0")
	dir := stoppedCopy(t, old, "t")
	refused := func(table, words string, args ...string) {
		t.Helper()
		output, err := RunTransfer(t, e, "import", table, append(args, dir)...)
		WantFailure(t, output, err, words)
	}
	Run(t, e, create, "CREATE TABLE narrow (v UInt8) ENGINE = MergeTree ORDER BY v", "INSERT INTO t VALUES (0)")
	refused("t", "has not been applied")
	refused("missing", "--schema", "--ignore-mutations")
	refused("narrow", "`v` UInt64", "--ignore-mutations")
	refused("t", "--append", "--ignore-mutations")

	Run(t, e, "TRUNCATE t", "CREATE TABLE t_importing (v UInt64) ENGINE = MergeTree ORDER BY v")
	refused("t", "in the way", "--ignore-mutations")
	Run(t, e, "DROP TABLE t_importing")
	last := filepath.Join(dir, "all_3_3_0", "v.bin") // Its rows break off when most have been sent.
	whole, err := os.ReadFile(last)
	Check(t, err)
	Check(t, os.WriteFile(last, append(whole[:len(whole)-100:len(whole)-100], make([]byte, 100)...), 0o600))
	refused("t", "resumes", "--ignore-mutations")
	Check(t, os.WriteFile(last, whole, 0o600))
	Run(t, e, "TRUNCATE tidehouse_imports")
	mover := NewUser(t, e, "mover", "", "SELECT, INSERT, ALTER, CREATE TABLE, DROP TABLE ON $DB.*")
	MustTransfer(t, e, "import", "t", "--ignore-mutations", "--user", mover.User, "--password", mover.Password, dir)
	const sum = "SELECT count(), sum(v) FROM t"
	WantResult(t, e, sum, Run(t, old, sum))
	back := InNewDatabase(t, Reference(t))
	exportTo(t, e, back, "t")
	WantResult(t, back, sum, Run(t, old, sum))
}

func TestTwoImportsAtOnceCountEachRowOnce(t *testing.T) {
	t.Parallel()
	old, e := InNewDatabase(t, Reference(t)), InNewDatabase(t, DefaultCluster(t).Endpoint)
	const create = "CREATE TABLE t (v UInt8) ENGINE = MergeTree ORDER BY v"
	Run(t, old, create, "INSERT INTO t VALUES (1)")
	Run(t, e, create)
	dir := stoppedCopy(t, old, "t")
	// The second runs from start to end while the first is about to commit.
	var second string
	var failure error
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: e.Addr})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); string(body) == "COMMIT" || r.URL.Query().Get("query") == "COMMIT" {
			second, failure = RunTransfer(t, e, "import", "t", dir)
		}
		forward.ServeHTTP(w, r)
	}))
	held := e
	held.Addr = server.Listener.Addr().String()
	first, err := RunTransfer(t, held, "import", "t", dir)
	server.Close()
	Check(t, failure)
	Contains(t, "the second run", second, "Imported 1 parts")
	WantResult(t, e, "SELECT count() FROM t", "1")
	WantFailure(t, first, err, "dropped")
}

func TestRemoteCopiesFromALiveServer(t *testing.T) {
	t.Parallel()
	server, err := SharedPlain()
	Check(t, err)
	old, e := InNewDatabase(t, server.Endpoint), InNewDatabase(t, SpreadCluster(t).Endpoint)
	const create = "CREATE TABLE orders (k UInt8, day Date, v UInt8) ENGINE = ReplacingMergeTree PARTITION BY toYYYYMM(day) ORDER BY k SETTINGS index_granularity = 8"
	Run(t, old, create, "SYSTEM STOP MERGES orders", "INSERT INTO orders VALUES (1, '2026-01-01', 1), (2, '2026-02-01', 2)", "INSERT INTO orders VALUES (1, '2026-01-01', 3)")
	page, err := os.ReadFile(Checkout + "/docs/migrating.md")
	Check(t, err)
	_, sql, _ := strings.Cut(string(page), "```sql\nINSERT")
	sql, _, _ = strings.Cut(sql, ";")
	sql = "INSERT" + strings.NewReplacer("old-host:9000", server.Native, "shop", old.Database, "'reader', 'secret')", "'default', '') FINAL").Replace(sql)
	Run(t, e, create, sql, sql)
	WantResult(t, e, "SELECT k, v FROM orders", "1\t3")
}

func TestThePrivateEngineAdmitsOnlyItsOwner(t *testing.T) {
	t.Parallel()
	engine, owner, err := plainengine.StartPrivate(t.Context(), Lab.Library, t.TempDir())
	Check(t, err)
	defer engine.Stop()
	_, err = owner.Value(t.Context(), "SELECT 1")
	Check(t, err)
	for _, other := range []sqlclient.Client{{Addr: owner.Addr}, {Addr: owner.Addr, User: owner.User}} {
		if _, err := other.Value(t.Context(), "SELECT 1"); err == nil {
			t.Errorf("user %q got in without a password", other.User)
		}
	}
}
