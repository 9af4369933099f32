package mount

import (
	"context"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// WithParts calls read with the engine's name for a table of just these parts, which need not be of one version.
// None may cover another, and the caller holds their versions.
func (m *Manager) WithParts(ctx context.Context, def *storev1.Table, list []*storev1.Part, read func(table string) error) error {
	parts := make(map[string]*storev1.Part, len(list))
	for _, p := range list {
		parts[model.PartName(p)] = p
	}
	var mt *mount
	size := footprintOf(def)
	need := size.perMount + size.of(parts, nil)
	err := m.awaitRoom(ctx, def, len(parts), need, func() bool {
		reserved, _ := m.reserve(need, nil)
		if reserved {
			mt = newMount(def, "", m.takeDisk())
			mt.bytes = need
		}
		return reserved
	})
	if err != nil {
		return err
	}
	defer func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.discard([]*mount{mt})
	}()
	loading, cancel := context.WithTimeout(m.alive, loadTimeout) // An ATTACH that was cut short could outlast the drop.
	defer cancel()
	if err := m.load(loading, mt, parts); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return read(sqltext.Name(mt.database, def.Name))
}
