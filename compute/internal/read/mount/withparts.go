package mount

import (
	"context"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// WithParts calls read with the engine's name for a table of just these parts, which need not be of one version.
// None may cover another, and the caller holds their versions.
func (m *Manager) WithParts(ctx context.Context, def *storev1.Table, list []*storev1.Part, read func(table string) error) error {
	w := wanted{def: def, parts: newPartSet(list), size: footprintOf(def)}
	var mt *mount // It is never among m.mounts, so nobody else finds it.
	err := m.awaitRoom(ctx, w, func() bool {
		mt = m.newMount(w)
		return mt != nil
	})
	if err != nil {
		return err
	}
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.discard([]*mount{mt})
	}()
	loading, cancel := context.WithTimeout(m.drops.Context(), LoadTimeout) // An ATTACH that was cut short could outlast the drop.
	defer cancel()
	if err := m.loader.load(loading, &mt.table, w.parts); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return read(sqltext.Name(mt.database, def.Name))
}
