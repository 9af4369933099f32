package engine

import (
	"cmp"
	"context"
	"slices"
	"strings"
)

// ID names this run of the engine in the cluster.
func (e *Engine) ID() string { return cmp.Or(e.cfg.ID, e.Native) }

// addresses returns where this engine reaches those with these IDs, as Remote lists them.
func (e *Engine) addresses(engines []string) (_ string, err error) {
	addrs := slices.Clone(engines)
	for i, id := range engines {
		if id == e.ID() {
			addrs[i] = e.Native
		} else if addrs[i], err = e.cfg.Route(id); err != nil {
			return "", err
		}
	}
	return strings.Join(addrs, ","), nil
}

// Remotes returns text that holds every address in the engine's Remote tables.
func (e *Engine) Remotes(ctx context.Context) (string, error) {
	rows, err := Select[string](ctx, e, `SELECT DISTINCT extract(engine_full, '^Remote\\(([^ ]*)') FROM system.tables WHERE engine IN ('Remote', 'Distributed')`)
	return strings.Join(rows, " "), err
}
