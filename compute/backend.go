package compute

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/merge"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/mutate"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/read/snapshot"
	"github.com/tidehouse/tidehouse/compute/internal/read/warm"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// backendWait is how long a statement waits for the engine to start, or to start again.
	backendWait = 10 * time.Second
	// startTries lets a start survive the disk being wiped under it.
	startTries = 3
	// silentPings is how many in a row, two seconds apart, an engine may miss.
	silentPings = 5
)

var errWiped = errors.New("the node's folder was wiped")

// backend is the engine and all that depends on the node's disk. If either is lost, the whole is made anew.
type backend struct {
	alive     context.Context
	end       context.CancelCauseFunc
	engine    *engine.Engine
	mounts    *mount.Manager
	snapshots *snapshot.Registry
	pins      *exec.PinServer
	forDoor   *door.Backend
	gateway   *gateway.Gateway
	warmer    *warm.Warmer
	publisher publish.Publisher
	// rewriter rewrites parts for merges, mutations and inserts. merges counts what it has done for the first.
	rewriter  *rewrite.Worker
	merges    *merge.Scheduler
	mutations *mutate.Runner
	// witness is a file that is there as long as the disk has not been wiped.
	witness string
	// failing says that the engine runs, but cannot run a trivial query.
	failing atomic.Bool
}

// healthy reports whether the backend can serve, and ends it if its disk was wiped.
func (b *backend) healthy() bool {
	if _, err := os.Stat(b.witness); err != nil {
		b.end(errWiped)
	}
	return b.alive.Err() == nil
}

// takesWork reports whether a backend, which may be nil, can run another node's work now.
func (b *backend) takesWork() bool { return b != nil && b.healthy() && !b.failing.Load() }

// lostTo reports whether a failure came from losing the engine or its disk, and then ends the backend.
// The failure may show before the process is reaped, or before a wipe has reached the witness.
func (b *backend) lostTo(ctx context.Context, err error) bool {
	text := err.Error()
	switch {
	case strings.Contains(text, filepath.Dir(b.witness)) && (strings.Contains(strings.ToLower(text), "no such file") || cherr.Has(err, cherr.FileDoesNotExist)):
		b.end(errWiped)
	case errors.Is(err, engine.ErrUnreachable), errors.Is(err, mount.ErrNotLoaded):
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		watched.Receive(ctx, b.alive.Done())
	}
	return !b.healthy()
}

func (n *node) awaitBackend(ctx context.Context) (*backend, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, backendWait, door.ErrUnavailable)
	defer cancel()
	return n.backend.Await(ctx, func(b *backend) bool { return b != nil && b.healthy() })
}

func (n *node) backendForDoor(ctx context.Context) (*door.Backend, error) {
	b, err := n.awaitBackend(ctx)
	if err != nil {
		return nil, err
	}
	return b.forDoor, nil
}

func (n *node) backendLoop(ctx context.Context, key []byte) error {
	for failures := 0; ; {
		started, err := n.runBackend(ctx, key)
		if failures++; started {
			failures = 0
		}
		if ctx.Err() != nil || failures == startTries {
			return ignoreAfter(ctx, err)
		}
		n.log.Warn("starting the engine again", "reason", err)
	}
}

// runBackend serves from a fresh folder until the backend ends, and says why it did.
func (n *node) runBackend(ctx context.Context, key []byte) (started bool, err error) {
	b := &backend{}
	b.alive, b.end = context.WithCancelCause(ctx)
	defer b.end(nil)
	dir, release, err := claimDir(ctx, n.cfg.Dir)
	if err != nil {
		return false, err
	}
	defer release()
	b.witness = filepath.Join(dir, "witness")
	if err := os.WriteFile(b.witness, nil, 0o600); err != nil {
		return false, err
	}
	a := &assembly{node: n, backend: b, splitMin: uint64(n.cfg.SplitMinBytes)}
	defer a.close()
	if err := a.startEngine(dir, key); err != nil {
		return false, err
	}
	if err := a.addReading(ctx); err != nil {
		return false, err
	}
	a.addWriting()
	a.addHandlers()
	a.startLoops()
	n.backend.Set(b)
	n.update(func(m *storev1.Member) { m.Engine = b.engine.ID() })
	n.log.Info("serving", "http", n.self.Get().Http)
	return true, b.watch()
}

// watch tends the backend until it ends, and ends it if the engine dies or hangs.
func (b *backend) watch() error {
	for silent := 0; b.healthy(); {
		select {
		case now := <-time.After(time.Second):
			b.snapshots.Evict()
			b.mounts.Evict(now)
			ctx, cancel := context.WithTimeout(b.alive, time.Second)
			if b.engine.Ping(ctx) == nil {
				silent = 0
			} else if silent++; silent == silentPings {
				b.end(errors.New("the engine stopped answering"))
			}
			cancel()
		case <-b.engine.Exited():
			b.end(errors.New("the engine died"))
		case <-b.alive.Done():
		}
	}
	return context.Cause(b.alive)
}

// claimDir locks the node's folder, clears what earlier runs left, and returns a new folder within it.
// The name is never used again, so an engine that is still dying cannot disturb the next.
func claimDir(ctx context.Context, root string) (dir string, release func(), err error) {
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(root, "computed.lock"))
	if ok, err := lock.TryLockContext(ctx, 20*time.Millisecond); !ok {
		return "", nil, fmt.Errorf("cannot lock %s; is another node using it? (%w)", root, err)
	}
	entries, _ := os.ReadDir(root)
	for _, old := range entries {
		if layout.IsID(old.Name()) {
			_ = os.RemoveAll(filepath.Join(root, old.Name()))
		}
	}
	dir = filepath.Join(root, layout.NewID())
	release = func() {
		_ = os.RemoveAll(dir)
		_ = lock.Close()
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		release()
		return "", nil, err
	}
	return dir, release, nil
}
