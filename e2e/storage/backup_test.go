package storage

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestABackupOutlivesItsClusterAndBucket(t *testing.T) {
	t.Parallel()
	vault := NewProxy(t, NewMinIOStorage(t))
	url, keys := vault.Storage.URL(), vault.Storage.Env()
	c := StartCluster(t, testcluster.Options{})
	PauseMaintenance(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE DATABASE books", "CREATE DATABASE empty COMMENT 'kept'")
	books := FillLedger(t, c.In("books"))
	first := RunAdminJSON[BackupResult](t, c.Admin, keys, "backup", "--to", url)
	if first.Tables != 2 || first.Packs < 3 || first.CopiedPacks != first.Packs {
		t.Errorf("the first backup: %+v", first)
	}

	// Its one pack is large enough to be copied in pieces.
	const blobsQuery = "SELECT count(), sum(cityHash64(n, noise)) FROM blobs"
	Run(t, c.Endpoint, "CREATE TABLE blobs ENGINE = MergeTree ORDER BY n AS SELECT number AS n, randomString(1000) AS noise FROM numbers(20000)")
	blobs := Run(t, c.Endpoint, blobsQuery)
	vault.Reset()
	second := RunAdminJSON[BackupResult](t, c.Admin, keys, "backup", "--to", url)
	written := map[string]bool{}
	for _, r := range vault.Requests(testcluster.Writes("backup-packs/")) {
		written[r.Key] = true
	}
	if second.Packs != first.Packs+1 || second.CopiedPacks != 1 || len(written) != 1 {
		t.Errorf("the second backup, %+v, wrote %v", second, written)
	}
	const wrong = "not-the-secret-key"
	output, err := RunAdmin(t, c.Admin, append(keys, "AWS_SECRET_ACCESS_KEY="+wrong), "backup", "--to", url)
	WantFailure(t, output, err, "refused the credentials")
	if text := output + c.Logs(); strings.Contains(text, wrong) || strings.Contains(text, vault.Storage.SecretKey) {
		t.Errorf("a secret was printed:\n%s", text)
	}
	Check(t, c.Close())

	c = StartCluster(t, testcluster.Options{})
	PauseMaintenance(t, c.Endpoint)
	listed := RunAdminJSON[struct{ Backups []BackupResult }](t, c.Admin, keys, "backup", "--list", "--to", url).Backups
	first.CopiedPacks, second.CopiedPacks = 0, 0
	Equal(t, "the list", fmt.Sprint(listed), fmt.Sprint([]BackupResult{first, second}))
	Equal(t, "the restore", RunAdminJSON[RestoreResult](t, c.Admin, keys, "restore", "--from", url), RestoreResult{Backup: second.ID, Tables: 3})
	Check(t, books.Verifier(c.In("books"))(t.Context()))
	WantResult(t, c.Endpoint, blobsQuery, blobs)
	WantResult(t, c.Endpoint, "SELECT comment FROM system.databases WHERE name = 'empty'", "kept")
	Equal(t, "packs", CleanFsck(t, c.Admin).Packs, second.Packs)

	// With no set-up, s3:// is the cluster's own server.
	Equal(t, "packs copied", RunAdminJSON[BackupResult](t, c.Admin, nil, "backup", "--to", "s3://tidehouse/backups").CopiedPacks, second.Packs)
}

func TestOneTableIsRestoredUnderAnotherNameThroughAFollower(t *testing.T) {
	t.Parallel()
	s, vault, etcd := NewStorage(t), NewStorage(t).URL(), StartEtcd(t)
	leader := StartMetad(t, etcd, s)
	follower := StartMetad(t, etcd, s).Admin
	e := StartComputed(t, "node", leader.Addr, s).Endpoint
	PauseMaintenance(t, e)
	Run(t, e, "CREATE TABLE t (k UInt8, v String) ENGINE = ReplacingMergeTree ORDER BY k", "CREATE TABLE bystander (k UInt8) ENGINE = MergeTree ORDER BY k",
		"INSERT INTO t VALUES (1, 'a'), (2, 'a')", "INSERT INTO t VALUES (1, 'b')")
	then, err := follower.Status(t.Context())
	Check(t, err)
	Run(t, e, "INSERT INTO t VALUES (2, 'c')")
	past := RunAdminJSON[BackupResult](t, follower, nil, "backup", "--to", vault, "--as-of", fmt.Sprint(then.Version))
	RunAdminJSON[BackupResult](t, follower, nil, "backup", "--to", vault)

	packs := PackKeys(t, s)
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
		output, err := RunAdmin(t, follower, nil, args...)
		WantFailure(t, output, err, want)
	}
	Equal(t, "packs after refusals", fmt.Sprint(PackKeys(t, s)), fmt.Sprint(packs))

	restored := RunAdminJSON[RestoreResult](t, follower, nil, "restore", "--from", vault, "--backup", past.ID, "--table", "default.t", "--as", "attic.u")
	Equal(t, "the restore", restored, RestoreResult{Backup: past.ID, Tables: 1})
	WantResult(t, e, "SELECT * FROM attic.u FINAL ORDER BY k", "1\tb\n2\ta")
	Run(t, e, "INSERT INTO attic.u VALUES (1, 'd')")
	WantResult(t, e, "SELECT * FROM attic.u FINAL ORDER BY k", "1\td\n2\ta")
	WantResult(t, e, "SELECT * FROM t FINAL ORDER BY k", "1\tb\n2\tc")
	WantResult(t, e, "SHOW TABLES FROM attic", "u")
	CleanFsck(t, follower)
}
