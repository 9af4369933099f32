package write

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const inPairs = "INSERT INTO t SETTINGS max_insert_block_size = 2, min_insert_block_size_rows = 2, min_insert_block_size_bytes = 0 " +
	"FORMAT CSV\n"

// inDatabase returns the nodes' endpoints with one new current database.
func inDatabase(t testing.TB, nodes []testcluster.Node) (all []testcluster.Endpoint) {
	t.Helper()
	database := NewDatabase(t, nodes[0].Endpoint)
	for _, n := range nodes {
		all = append(all, n.In(database))
	}
	return all
}

func repeatsAmong(replies ...testcluster.Reply) (n int) {
	for _, r := range replies {
		if r.Header.Get("X-Tidehouse-Duplicate") != "" {
			n++
		}
	}
	return n
}

// Each case has the statements that follow CREATE TABLE t, and the rows that t and any view v then have on one server.
func TestRepeatedInsertsKeepTheRowsThatOneServerKeeps(t *testing.T) {
	t.Parallel()
	const (
		x, one, two = "(x UInt64)" + WindowEngine, "INSERT INTO t VALUES (1)", "INSERT INTO t VALUES (2)"
		random      = "(x UInt64, r UInt64 DEFAULT rand64(), e UInt8 EPHEMERAL)" + WindowEngine
		byX         = "(x UInt64) ENGINE = ReplacingMergeTree PARTITION BY x % 2 ORDER BY x" + WindowSetting
		view        = "CREATE MATERIALIZED VIEW v" + WindowEngine + " AS SELECT "
		inBlocks    = "INSERT INTO t SETTINGS max_insert_block_size = 1, min_insert_block_size_rows = 1, min_insert_block_size_bytes = 1, " +
			"max_insert_threads = 4 "
		notInViews = "INSERT INTO t SETTINGS deduplicate_blocks_in_dependent_materialized_views = 0 VALUES (1)"
		plainView  = "CREATE MATERIALIZED VIEW v ENGINE = MergeTree ORDER BY x AS SELECT x FROM t"
		summed     = "(x UInt64, n Int8) ENGINE = SummingMergeTree ORDER BY x" + WindowSetting
		buffer     = "CREATE TABLE b AS t ENGINE = Buffer(currentDatabase(), t, 1, 100, 100, 1000, 1000, 100000, 100000)"
	)
	twice := func(statements ...string) []string { return slices.Concat(statements, statements) }
	after := func(first string, then ...string) []string { return append([]string{first}, then...) }
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	for name, c := range map[string]struct {
		table      string
		statements []string
		want       string
	}{
		"other formats":  {x, []string{one, "INSERT INTO t (x) FORMAT CSV\n1", `INSERT INTO t FORMAT JSONEachRow {"x": 1}`}, "1"},
		"another order":  {x, []string{"INSERT INTO t VALUES (1), (2)", "INSERT INTO t VALUES (2), (1)"}, "4"},
		"other settings": {"(s Nullable(String))" + WindowEngine, []string{"INSERT INTO t FORMAT CSV\nn", "INSERT INTO t SETTINGS format_csv_null_representation = 'n' FORMAT CSV\nn"}, "2"},
		"switched off":   {x, twice("INSERT INTO t SETTINGS deduplicate_insert = 'disable' VALUES (1)"), "2"},
		"tokens":         {x, []string{one, "INSERT INTO t SETTINGS insert_deduplication_token = 'a' VALUES (1)"}, "2"},
		"random values":  {x, twice("INSERT INTO t VALUES (rand64())"), "2"},
		"random default": {random, twice("INSERT INTO t (x) VALUES (1)", `INSERT INTO t FORMAT JSONEachRow {"x": 1}`), "3"},
		"ephemeral":      {random, []string{"INSERT INTO t (x, e) VALUES (1, 1)", "INSERT INTO t (x, e) VALUES (1, 2)"}, "2"},
		"equal blocks":   {x, twice(inBlocks+"FORMAT CSV\n1\n1\n1\n1", inBlocks+", max_block_size = 1 SELECT 7 FROM numbers(4) ORDER BY ALL"), "8"},
		"any select":     {x, twice("INSERT INTO t SELECT 1"), "2"},
		"changed source": {x, twice("INSERT INTO t SELECT count() FROM t ORDER BY ALL"), "2"},
		"forced select":  {x, twice("INSERT INTO t SETTINGS deduplicate_insert_select = 'enable_even_for_bad_queries' SELECT 1"), "1"},
		"shared rows":    {byX, twice("INSERT INTO t VALUES (1), (2)", "INSERT INTO t VALUES (3), (4), (5)"), "5"},
		"one partition":  {byX, twice("ALTER TABLE t DROP PARTITION 1", "INSERT INTO t VALUES (1), (2)"), "2"},
		"truncated":      {x, twice("TRUNCATE t", one), "1"},
		"deleted":        {x, twice("DELETE FROM t WHERE 1", one), "0"},
		"renamed":        {x, twice("RENAME TABLE t TO u", "RENAME TABLE u TO t", one), "1"},
		"window of two":  {strings.Replace(x, "100", "2", 1), []string{one, two, one, "INSERT INTO t VALUES (3)", two, one}, "4"},
		"window of none": {x, twice("ALTER TABLE t MODIFY SETTING non_replicated_deduplication_window = 0", strings.Replace("ALTER TABLE t MODIFY"+WindowSetting, "SETTINGS", "SETTING", 1), one), "2"},
		"equal outputs":  {x, after(view+"count() AS n FROM t", one, two, one), "2 2"},
		"random outputs": {x, after(view+"rand() AS n FROM t", one, one), "1 1"},
		"plain view":     {x, after(plainView, twice(notInViews)...), "1 2"},
		"summed retry":   {summed, after(view+"x FROM t", twice(inPairs+"1,1\n2,1\n3,1")...), "3 3"},
		"buffer":         {x, slices.Concat([]string{buffer}, twice("INSERT INTO b VALUES (1)"), []string{"DROP TABLE b"}), "2"},
		"plain source":   {"(x UInt64) ENGINE = MergeTree ORDER BY x", after(view+"x FROM t", twice(inBlocks+"FORMAT CSV\n1\n1\n1")...), "6 3"},
		"Null source":    {"(x UInt64) ENGINE = Null", after(view+"x FROM t", one, two, one), "0 2"},
		"emptied view":   {x, after(view+"x FROM t", notInViews, "TRUNCATE v", notInViews), "1 1"},
		"emptied source": {x, after(view+"x FROM t", one, "TRUNCATE t", one), "1 1"},
		"not in views":   {x, after(view+"x FROM t", twice(notInViews)...), "1 2"},
		"two ways in": {x, []string{
			"CREATE TABLE a (x UInt64) ENGINE = Null", "CREATE MATERIALIZED VIEW first TO t AS SELECT x FROM a", "INSERT INTO a VALUES (1)", one,
			"DROP VIEW first", "CREATE MATERIALIZED VIEW second TO t AS SELECT x FROM a", "INSERT INTO a VALUES (1)",
		}, "3"},
	} {
		t.Run(name, func(t *testing.T) {
			count := "SELECT count() FROM t"
			if strings.Contains(c.want, " ") {
				count = "SELECT concatWithSeparator(' ', (SELECT count() FROM t), (SELECT count() FROM v))"
			}
			for _, all := range [][]testcluster.Endpoint{{InNewDatabase(t, Reference(t))}, inDatabase(t, nodes)} {
				for i, sql := range after("CREATE TABLE t "+c.table, c.statements...) {
					Run(t, all[i%len(all)], sql)
				}
				Equal(t, fmt.Sprint("the rows on ", len(all), " nodes"), Run(t, all[0], count), c.want)
			}
		})
	}
}

