package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// operate runs an admin command.
func operate(t testing.TB, admin testcluster.Admin, env []string, args ...string) (string, error) {
	return lab.Run(t.Context(), env, append(args, "--admin", admin.Addr)...)
}

// operateJSON runs an admin command that must succeed, and decodes its result.
func operateJSON[T any](t testing.TB, admin testcluster.Admin, env []string, args ...string) (result T) {
	t.Helper()
	output, err := operate(t, admin, env, append(args, "--json")...)
	if err != nil || json.Unmarshal([]byte(output), &result) != nil {
		t.Fatalf("%q: %v\n%s", args, err, output)
	}
	return result
}

type fsckResult struct {
	OK                             bool
	Parts, Packs, Pending, Foreign int
}

func cleanFsck(t testing.TB, admin testcluster.Admin) fsckResult {
	t.Helper()
	result := operateJSON[fsckResult](t, admin, nil, "fsck")
	equal(t, "fsck's verdict", result.OK, true)
	return result
}

func plantObject(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	check(t, err)
	_, err = client.PutObject(t.Context(), s.Bucket, s.Key(name), strings.NewReader("x"), 1, minio.PutObjectOptions{})
	check(t, err)
}

func removeObject(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	check(t, err)
	check(t, client.RemoveObject(t.Context(), s.Bucket, s.Key(name), minio.RemoveObjectOptions{}))
}

func packKeys(t testing.TB, s testcluster.Storage) []string {
	t.Helper()
	objects, err := s.List(t.Context(), layout.Packs)
	check(t, err)
	return slices.Sorted(maps.Keys(objects))
}

// strayPack is the key of a pack whose ticket nobody has.
func strayPack(base uint64) string {
	return layout.Pack(layout.PackName(&storev1.Ticket{Base: base, Nonce: layout.NewID()}, 1))
}

func TestFsckNamesWhatIsMissingCorruptOrOrphaned(t *testing.T) {
	t.Parallel()
	s := newStorage(t)
	c := up(t, testcluster.Options{Storage: &s})
	pauseMaintenance(t, c.Endpoint)
	run(t, c.Endpoint, "CREATE TABLE t (id UInt64, noise FixedString(56)) ENGINE = MergeTree ORDER BY id")
	var packs, parts []string
	noise := seed(t)
	for i := range 3 {
		before := packKeys(t, s)
		run(t, c.Endpoint, "INSERT INTO t "+noiseRows(noise, i, 20_000+i))
		packs = append(packs, slices.DeleteFunc(packKeys(t, s), func(key string) bool { return slices.Contains(before, key) })...)
		parts = append(parts, run(t, c.Endpoint, fmt.Sprint("SELECT name FROM system.parts WHERE table = 't' AND rows = ", 20_000+i)))
	}
	plantObject(t, s, "notes.txt")
	equal(t, "a sound cluster", cleanFsck(t, c.Admin), fsckResult{OK: true, Parts: 3, Packs: 3, Foreign: 1})

	flipByte(t, s, packs[0])
	output, err := operate(t, c.Admin, nil, "fsck", "--quick")
	check(t, err)
	contains(t, "a quick check", output, "the packs were not read")

	orphan := strayPack(0)
	plantObject(t, s, orphan)
	removeObject(t, s, packs[1])
	output, err = operate(t, c.Admin, nil, "fsck")
	wantFailure(t, output, err,
		"corrupt   "+packs[0]+"  table default.t, part "+parts[0], "missing   "+packs[1]+"  table default.t, part "+parts[1],
		"orphaned  "+orphan, "1 missing, 1 corrupt and 1 orphaned")
	if strings.Contains(output, packs[2]) {
		t.Errorf("a sound pack is named:\n%s", output)
	}
}

func TestCollectionTakesAllGarbageAndNothingElse(t *testing.T) {
	t.Parallel()
	for name, storage := range map[string]func(testing.TB) testcluster.Storage{"local": newStorage, "minio": newMinIOStorage} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := storage(t)
			proxy := newProxy(t, s)
			c := up(t, testcluster.Options{Storage: &proxy.Storage, Flags: []string{"--retention", "2s"}, Env: checkpointsOften})
			run(t, c.Endpoint, "SYSTEM STOP MERGES")
			run(t, c.Endpoint, "CREATE TABLE kept ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
			foreign := []string{"notes.txt", layout.Packs + "notes.txt", layout.Segments + "0", layout.Manifests + "a/b", layout.Checkpoints + "old"}
			for _, key := range foreign {
				plantObject(t, s, key)
			}
			kept := packKeys(t, s)
			awaitJustKept := func() {
				t.Helper()
				eventually(t, func(context.Context) error {
					if got := packKeys(t, s); !slices.Equal(got, kept) {
						return fmt.Errorf("the packs are %v, want %v", got, kept)
					}
					return nil
				})
			}
			run(t, c.Endpoint, "CREATE TABLE gone ENGINE = MergeTree ORDER BY n AS SELECT number AS n FROM numbers(100)")
			equal(t, "packs before the drop", len(packKeys(t, s)), len(kept)+1)
			run(t, c.Endpoint, "DROP TABLE gone")
			awaitJustKept()

			// What a node leaves when it dies in the middle of two inserts.
			status, err := c.Admin.Status(t.Context())
			check(t, err)
			client, err := s.Client()
			check(t, err)
			core, abandoned, others := minio.Core{Client: client}, s.Key(strayPack(status.Version)), s.Key(layout.Packs+"large.bin")
			for _, key := range []string{abandoned, others} {
				id, err := core.NewMultipartUpload(t.Context(), s.Bucket, key, minio.PutObjectOptions{})
				check(t, err)
				_, err = core.PutObjectPart(t.Context(), s.Bucket, key, id, 1, strings.NewReader("x"), 1, minio.PutObjectPartOptions{})
				check(t, err)
			}
			uploads := func(key string) int {
				list, err := core.ListMultipartUploads(t.Context(), s.Bucket, key, "", "", "", 10)
				check(t, err)
				return len(list.Uploads)
			}
			equal(t, "uploads planted", uploads(abandoned), 1)
			plantObject(t, s, strayPack(status.Version))
			check(t, syscall.Kill(status.Nodes[0].PID, syscall.SIGKILL))
			awaitJustKept()
			eventually(t, func(context.Context) error {
				if uploads(abandoned) > 0 {
					return fmt.Errorf("%s is still being uploaded", abandoned)
				}
				return nil
			})
			equal(t, "another program's uploads", uploads(others), 1)
			eventually(t, answers(c.Endpoint, "SELECT sum(n) FROM kept", "4950"))

			const silence = 3 * time.Second // Longer than retention, and than any of metad's timers here.
			var since time.Time
			eventually(t, func(context.Context) error {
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
			equal(t, "fsck", cleanFsck(t, c.Admin), fsckResult{OK: true, Parts: 1, Packs: 1, Foreign: len(foreign)})
		})
	}
}
