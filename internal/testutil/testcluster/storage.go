package testcluster

import (
	"context"
	"crypto/rand"
	"errors"
	"os/exec"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

// Those of the local S3 server.
const (
	bucket = "tidehouse"
	region = "us-east-1"
)

// ErrNoMinIO means that MinIO is not installed.
var ErrNoMinIO = errors.New("minio is not on PATH")

// Storage is a prefix of a bucket, and how to reach it.
type Storage struct {
	Addr                 string // host:port
	Bucket, Prefix       string
	AccessKey, SecretKey string
}

// URL is the value for --s3.
func (s Storage) URL() string { return "http://" + s.Addr + "/" + s.Bucket + "/" + s.Prefix }

// Env holds the credentials.
func (s Storage) Env() []string {
	return []string{"AWS_ACCESS_KEY_ID=" + s.AccessKey, "AWS_SECRET_ACCESS_KEY=" + s.SecretKey, "AWS_REGION=" + region}
}

// Key is the key in the bucket of an object that package layout names.
func (s Storage) Key(name string) string { return s.Prefix + "/" + name }

// Client returns an S3 client for the bucket.
func (s Storage) Client() (*minio.Client, error) {
	return minio.New(s.Addr, &minio.Options{Creds: credentials.NewStaticV4(s.AccessKey, s.SecretKey, ""), Region: region})
}

// List returns the size of each object whose name, as in package layout, begins with folder.
func (s Storage) List(ctx context.Context, folder string) (map[string]int64, error) {
	c, err := s.Client()
	if err != nil {
		return nil, err
	}
	sizes := map[string]int64{}
	for object := range c.ListObjectsIter(ctx, s.Bucket, minio.ListObjectsOptions{Prefix: s.Key(folder), Recursive: true}) {
		if object.Err != nil {
			return nil, object.Err
		}
		sizes[strings.TrimPrefix(object.Key, s.Key(""))] = object.Size
	}
	return sizes, ctx.Err()
}

// S3Server is an S3 server with one bucket, which any number of clusters can share.
type S3Server struct {
	*Process
	root Storage
}

// NewStorage returns an unused prefix.
func (s *S3Server) NewStorage() Storage {
	fresh := s.root
	fresh.Prefix = strings.ToLower(rand.Text()[:10])
	return fresh
}

// newRoot picks an address and keys for an S3 server.
func newRoot() (Storage, error) {
	root := Storage{Bucket: bucket, AccessKey: rand.Text()[:20], SecretKey: rand.Text()}
	err := FreeAddrs(&root.Addr)
	return root, err
}

// S3 starts `tidehouse s3`, the server that `up` runs.
func (l *Lab) S3(ctx context.Context) (*S3Server, error) {
	root, err := newRoot()
	if err != nil {
		return nil, err
	}
	return l.S3At(ctx, root)
}

// S3At starts `tidehouse s3` with the address and keys of root.
func (l *Lab) S3At(ctx context.Context, root Storage) (*S3Server, error) {
	dir, err := l.Folder("s3")
	if err != nil {
		return nil, err
	}
	s := &S3Server{root: root}
	if s.Process, err = l.Start(root.Env(), "s3", "--dir", dir, "--listen", root.Addr); err != nil {
		return nil, err
	}
	return s, s.awaitReady(ctx, listening(root.Addr))
}

// MinIO starts the minio on PATH, or returns ErrNoMinIO.
func (l *Lab) MinIO(ctx context.Context) (*S3Server, error) {
	program, err := exec.LookPath("minio")
	if err != nil {
		return nil, ErrNoMinIO
	}
	s := &S3Server{}
	if s.root, err = newRoot(); err != nil {
		return nil, err
	}
	dir, err := l.Folder("s3")
	if err != nil {
		return nil, err
	}
	env := []string{
		"MINIO_ROOT_USER=" + s.root.AccessKey, "MINIO_ROOT_PASSWORD=" + s.root.SecretKey,
		"MINIO_UPDATE=off", "MINIO_BROWSER=off", "HOME=" + dir,
	}
	if s.Process, err = l.start(program, env, "server", "--quiet", "--address", s.root.Addr, dir+"/data"); err != nil {
		return nil, err
	}
	c, err := s.root.Client()
	if err != nil {
		return nil, err
	}
	if err := s.awaitReady(ctx, func(ctx context.Context) error {
		return getOK(ctx, client, "http://"+s.root.Addr+"/minio/health/cluster")
	}); err != nil {
		return nil, err
	}
	return s, c.MakeBucket(ctx, bucket, minio.MakeBucketOptions{Region: region})
}