func TestReplicatedTableDropsARetryHoweverItComes(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	nodes := NodesOf(t, c.Admin, 3)
	all := inDatabase(t, nodes)
	e := all[0]
	Run(t, e, "CREATE TABLE t (x UInt64, y UInt64)"+ReplicatedEngine, "CREATE TABLE front AS t ENGINE = Distributed(c, currentDatabase(), t)",
		"CREATE MATERIALIZED VIEW v ENGINE = SharedSummingMergeTree ORDER BY k AS SELECT 1 AS k, count() AS n FROM t")
	var total int
	grewBy := func(what string, rows int) {
		t.Helper()
		total += rows
		Equal(t, what, Run(t, e, "SELECT count(), (SELECT sum(n) FROM v) FROM t"), fmt.Sprint(total, "\t", total))
	}
	first := Succeed(t, e, testcluster.Request{SQL: "INSERT INTO t (x) VALUES (1)"})
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte("1\n"))
	Check(t, w.Close())
	again := Succeed(t, all[1], testcluster.Request{SQL: "INSERT INTO t (x) FORMAT TSV", Body: &zipped, Header: http.Header{"Content-Encoding": {"gzip"}}})
	if repeatsAmong(first) != 0 || repeatsAmong(again) != 1 || again.Version() < first.Version() {
		t.Errorf("the first reply has %v, and the second %v", first.Header, again.Header)
	}
	grewBy("a compressed retry", 1)

	conn := OpenNative(t, c.Native, e.Database)
	for _, x := range []uint64{1, 2, 2} {
		batch, err := conn.PrepareBatch(t.Context(), "INSERT INTO t (x)")
		Check(t, err)
		Check(t, batch.Append(x))
		Check(t, batch.Send())
	}
	grewBy("native blocks", 1)

	Run(t, e, "INSERT INTO t (y) VALUES (1)", "INSERT INTO t (x) SETTINGS insert_deduplicate = 0 VALUES (1)")
	grewBy("another column, and insert_deduplicate = 0", 2)
	for _, value := range []string{"3", "4", "4"} {
		Succeed(t, e, testcluster.Request{SQL: "INSERT INTO front (x) VALUES ({x:UInt8})", Params: url.Values{"param_x": {value}}})
	}
	grewBy("parameters, through a Distributed table", 2)

	rows := strings.Repeat("5\t5\n", 100_000)
	body, feed := io.Pipe()
	finish := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO t FORMAT TSV", Body: body})
	_, err := io.WriteString(feed, rows)
	Check(t, err)
	Run(t, all[2], "INSERT INTO t FORMAT TSV\n"+rows)
	Check(t, feed.Close())
	Equal(t, "whether the overtaken insert is a repeat", repeatsAmong(finish()), 1)
	grewBy("a retry that overtakes the first try", 100_000)

	session := NewRoamingSession(t, nodes, e.Database)
	committed := session.Run("BEGIN TRANSACTION", "INSERT INTO t (x) VALUES (1)", "INSERT INTO t (x) VALUES (6)", "INSERT INTO t (x) VALUES (6)", "COMMIT")
	Equal(t, "repeats in a transaction", committed.Header.Get("X-Tidehouse-Duplicate"), "2")
	session.Run("BEGIN TRANSACTION", "INSERT INTO t (x) VALUES (7)", "ROLLBACK", "INSERT INTO t (x) VALUES (7)", "INSERT INTO t (x) VALUES (6)")
	grewBy("transactions", 2)
	session.Run("BEGIN TRANSACTION", "TRUNCATE t", "INSERT INTO t (x) VALUES (6)", "COMMIT")
	WantResult(t, e, "SELECT x, (SELECT sum(n) FROM v) FROM t", fmt.Sprint("6\t", total))
}

