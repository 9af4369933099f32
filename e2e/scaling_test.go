package e2e

import (
	"context"
	"fmt"
	"maps"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// awaitCheckpoint waits until S3 has a checkpoint of all that is committed now.
func awaitCheckpoint(t testing.TB, admin testcluster.Admin, s testcluster.Storage) {
	t.Helper()
	status, err := admin.Status(t.Context())
	check(t, err)
	eventually(t, func(ctx context.Context) error {
		objects, err := s.List(ctx, layout.Checkpoints)
		for key := range objects {
			if key >= layout.Checkpoint(status.Version) {
				return nil
			}
		}
		return fmt.Errorf("no checkpoint of version %d in %v (%w)", status.Version, objects, err)
	})
}

func TestScalingChangesNoAnswerAndCopiesNoData(t *testing.T) {
	t.Parallel()
	storage := newStorage(t)
	s3 := newProxy(t, storage)
	c := up(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Flags: splitAll, Env: checkpointsOften})
	pauseMaintenance(t, c.Endpoint)
	books := fillLedger(t, c.Endpoint)
	awaitCheckpoint(t, c.Admin, storage)
	packs, err := storage.List(t.Context(), layout.Packs)
	check(t, err)
	books.wantOn(t, nodesOf(t, c.Admin, 2))

	reader, owners := repeat(t, books.holds(c.Endpoint)), ownersOf(t, c.Admin, 32)
	for _, step := range []struct{ nodes, moved int }{{4, 16}, {1, 24}, {3, 21}} {
		s3.Reset()
		books.wantOn(t, scale(t, c, step.nodes))
		reader.advance(1)

		before, moved := owners, 0
		owners = ownersOf(t, c.Admin, 32)
		for bucket := range owners {
			if owners[bucket] != before[bucket] {
				moved++
			}
		}
		manifests, writes := s3.Requests(testcluster.Reads(layout.Manifests)), s3.Requests(testcluster.Writes(layout.Packs))
		t.Logf("to %d nodes: %d buckets moved, %d GETs of manifests, %d writes of packs", step.nodes, moved, len(manifests), len(writes))
		equal(t, "writes of table data", fmt.Sprint(writes), "[]")
		// Nodes that join one after the other may pass a bucket on between them, but the old ones only give.
		if moved > step.moved+1 {
			t.Errorf("%d buckets moved, where %d would do", moved, step.moved)
		}
		if step.nodes > 1 && len(manifests) < moved {
			t.Errorf("new nodes took %d buckets, but read only %d manifests", moved, len(manifests))
		}
	}
	reader.stop()
	t.Logf("%d queries ran meanwhile", reader.rounds.Load())
	after, err := storage.List(t.Context(), layout.Packs)
	check(t, err)
	if len(packs) == 0 || !maps.Equal(packs, after) {
		t.Errorf("the packs were %v and are %v", packs, after)
	}
}

// noiseTable stores 56 bytes a row without compression.
const noiseTable = "(id UInt64, noise FixedString(56) CODEC(NONE)) ENGINE = MergeTree ORDER BY id"

// noiseRows selects rows for noiseTable.
func noiseRows(seed uint64, from, count int) string {
	return fmt.Sprintf("SELECT number AS id, toFixedString(repeat(reinterpretAsString(cityHash64(number, %d)), 7), 56) AS noise FROM numbers(%d, %d)", seed, from, count)
}

const noiseDigest = "SELECT count(), sum(cityHash64(id, noise)) FROM "

// Each node has its own proxy, so S3 sees who fetches what.
func TestLongNoNodeReadsOver45PercentOfALargeTable(t *testing.T) {
	skipUnlessLong(t)
	t.Parallel()
	storage, split := newStorage(t), []string{"--split-min-bytes", "256KiB"}
	metad := startMetad(t, startEtcd(t), storage)
	loader := startComputed(t, "loader", metad.Addr, storage, split...)
	pauseMaintenance(t, loader.Endpoint)
	rows := noiseRows(seed(t), 0, 480_000)
	run(t, loader.Endpoint,
		"CREATE TABLE dealt "+noiseTable,
		"INSERT INTO dealt "+rows+" SETTINGS max_block_size = 7500, min_insert_block_size_rows = 7500",
		"CREATE TABLE keyed AS dealt ENGINE = ReplacingMergeTree ORDER BY id",
		"INSERT INTO keyed "+rows)
	check(t, loader.Stop(t.Context()))

	var proxies []*testcluster.Proxy
	for i := range 3 {
		proxies = append(proxies, newProxy(t, storage))
		startComputed(t, fmt.Sprint("reader-", i), metad.Addr, proxies[i].Storage, split...)
	}
	nodes, want := nodesOf(t, metad.Admin, 3), run(t, reference(t), noiseDigest+"("+rows+")")
	for _, n := range nodes {
		eventually(t, answers(n.Endpoint, "SELECT uniqExact(node) FROM system.parts", "3"))
	}
	for table, from := range map[string]string{"dealt": "dealt", "keyed": "keyed FINAL"} {
		size := number(t, nodes[0].Endpoint, "SELECT total_bytes FROM system.tables WHERE name = '"+table+"'")
		for _, p := range proxies {
			p.Reset()
		}
		for _, n := range nodes {
			wantResult(t, n.Endpoint, noiseDigest+from, want)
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
