package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

type backupResult struct {
	ID                     string
	Version, Tables, Packs int
	CopiedPacks            int `json:"copied_packs"`
}

type restoreResult struct {
	Backup string
	Tables int
}

func TestABackupOutlivesItsClusterAndBucket(t *testing.T) {
	t.Parallel()
	vault := newProxy(t, newMinIOStorage(t))
	url, keys := vault.Storage.URL(), vault.Storage.Env()
	c := up(t, testcluster.Options{})
	pauseMaintenance(t, c.Endpoint)
	run(t, c.Endpoint, "CREATE DATABASE books", "CREATE DATABASE empty COMMENT 'kept'")
	books := fillLedger(t, c.In("books"))
	first := operateJSON[backupResult](t, c.Admin, keys, "backup", "--to", url)
	if first.Tables != 2 || first.Packs < 3 || first.CopiedPacks != first.Packs {
		t.Errorf("the first backup: %+v", first)
	}

	// Its one pack is large enough to be copied in pieces.
	const blobsQuery = "SELECT count(), sum(cityHash64(n, noise)) FROM blobs"
	run(t, c.Endpoint, "CREATE TABLE blobs ENGINE = MergeTree ORDER BY n AS SELECT number AS n, randomString(1000) AS noise FROM numbers(20000)")
	blobs := run(t, c.Endpoint, blobsQuery)
	vault.Reset()
	second := operateJSON[backupResult](t, c.Admin, keys, "backup", "--to", url)
	written := map[string]bool{}
	for _, r := range vault.Requests(testcluster.Writes("backup-packs/")) {
		written[r.Key] = true
	}
	if second.Packs != first.Packs+1 || second.CopiedPacks != 1 || len(written) != 1 {
		t.Errorf("the second backup, %+v, wrote %v", second, written)
	}
	const wrong = "not-the-secret-key"
	output, err := operate(t, c.Admin, append(keys, "AWS_SECRET_ACCESS_KEY="+wrong), "backup", "--to", url)
	wantFailure(t, output, err, "refused the credentials")
	if text := output + c.Logs(); strings.Contains(text, wrong) || strings.Contains(text, vault.Storage.SecretKey) {
		t.Errorf("a secret was printed:\n%s", text)
	}
	check(t, c.Close())

	c = up(t, testcluster.Options{})
	pauseMaintenance(t, c.Endpoint)
	listed := operateJSON[struct{ Backups []backupResult }](t, c.Admin, keys, "backup", "--list", "--to", url).Backups
	first.CopiedPacks, second.CopiedPacks = 0, 0
	equal(t, "the list", fmt.Sprint(listed), fmt.Sprint([]backupResult{first, second}))
	equal(t, "the restore", operateJSON[restoreResult](t, c.Admin, keys, "restore", "--from", url), restoreResult{second.ID, 3})
	check(t, books.holds(c.In("books"))(t.Context()))
	wantResult(t, c.Endpoint, blobsQuery, blobs)
	wantResult(t, c.Endpoint, "SELECT comment FROM system.databases WHERE name = 'empty'", "kept")
	equal(t, "packs", cleanFsck(t, c.Admin).Packs, second.Packs)

	// With no set-up, s3:// is the cluster's own server.
	equal(t, "packs copied", operateJSON[backupResult](t, c.Admin, nil, "backup", "--to", "s3://tidehouse/backups").CopiedPacks, second.Packs)
}

func TestOneTableIsRestoredUnderAnotherNameThroughAFollower(t *testing.T) {
	t.Parallel()
	s, vault, etcd := newStorage(t), newStorage(t).URL(), startEtcd(t)
	leader := startMetad(t, etcd, s)
	follower := startMetad(t, etcd, s).Admin
	e := startComputed(t, "node", leader.Addr, s).Endpoint
	pauseMaintenance(t, e)
	run(t, e, "CREATE TABLE t (k UInt8, v String) ENGINE = ReplacingMergeTree ORDER BY k", "CREATE TABLE bystander (k UInt8) ENGINE = MergeTree ORDER BY k",
		"INSERT INTO t VALUES (1, 'a'), (2, 'a')", "INSERT INTO t VALUES (1, 'b')")
	then, err := follower.Status(t.Context())
	check(t, err)
	run(t, e, "INSERT INTO t VALUES (2, 'c')")
	past := operateJSON[backupResult](t, follower, nil, "backup", "--to", vault, "--as-of", fmt.Sprint(then.Version))
	operateJSON[backupResult](t, follower, nil, "backup", "--to", vault)

	packs := packKeys(t, s)
	for want, args := range map[string][]string{
		"already exists":       {"restore", "--from", vault},
		"has no table":         {"restore", "--from", vault, "--table", "default.nope"},
		"holds no backup":      {"restore", "--from", vault, "--backup", "nope"},
		"cannot be named":      {"restore", "--from", vault, "--table", "t", "--as", "system.t"},
		"no complete backup":   {"restore", "--from", vault + "/elsewhere"},
		"holds a cluster":      {"backup", "--to", s.URL()},
		"inside the layout":    {"backup", "--to", s.URL() + "/" + layout.Packs + "a/b"},
		"there is no snapshot": {"backup", "--to", vault, "--as-of", "nope"},
	} {
		output, err := operate(t, follower, nil, args...)
		wantFailure(t, output, err, want)
	}
	equal(t, "packs after refusals", fmt.Sprint(packKeys(t, s)), fmt.Sprint(packs))

	restored := operateJSON[restoreResult](t, follower, nil, "restore", "--from", vault, "--backup", past.ID, "--table", "default.t", "--as", "attic.u")
	equal(t, "the restore", restored, restoreResult{past.ID, 1})
	wantResult(t, e, "SELECT * FROM attic.u FINAL ORDER BY k", "1\tb\n2\ta")
	run(t, e, "INSERT INTO attic.u VALUES (1, 'd')")
	wantResult(t, e, "SELECT * FROM attic.u FINAL ORDER BY k", "1\td\n2\ta")
	wantResult(t, e, "SELECT * FROM t FINAL ORDER BY k", "1\tb\n2\tc")
	wantResult(t, e, "SHOW TABLES FROM attic", "u")
	cleanFsck(t, follower)
}
