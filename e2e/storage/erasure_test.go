package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/minio/minio-go/v7"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// marker is SQL for a text that no statement spells, and so only rows hold.
func marker(name string) string { return "concat('MARK', 'ER-" + name + ".')" }

// markersIn returns the names of the markers in some bytes.
func markersIn(data []byte) (names []string) {
	for _, piece := range bytes.Split(data, []byte("MARKER-"))[1:] {
		if name, _, whole := bytes.Cut(piece[:min(len(piece), 20)], []byte(".")); whole {
			names = append(names, string(name))
		}
	}
	return names
}

// markersStored returns, for each marker below a prefix of S3, an object that has it.
func markersStored(ctx context.Context, s testcluster.Storage) (map[string]string, error) {
	objects, err := s.List(ctx, "")
	if err != nil {
		return nil, err
	}
	client, err := s.Client()
	if err != nil {
		return nil, err
	}
	found := map[string]string{}
	for name := range objects {
		object, err := client.GetObject(ctx, s.Bucket, s.Key(name), minio.GetObjectOptions{})
		if err != nil {
			return nil, err
		}
		data, err := io.ReadAll(object)
		if object.Close(); err != nil {
			return nil, err
		}
		for _, marker := range markersIn(data) {
			found[marker] = name
		}
	}
	return found, nil
}

// markersCached is markersStored for the folders of a cluster's nodes.
func markersCached(c *testcluster.Cluster) map[string]string {
	found := map[string]string{}
	_ = filepath.WalkDir(filepath.Dir(c.NodeDir("any")), func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() { // Files come and go meanwhile.
			data, _ := os.ReadFile(path)
			for _, marker := range markersIn(data) {
				found[marker] = path
			}
		}
		return nil
	})
	return found
}

// wantMarkers returns an error unless just these were found.
func wantMarkers(where string, found map[string]string, want ...string) error {
	if got := slices.Sorted(maps.Keys(found)); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		return fmt.Errorf("%s has the markers %v, want %v", where, found, want)
	}
	return nil
}

func storesJust(s testcluster.Storage, want ...string) func(context.Context) error {
	return func(ctx context.Context) error {
		found, err := markersStored(ctx, s)
		if err != nil {
			return err
		}
		return wantMarkers("S3", found, want...)
	}
}

// markedTable returns a table of four partitions in one pack, of which the first has a marker in every row.
func markedTable(name, engine string, rows int) []string {
	return []string{
		"CREATE TABLE " + name + " (p UInt8, id UInt32, s String CODEC(NONE), at DateTime DEFAULT now()) ENGINE = " + engine +
			" PARTITION BY p ORDER BY id SETTINGS buckets = 2",
		fmt.Sprintf("INSERT INTO %s (p, id, s) SELECT number %% 4 AS p, number, if(p = 0, %s, 'plain') FROM numbers(%d)",
			name, marker(name), rows),
	}
}

