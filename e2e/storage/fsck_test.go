package storage

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func plantObject(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	Check(t, err)
	_, err = client.PutObject(t.Context(), s.Bucket, s.Key(name), strings.NewReader("x"), 1, minio.PutObjectOptions{})
	Check(t, err)
}

func removeObject(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	Check(t, err)
	Check(t, client.RemoveObject(t.Context(), s.Bucket, s.Key(name), minio.RemoveObjectOptions{}))
}

// strayPack is the key of a pack whose ticket nobody has.
func strayPack(base uint64) string {
	return layout.Pack(layout.PackName(&storev1.Ticket{Base: base, Nonce: layout.NewID()}, 1))
}

func TestFsckNamesWhatIsMissingCorruptOrOrphaned(t *testing.T) {
	t.Parallel()
	s := NewStorage(t)
	c := StartCluster(t, testcluster.Options{Storage: &s})
	PauseMaintenance(t, c.Endpoint)
	Run(t, c.Endpoint, "CREATE TABLE t (id UInt64, noise FixedString(56)) ENGINE = MergeTree ORDER BY id")
	var packs, parts []string
	noise := Seed(t)
	for i := range 3 {
		before := PackKeys(t, s)
		Run(t, c.Endpoint, "INSERT INTO t "+NoiseRows(noise, i, 20_000+i))
		packs = append(packs, slices.DeleteFunc(PackKeys(t, s), func(key string) bool { return slices.Contains(before, key) })...)
		parts = append(parts, Run(t, c.Endpoint, fmt.Sprint("SELECT name FROM system.parts WHERE table = 't' AND rows = ", 20_000+i)))
	}
	plantObject(t, s, "notes.txt")
	Equal(t, "a sound cluster", CleanFsck(t, c.Admin), FsckResult{OK: true, Parts: 3, Packs: 3, Foreign: 1})

	FlipByte(t, s, packs[0])
	output, err := RunAdmin(t, c.Admin, nil, "fsck", "--quick")
	Check(t, err)
	Contains(t, "a quick check", output, "the packs were not read")

	orphan := strayPack(0)
	plantObject(t, s, orphan)
	removeObject(t, s, packs[1])
	output, err = RunAdmin(t, c.Admin, nil, "fsck")
	WantFailure(t, output, err,
		"corrupt   "+packs[0]+"  table default.t, part "+parts[0], "missing   "+packs[1]+"  table default.t, part "+parts[1],
		"orphaned  "+orphan, "1 missing, 1 corrupt and 1 orphaned")
	if strings.Contains(output, packs[2]) {
		t.Errorf("a sound pack is named:\n%s", output)
	}
}

func TestCollectionTakesAllGarbageAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, storage := range map[string]func(testing.TB) testcluster.Storage{"local": NewStorage, "minio": NewMinIOStorage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := storage(t)
			proxy := NewProxy(t, s)
			c := StartCluster(t, testcluster.Options{Storage: &proxy.Storage, Flags: []string{"--retention", "2s"}, Env: CheckpointsOften})
			Run(t, c.Endpoint, "SYSTEM STOP MERGES")
			Run(t, c.Endpoint, "CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
			foreign := []string{"notes.txt", layout.Packs + "notes.txt", layout.Segments + "0", layout.Manifests + "a/b", layout.Checkpoints + "old"}
			for _, key := range foreign {
				plantObject(t, s, key)
			}
			kept := PackKeys(t, s)
			awaitJustKept := func() {
				t.Helper()
				Eventually(t, func(context.Context) error {
					if got := PackKeys(t, s); !slices.Equal(got, kept) {
						return fmt.Errorf("the packs are %v, want %v", got, kept)
					}
					return nil
				})
			}
			Run(t, c.Endpoint, "CREATE TABLE gone ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
			Equal(t, "packs before the drop", len(PackKeys(t, s)), len(kept)+1)
			Run(t, c.Endpoint, "DROP TABLE gone")
			awaitJustKept()

			// What a node leaves when it dies in the middle of two inserts.
			status, err := c.Admin.Status(t.Context())
			Check(t, err)
			client, err := s.Client()
			Check(t, err)
			core, abandoned, others := minio.Core{Client: client}, s.Key(strayPack(status.Version)), s.Key(layout.Packs+"large.bin")
			for _, key := range []string{abandoned, others} {
				id, err := core.NewMultipartUpload(t.Context(), s.Bucket, key, minio.PutObjectOptions{})
				Check(t, err)
				_, err = core.PutObjectPart(t.Context(), s.Bucket, key, id, 1, strings.NewReader("x"), 1, minio.PutObjectPartOptions{})
				Check(t, err)
			}
			uploads := func(key string) int {
				list, err := core.ListMultipartUploads(t.Context(), s.Bucket, key, "", "", "", 10)
				Check(t, err)
				return len(list.Uploads)
			}
			Equal(t, "uploads planted", uploads(abandoned), 1)
			plantObject(t, s, strayPack(status.Version))
			Check(t, syscall.Kill(status.Nodes[0].PID, syscall.SIGKILL))
			awaitJustKept()
			Eventually(t, func(context.Context) error {
				if uploads(abandoned) > 0 {
					return fmt.Errorf("%s is still being uploaded", abandoned)
				}
				return nil
			})
			Equal(t, "another program's uploads", uploads(others), 1)
			Eventually(t, Answers(c.Endpoint, "SELECT sum(n) FROM kept", "4950"))

			const silence = 3 * time.Second // Longer than retention, and than any of metad's timers here.
			var since time.Time
			Eventually(t, func(context.Context) error {
				if requests := proxy.Requests(nil); since.IsZero() || requests != nil {
					proxy.Reset()
					since = time.Now()
					return fmt.Errorf("an idle cluster asks for %+v", requests)
				}
				if time.Since(since) < silence {
					return fmt.Errorf("an idle cluster is never silent for %v", silence)
				}
				return nil
			})
			Equal(t, "fsck", CleanFsck(t, c.Admin), FsckResult{OK: true, Parts: 1, Packs: 1, Foreign: len(foreign)})
		})
	}
}
