package snapshot

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// fakeEngine records statements. Snapshots of views alone need no more, and no mount.
type fakeEngine struct {
	mu         sync.Mutex
	statements []string
	// hook, if set, runs for each statement, and gives its result.
	hook func(ctx context.Context, sql string) error
}

func (*fakeEngine) ID() string { return "A" }

func (*fakeEngine) Digest(text []byte) string { return fmt.Sprintf("%x", text) }

func (*fakeEngine) Remote([]string, string, string) (string, error) { return "", errors.ErrUnsupported }

func (e *fakeEngine) Exec(ctx context.Context, statements ...string) error {
	return e.ExecIn(ctx, "", strings.Join(statements, "; "))
}

func (e *fakeEngine) ExecIn(ctx context.Context, _, sql string) error {
	e.mu.Lock()
	e.statements = append(e.statements, sql)
	hook := e.hook
	e.mu.Unlock()
	if hook == nil {
		return nil
	}
	return hook(ctx, sql)
}

// on makes each later statement that starts with prefix end as do says.
func (e *fakeEngine) on(prefix string, do func(context.Context) error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hook = func(ctx context.Context, sql string) error {
		if strings.HasPrefix(sql, prefix) {
			return do(ctx)
		}
		return nil
	}
}

// count waits until the registry has nothing more to do, and counts the statements that start with prefix.
func (e *fakeEngine) count(prefix string) (n int) {
	synctest.Wait()
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, sql := range e.statements {
		if strings.HasPrefix(sql, prefix) {
			n++
		}
	}
	return n
}

func withRegistry(t *testing.T, test func(*testing.T, *Registry, *fakeEngine)) {
	synctest.Test(t, func(t *testing.T) {
		e := &fakeEngine{}
		r := NewRegistry(t.Context(), Config{Engine: e, Mounts: &mount.Manager{}, Log: slog.New(slog.DiscardHandler)})
		defer r.Close()
		test(t, r, e)
	})
}

func view(definition, lineage string) *clusterv1.Snapshot {
	return &clusterv1.Snapshot{Lineage: lineage, Derived: []*clusterv1.Derived{{Kind: "VIEW", Name: "v", Definition: definition}}}
}

func mustPin(t *testing.T, r *Registry, spec *clusterv1.Snapshot) Pin {
	t.Helper()
	pin, err := r.Pin(t.Context(), spec)
	if err != nil {
		t.Fatal(err)
	}
	return pin
}

func TestQueriesAtOneVersionShareASnapshot(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *Registry, e *fakeEngine) {
		first, second := mustPin(t, r, view("1", "")), mustPin(t, r, view("1", ""))
		first.Release()
		if !r.InUse() {
			t.Error("the second pin does not count")
		}
		second.Release()
		mustPin(t, r, view("1", "")).Release()
		if built := e.count("CREATE DATABASE"); built != 1 || r.InUse() {
			t.Errorf("it was built %d times, and InUse is %t", built, r.InUse())
		}
	})
}

func TestAFailedSnapshotIsDroppedBeforeItIsBuiltAgain(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *Registry, e *fakeEngine) {
		failure := errors.New("no such column")
		e.on("CREATE VIEW", func(context.Context) error { return failure })
		if _, err := r.Pin(t.Context(), view("1", "")); !errors.Is(err, failure) {
			t.Fatalf("got %v", err)
		}
		e.on("DROP", func(context.Context) error { return nil })
		mustPin(t, r, view("1", "")).Release()
		var verbs []string
		for _, sql := range e.statements {
			verbs = append(verbs, strings.Join(strings.Fields(sql)[:2], " "))
		}
		if !slices.Equal(verbs, []string{"CREATE DATABASE", "CREATE VIEW", "DROP DATABASE", "CREATE DATABASE", "CREATE VIEW"}) {
			t.Errorf("the engine ran %q", verbs)
		}
	})
}

func TestABuildOutlastsItsCallerAndPinsWhatItReads(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *Registry, e *fakeEngine) {
		source, reader := view("source", ""), view("reader", "")
		reader.Reads = []string{r.Name(source)}
		sourcePin := mustPin(t, r, source)
		e.on("CREATE VIEW", func(context.Context) error { time.Sleep(time.Minute); return nil })
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		if _, err := r.Pin(ctx, reader); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("got %v", err)
		}
		sourcePin.Release()
		if !sourcePin.s.lease.Usage().Pinned {
			t.Error("the source could be dropped during the build")
		}
		mustPin(t, r, reader).Release()
		if built := e.count("CREATE VIEW"); built != 2 || r.InUse() {
			t.Errorf("two views took %d builds, and InUse is %t", built, r.InUse())
		}
	})
}

func TestEvictionKeepsTheLatestOfALineageAndWhatIsPinned(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *Registry, e *fakeEngine) {
		defer mustPin(t, r, view("pinned", "d")).Release()
		for _, spec := range []*clusterv1.Snapshot{view("plain", ""), view("old", "d"), view("other", ""), view("new", "d")} {
			mustPin(t, r, spec).Release()
			time.Sleep(time.Second)
		}
		r.Evict()
		if e.count("DROP") != 1 || e.count("DROP DATABASE IF EXISTS "+r.Name(view("old", "d"))) != 1 {
			t.Errorf("the engine ran %q", e.statements)
		}
		for i := range maxIdleSnapshots {
			mustPin(t, r, view(fmt.Sprint(i), "")).Release()
		}
		synctest.Wait()
		r.Evict()
		if dropped := e.count("DROP"); dropped != 4 || e.count("DROP DATABASE IF EXISTS "+r.Name(view("plain", ""))) != 1 {
			t.Errorf("%d were dropped, want the four least recently used", dropped)
		}
	})
}

func TestCloseEndsABuildAndRefusesNewOnes(t *testing.T) {
	withRegistry(t, func(t *testing.T, r *Registry, e *fakeEngine) {
		e.on("CREATE", func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() })
		failure := make(chan error)
		go func() {
			_, err := r.Pin(t.Context(), view("1", ""))
			failure <- err
		}()
		synctest.Wait()
		began := time.Now()
		r.Close()
		if _, later := r.Pin(t.Context(), view("1", "")); <-failure == nil || later == nil || time.Since(began) > 0 {
			t.Errorf("a closed registry gave a pin, or closing took %v", time.Since(began))
		}
	})
}