func TestDeletedRowsLeaveS3CachesAndBackups(t *testing.T) {
	t.Parallel()
	storage, vault := NewStorage(t), NewStorage(t)
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &storage, Flags: WithShortRetention.Flags, Env: WithShortRetention.Env})
	e, nodes := c.Endpoint, NodesOf(t, c.Admin, 2)
	const few, many = 400, 40_000 // The columns of the first are inline in their parts' indexes.
	Run(t, e, "SYSTEM STOP COLLECTION")
	// Each table is named for what removes its marker. What is left must read as it does right afterwards.
	removals := map[string][]string{
		"deleted": {"DELETE FROM deleted WHERE p = 0 AND s != 'plain'"},
		"updated": {"UPDATE updated SET s = 'new' WHERE p = 0"},
		"expired": {"ALTER TABLE expired MODIFY TTL at - INTERVAL 1 DAY DELETE WHERE p = 0"},
		"dropped": {"ALTER TABLE dropped DETACH PARTITION 1", "ALTER TABLE dropped DROP PARTITION 0"},
		"replaced": {"INSERT INTO replaced (p, id, s) SELECT 0, id, 'new' FROM replaced WHERE p = 0",
			"OPTIMIZE TABLE replaced PARTITION 0 FINAL"},
		"merged":    {"INSERT INTO merged (p, id, s) VALUES (0, 0, 'more')", "OPTIMIZE TABLE merged PARTITION 0 FINAL"},
		"truncated": {"TRUNCATE TABLE truncated"},
		"narrowed":  {"ALTER TABLE narrowed DROP COLUMN s"},
		"cloned":    {"CREATE TABLE copy CLONE AS cloned", "ALTER TABLE copy DROP PARTITION 0", "DROP TABLE cloned"},
		"keyed":     {"DELETE FROM keyed WHERE p = 0"},
		"kept":      nil,
	}
	for name := range removals {
		engine, rows := "MergeTree", few
		if name == "replaced" {
			engine = "ReplacingMergeTree"
		}
		if name == "deleted" || name == "dropped" {
			rows = many
		}
		statements := markedTable(name, engine, rows)
		if name == "keyed" { // The files that describe its parts have the marker too, and so has the catalog.
			statements[0] = strings.Replace(statements[0], "PARTITION BY p", "PARTITION BY s", 1)
		}
		if Run(t, e, statements[0]); name == "truncated" || name == "narrowed" { // A view's parts share the insert's pack.
			Run(t, e, "CREATE MATERIALIZED VIEW of_"+name+" ENGINE = MergeTree ORDER BY id AS SELECT id FROM "+name)
		}
		Run(t, e, statements[1])
		for _, n := range nodes {
			Run(t, n.Endpoint, "SELECT sum(cityHash64(s)) FROM "+name)
		}
	}
	all := slices.Collect(maps.Keys(removals))
	Check(t, storesJust(storage, all...)(t.Context()))
	Check(t, wantMarkers("the nodes' folders", markersCached(c), all...))
	for _, statements := range removals {
		if statements != nil {
			Run(t, e, statements...)
		}
	}
	Eventually(t, Answers(e, "SELECT count() FROM expired WHERE p = 0", "0"))
	Run(t, e, "CREATE SNAPSHOT after")
	var digests []string
	for name := range strings.FieldsSeq(Run(t, e, "SHOW TABLES")) {
		digests = append(digests, "(SELECT (count(), sum(cityHash64(*))) FROM "+name+")")
	}
	digest := "SELECT " + strings.Join(digests, ", ")
	want := Run(t, e, digest)

	RunAdminJSON[BackupResult](t, c.Admin, vault.Env(), "backup", "--to", vault.URL())
	Check(t, storesJust(vault, "kept", "merged")(t.Context()))

	Run(t, e, "SYSTEM START COLLECTION")
	Eventually(t, storesJust(storage, "kept", "merged"))
	for _, n := range nodes {
		WantResult(t, n.Endpoint, digest, want)
		WantResult(t, n.Endpoint, digest+" SETTINGS as_of = 'after'", want)
	}
	// The part that was merged away has expired long since, and its pack may still have a copy of the rows.
	Run(t, e, "DROP SNAPSHOT after", "DELETE FROM merged WHERE p = 0 AND s != 'more'")
	Eventually(t, storesJust(storage, "kept"))
	Eventually(t, func(context.Context) error {
		found := markersCached(c)
		delete(found, "kept")
		return wantMarkers("the nodes' folders", found)
	})
	Run(t, e, "ALTER TABLE dropped ATTACH PARTITION 1")
	WantResult(t, e, "SELECT count() FROM dropped", fmt.Sprint(many/4*3))
	CleanFsck(t, c.Admin)
	RunAdminJSON[RestoreResult](t, c.Admin, vault.Env(), "restore", "--from", vault.URL(), "--table", "deleted", "--as", "restored")
	WantResult(t, e, "SELECT count(), sum(cityHash64(*)) FROM restored", Run(t, e, "SELECT count(), sum(cityHash64(*)) FROM deleted"))
}

