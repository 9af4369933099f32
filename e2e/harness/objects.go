package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/minio/minio-go/v7"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

var (
	sharedS3    = StartOnce(func(ctx context.Context) (*testcluster.S3Server, error) { return Lab.S3(ctx) })
	sharedMinIO = StartOnce(func(ctx context.Context) (*testcluster.S3Server, error) { return Lab.MinIO(ctx) })
)

// NewStorage returns an unused prefix on the local S3 server.
func NewStorage(t testing.TB) testcluster.Storage {
	t.Helper()
	s, err := sharedS3()
	Check(t, err)
	return s.NewStorage()
}

// NewMinIOStorage returns an unused prefix on a MinIO server. Outside CI, it skips the test if MinIO is not installed.
func NewMinIOStorage(t testing.TB) testcluster.Storage {
	t.Helper()
	s, err := sharedMinIO()
	if errors.Is(err, testcluster.ErrNoMinIO) && os.Getenv("CI") != "true" {
		t.Skip("minio is not on PATH; .ci/run installs it")
	}
	Check(t, err)
	return s.NewStorage()
}

// NewProxy puts a proxy that records requests and injects faults in front of the storage, until the test ends.
func NewProxy(t testing.TB, s testcluster.Storage) *testcluster.Proxy {
	t.Helper()
	p, err := testcluster.NewProxy(s)
	Check(t, err)
	t.Cleanup(func() { p.Close() })
	return p
}

// PutFile writes an object below the storage's prefix.
func PutFile(t testing.TB, storage testcluster.Storage, name, text string) {
	t.Helper()
	s3, err := storage.Client()
	Check(t, err)
	body := strings.NewReader(text)
	_, err = s3.PutObject(t.Context(), storage.Bucket, storage.Key(name), body, body.Size(), minio.PutObjectOptions{})
	Check(t, err)
}

// PackKeys returns the names of all stored packs, in order.
func PackKeys(t testing.TB, s testcluster.Storage) []string {
	t.Helper()
	objects, err := s.List(t.Context(), layout.Packs)
	Check(t, err)
	return slices.Sorted(maps.Keys(objects))
}

// StallUploads holds every upload of a pack. arrived waits for the first.
func StallUploads(t testing.TB, proxy *testcluster.Proxy) (arrived, lift func()) {
	proxy.Reset()
	lift = proxy.Inject(testcluster.Stall, testcluster.Writes(layout.Packs))
	t.Cleanup(lift)
	return func() {
		t.Helper()
		Eventually(t, func(context.Context) error {
			if len(proxy.Requests(testcluster.Writes(layout.Packs))) == 0 {
				return fmt.Errorf("nothing has been written under %s", layout.Packs)
			}
			return nil
		})
	}, lift
}

// PacksOf returns the objects that hold a table's parts.
func PacksOf(t testing.TB, e testcluster.Endpoint, table string) (packs []string) {
	t.Helper()
	for name := range strings.FieldsSeq(Run(t, e, "SELECT DISTINCT pack FROM system.parts"+OfTable(table))) {
		packs = append(packs, layout.Pack(name))
	}
	if len(packs) == 0 {
		t.Fatalf("%s has no parts", table)
	}
	return packs
}

// PacksStored is a condition: S3 has just that many of these packs.
func PacksStored(s testcluster.Storage, packs []string, want int) func(context.Context) error {
	return func(ctx context.Context) error {
		objects, err := s.List(ctx, layout.Packs)
		got := 0
		for _, name := range packs {
			if _, ok := objects[name]; ok {
				got++
			}
		}
		if err == nil && got != want {
			err = fmt.Errorf("S3 has %d of %v, want %d", got, packs, want)
		}
		return err
	}
}

// AwaitCheckpoint waits until S3 has a checkpoint of all that is committed now.
func AwaitCheckpoint(t testing.TB, admin testcluster.Admin, s testcluster.Storage) {
	t.Helper()
	status, err := admin.Status(t.Context())
	Check(t, err)
	Eventually(t, func(ctx context.Context) error {
		objects, err := s.List(ctx, layout.Checkpoints)
		for key := range objects {
			if key >= layout.Checkpoint(status.Version) {
				return nil
			}
		}
		return fmt.Errorf("no checkpoint of version %d in %v (%w)", status.Version, objects, err)
	})
}

// FlipByte inverts one byte of an object, or restores it.
func FlipByte(t testing.TB, s testcluster.Storage, name string) {
	t.Helper()
	client, err := s.Client()
	Check(t, err)
	object, err := client.GetObject(t.Context(), s.Bucket, s.Key(name), minio.GetObjectOptions{})
	Check(t, err)
	defer object.Close()
	data, err := io.ReadAll(object)
	Check(t, err)
	data[len(data)/2] ^= 0xFF
	_, err = client.PutObject(t.Context(), s.Bucket, s.Key(name), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
	Check(t, err)
}

// FetchedBy returns the bytes of packs that S3 serves while do runs.
func FetchedBy(s3 *testcluster.Proxy, do func()) (bytes int64) {
	s3.Reset()
	do()
	for _, r := range s3.Requests(testcluster.Reads(layout.Packs)) {
		bytes += r.Fetched
	}
	return bytes
}
