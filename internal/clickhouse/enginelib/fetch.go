package enginelib

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/klauspost/compress/gzip"
)

const scratchPrefix = "fetch-"

// ensure returns the library's path in dir. The file gets its name only once it is verified and on disk,
// so finding it there needs no lock.
func (r release) ensure(ctx context.Context, dir string, progress io.Writer) (string, error) {
	lib := filepath.Join(dir, libName)
	if r.installed(lib) {
		return lib, nil
	}
	lock, err := lockDir(ctx, dir, progress)
	if err != nil {
		return "", fmt.Errorf("lock the engine's folder: %w", err)
	}
	defer lock.Close()
	if r.installed(lib) {
		return lib, nil
	}
	removeLeftovers(dir)
	if err := r.fetch(ctx, lib, progress); err != nil {
		return "", fmt.Errorf("fetch the engine: %w", err)
	}
	return lib, nil
}

func (r release) installed(lib string) bool {
	info, err := os.Stat(lib)
	return err == nil && info.Size() > 0 && (r.libBytes == 0 || info.Size() == r.libBytes)
}

func lockDir(ctx context.Context, dir string, progress io.Writer) (io.Closer, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		fmt.Fprintln(progress, "Another process is fetching the engine; waiting for it.")
		_, err = lock.TryLockContext(ctx, 100*time.Millisecond)
	}
	return lock, err
}

// removeLeftovers deletes what killed fetches left. The caller holds the lock. A failure costs only disk space.
func removeLeftovers(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), scratchPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}

func (r release) fetch(ctx context.Context, lib string, progress io.Writer) error {
	npm, err := exec.LookPath("npm")
	if err != nil {
		return fmt.Errorf("npm is not on the PATH: install npm (it comes with Node.js), or pass the path of a %s with --engine or %s",
			libName, Env)
	}
	dir := filepath.Dir(lib)
	scratch, err := os.MkdirTemp(dir, scratchPrefix)
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)

	fmt.Fprintf(progress, "Fetching the ClickHouse engine, once: %s@%s into %s\n", r.pkg, version, dir)
	if r.tarballSHA256 == "" {
		fmt.Fprintln(progress, "No checksum is pinned for this platform; relying on npm's integrity check.")
	}
	tarball, err := r.download(ctx, npm, scratch, progress)
	if err != nil {
		return err
	}
	if err := verify(ctx, tarball, r.tarballSHA256); err != nil {
		return err
	}
	unpacked := filepath.Join(scratch, libName)
	stop := meter(progress, "unpacking", func() int64 { return largestFile(unpacked) })
	err = unpack(ctx, tarball, unpacked)
	stop()
	if err != nil {
		return fmt.Errorf("unpack %s: %w", filepath.Base(tarball), err)
	}
	if err := verify(ctx, unpacked, r.libSHA256); err != nil {
		return err
	}
	if err := os.Rename(unpacked, lib); err != nil {
		return err
	}
	if r.libSHA256 != "" {
		fmt.Fprintln(progress, "  checksum verified")
	}
	return syncDir(dir)
}

// download runs npm with a cache inside scratch, which shows how far it has come and leaves no second copy behind.
func (r release) download(ctx context.Context, npm, scratch string, progress io.Writer) (tarball string, err error) {
	spec := r.pkg + "@" + version
	cmd := exec.CommandContext(ctx, npm, "pack", spec, "--ignore-scripts", "--loglevel=error", "--no-update-notifier",
		"--cache="+filepath.Join(scratch, "npm"))
	cmd.Dir = scratch
	cmd.WaitDelay = time.Second
	stop := meter(progress, "downloading", func() int64 { return largestFile(scratch) })
	output, err := cmd.CombinedOutput()
	stop()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		return "", fmt.Errorf("npm pack %s failed (%w); try again, or pass a %s with --engine\n%s", spec, err, libName, bytes.TrimSpace(output))
	}
	entries, err := os.ReadDir(scratch)
	if err != nil {
		return "", err
	}
	for _, e := range entries {
		if strings.HasSuffix(e.Name(), ".tgz") {
			return filepath.Join(scratch, e.Name()), nil
		}
	}
	return "", fmt.Errorf("npm pack %s wrote no tarball", spec)
}

// verify accepts any file if want is empty.
func verify(ctx context.Context, path, want string) error {
	if want == "" {
		return nil
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, cancellable{ctx, f}); err != nil {
		return err
	}
	if got := hex.EncodeToString(sum.Sum(nil)); got != want {
		return fmt.Errorf("%s has the SHA-256 checksum %s, want %s; nothing was installed", filepath.Base(path), got, want)
	}
	return nil
}

// unpack writes the library, and nothing else in the tarball, to dst and syncs it.
func unpack(ctx context.Context, tarball, dst string) error {
	f, err := os.Open(tarball)
	if err != nil {
		return err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(cancellable{ctx, f})
	if err != nil {
		return err
	}
	archive := tar.NewReader(unzipped)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it holds no %s", libName)
		}
		if err != nil {
			return err
		}
		if header.Name == "package/"+libName && header.Typeflag == tar.TypeReg {
			break
		}
	}
	out, err := os.OpenFile(dst, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, archive)
	return errors.Join(err, out.Sync(), out.Close())
}

func syncDir(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// cancellable is a reader that fails once its context ends.
type cancellable struct {
	ctx context.Context
	r   io.Reader
}

func (c cancellable) Read(p []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	return c.r.Read(p)
}
