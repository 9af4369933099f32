package cache

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
)

func length(s string) int64 { return int64(len(s)) }

func TestMemoryEvictsTheLeastRecentlyUsedByBytes(t *testing.T) {
	m := NewMemory[string](10, length)
	m.Put("a", "1234")
	m.Put("b", "1234")
	m.Put("b", "1234")
	m.Lookup("a")
	m.Put("c", "1234")
	m.Put("huge", "12345678901")
	for key, want := range map[string]bool{"a": true, "b": false, "c": true, "huge": false} {
		if _, got := m.Lookup(key); got != want {
			t.Errorf("holds %s: %v, want %v", key, got, want)
		}
	}
}

func TestMissesShareAFetchAndSurviveItsCallerLeaving(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMemory[string](10, length)
		first, leave := context.WithCancel(t.Context())
		release, fetches := make(chan struct{}), 0
		var wg sync.WaitGroup
		wg.Go(func() {
			_, err := m.Get(first, "k", func(ctx context.Context) (string, error) { <-ctx.Done(); return "", ctx.Err() })
			if !errors.Is(err, context.Canceled) {
				t.Errorf("the caller that left got %v", err)
			}
		})
		synctest.Wait()
		for range 5 {
			wg.Go(func() {
				v, err := m.Get(t.Context(), "k", func(context.Context) (string, error) { fetches++; <-release; return "v", nil })
				if v != "v" || err != nil {
					t.Errorf("got %q, %v", v, err)
				}
			})
		}
		synctest.Wait()
		leave()
		synctest.Wait()
		close(release)
		wg.Wait()
		if fetches != 1 {
			t.Errorf("%d fetches, want 1", fetches)
		}
	})
}

func TestDiskStaysWithinItsLimitAndDistrustsItsFiles(t *testing.T) {
	dir := t.TempDir()
	d, err := NewDisk(dir, 2*blockSize)
	if err != nil {
		t.Fatal(err)
	}
	for _, key := range []string{"a", "b", "c", "c"} {
		d.Put(key, []byte(key))
	}
	files, _ := filepath.Glob(dir + "/*")
	if _, ok := d.Get("a"); ok || len(files) != 2 {
		t.Fatalf("a is held: %v; files: %v", ok, files)
	}
	if b, ok := d.Get("b"); !ok || string(b) != "b" {
		t.Fatalf("got %q, %v", b, ok)
	}
	for _, f := range files {
		if err := os.WriteFile(f, []byte("x"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	if b, ok := d.Get("b"); ok {
		t.Errorf("a damaged file was served as %q", b)
	}
}
