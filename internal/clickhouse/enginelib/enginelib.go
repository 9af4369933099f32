// Package enginelib finds libchdb.so, the ClickHouse build that compute nodes run, and fetches it when need be.
package enginelib

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
)

// Env names the environment variable that holds the path of a library to use instead of the pinned one.
const Env = "TIDEHOUSE_ENGINE"

// ClickHouseVersion is what the pinned library answers to SELECT version().
const ClickHouseVersion = "26.7.2.1"

const (
	version = "26.7.3-stable.1"
	libName = "libchdb.so"
)

// release is the npm package that holds the library for one platform.
type release struct {
	pkg string
	// All three are zero where nothing is pinned; npm's own integrity check then stands alone.
	tarballSHA256 string
	libSHA256     string
	libBytes      int64
}

var releases = map[string]release{
	"linux/amd64": {
		pkg:           "@chdb/lib-linux-x64-gnu",
		tarballSHA256: "c0d32b129e988f2b9a9a31c9141aecf5e1e2453f9a079efc4d36ab8e3f92b2ad",
		libSHA256:     "36ad4e999882821ef13cf2d0f52c93f48e6ee1b4498b35a201c23ce4b8d15bf5",
		libBytes:      566330096,
	},
	"linux/arm64":  {pkg: "@chdb/lib-linux-arm64-gnu"},
	"darwin/arm64": {pkg: "@chdb/lib-darwin-arm64"},
	"darwin/amd64": {pkg: "@chdb/lib-darwin-x64"},
}

// Find returns the absolute path of the library: explicit, else $TIDEHOUSE_ENGINE, else the pinned release in the
// user's cache folder, which it fetches with npm if it is not there. It writes to progress, which may be nil, only
// while it fetches. Any number of processes may call it at once, and any may be killed at any point.
func Find(ctx context.Context, explicit string, progress io.Writer) (string, error) {
	if explicit != "" {
		return existing("--engine", explicit)
	}
	if path := os.Getenv(Env); path != "" {
		return existing(Env, path)
	}
	platform := runtime.GOOS + "/" + runtime.GOARCH
	rel, ok := releases[platform]
	if !ok {
		return "", fmt.Errorf("no engine is published for %s: pass the path of a %s with --engine", platform, libName)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a folder for the engine (or pass --engine): %w", err)
	}
	if progress == nil {
		progress = io.Discard
	}
	return rel.ensure(ctx, filepath.Join(cache, "tidehouse", "engine", version), progress)
}

func existing(source, path string) (string, error) {
	info, err := os.Stat(path)
	if err != nil {
		return "", fmt.Errorf("the engine library named by %s: %w", source, err)
	}
	if !info.Mode().IsRegular() {
		return "", fmt.Errorf("%s names %s, which is not a file: want the path of %s", source, path, libName)
	}
	return filepath.Abs(path)
}