func TestInsertsThatShareACommitAreEachKnownByTheirRows(t *testing.T) {
	t.Parallel()
	all := inDatabase(t, NodesOf(t, SpreadCluster(t).Admin, 3))
	e, one := all[0], all[:1]
	Run(t, e, "CREATE TABLE t (x UInt64, r UInt64 DEFAULT rand64(), CONSTRAINT c CHECK x != 999) ENGINE = ReplicatedMergeTree PARTITION BY x % 2 ORDER BY x",
		"CREATE MATERIALIZED VIEW v"+ReplicatedEngine+" AS SELECT x FROM t", "SYSTEM STOP MERGES t")
	const insert = "INSERT INTO t (x) VALUES (%d)"
	wantEachOnce := func(rows int) {
		t.Helper()
		WantResult(t, e, "SELECT count(), uniqExact(x), (SELECT count() FROM v) FROM t", fmt.Sprintf("%d\t%[1]d\t%[1]d", rows))
	}
	Equal(t, "repeats of equals at once", repeatsAmong(AllAtOnce(t, one, append(Numbered(insert, 0, 30), Numbered(insert, 0, 10)...))...), 10)
	wantEachOnce(30)
	if commits := QueryInt(t, e, "SELECT uniqExact(pack) FROM system.parts"+OfTable("t")); commits > 15 {
		t.Errorf("30 inserts at once made %d packs", commits)
	}
	Run(t, all[1], append(Numbered(insert, 0, 4), Numbered(insert, 30, 34)...)...) // Each runs alone.
	wantEachOnce(34)
	refused := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO t (x) VALUES (998), (999)"})
	Equal(t, "repeats among new inserts", repeatsAmong(AllAtOnce(t, all, Numbered(insert, 20, 50))...), 14)
	WantError(t, refused(), 469)
	wantEachOnce(50)

	Run(t, e, "ALTER TABLE t DROP PARTITION 1")
	AllAtOnce(t, one, Numbered(insert, 0, 10))
	WantResult(t, e, "SELECT count(), uniqExact(x), (SELECT count() FROM v) FROM t", "30\t30\t50")

	Run(t, e, "CREATE TABLE plain (x UInt64) ENGINE = MergeTree ORDER BY x", "CREATE MATERIALIZED VIEW w"+ReplicatedEngine+" AS SELECT x FROM plain")
	AllAtOnce(t, one, slices.Repeat(Numbered("INSERT INTO plain VALUES (%d)", 0, 3), 3))
	WantResult(t, e, "SELECT count(), (SELECT count() FROM w) FROM plain", "9\t3")
}