func TestRepackingFreesSpaceAndChangesNoRows(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	Run(t, e, "SYSTEM STOP MERGES",
		"CREATE TABLE t (p UInt8, id UInt32, noise String) ENGINE = ReplacingMergeTree PARTITION BY p ORDER BY id SETTINGS buckets = 1",
		"INSERT INTO t SELECT number % 12, number, randomString(1000) FROM numbers(24000)", "INSERT INTO t VALUES (0, 0, 'last')")
	old := PacksOf(t, e, "t")
	Run(t, e, "SYSTEM STOP COLLECTION")
	var drops []string
	for p := 1; p < 12; p++ {
		drops = append(drops, fmt.Sprint("DROP PARTITION ", p))
	}
	Run(t, e, "ALTER TABLE t "+strings.Join(drops, ", "))
	const digest = "SELECT count(), sum(cityHash64(noise)), anyIf(noise, id = 0) FROM t FINAL"
	const names = "SELECT groupArray(name) FROM system.parts WHERE table = 't'"
	Run(t, e, "CREATE SNAPSHOT before", "INSERT INTO t VALUES (0, 1, 'later')")
	want, wantNames := Run(t, e, digest), Run(t, e, names)
	published := PublishTarget{Warehouse: NewWarehouse(t, NewStorage(t)), Endpoint: e, Name: "t"}
	Equal(t, "rows published", published.Publish("t", "binary_columns = 'noise'"), 2001)

	// The query begins before its part is moved, and its client holds it up until long after.
	Run(t, e, "SYSTEM DROP FILESYSTEM CACHE")
	stall := proxy.Inject(testcluster.Stall, testcluster.Writes(layout.Packs))
	t.Cleanup(stall)
	proxy.Reset()
	Run(t, e, "SYSTEM START COLLECTION")
	Eventually(t, func(context.Context) error {
		if len(proxy.Requests(testcluster.Writes(layout.Packs))) == 0 {
			return fmt.Errorf("nothing is being repacked")
		}
		return nil
	})
	slow, err := e.Open(t.Context(), testcluster.Request{
		SQL: "SELECT repeat(hex(noise), 20) FROM t SETTINGS max_threads = 1, max_block_size = 100, enable_filesystem_cache = 0",
	})
	Check(t, err)
	defer slow.Body.Close()
	stall()
	Eventually(t, func(context.Context) error {
		if now := PacksOf(t, e, "t"); slices.Contains(now, old[0]) && slices.Contains(now, old[1]) {
			return fmt.Errorf("the parts are still in %v", now)
		}
		return nil
	})
	OutlastRetention(t)
	Check(t, PacksStored(proxy.Storage, old, 2)(t.Context()))
	rows, err := io.ReadAll(slow.Body)
	Check(t, err)
	Equal(t, "the rows of the query that ran meanwhile", bytes.Count(rows, []byte("\n")), 2002)

	Eventually(t, PacksStored(proxy.Storage, old, 1))
	objects, err := proxy.Storage.List(t.Context(), layout.Packs)
	Check(t, err)
	var stored int64
	for _, size := range objects {
		stored += size
	}
	if live := QueryInt(t, e, "SELECT total_bytes FROM system.tables WHERE name = 't'"); float64(stored) > 1.05*float64(live) {
		t.Errorf("S3 has %d bytes for %d live ones", stored, live)
	}
	copies := map[string]bool{}
	for _, r := range proxy.Requests(testcluster.Writes(layout.Packs)) {
		copies[r.Key] = true
	}
	Equal(t, "copies made", len(copies), 1)
	WantResult(t, e, digest, want)
	WantResult(t, e, names, wantNames)
	Equal(t, "rows published again", published.Publish("t", "binary_columns = 'noise'"), 0)
	WantResult(t, e, "SELECT noise FROM t SETTINGS changes_since = 'before'", "later")
}

func TestRepackingBesideMutationsAndAQuery(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	Run(t, e, "SYSTEM STOP COLLECTION",
		"CREATE TABLE t (p UInt8, id UInt32, v UInt32, noise String) ENGINE = MergeTree PARTITION BY p ORDER BY id SETTINGS buckets = 2",
		"INSERT INTO t SELECT number % 4, number, 1, randomString(1000) FROM numbers(4000)", "ALTER TABLE t DROP PARTITION 0")
	old := PacksOf(t, e, "t")
	const digest = "SELECT count(), sum(cityHash64(id, noise)) FROM t"
	want := Run(t, e, digest)
	query, err := e.Open(t.Context(), testcluster.Request{
		SQL: "SELECT v, repeat(hex(noise), 20) FROM t SETTINGS max_threads = 1, max_block_size = 100, enable_filesystem_cache = 0",
	})
	Check(t, err)
	defer query.Body.Close()

	// The ALTER is held up in its upload. It deals the parts that it does not rewrite anew, by the places that it knew at its start.
	var upload atomic.Pointer[string]
	stall := proxy.Inject(testcluster.Stall, func(r testcluster.S3Request) bool {
		return testcluster.Writes(layout.Packs)(r) && (upload.CompareAndSwap(nil, &r.Key) || *upload.Load() == r.Key)
	})
	t.Cleanup(stall)
	altered := SendAsync(t, e, testcluster.Request{SQL: "ALTER TABLE t UPDATE v = 0 WHERE p = 1, MODIFY SETTING buckets = 3"})
	Eventually(t, func(context.Context) error {
		if upload.Load() == nil {
			return errors.New("the mutation has uploaded nothing")
		}
		return nil
	})
	updated := SendAsync(t, e, testcluster.Request{SQL: "ALTER TABLE t UPDATE v = v + 10 WHERE p = 2"})
	Run(t, e, "SYSTEM START COLLECTION")
	Eventually(t, func(context.Context) error {
		if slices.Contains(PacksOf(t, e, "t"), old[0]) {
			return fmt.Errorf("parts are still in %v", old)
		}
		return nil
	})
	OutlastRetention(t)
	Check(t, PacksStored(proxy.Storage, old, 1)(t.Context()))
	stall()
	Check(t, altered().Err())
	Check(t, updated().Err())
	rows, err := io.ReadAll(query.Body)
	Check(t, err)
	Equal(t, "the rows that the query saw unchanged", bytes.Count(append([]byte("\n"), rows...), []byte("\n1\t")), 3000)

	Eventually(t, PacksStored(proxy.Storage, old, 0))
	Run(t, e, "SYSTEM DROP FILESYSTEM CACHE")
	WantResult(t, e, digest, want)
	WantResult(t, e, "SELECT p, sum(v) FROM t GROUP BY p ORDER BY p", "1\t0\n2\t11000\n3\t1000")
	CleanFsck(t, c.Admin)
}

