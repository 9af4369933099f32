package mount

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const purgeEvery = time.Second

// Purge removes all that the node has of packs that have been collected, until ctx ends: their rows may have been deleted.
// While nothing is collected it makes no request.
func (m *Manager) Purge(ctx context.Context) {
	var handled uint64
	var objects []string
	packs := map[string]bool{}
	for watched.Receive(ctx, time.After(purgeEvery)) {
		if collected := m.meta.Known().Collected; collected != handled {
			gone, err := m.meta.Gone(ctx, m.gateway.Packs())
			if err == nil { // The heartbeats report an outage.
				handled, objects = collected, append(objects, m.gateway.Drop(gone)...)
			}
			for _, name := range gone {
				packs[name] = true
			}
		}
		if packs = m.stubs.among(packs); len(packs) > 0 {
			m.spoilMountsOf(packs)
		}
		var err error
		if objects, err = m.dropObjects(ctx, objects); err != nil && ctx.Err() == nil {
			m.log.Warn("cannot drop collected parts from the cache yet", "error", err)
		}
	}
}

// among returns those of these packs that have a stub.
func (s *stubs) among(packs map[string]bool) map[string]bool {
	found := map[string]bool{}
	if len(packs) == 0 {
		return found
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, st := range s.byPart {
		if packs[st.at.Pack] {
			found[st.at.Pack] = true
		}
	}
	return found
}

// spoilMountsOf has the mounts with a part of these packs, even a covered one, dropped as soon as they are idle.
func (m *Manager) spoilMountsOf(packs map[string]bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, mt := range m.mounts {
		if !mt.spoiled && mt.loading.ended() { // Until then its stubs are its loader's.
			mt.spoiled = slices.ContainsFunc(slices.Collect(maps.Values(mt.stubs)), func(st *stub) bool { return packs[st.at.Pack] })
		}
	}
}

// dropObjects takes objects out of the engine's cache, and returns those that are still in it, as one is while it is read.
func (m *Manager) dropObjects(ctx context.Context, objects []string) (left []string, err error) {
	if objects = slices.DeleteFunc(objects, func(object string) bool { return !m.Has(object) }); len(objects) == 0 {
		return nil, nil
	}
	// All disks have the same cache, and none is ever freed.
	disk, err := engine.One(engine.Select[string](ctx, m.engine, "SELECT name FROM system.disks WHERE cache_path != '' LIMIT 1"))
	if err != nil {
		return objects, err
	}
	for _, object := range objects {
		if ctx.Err() != nil {
			break
		}
		// No doubt is raised, since no load reads these files.
		failure := m.engine.Exec(ctx, "SYSTEM DROP FILESYSTEM CACHE "+sqltext.Quote(disk)+" KEY "+sqltext.Name(CacheKey(object)))
		if m.Has(object) {
			left, err = append(left, object), failure
		}
	}
	return left, err
}
