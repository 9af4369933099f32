package backup

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// transfer is a pack to copy.
type transfer struct {
	name     string // the pack's, at the source
	from, to string // keys
	size     uint64
	parts    []*storev1.Location // those that are needed
	table    *storev1.Table      // one that needs it
}

// Volume is an amount of packs.
type Volume struct{ Packs, Bytes uint64 }

func volumeOf(transfers []*transfer) (v Volume) {
	for _, t := range transfers {
		v.Packs, v.Bytes = v.Packs+1, v.Bytes+t.size
	}
	return v
}

// transfersOf returns one for each pack of these tables, without its keys and size.
func transfersOf(tables []*storev1.BackupTable) []*transfer {
	var all []*transfer
	byName := map[string]*transfer{}
	for _, table := range tables {
		for _, p := range table.Parts {
			t := byName[p.Location.Pack]
			if t == nil {
				t = &transfer{name: p.Location.Pack, table: table.Table}
				all, byName[t.name] = append(all, t), t
			}
			t.parts = append(t.parts, p.Location)
		}
	}
	return all
}

// copyAll returns once no copy is under way. Each pack arrives whole and checked, or not at all.
func copyAll(ctx context.Context, from, to Store, transfers []*transfer) error {
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(parallelCopies)
	for _, t := range transfers {
		g.Go(func() error {
			if err := t.run(ctx, from, to); err != nil {
				return fmt.Errorf("copy table %s.%s: %w", t.table.Database, t.table.Name, err)
			}
			return nil
		})
	}
	return g.Wait()
}

func (t *transfer) run(ctx context.Context, from, to Store) error {
	o, err := pack.OpenObject(ctx, from, t.from, int64(t.size))
	if err != nil {
		return err
	}
	body, err := o.Stream(ctx, t.parts)
	if err != nil {
		return err
	}
	defer body.Close()
	return to.Stream(ctx, t.to, body, int64(t.size))
}
