package storage

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// damageCache changes a byte, at a share of its length, in every file that a node's engine has cached.
func damageCache(t *testing.T, dir string, at float64) int {
	t.Helper()
	return editCache(t, dir, func(data []byte) bool {
		data[int(at*float64(len(data)))] ^= 0x10
		return true
	})
}

// editCache returns the number of files that edit has changed.
func editCache(t *testing.T, dir string, edit func([]byte) bool) (files int) {
	t.Helper()
	Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !strings.Contains(path, "/cache/hot/") || entry.Name() == "status" {
			return nil //nolint:nilerr // Other files come and go.
		}
		data, err := os.ReadFile(path)
		if err != nil || len(data) == 0 || !edit(data) {
			return err
		}
		files++
		return os.WriteFile(path, data, 0o600)
	}))
	return files
}

func TestDamagedCachesHealFromS3(t *testing.T) {
	t.Parallel()
	s3 := NewProxy(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Flags: SplitAll})
	PauseMaintenance(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE TABLE t (id UInt64, noise FixedString(56)) ENGINE = MergeTree PARTITION BY intDiv(id, 20000) ORDER BY id",
		"INSERT INTO t "+NoiseRows(Seed(t), 0, 80_000), "CREATE TABLE copy AS t")
	const query = NoiseDigest + "t WHERE id BETWEEN 100 AND 79000"
	nodes, want := NodesOf(t, c.Admin, 2), Run(t, c.Endpoint, query)
	// Nothing in the engine notices a part's wrong minimum and maximum, by which it would skip the part.
	for _, n := range nodes {
		if editCache(t, c.NodeDir(n.ID), func(data []byte) bool { return len(data) == 16 && copy(data, make([]byte, 16)) > 0 }) == 0 {
			t.Fatalf("%s has cached no part's range", n.ID)
		}
	}
	Run(t, c.Endpoint, "ALTER TABLE t ADD COLUMN extra UInt8")
	WantResult(t, c.Endpoint, query, want)

	for i, at := range []float64{0.5, 0, 0.999} {
		for _, n := range nodes {
			if damageCache(t, c.NodeDir(n.ID), at) == 0 {
				t.Fatalf("%s has cached nothing", n.ID)
			}
		}
		Run(t, c.Endpoint, fmt.Sprintf("ALTER TABLE t ADD COLUMN extra%d UInt8", i)) // Its parts are loaded anew.
		for range 2 {
			reply := Succeed(t, nodes[0].Endpoint, testcluster.Request{SQL: query})
			Equal(t, "the answer", reply.Body, want+"\n")
			Equal(t, "the nodes that took part", reply.Nodes(), 2)
		}
		Equal(t, "bytes fetched once healed", FetchedBy(s3, func() { WantResult(t, nodes[1].Endpoint, query, want) }), 0)
	}

	damageCache(t, c.NodeDir(nodes[0].ID), 0.9)
	Run(t, nodes[0].Endpoint, "INSERT INTO copy SELECT id, noise FROM t")
	WantResult(t, c.Endpoint, strings.Replace(query, "t WHERE", "copy WHERE", 1), want)
}
