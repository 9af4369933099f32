package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// A fixture is a zip file of all that some build stored: its objects below s3/, its keys below etcd/, and in answers.json
// what it answered. None is ever changed or removed. See testdata/README.md for adding one.
const (
	fixtureEnv  = "TIDEHOUSE_WRITE_FIXTURE"
	answersFile = "answers.json"
	etcdPrefix  = "/tidehouse/"
)

type answer struct{ User, Password, SQL, Want string }

// fixtureScript's first half ends up in a checkpoint, and its second in the log.
var fixtureScript = [2][]string{{
	"CREATE DATABASE shop",
	"CREATE TABLE shop.sales (day Date, id UInt32, item LowCardinality(String), price Decimal(9, 2), tags Array(String), INDEX i price TYPE minmax, " +
		"PROJECTION p (SELECT item, count() GROUP BY item)) ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id SETTINGS buckets = 2",
	"CREATE MATERIALIZED VIEW shop.daily ENGINE = AggregatingMergeTree ORDER BY day SETTINGS buckets = 2 AS SELECT day, uniqState(item) AS items FROM shop.sales GROUP BY day",
	"CREATE TABLE shop.stock (item String, n Int32) ENGINE = ReplacingMergeTree ORDER BY item SETTINGS buckets = 2",
	"CREATE TABLE shop.wide (n UInt64 CODEC(NONE)) ENGINE = MergeTree ORDER BY () SETTINGS min_bytes_for_wide_part = 0",
	"INSERT INTO shop.sales SELECT toDate('2026-01-30') + number % 4, number, char(97 + number % 3), number / 4, ['x'] FROM numbers(40)",
	"INSERT INTO shop.stock VALUES ('a', 1), ('b', 2), ('c', 3)",
	"INSERT INTO shop.wide SELECT number % 7 FROM numbers(10000)",
	"CREATE SNAPSHOT opening",
	"ALTER TABLE shop.sales DELETE WHERE id = 7",
	"CREATE ROLE clerk SETTINGS max_threads = 3", "GRANT SELECT ON shop.stock TO clerk",
	"CREATE USER ann IDENTIFIED BY 'fixture' DEFAULT ROLE clerk",
}, {
	"ALTER TABLE shop.sales ADD COLUMN note String DEFAULT 'none'",
	"INSERT INTO shop.sales SETTINGS insert_deduplication_token = 'once' VALUES ('2026-03-01', 100, 'z', 1.5, [], 'late')",
	"INSERT INTO shop.stock VALUES ('a', 10)", "OPTIMIZE TABLE shop.stock FINAL", "INSERT INTO shop.stock VALUES ('b', 20)",
	"CREATE TABLE shop.copy CLONE AS shop.sales", "ALTER TABLE shop.copy DETACH PARTITION 202601",
	"CREATE VIEW shop.dear AS SELECT id FROM shop.sales WHERE price > 9",
	"CREATE DICTIONARY shop.counts (item String, n Int32) PRIMARY KEY item SOURCE(CLICKHOUSE(QUERY 'SELECT * FROM shop.stock FINAL')) LAYOUT(COMPLEX_KEY_HASHED()) LIFETIME(0)",
	"CREATE FUNCTION twice AS (x) -> 2 * x",
}}

// fixtureChecks run in turn, and some change data, so they are asked only of a cluster that has opened the fixture.
var fixtureChecks = []answer{
	{SQL: "SELECT count(), sum(price), sum(cityHash64(*)) FROM shop.sales"},
	{SQL: "SELECT count() FROM shop.sales SETTINGS as_of = 'opening'"},
	{SQL: "SELECT item, count() FROM shop.sales GROUP BY item ORDER BY item"},
	{SQL: "SELECT day, uniqMerge(items) FROM shop.daily GROUP BY day ORDER BY day"},
	{SQL: "SELECT sum(n) FROM shop.wide"},
	{SQL: "SELECT twice(sum(id)), dictGet('shop.counts', 'n', 'b') FROM shop.dear"},
	{SQL: "SELECT *, getSetting('max_threads') FROM shop.stock FINAL ORDER BY item", User: "ann", Password: "fixture"},
	{SQL: "SELECT count() FROM shop.copy"},
	{SQL: "ALTER TABLE shop.copy ATTACH PARTITION 202601"},
	{SQL: fixtureScript[1][1]},
	{SQL: "INSERT INTO shop.stock VALUES ('c', 30)"},
	{SQL: "OPTIMIZE TABLE shop.stock FINAL"},
	{SQL: "SELECT (SELECT count() FROM shop.copy), (SELECT count() FROM shop.sales), count(), sum(n) FROM shop.stock"},
}

