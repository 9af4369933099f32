package enginelib

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

const library = "not really a library"

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o755)); err != nil {
		t.Fatal(err)
	}
}

// fakeNPM puts an npm on the PATH that runs script, in which $TARBALL is the returned release.
func fakeNPM(t *testing.T, script string) (rel release, calls func() int) {
	t.Helper()
	var tarball bytes.Buffer
	zipped := gzip.NewWriter(&tarball)
	archive := tar.NewWriter(zipped)
	for _, file := range [][2]string{{"package/package.json", "{}"}, {"package/" + libName, library}} {
		_ = archive.WriteHeader(&tar.Header{Name: file[0], Size: int64(len(file[1]))})
		_, _ = io.WriteString(archive, file[1])
	}
	if err := errors.Join(archive.Close(), zipped.Close()); err != nil {
		t.Fatal(err)
	}
	bin := t.TempDir()
	write(t, filepath.Join(bin, "tarball"), tarball.String())
	write(t, filepath.Join(bin, "npm"), fmt.Sprintf("#!/bin/sh\nTARBALL='%s/tarball'\necho >>'%[1]s/calls'\n%s\n", bin, script))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	rel = release{
		pkg:           "@test/lib",
		tarballSHA256: fmt.Sprintf("%x", sha256.Sum256(tarball.Bytes())),
		libSHA256:     fmt.Sprintf("%x", sha256.Sum256([]byte(library))),
		libBytes:      int64(len(library)),
	}
	return rel, func() int {
		lines, _ := os.ReadFile(filepath.Join(bin, "calls"))
		return len(lines)
	}
}

const packs = `cp "$TARBALL" lib.tgz`

func wantFiles(t *testing.T, dir, want string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	if got := strings.Join(names, " "); got != want {
		t.Errorf("the folder holds %q, want %q", got, want)
	}
}

func TestConcurrentCallersFetchOnceAndRepairTheFolder(t *testing.T) {
	rel, calls := fakeNPM(t, packs)
	dir := t.TempDir()
	write(t, filepath.Join(dir, scratchPrefix+"killed", "half.tgz"), "half")
	write(t, filepath.Join(dir, libName), "cut short")
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			path, err := rel.ensure(t.Context(), dir, io.Discard)
			if got, _ := os.ReadFile(path); err != nil || string(got) != library {
				t.Errorf("got %q, %v; want the library", got, err)
			}
		})
	}
	wg.Wait()
	if calls() != 1 {
		t.Errorf("npm ran %d times, want once", calls())
	}
	wantFiles(t, dir, libName+" lock")
}

func TestFailedFetchInstallsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		script, want string
		change       func(*release)
	}{
		"npm fails":       {"echo no network >&2; exit 1", "no network", func(*release) {}},
		"no tarball":      {"true", "no tarball", func(*release) {}},
		"altered tarball": {packs + "; echo >>lib.tgz", "checksum", func(*release) {}},
		"other library":   {packs, "checksum", func(r *release) { r.libSHA256 = "00" }},
	} {
		t.Run(name, func(t *testing.T) {
			rel, _ := fakeNPM(t, c.script)
			c.change(&rel)
			dir := t.TempDir()
			if _, err := rel.ensure(t.Context(), dir, io.Discard); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want an error with %q", err, c.want)
			}
			wantFiles(t, dir, "lock")
		})
	}
}

func TestInterruptedFetchLeavesNothing(t *testing.T) {
	rel, _ := fakeNPM(t, packs+"; exec sleep 60")
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	dir := t.TempDir()
	if _, err := rel.ensure(ctx, dir, io.Discard); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v, want the context's error", err)
	}
	wantFiles(t, dir, "lock")
}

func TestUnpinnedPlatformSaysSo(t *testing.T) {
	fakeNPM(t, packs)
	var progress strings.Builder
	if _, err := (release{pkg: "@test/lib"}).ensure(t.Context(), t.TempDir(), &progress); err != nil {
		t.Fatal(err)
	}
	if got := progress.String(); !strings.Contains(got, "npm's integrity check") || strings.ContainsAny(got, "\r\x1b") {
		t.Errorf("want plain lines that say what was checked, got %q", got)
	}
}

func TestMissingNPMNamesBothWaysOut(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	_, err := release{}.ensure(t.Context(), t.TempDir(), io.Discard)
	if err == nil || !strings.Contains(err.Error(), "install npm") || !strings.Contains(err.Error(), "--engine") {
		t.Errorf("got %v, want an error that names npm and --engine", err)
	}
}

func TestFlagBeatsEnvironmentAndBothMustExist(t *testing.T) {
	dir := t.TempDir()
	byFlag, byEnv, missing := filepath.Join(dir, "a.so"), filepath.Join(dir, "b.so"), filepath.Join(dir, "c.so")
	write(t, byFlag, library)
	write(t, byEnv, library)
	for _, c := range []struct{ flag, env, want, wantErr string }{
		{byFlag, byEnv, byFlag, ""},
		{"", byEnv, byEnv, ""},
		{missing, byEnv, "", "--engine"},
		{dir, byEnv, "", "not a file"},
		{"", missing, "", Env},
	} {
		t.Setenv(Env, c.env)
		got, err := Find(t.Context(), c.flag, nil)
		if got != c.want || (err == nil) != (c.wantErr == "") || !strings.Contains(fmt.Sprint(err), c.wantErr) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}
