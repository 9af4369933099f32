// Package s3server serves a folder over the S3 protocol for a local cluster. An acknowledged object is on disk.
package s3server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/gofiber/fiber/v3"
	"github.com/versity/versitygw/backend/meta"
	"github.com/versity/versitygw/backend/posix"
	"github.com/versity/versitygw/embedgw"
	"github.com/versity/versitygw/s3api"

	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// Bucket exists as soon as the server listens, in Region.
const (
	Bucket = "tidehouse"
	Region = "us-east-1"
)

// Config says what to serve, where, and to whom.
type Config struct {
	Dir       string
	Listen    string // a loopback host:port
	AccessKey string
	SecretKey string
	// Exposed lets Listen be any address, though there is no TLS. It is for a development cluster's own network.
	Exposed bool
}

// Run serves until ctx ends. It changes the working directory to cfg.Dir, so it needs a process of its own.
func Run(ctx context.Context, cfg Config) error {
	if !rpc.IsLoopback(cfg.Listen) && !cfg.Exposed {
		return fmt.Errorf("%q is not a loopback host:port", cfg.Listen)
	}
	if cfg.AccessKey == "" || cfg.SecretKey == "" {
		return errors.New("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to the credentials that clients must present")
	}
	dir, err := filepath.Abs(cfg.Dir)
	if err != nil {
		return err
	}
	if err := createBucket(dir); err != nil {
		return err
	}
	files, err := posix.New(dir, syncedMeta{}, posix.PosixOpts{})
	if err != nil {
		return err
	}
	return embedgw.RunVersityGW(ctx, durable{files, &sync.Mutex{}}, &embedgw.Config{
		RootUserAccess:    cfg.AccessKey,
		RootUserSecret:    cfg.SecretKey,
		Region:            Region,
		Ports:             []string{cfg.Listen},
		MaxConnections:    16384,
		MaxRequests:       16384,
		MultipartMaxParts: 10000,
		KeepAlive:         true,
		Quiet:             true,
		S3Options:         []s3api.Option{s3api.WithMiddleware("/", closeAfterChunks)},
	})
}

// closeAfterChunks ends the connection of a request without a length. versitygw may leave its last chunk unread,
// take that for another request, and give the client's next one the 400.
func closeAfterChunks(c fiber.Ctx) error {
	if c.Request().Header.ContentLength() == -1 {
		defer c.Response().Header.SetConnectionClose()
	}
	return c.Next()
}

// createBucket needs only a folder: one without an access list belongs to the root user, whatever its key.
func createBucket(dir string) error {
	if err := os.MkdirAll(filepath.Join(dir, Bucket), 0o700); err != nil {
		return err
	}
	if err := (meta.XattrMeta{}).StoreAttribute(nil, dir, "", "tidehouse", []byte("1")); err != nil {
		return fmt.Errorf("the local S3 server needs extended attributes (xattrs), which cannot be written in %s: "+
			"put --dir on another file system, or use --s3: %w", dir, err)
	}
	return errors.Join(syncPath(dir), syncPath(filepath.Dir(dir)))
}
