// Package mount makes sets of parts readable in the local engine.
//
// A mount is an engine table with exactly one set of parts. Users get mounts through a Lease. While a lease is pinned, its mounts do
// not change. A mount that no pinned lease has is idle: it may be advanced to a later set of parts, by loading only the difference,
// or be dropped. Either ends the leases that have it.
//
// # Lock order
//
// Manager.mu comes after the lock of the snapshot registry, and before loader.disksMu and the gateway's list of read orders. It is never
// held during I/O. The locks of stubs and loader.cacheDiskMu are taken without it.
package mount

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/tasks"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// LoadTimeout bounds a load, which carries on if the query that asked for it leaves.
const LoadTimeout = 10 * time.Minute

// maxCoveredParts bounds, beyond the number of active ones, the replaced parts that a mount keeps in memory.
const maxCoveredParts = 200

// Config is what a Manager works with.
type Config struct {
	Engine  *engine.Engine
	Gateway *gateway.Gateway
	Cache   *datacache.Cache
	Meta    *meta.Client
	Log     *slog.Logger
}

// Manager decides which mounts one engine has. It is safe for concurrent use.
type Manager struct {
	cfg    Config
	loader *loader
	// drops takes discarded mounts out of the engine. Its context ends with the engine.
	drops *tasks.Group
	limit memoryLimit

	// mu guards what follows, and the state of every mount and lease.
	mu     sync.Mutex
	mounts []*mount
	// bytes is the memory of all mounts, and droppingBytes that of those which are on their way out.
	bytes, droppingBytes int64
	// starvedAt is when a mount last found no room beside the pinned ones.
	starvedAt time.Time
}

// mount is a table in the engine, and what the manager knows of it.
type mount struct {
	table
	// lineage names the table, definition and buckets whose successive versions the mount may hold.
	lineage string

	// The rest is guarded by Manager.mu.
	content string // the ContentID of parts
	parts   partSet
	loading *load
	// readOrder lets the gateway read ahead in parts. It is nil until they are loaded.
	readOrder *gateway.ReadOrder
	// leases are those that have the mount, and pinnedLeases counts the ones among them that have a pin.
	leases       map[*Lease]bool
	pinnedLeases int
	used         time.Time
	// linked counts its parts, covered ones too, and files their stubs.
	linked, files int
	// bytes estimates its memory in the engine, with that of its covered parts.
	bytes   int64
	rowSize float64
	// prepared says that it was made for queries that have yet to come.
	prepared bool
	// frozen says that it must not be advanced or given to another lease, only be dropped.
	frozen bool
}

func (mt *mount) idle() bool { return mt.pinnedLeases == 0 }

// addPinnedLeases changes the count of pinned leases. The gateway reads ahead only in mounts that have one.
func (mt *mount) addPinnedLeases(n int) {
	mt.pinnedLeases += n
	if mt.readOrder != nil {
		mt.readOrder.SetActive(!mt.idle())
	}
}

// vacate ends the leases of an idle mount, before it changes or goes.
func (mt *mount) vacate() {
	for l := range mt.leases {
		l.end()
	}
	if mt.readOrder != nil {
		mt.readOrder.Remove()
		mt.readOrder = nil
	}
}

// load is one loading of parts into a mount. err is set before done closes.
type load struct {
	done chan struct{}
	err  error
}

func (l *load) ended() bool {
	select {
	case <-l.done:
		return true
	default:
		return false
	}
}

// NewManager returns the manager of an engine that runs until alive ends. The caller closes it.
func NewManager(alive context.Context, cfg Config) *Manager {
	stubs := &stubs{dir: filepath.Join(cfg.Engine.Dir(), "stubs"), gateway: cfg.Gateway, byPart: map[string]*stub{}}
	return &Manager{
		cfg: cfg, drops: tasks.NewGroup(alive), limit: limitFor(cfg.Engine.MemoryBytes()),
		loader: &loader{engine: cfg.Engine, gateway: cfg.Gateway, cache: cfg.Cache, stubs: stubs},
	}
}

// Close stops the work in the background, and waits for it. It leaves the mounts in the engine.
func (m *Manager) Close() { m.drops.Close() }

// CacheName returns a name for the engine's cache, for the setting filesystem_cache_name. A cache gets one only from a disk.
func (m *Manager) CacheName(ctx context.Context) (string, error) { return m.loader.cacheName(ctx) }

// wanted is what a mount should hold.
type wanted struct {
	def              *storev1.Table
	lineage, content string
	parts            partSet
	size             footprint
}