func TestDeduplicationFollowsATablesSettings(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	lands := func(table string, x int) bool {
		t.Helper()
		return repeatsAmong(Succeed(t, e, testcluster.Request{SQL: fmt.Sprintf("INSERT INTO %s VALUES (%d)", table, x)})) == 0
	}
	wantDrops := func(table string, want bool) {
		t.Helper()
		Equal(t, "whether "+table+" takes an insert, and its repeat", fmt.Sprint(lands(table, 9), lands(table, 9)), fmt.Sprint(true, !want))
	}
	Run(t, e, "CREATE TABLE t (x UInt8)"+ReplicatedEngine, "CREATE TABLE plain AS t ENGINE = MergeTree ORDER BY x")
	wantDrops("t", true)
	wantDrops("plain", false)
	Run(t, e, "CREATE TABLE copy AS t", "CREATE TABLE clone CLONE AS t",
		strings.Replace(Run(t, e, "SHOW CREATE t FORMAT TSVRaw"), e.Database+".t", "dumped", 1))
	for _, table := range []string{"copy", "clone", "dumped"} {
		wantDrops(table, true)
	}
	Run(t, e, "ALTER TABLE plain MODIFY SETTING replicated_deduplication = 1", "ALTER TABLE copy MODIFY SETTING replicated_deduplication = 0",
		"ALTER TABLE clone MODIFY SETTING replicated_deduplication_window = 0", "ALTER TABLE dumped MODIFY SETTING replicated_deduplication_window = 1")
	wantDrops("plain", true)
	wantDrops("copy", false)
	wantDrops("clone", false)
	Equal(t, "what lands in a window of one", fmt.Sprint(lands("dumped", 9), lands("dumped", 1), lands("dumped", 9)), "false true true")

	Run(t, e, "ALTER TABLE plain MODIFY SETTING replicated_deduplication_window_seconds = 1")
	Eventually(t, func(context.Context) error {
		if !lands("plain", 9) {
			return fmt.Errorf("the insert is still remembered")
		}
		return nil
	})

	file := filepath.Join(t.TempDir(), "x.csv")
	Check(t, os.WriteFile(file, []byte("x\n9\n"), 0o600))
	for range 2 {
		MustTransfer(t, e, "load", "t", file)
	}
	WantResult(t, e, "SELECT count() FROM t", "3")
}
