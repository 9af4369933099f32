package gateway

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// table is parts in one pack, and stands for S3.
type table struct {
	*testing.T
	gateway *Gateway
	parts   []pack.Packed
	files   []map[string][]byte
	cached  engine.CacheFolder
	order   *ReadOrder

	mu   sync.Mutex
	pack []byte
	gets [][2]int64
}

// a.bin and b.bin are neighbours in a pack, and far.bin is beyond unread.bin.
var fileSizes = map[string]int{"count.txt": 4, "a.bin": 40_000, "b.bin": 70_000, "unread.bin": 1_100_000, "far.bin": 1_200_000}

func newTable(t *testing.T, parts int, sizes map[string]int) *table {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tb, random := &table{T: t, cached: engine.CacheFolder(t.TempDir())}, rand.NewChaCha8([32]byte{})
	var dirs []string
	for range parts {
		dir, files := t.TempDir(), map[string][]byte{}
		for name, size := range sizes {
			files[name] = make([]byte, size)
			_, _ = random.Read(files[name])
			check(os.WriteFile(filepath.Join(dir, name), files[name], 0o600))
		}
		dirs, tb.files = append(dirs, dir), append(tb.files, files)
	}
	b, packed, err := pack.Build("name", dirs, &seal.Format{})
	check(err)
	tb.parts = packed
	tb.pack, err = io.ReadAll(io.NewSectionReader(b, 0, b.Size()))
	check(err)
	tb.gateway, err = Start(Config{
		Source: tb, IndexDir: t.TempDir(), IndexBytes: 16 << 20, EngineCache: tb.cached, Log: slog.New(slog.DiscardHandler),
	})
	check(err)
	t.Cleanup(tb.gateway.Close)
	tb.order = tb.gateway.AddReadOrder(tb.locations)
	tb.order.SetActive(true)
	for _, p := range packed {
		tb.gateway.Remember(p)
	}
	return tb
}

func (tb *table) Range(_ context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	tb.gets = append(tb.gets, [2]int64{offset, offset + length})
	return io.NopCloser(bytes.NewReader(tb.pack[offset : offset+length])), nil
}

func (tb *table) locations() (parts []*storev1.Location) {
	for _, p := range tb.parts {
		parts = append(parts, p.Location)
	}
	return parts
}

// cache puts a file into the engine's cache.
func (tb *table) cache(part int, name string) {
	key := engine.CacheKey(ObjectKey(tb.parts[part], tb.number(part, name)))
	dir := filepath.Join(string(tb.cached), key[:3], key)
	if err := errors.Join(os.MkdirAll(dir, 0o700), os.WriteFile(filepath.Join(dir, "0"), tb.files[part][name], 0o600)); err != nil {
		tb.Fatal(err)
	}
}

func (tb *table) number(part int, name string) int {
	return slices.IndexFunc(tb.parts[part].Index.Files, func(f *storev1.PartFile) bool { return f.Name == name })
}

func (tb *table) ask(part int, name string, from, to int) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	r := httptest.NewRequest(http.MethodGet, "/"+bucket+"/"+ObjectKey(tb.parts[part], tb.number(part, name)), nil)
	r.Header.Set("Authorization", "Credential="+tb.gateway.AccessKey+"/")
	r.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, to-1))
	tb.gateway.ServeHTTP(w, r)
	return w
}

// read asks for each file in two halves.
func (tb *table) read(part int, names ...string) {
	for _, name := range names {
		want := tb.files[part][name]
		got := tb.ask(part, name, 0, len(want)/2).Body.String() + tb.ask(part, name, len(want)/2, len(want)).Body.String()
		if got != string(want) {
			tb.Fatalf("%s of part %d differs", name, part)
		}
	}
}

// fetches counts the GETs that have the first byte of a file.
func (tb *table) fetches(part int, name string) (n int) {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	offset := int64(tb.parts[part].Index.Files[tb.number(part, name)].Offset)
	for _, get := range tb.gets {
		if get[0] <= offset && offset < get[1] {
			n++
		}
	}
	return n
}

func (tb *table) await(what string, done func() bool) {
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatal("it never happened that ", what)
		}
	}
}

func (tb *table) count() int {
	tb.mu.Lock()
	defer tb.mu.Unlock()
	return len(tb.gets)
}

func TestAScanIsReadAheadWithOneGetForNeighbours(t *testing.T) {
	tb := newTable(t, 7, fileSizes)
	tb.cache(3, "far.bin")
	tb.read(0, "count.txt", "a.bin", "b.bin", "far.bin")
	first := tb.count()
	tb.read(1, "a.bin")
	tb.await("four more parts are fetched", func() bool { return tb.count() == first+5*2-1 })
	if tb.fetches(3, "far.bin")+tb.fetches(2, "unread.bin")+tb.fetches(6, "a.bin") > 0 {
		t.Error("it has fetched what is cached, not read or far off")
	}
	tb.read(1, "b.bin", "far.bin")
	for _, part := range []int{2, 4, 5} {
		tb.read(part, "a.bin", "b.bin", "far.bin")
		if n := tb.fetches(part, "a.bin") + tb.fetches(part, "b.bin") + tb.fetches(part, "far.bin"); n != 3 {
			t.Errorf("the three files of part %d were fetched %d times", part, n)
		}
	}
}