// mountFor gives a pinned lease a loaded mount of these buckets: one that has them already, an idle one advanced to them, or a new one.
func (m *Manager) mountFor(ctx context.Context, l *Lease, def *storev1.Table, buckets []*clusterv1.BucketSummary) (*mount, error) {
	list, err := m.cfg.Meta.Parts(ctx, def.Id, buckets)
	if err != nil {
		return nil, err
	}
	w := wanted{def: def, parts: newPartSet(list), size: footprintOf(def)}
	w.lineage, w.content = identify(def, buckets)
	var mt *mount
	var loading *load
	var mustLoad bool
	err = m.awaitRoom(ctx, w, func() bool {
		mt, mustLoad = m.claim(l, w)
		if mt != nil {
			loading = mt.loading
		}
		return mt != nil
	})
	if err != nil {
		return nil, err
	}
	if mustLoad {
		loading.err = m.loader.load(ctx, &mt.table, w.parts)
		m.finishLoad(mt, loading.err)
		close(loading.done)
	}
	select {
	case <-loading.done:
		return mt, loading.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

// finishLoad records what the loader has done with a mount.
func (m *Manager) finishLoad(mt *mount, err error) {
	files := 0
	for _, st := range mt.stubs {
		files += len(st.files)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	mt.linked, mt.files = len(mt.stubs), files
	if err != nil {
		mt.frozen = true
		return
	}
	mt.readOrder = m.cfg.Gateway.AddReadOrder(mt.parts.inReadOrder)
	mt.readOrder.SetActive(!mt.idle())
}

// claim chooses the mount for a pinned lease, and reports whether the caller must load it. It returns none while there is no memory
// for it. The caller holds m.mu.
func (m *Manager) claim(l *Lease, w wanted) (mt *mount, mustLoad bool) {
	if i := slices.IndexFunc(m.mounts, func(mt *mount) bool { return mt.content == w.content && !mt.frozen }); i >= 0 {
		mt = m.mounts[i]
	} else {
		if mt = m.mountWithRoom(w); mt == nil {
			return nil, false
		}
		mt.vacate() // Nobody queries without a pin, so what the ended leases' holders have built on it may go later.
		mt.content, mt.parts, mt.rowSize = w.content, w.parts, w.parts.rowSize()
		mt.loading, mustLoad = &load{done: make(chan struct{})}, true
	}
	mt.used, mt.prepared = time.Now(), false
	l.add(mt)
	return mt, mustLoad
}

// mountWithRoom returns an idle or a new mount whose memory for the wanted parts is reserved, or nil. The caller holds m.mu.
func (m *Manager) mountWithRoom(w wanted) *mount {
	if mt := advanceable(m.mounts, w.lineage, w.parts); mt != nil {
		need := w.size.of(w.parts, mt.parts)
		reserved, soon := m.reserve(need, mt)
		if reserved {
			mt.bytes += need
			return mt
		}
		if soon {
			return nil
		}
		// A new mount has no covered parts, so it may yet fit in that one's place.
	}
	mt := m.newMount(w)
	if mt != nil {
		m.mounts = append(m.mounts, mt)
	}
	return mt
}

// newMount returns an empty mount whose memory for the wanted parts is reserved, or nil. The caller holds m.mu.
func (m *Manager) newMount(w wanted) *mount {
	need := w.size.ofNew(w.parts)
	if reserved, _ := m.reserve(need, nil); !reserved {
		return nil
	}
	return &mount{table: m.loader.newTable(w.def), lineage: w.lineage, leases: map[*Lease]bool{}, bytes: need}
}

// advanceable returns the most recently used idle mount that can be advanced to these parts, or nil.
func advanceable(mounts []*mount, lineage string, parts partSet) *mount {
	var best *mount
	for _, mt := range mounts {
		if mt.lineage != lineage || mt.frozen || !mt.idle() || mt.linked > 2*len(parts)+maxCoveredParts {
			continue
		}
		if (best == nil || mt.used.After(best.used)) && leadsTo(mt.parts, parts) {
			best = mt
		}
	}
	return best
}

// discard takes idle mounts out of use, and drops them in the background. Their memory counts until they are gone.
// The caller holds m.mu.
func (m *Manager) discard(victims []*mount) {
	m.mounts = slices.DeleteFunc(m.mounts, func(mt *mount) bool { return slices.Contains(victims, mt) })
	for _, mt := range victims {
		mt.vacate()
		m.droppingBytes += mt.bytes
		m.drops.Go(func(ctx context.Context) {
			engine.RetryDrop(ctx, m.cfg.Log, "cannot drop a mount yet", func() error { return m.loader.unload(ctx, &mt.table) })
			m.loader.freeDisk(&mt.table)
			m.mu.Lock()
			defer m.mu.Unlock()
			m.bytes -= mt.bytes
			m.droppingBytes -= mt.bytes
		})
	}
}
