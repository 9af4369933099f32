// Package mount makes versions of tables readable in the local engine.
//
// A mount is an engine table with exactly one set of parts. A snapshot is an engine database, named by its
// contents, whose tables lead to mounts here or on other nodes. While a snapshot is pinned, neither it nor
// its mounts change. An idle mount is advanced to a later set of parts by loading only the difference.
package mount

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// loadTimeout bounds the making of a snapshot, which carries on if the query that asked for it leaves.
const loadTimeout = 10 * time.Minute

// maxCoveredParts bounds, beyond the number of active ones, the replaced parts that a mount keeps in memory.
const maxCoveredParts = 200

// Manager keeps one engine's mounts and snapshots. It is safe for concurrent use.
type Manager struct {
	alive      context.Context // ends with the engine
	engine     *engine.Engine
	gateway    *gateway.Gateway
	meta       *meta.Client
	log        *slog.Logger
	cacheBytes int64
	stubs      *stubs
	scrubbing  *semaphore.Weighted
	doubts     doubts
	lakeCache  lakeCache
	share      share

	mu        sync.Mutex
	snapshots map[string]*snapshot
	mounts    []*mount
	// bytes is the memory of all mounts, and droppingBytes that of those which are on their way out.
	bytes, droppingBytes int64
	// starvedAt is when a mount last found no room beside the pinned ones.
	starvedAt time.Time
	// The engine never frees a disk, so their numbers are used again.
	freeDisks []int
	disks     int
}

// NewManager returns a manager whose engine may cache cacheBytes on disk. Its work ends with alive.
func NewManager(alive context.Context, e *engine.Engine, g *gateway.Gateway, c *meta.Client, cacheBytes int64, log *slog.Logger) *Manager {
	m := &Manager{
		alive: alive, engine: e, gateway: g, meta: c, log: log, cacheBytes: cacheBytes, snapshots: map[string]*snapshot{},
		scrubbing: semaphore.NewWeighted(1), share: share(e.MemoryBytes() / 2),
		stubs: &stubs{dir: filepath.Join(e.Dir(), "stubs"), gateway: g, byPart: map[string]*stub{}},
	}
	g.Follow(m)
	return m
}

// outcome is the result of work that others wait for.
type outcome struct {
	done chan struct{}
	err  error
}

func newOutcome() *outcome { return &outcome{done: make(chan struct{})} }

func (o *outcome) finish(err error) {
	o.err = err
	close(o.done)
}

func (o *outcome) ended() bool {
	select {
	case <-o.done:
		return true
	default:
		return false
	}
}