func TestManyFilesOfAPartBringItsOtherSmallOnes(t *testing.T) {
	sizes := map[string]int{"large.bin": smallFile + 1}
	for i := range 3 * manyFiles {
		sizes[fmt.Sprint(i, ".bin")] = 40_000
	}
	tb := newTable(t, 1, sizes)
	for i := range manyFiles - 1 {
		tb.read(0, fmt.Sprint(i, ".bin"))
	}
	few := tb.count()
	if last := fmt.Sprint(3*manyFiles-1, ".bin"); tb.fetches(0, last) > 0 {
		t.Errorf("%s was fetched after only a few others", last)
	}
	for i := manyFiles - 1; i < 3*manyFiles; i++ {
		tb.read(0, fmt.Sprint(i, ".bin"))
	}
	if rest := tb.count() - few; rest != 1 || tb.fetches(0, "large.bin") > 0 {
		t.Errorf("the others took %d GETs, and the large one %d", rest, tb.fetches(0, "large.bin"))
	}
}

func TestLookupsAreNotReadAhead(t *testing.T) {
	tb := newTable(t, 6, fileSizes)
	for part := range 3 {
		tb.ask(part, "far.bin", 0, 1000)
	}
	if tb.gateway.ahead.bytes > 0 || tb.count() != 3 {
		t.Errorf("3 lookups made %d GETs, and %d bytes are held", tb.count(), tb.gateway.ahead.bytes)
	}
}

func TestReadingAheadStopsAtItsBudget(t *testing.T) {
	tb := newTable(t, 6, map[string]int{"a.bin": maxAheadFile})
	tb.read(0, "a.bin")
	tb.ask(1, "a.bin", 0, maxAheadFile/2)
	tb.await("the budget is used", func() bool { return tb.fetches(4, "a.bin") == 1 })
	if tb.fetches(5, "a.bin") > 0 {
		t.Error("a fifth file is held")
	}
	tb.ask(1, "a.bin", maxAheadFile/2, maxAheadFile)
	tb.read(2, "a.bin")
	tb.read(3, "a.bin")
	tb.await("it goes on", func() bool { return tb.fetches(5, "a.bin") == 1 })
}

func TestDamageThatIsReadAheadIsAnErrorThatNamesThePack(t *testing.T) {
	tb := newTable(t, 3, fileSizes)
	tb.pack[tb.parts[2].Index.Files[tb.number(2, "a.bin")].Offset] ^= 1
	tb.read(0, "a.bin", "b.bin")
	tb.read(1, "a.bin", "b.bin")
	tb.await("it is fetched", func() bool { return tb.fetches(2, "a.bin") == 1 })
	if w := tb.ask(2, "a.bin", 0, 100); w.Code != http.StatusBadRequest || !strings.Contains(w.Body.String(), "packs/name") {
		t.Errorf("got %d, %.100q", w.Code, w.Body)
	}
	tb.read(2, "b.bin")
}

func TestAMissedIndexBringsTheNextOnes(t *testing.T) {
	tb := newTable(t, 5, map[string]int{"a.cmrk2": 100})
	tb.gateway.ClearCaches()
	tb.read(1, "a.cmrk2")
	tb.await("three more are fetched", func() bool {
		return !slices.ContainsFunc(tb.parts[1:], func(p pack.Packed) bool { return !tb.gateway.indexes.disk.Has(Key(p.Location)) })
	})
	if _, misses := tb.gateway.IndexLookups(); misses > 4 || tb.count() > 4 || tb.gateway.indexes.disk.Has(Key(tb.parts[0].Location)) {
		t.Errorf("%d indexes were fetched with %d GETs, or one before the missed one", misses, tb.count())
	}
}

func TestOnlyAnActiveOrderIsFollowed(t *testing.T) {
	tb := newTable(t, 3, map[string]int{"a.bin": 100})
	key := Key(tb.parts[1].Location)
	if parts, at := tb.gateway.orders.around(key); len(parts) != 3 || at != 1 {
		t.Errorf("the part is number %d of %d", at, len(parts))
	}
	tb.order.SetActive(false)
	if parts, _ := tb.gateway.orders.around(key); parts != nil {
		t.Error("an idle table's order is followed")
	}
	tb.order.SetActive(true)
	tb.order.Remove()
	if parts, _ := tb.gateway.orders.around(key); parts != nil {
		t.Error("a removed order is followed")
	}
}

// stalled is an S3 that never answers.
type stalled struct{ begun, ended chan struct{} }

func (s stalled) Range(ctx context.Context, _ string, _, _ int64) (io.ReadCloser, error) {
	s.begun <- struct{}{}
	<-ctx.Done()
	s.ended <- struct{}{}
	return nil, ctx.Err()
}

func TestCloseEndsReadsOfAStalledStore(t *testing.T) {
	s3 := stalled{make(chan struct{}, 100), make(chan struct{}, 100)}
	g, err := Start(Config{Source: s3, IndexDir: t.TempDir(), IndexBytes: 1 << 20, Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	at, failure := &storev1.Location{Pack: "name", Length: 100}, make(chan error)
	go func() {
		_, err := g.Index(t.Context(), at)
		failure <- err
	}()
	<-s3.begun
	g.Close()
	if len(s3.ended) == 0 {
		t.Error("Close returned before the GET did")
	}
	if _, later := g.Index(t.Context(), at); <-failure == nil || later == nil {
		t.Error("a closed gateway gave an index")
	}
}
