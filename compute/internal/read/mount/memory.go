package mount

import (
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// The engine keeps a description of every part of every mount in memory, and frees it only with the mount. These estimate it.
// Measured: 16 KB for a part, and 0.75 to 1 KB for each of its columns.
const (
	bytesPerMount  = 64 << 10
	bytesPerPart   = 16 << 10
	bytesPerColumn = 1 << 10
	// bytesPerEnumValue allows for a name and its entries in two hash tables. It was not measured.
	bytesPerEnumValue = 128
	// rowsPerIndexByte takes a key of 32 bytes for each 8,192 rows.
	rowsPerIndexByte = 256
)

const (
	// roomWait is how long a statement waits for others to finish with their mounts. It keeps its slot meanwhile.
	roomWait = 15 * time.Second
	roomPoll = 20 * time.Millisecond
)

// footprint estimates the engine's memory for one table's mounts.
type footprint struct{ perMount, perPart int64 }

func footprintOf(def *storev1.Table) footprint {
	var columns int64
	for _, c := range def.Columns {
		if c.DefaultKind != "ALIAS" && c.DefaultKind != "EPHEMERAL" {
			columns += columnBytes(c.Type)
		}
	}
	projections := int64(len(schema.Projections(def.Schema)))
	return footprint{perMount: bytesPerMount + columns, perPart: (1+projections)*bytesPerPart + columns}
}

// columnBytes estimates what a column of a type adds to a part. Each element of a tuple or a map is stored as a column.
func columnBytes(typeName string) int64 {
	bytes := int64(bytesPerColumn)
	var last sqltext.Token
	var composite []bool // for each open bracket
	for t := range sqltext.Tokens(typeName) {
		switch {
		case t.Is("("):
			composite = append(composite, last.Is("Tuple", "Map", "Nested", "Variant", "JSON"))
		case len(composite) == 0:
		case t.Is(")"):
			composite = composite[:len(composite)-1]
		case t.Is(",") && composite[len(composite)-1]:
			bytes += bytesPerColumn
		case t.Is("=") && last.Kind == sqltext.String:
			bytes += bytesPerEnumValue
		}
		last = t
	}
	return bytes
}

// of returns the memory for those of parts that are not among loaded.
func (f footprint) of(parts, loaded partSet) (bytes int64) {
	for name, p := range parts {
		if loaded[name] == nil {
			bytes += f.perPart + int64(p.Rows/rowsPerIndexByte)
		}
	}
	return bytes
}

// ofNew returns the memory for a new mount of these parts.
func (f footprint) ofNew(parts partSet) int64 { return f.perMount + f.of(parts, nil) }

// memoryLimit is the memory for all mounts, or 0 for no limit.
type memoryLimit int64

// idleEngineBytes is what the engine holds before it has any table. Measured: 60 MiB.
const idleEngineBytes = 64 << 20

// limitFor gives mounts half of what an engine with so much memory has to give, and leaves statements the other half.
func limitFor(engineBytes int64) memoryLimit {
	if engineBytes == 0 {
		return 0
	}
	return memoryLimit(max(engineBytes-idleEngineBytes, 2) / 2)
}

// fits reports whether need more bytes may be taken. A small need may go a little beyond the limit, so that the
// statements on one large table do not keep out those on all others.
func (limit memoryLimit) fits(used, need int64) bool {
	most := int64(limit)
	if need <= most/16 {
		most += most / 4
	}
	return limit == 0 || need == 0 || used+need <= most
}

// victimsFor returns the idle mounts to drop, least recently used first, so that need more bytes fit beside the others.
// It reports false if they would not fit even without any. keep is not dropped.
func (limit memoryLimit) victimsFor(mounts []*mount, used, need int64, keep *mount) (victims []*mount, possible bool) {
	for _, mt := range slices.Backward(latestFirst(mounts)) {
		if limit.fits(used, need) {
			break
		}
		if mt != keep && mt.idle() {
			victims = append(victims, mt)
			used -= mt.bytes
		}
	}
	if !limit.fits(used, need) {
		return nil, false
	}
	return victims, true
}

// reserve counts more bytes if they fit now. If they would fit without some idle mounts, it starts to drop those, and
// reports that there will be room soon. keep is not dropped. The caller holds m.mu.
func (m *Manager) reserve(need int64, keep *mount) (reserved, soon bool) {
	if m.limit.fits(m.bytes, need) {
		m.bytes += need
		return true, true
	}
	victims, soon := m.limit.victimsFor(m.mounts, m.bytes-m.droppingBytes, need, keep)
	m.discard(victims)
	if !soon && keep == nil {
		m.starvedAt = time.Now()
	}
	return false, soon
}

// awaitRoom calls try, with m.mu held, until it has reserved memory for a mount of the wanted parts.
func (m *Manager) awaitRoom(ctx context.Context, w wanted, try func() bool) error {
	need := w.size.ofNew(w.parts)
	locked := func() bool {
		m.mu.Lock()
		defer m.mu.Unlock()
		return try()
	}
	refusal := func(reason string) error {
		return cherr.New(cherr.MemoryLimitExceeded, "Reading the %d parts of table %s.%s takes about %s of the %s that the node's "+
			"--memory-bytes leaves for tables' parts. %s", len(w.parts), w.def.Database, w.def.Name,
			humanize.IBytes(uint64(need)), humanize.IBytes(uint64(m.limit)), reason)
	}
	if !m.limit.fits(0, need) {
		return refusal("Give the node more memory, or the table fewer parts")
	}
	if locked() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, roomWait, refusal("Running statements have kept too much of it for "+roomWait.String()))
	defer cancel()
	for watched.Receive(ctx, time.After(roomPoll)) {
		if locked() {
			return nil
		}
	}
	return context.Cause(ctx)
}

// Starved reports whether statements wait for others to finish with their mounts.
func (m *Manager) Starved() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Since(m.starvedAt) < 5*roomPoll
}