func (o *outcome) wait(ctx context.Context) error {
	select {
	case <-o.done:
		return o.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// mountFor gives a snapshot a loaded mount of these buckets: one that has them already, an idle one
// advanced to them, or a new one.
func (m *Manager) mountFor(ctx context.Context, s *snapshot, def *storev1.Table, buckets []*clusterv1.BucketSummary) (*mount, error) {
	list, err := m.meta.Parts(ctx, def.Id, buckets)
	if err != nil {
		return nil, err
	}
	parts := make(map[string]*storev1.Part, len(list))
	for _, p := range list {
		parts[model.PartName(p)] = p
	}
	lineage, content := identify(def, buckets)
	var mt *mount
	var loading *outcome
	var mine bool
	size := footprintOf(def)
	err = m.awaitRoom(ctx, def, len(parts), size.perMount+size.of(parts, nil), func() bool {
		mt, loading, mine = m.claim(s, def, lineage, content, parts, size)
		return mt != nil
	})
	if err != nil {
		return nil, err
	}
	if mine {
		err := m.load(ctx, mt, parts)
		files := 0
		for _, st := range mt.stubs {
			files += len(st.files)
		}
		m.mu.Lock()
		mt.spoiled, mt.linked, mt.files = mt.spoiled || err != nil, len(mt.stubs), files
		m.mu.Unlock()
		loading.finish(err)
	}
	return mt, loading.wait(ctx)
}

// claim chooses the mount, and reports whether the caller must load it. It returns none while there is no memory for it.
// The caller holds m.mu.
func (m *Manager) claim(
	s *snapshot, def *storev1.Table, lineage, content string, parts map[string]*storev1.Part, size footprint,
) (mt *mount, loading *outcome, mine bool) {
	if i := slices.IndexFunc(m.mounts, func(mt *mount) bool { return mt.content == content && !mt.spoiled }); i >= 0 {
		mt = m.mounts[i]
	} else {
		if mt = m.mountWithRoom(def, lineage, parts, size); mt == nil {
			return nil, nil, false
		}
		// Nobody queries a snapshot without a pin, so these need not be gone before the mount changes.
		for old := range mt.users {
			m.retire(old)
		}
		mt.content, mt.parts, mt.loading, mine = content, parts, newOutcome(), true
		mt.rowSize, mt.order = rowSize(parts), orderOf(parts)
	}
	mt.users[s], mt.used, mt.awaited = true, time.Now(), false
	s.mounts = append(s.mounts, mt)
	return mt, mt.loading, mine
}

// mountWithRoom returns an idle or a new mount whose memory for these parts is reserved, or nil.
func (m *Manager) mountWithRoom(def *storev1.Table, lineage string, parts map[string]*storev1.Part, size footprint) *mount {
	if mt := m.advanceable(lineage, parts); mt != nil {
		need := size.of(parts, mt.parts)
		if reserved, soon := m.reserve(need, mt); reserved {
			mt.bytes += need
			return mt
		} else if soon {
			return nil
		} // Without its covered parts, a new one may fit in its place.
	}
	need := size.perMount + size.of(parts, nil)
	if reserved, _ := m.reserve(need, nil); !reserved {
		return nil
	}
	mt := newMount(def, lineage, m.takeDisk())
	mt.bytes, m.mounts = need, append(m.mounts, mt)
	return mt
}

// advanceable returns the most recently used idle mount that can be advanced to these parts, or nil.
func (m *Manager) advanceable(lineage string, parts map[string]*storev1.Part) *mount {
	var best *mount
	for _, mt := range m.mounts {
		if mt.lineage != lineage || mt.spoiled || !mt.idle() || mt.linked > 2*len(parts)+maxCoveredParts {
			continue
		}
		if (best == nil || mt.used.After(best.used)) && leadsTo(mt.parts, parts) {
			best = mt
		}
	}
	return best
}

// leadsTo reports whether loading the new parts beside the old leaves exactly the new ones active. The
// engine cannot unload a part, only hide it behind one that covers it.
func leadsTo(old, parts map[string]*storev1.Part) bool {
	// The parts of a bucket's partition do not overlap, so only the last to start no later than a part can cover it.
	var added []*storev1.Part
	for name, p := range parts {
		if old[name] == nil {
			added = append(added, p)
		}
	}
	slices.SortFunc(added, compareParts)
	for name, p := range old {
		if same := parts[name]; same != nil {
			if same.Location.GetPack() != p.Location.GetPack() { // It has been repacked, and the engine would go on reading the old pack.
				return false
			}
			continue
		}
		i, found := slices.BinarySearchFunc(added, p, compareParts)
		if !found {
			i--
		}
		if i < 0 || added[i].PartitionId != p.PartitionId || !covers(added[i], p) {
			return false
		}
	}
	return true
}

func covers(p, other *storev1.Part) bool {
	same := p.MinSequence == other.MinSequence && p.MaxSequence == other.MaxSequence
	return p.Bucket == other.Bucket && p.MinSequence <= other.MinSequence && other.MaxSequence <= p.MaxSequence &&
		p.Mutation >= other.Mutation && (p.Level > other.Level || same && p.Level == other.Level)
}

func (mt *mount) idle() bool {
	for s := range mt.users {
		if s.pins > 0 {
			return false
		}
	}
	return true
}

func (m *Manager) takeDisk() int {
	if n := len(m.freeDisks); n > 0 {
		disk := m.freeDisks[n-1]
		m.freeDisks = m.freeDisks[:n-1]
		return disk
	}
	m.disks++
	return m.disks
}

// identify names a set of buckets, and the parts that they hold at these versions.
func identify(def *storev1.Table, buckets []*clusterv1.BucketSummary) (lineage, content string) {
	indexes := fmt.Appendf(nil, "%s %d %q", def.Id, def.SchemaVersion, def.Name)
	var versions []byte
	for _, b := range buckets {
		indexes = fmt.Appendf(indexes, " %d", b.Index)
		if versions = fmt.Appendf(versions, " %d", b.Version); b.InsertedAfter != nil {
			indexes = fmt.Appendf(indexes, ">%d", b.GetInsertedAfter())
		}
		if b.Moved != 0 {
			versions = fmt.Appendf(versions, "@%d", b.Moved)
		}
	}
	return digest(indexes), digest(append(append(indexes, ':'), versions...))
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return fmt.Sprintf("%x", sum[:16])
}