func TestRunningWorkHoldsBackOnlyWhatItReads(t *testing.T) {
	t.Parallel()
	c, proxy := StartBehindProxy(t, WithShortRetention)
	e := c.Endpoint
	for _, name := range []string{"unrelated", "source", "scanned", "mutated"} {
		Run(t, e, "CREATE TABLE "+name+" ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(1000)")
	}
	Run(t, e, "CREATE TABLE t AS source", "CREATE TABLE altered (n UInt64, m UInt8) ENGINE = MergeTree ORDER BY n")
	unrelated, held := PacksOf(t, e, "unrelated"), slices.Concat(PacksOf(t, e, "source"), PacksOf(t, e, "scanned"))

	session := NewRoamingSession(t, NodesOf(t, c.Admin, 1), "default")
	session.Run("BEGIN TRANSACTION", "INSERT INTO t VALUES (5000)", "ALTER TABLE t ATTACH PARTITION tuple() FROM source")
	query, err := e.Open(t.Context(), testcluster.Request{
		SQL: "SELECT repeat('x', 50000) FROM scanned WHERE NOT ignore(n) SETTINGS max_block_size = 10",
	})
	Check(t, err)
	defer query.Body.Close()
	Run(t, e, "ALTER TABLE mutated DELETE WHERE n IN (SELECT number FROM numbers(1000) WHERE sleepEachRow(1) = 0 "+
		"SETTINGS max_block_size = 1) SETTINGS mutations_sync = 0")
	rows, feed := io.Pipe()
	inserted := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO altered FORMAT TSV", Body: rows})
	_, err = io.WriteString(feed, strings.Repeat("1\t2\n", 500_000))
	Check(t, err)
	Eventually(t, Answers(e, "SELECT count() FROM system.processes WHERE query LIKE 'INSERT INTO altered%'", "1"))

	Run(t, e, "TRUNCATE source", "DROP TABLE scanned", "DROP TABLE unrelated")
	Eventually(t, PacksStored(proxy.Storage, unrelated, 0))
	Check(t, PacksStored(proxy.Storage, held, 2)(t.Context()))
	WantResult(t, e, "SELECT is_done, latest_fail_reason = '' FROM system.mutations WHERE table = 'mutated'", "0\t1")
	Run(t, e, "KILL MUTATION WHERE table = 'mutated'")

	// Each ends as it would have, though the version at which it began is no longer retained.
	Run(t, e, "ALTER TABLE altered MODIFY COLUMN m String")
	OutlastRetention(t)
	Check(t, feed.Close())
	Check(t, inserted().Err())
	WantResult(t, e, "SELECT count(), any(m) FROM altered", "500000\t2")
	result, err := io.ReadAll(query.Body)
	Check(t, err)
	Equal(t, "the query's rows", bytes.Count(result, []byte("\n")), 1000)
	session.Run("COMMIT")
	WantResult(t, e, "SELECT count(), sum(n) FROM t", "1001\t504500")
	Run(t, e, "DROP TABLE t")
	Eventually(t, PacksStored(proxy.Storage, held, 0))
}

func TestAPackThatANodeCouldNotDeleteIsSwept(t *testing.T) {
	t.Parallel()
	proxy := NewProxy(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Storage: &proxy.Storage, Flags: WithShortRetention.Flags})
	packs := func(want int) func(context.Context) error {
		return func(ctx context.Context) error {
			found, err := proxy.Storage.List(ctx, layout.Packs)
			if err == nil && len(found) != want {
				err = fmt.Errorf("there are %d packs, want %d", len(found), want)
			}
			return err
		}
	}
	const insert = "INSERT INTO t SETTINGS insert_deduplication_token = 'once' VALUES (1)"
	Run(t, c.Endpoint, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", insert)
	lift := proxy.Inject(testcluster.Refuse, testcluster.S3Request.IsDelete)
	Run(t, c.Endpoint, insert) // Its pack is uploaded, and its commit refused.
	Check(t, packs(2)(t.Context()))
	lift()
	Eventually(t, packs(1))
	WantResult(t, c.Endpoint, "SELECT n FROM t", "1")
}