func (a answer) ask(t *testing.T, e testcluster.Endpoint) string {
	t.Helper()
	e.User, e.Password = a.User, a.Password
	return run(t, e, a.SQL)
}

func etcdClient(t testing.TB, etcd *testcluster.Etcd) *clientv3.Client {
	t.Helper()
	client, err := clientv3.New(clientv3.Config{Endpoints: []string{etcd.URL}, Logger: zap.NewNop()})
	check(t, err)
	t.Cleanup(func() { client.Close() })
	return client
}

// openFixture starts a cluster on a fixture's files. Without etcd's, it restores them.
func openFixture(t *testing.T, files map[string][]byte, withEtcd bool) (*testcluster.Metad, testcluster.Endpoint) {
	storage, etcd := newStorage(t), startEtcd(t)
	s3, err := storage.Client()
	check(t, err)
	keys := etcdClient(t, etcd)
	for name, data := range files {
		if key, ok := strings.CutPrefix(name, "s3/"); ok {
			_, err = s3.PutObject(t.Context(), storage.Bucket, storage.Key(key), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		} else if key, ok := strings.CutPrefix(name, "etcd/"); ok && withEtcd {
			_, err = keys.Put(t.Context(), etcdPrefix+key, string(data))
		}
		check(t, err)
	}
	metad := startMetad(t, etcd, storage, map[bool][]string{false: {"--restore"}}[withEtcd]...)
	return metad, startComputed(t, "node", metad.Addr, storage).Endpoint
}

func TestWhatEarlierBuildsStoredStillOpens(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/formats/*.zip")
	if check(t, err); len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		archive, err := zip.OpenReader(path)
		check(t, err)
		files := map[string][]byte{}
		for _, f := range archive.File {
			files[f.Name], err = fs.ReadFile(archive, f.Name)
			check(t, err)
		}
		check(t, archive.Close())
		var answers []answer
		check(t, json.Unmarshal(files[answersFile], &answers))
		for name, withEtcd := range map[string]bool{"with etcd": true, "from S3 alone": false} {
			t.Run(filepath.Base(path)+" "+name, func(t *testing.T) {
				metad, e := openFixture(t, files, withEtcd)
				for _, a := range answers {
					equal(t, a.SQL, a.ask(t, e), a.Want)
				}
				if filepath.Base(path) == "1.zip" { // A node of that release would not enforce it.
					wantError(t, attempt(t, e, "CREATE ROLE present_only SETTINGS as_of CONST"), codeNotImplemented, "tidehouse upgrade")
				}
				cleanFsck(t, metad.Admin)
			})
		}
	}
}

func TestWriteFixture(t *testing.T) {
	path := os.Getenv(fixtureEnv)
	if path == "" {
		t.Skip("set " + fixtureEnv + " to the path of a new fixture")
	}
	storage, etcd := newStorage(t), startEtcd(t)
	for half, every := range []string{"200ms", "1h"} {
		metad := startMetad(t, etcd, storage, "--checkpoint-every", every)
		node := startComputed(t, "writer", metad.Addr, storage)
		if run(t, node.Endpoint, fixtureScript[half]...); half == 0 {
			awaitCheckpoint(t, metad.Admin, storage)
		}
		check(t, node.Stop(t.Context()))
		check(t, metad.Stop(t.Context()))
	}
	files := storedFiles(t, storage, etcd)
	_, e := openFixture(t, files, true)
	var answers []answer
	for _, a := range fixtureChecks {
		a.Want = a.ask(t, e)
		answers = append(answers, a)
	}
	var err error
	files[answersFile], err = json.MarshalIndent(answers, "", "  ")
	check(t, err)

	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	check(t, err)
	archive := zip.NewWriter(out)
	for name, data := range files {
		w, err := archive.Create(name)
		check(t, err)
		_, err = w.Write(data)
		check(t, err)
	}
	check(t, archive.Close())
	check(t, out.Close())
}

func storedFiles(t *testing.T, storage testcluster.Storage, etcd *testcluster.Etcd) map[string][]byte {
	files := map[string][]byte{}
	s3, err := storage.Client()
	check(t, err)
	objects, err := storage.List(t.Context(), "")
	check(t, err)
	for key := range objects {
		object, err := s3.GetObject(t.Context(), storage.Bucket, storage.Key(key), minio.GetObjectOptions{})
		check(t, err)
		files["s3/"+key], err = io.ReadAll(object)
		check(t, err)
		check(t, object.Close())
	}
	keys, err := etcdClient(t, etcd).Get(t.Context(), etcdPrefix, clientv3.WithPrefix())
	check(t, err)
	for _, kv := range keys.Kvs {
		files["etcd/"+strings.TrimPrefix(string(kv.Key), etcdPrefix)] = kv.Value
	}
	return files
}
