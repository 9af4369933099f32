package s3server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

func connect(t *testing.T, addr, secret string) *minio.Client {
	t.Helper()
	client, err := minio.New(addr, &minio.Options{
		Creds: credentials.NewStaticV4("access", secret, ""), Region: Region, MaxRetries: 1,
	})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func serve(t *testing.T) *minio.Client {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	cfg := Config{Dir: t.TempDir(), Listen: l.Addr().String(), AccessKey: "access", SecretKey: "secret"}
	l.Close()
	t.Chdir(cfg.Dir) // To have it undone.
	done := make(chan error, 1)
	go func() { done <- Run(t.Context(), cfg) }()
	t.Cleanup(func() {
		if err := <-done; err != nil {
			t.Error(err)
		}
	})
	client := connect(t, cfg.Listen, cfg.SecretKey)
	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(5 * time.Millisecond) {
		if ok, err := client.BucketExists(t.Context(), Bucket); ok {
			return client
		} else if time.Now().After(deadline) {
			t.Fatalf("the bucket never appeared: %v", err)
		}
	}
}

func put(ctx context.Context, client *minio.Client, key string, data []byte, opts minio.PutObjectOptions) error {
	_, err := client.PutObject(ctx, Bucket, key, bytes.NewReader(data), int64(len(data)), opts)
	return err
}

func get(ctx context.Context, client *minio.Client, key string) ([]byte, error) {
	object, err := client.GetObject(ctx, Bucket, key, minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	defer object.Close()
	return io.ReadAll(object)
}

func ifAbsent() (opts minio.PutObjectOptions) {
	opts.SetMatchETagExcept("*")
	return opts
}

func TestOneOfManyConditionalPutsWins(t *testing.T) {
	client := serve(t)
	for _, size := range []int{1, 20 << 10, 2 << 20} {
		key := fmt.Sprint("log/", size)
		var winners, winner atomic.Int32
		var wg sync.WaitGroup
		for i := range 8 {
			wg.Go(func() {
				err := put(t.Context(), client, key, bytes.Repeat([]byte{byte(i)}, size), ifAbsent())
				if err == nil {
					winners.Add(1)
					winner.Store(int32(i))
				} else if minio.ToErrorResponse(err).StatusCode != http.StatusPreconditionFailed {
					t.Errorf("%d bytes: a loser got %v, want 412", size, err)
				}
			})
		}
		wg.Wait()
		got, err := get(t.Context(), client, key)
		if winners.Load() != 1 || err != nil || !bytes.Equal(got, bytes.Repeat([]byte{byte(winner.Load())}, size)) {
			t.Errorf("%d bytes: %d winners, read error %v; want one winner, and its data", size, winners.Load(), err)
		}
	}
}

func TestUploadsAreSyncedBeforeTheReply(t *testing.T) {
	var mu sync.Mutex
	var synced []string
	var fault error
	t.Cleanup(func() { syncFile = (*os.File).Sync })
	syncFile = func(f *os.File) error {
		mu.Lock()
		defer mu.Unlock()
		name := f.Name()
		if !strings.HasPrefix(name, Bucket) || strings.Contains(name, "/.") {
			name = "unnamed"
		}
		synced = append(synced, name)
		return fault
	}
	reset := func(err error) (was []string) {
		mu.Lock()
		defer mu.Unlock()
		was, synced, fault = synced, nil, err
		return was
	}
	client := serve(t)
	data := bytes.Repeat([]byte("0123456789"), 600<<10)
	for kind, opts := range map[string]minio.PutObjectOptions{"plain": {}, "conditional": ifAbsent(), "multipart": {PartSize: 5 << 20}} {
		reset(nil)
		if err := put(t.Context(), client, kind+"/x", data, opts); err != nil {
			t.Fatal(err)
		}
		want := []string{"unnamed", Bucket + "/" + kind + "/x", Bucket + "/" + kind, Bucket}
		if got := reset(errors.New("disk failure")); !slices.Equal(got, want) {
			t.Errorf("%s upload synced %q, want %q", kind, got, want)
		}
		if got, err := get(t.Context(), client, kind+"/x"); err != nil || !bytes.Equal(got, data) {
			t.Errorf("%s upload reads back differently: %v", kind, err)
		}
		if err := put(t.Context(), client, kind+"/y", data, opts); err == nil {
			t.Errorf("%s upload was acknowledged though it could not be synced", kind)
		}
	}
}

func TestCompletionThatACrashCutShortIsNotAcknowledged(t *testing.T) {
	var claimed atomic.Value // the upload's folder while it is being assembled
	t.Cleanup(func() { syncFile = (*os.File).Sync })
	core := minio.Core{Client: serve(t)}
	syncFile = func(*os.File) error {
		if found, _ := filepath.Glob(Bucket + "/.*/*/*/*.inprogress"); len(found) == 1 {
			claimed.Store(found[0])
			return errors.New("crash")
		}
		return nil
	}
	id, err := core.NewMultipartUpload(t.Context(), Bucket, "key", minio.PutObjectOptions{})
	if err != nil {
		t.Fatal(err)
	}
	part, err := core.PutObjectPart(t.Context(), Bucket, "key", id, 1, strings.NewReader("data"), 4, minio.PutObjectPartOptions{})
	if err != nil {
		t.Fatal(err)
	}
	complete := func() error {
		_, err := core.CompleteMultipartUpload(t.Context(), Bucket, "key", id, []minio.CompletePart{{PartNumber: 1, ETag: part.ETag}}, minio.PutObjectOptions{})
		return err
	}
	if complete() == nil || claimed.Load() == nil {
		t.Fatal("the completion was not interrupted")
	}
	folder := claimed.Load().(string)
	if err := os.Rename(filepath.Join(filepath.Dir(folder), id), folder); err != nil { // A crash would not have given it back.
		t.Fatal(err)
	}
	if err := complete(); minio.ToErrorResponse(err).Code != minio.NoSuchUpload {
		t.Errorf("completing it again gave %v", err)
	}
}

func TestUploadThatBreaksOffLeavesNoObject(t *testing.T) {
	client := serve(t)
	target, err := client.PresignedPutObject(t.Context(), Bucket, "torn", time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	conn, err := net.Dial("tcp", target.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	fmt.Fprintf(conn, "PUT %s HTTP/1.1\r\nHost: %s\r\nContent-Length: 200000\r\n\r\n%s", target.RequestURI(), target.Host, make([]byte, 100000))
	_ = conn.(*net.TCPConn).CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
	if got, err := get(t.Context(), client, "torn"); minio.ToErrorResponse(err).Code != minio.NoSuchKey {
		t.Errorf("read %d bytes, %v; want no such key", len(got), err)
	}
}

// The AWS SDK for C++ sends its aws-chunked bodies in HTTP's chunks, of which the last comes after all that S3 reads.
func TestRestOfAChunkedBodyIsNotTakenForARequest(t *testing.T) {
	target := serve(t).EndpointURL()
	conn, err := net.Dial("tcp", target.Host)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(20 * time.Second))
	fmt.Fprintf(conn, "PUT /%s/unsigned HTTP/1.1\r\nHost: %s\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", Bucket, target.Host)
	if replies, err := io.ReadAll(conn); err != nil || strings.Count(string(replies), "HTTP/1.1 ") != 1 {
		t.Errorf("got %v after %s", err, replies)
	}
}

func TestWrongSecretIsRefused(t *testing.T) {
	stranger := connect(t, serve(t).EndpointURL().Host, "wrong")
	err := put(t.Context(), stranger, "x", []byte("x"), minio.PutObjectOptions{})
	if minio.ToErrorResponse(err).StatusCode != http.StatusForbidden {
		t.Errorf("got %v, want 403", err)
	}
}
