package cluster

import (
	"fmt"
	"maps"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestScalingChangesNoAnswerAndCopiesNoData(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	s3 := NewProxy(t, storage)
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Flags: SplitAll, Env: CheckpointsOften})
	PauseMaintenance(t, c.Endpoint)
	books := FillLedger(t, c.Endpoint)
	AwaitCheckpoint(t, c.Admin, storage)
	packs, err := storage.List(t.Context(), layout.Packs)
	Check(t, err)
	books.WantOn(t, NodesOf(t, c.Admin, 2))

	reader, owners := Repeat(t, books.Verifier(c.Endpoint)), ownersOf(t, c.Admin, 32)
	for _, step := range []struct{ nodes, moved int }{{4, 16}, {1, 24}, {3, 21}} {
		s3.Reset()
		books.WantOn(t, Scale(t, c, step.nodes))
		reader.Advance(1)

		before, moved := owners, 0
		owners = ownersOf(t, c.Admin, 32)
		for bucket := range owners {
			if owners[bucket] != before[bucket] {
				moved++
			}
		}
		manifests, writes := s3.Requests(testcluster.Reads(layout.Manifests)), s3.Requests(testcluster.Writes(layout.Packs))
		t.Logf("to %d nodes: %d buckets moved, %d GETs of manifests, %d writes of packs", step.nodes, moved, len(manifests), len(writes))
		Equal(t, "writes of table data", fmt.Sprint(writes), "[]")
		// Nodes that join one after the other may pass a bucket on between them, but the old ones only give.
		if moved > step.moved+1 {
			t.Errorf("%d buckets moved, where %d would do", moved, step.moved)
		}
		if step.nodes > 1 && len(manifests) < moved {
			t.Errorf("new nodes took %d buckets, but read only %d manifests", moved, len(manifests))
		}
	}
	reader.Stop()
	t.Logf("%d queries ran meanwhile", reader.Rounds.Load())
	after, err := storage.List(t.Context(), layout.Packs)
	Check(t, err)
	if len(packs) == 0 || !maps.Equal(packs, after) {
		t.Errorf("the packs were %v and are %v", packs, after)
	}
}

// Each node has its own proxy, so S3 sees who fetches what.
func TestLongNoNodeReadsOver45PercentOfALargeTable(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	storage, split := NewStorage(t), []string{"--split-min-bytes", "256KiB"}
	metad := StartMetad(t, StartEtcd(t), storage)
	loader := StartComputed(t, "loader", metad.Addr, storage, split...)
	PauseMaintenance(t, loader.Endpoint)
	rows := NoiseRows(Seed(t), 0, 480_000)
	Run(t, loader.Endpoint,
		"CREATE TABLE dealt "+NoiseTable,
		"INSERT INTO dealt "+rows+" SETTINGS max_block_size = 7500, min_insert_block_size_rows = 7500",
		"CREATE TABLE keyed AS dealt ENGINE = ReplacingMergeTree ORDER BY id",
		"INSERT INTO keyed "+rows)
	Check(t, loader.Stop(t.Context()))

	var proxies []*testcluster.Proxy
	for i := range 3 {
		proxies = append(proxies, NewProxy(t, storage))
		StartComputed(t, fmt.Sprint("reader-", i), metad.Addr, proxies[i].Storage, split...)
	}
	nodes, want := NodesOf(t, metad.Admin, 3), Run(t, Reference(t), NoiseDigest+"("+rows+")")
	for _, n := range nodes {
		Eventually(t, Answers(n.Endpoint, "SELECT uniqExact(node) FROM system.parts", "3"))
	}
	for table, from := range map[string]string{"dealt": "dealt", "keyed": "keyed FINAL"} {
		size := QueryInt(t, nodes[0].Endpoint, "SELECT total_bytes FROM system.tables WHERE name = '"+table+"'")
		for _, p := range proxies {
			p.Reset()
		}
		for _, n := range nodes {
			WantResult(t, n.Endpoint, NoiseDigest+from, want)
		}
		var together float64
		for i, p := range proxies {
			var fetched int64
			for _, r := range p.Requests(testcluster.Reads(layout.Packs)) {
				fetched += r.Fetched
			}
			share := 100 * float64(fetched) / float64(size)
			t.Logf("%s: %s fetched %.1f%% of %d bytes", table, nodes[i].ID, share, size)
			if together += share; share > 45 {
				t.Errorf("%s: %s fetched %.1f%%", table, nodes[i].ID, share)
			}
		}
		if together < 95 {
			t.Errorf("%s: S3 served only %.1f%%, so the count misses something", table, together)
		}
	}
}
