package scratch

import (
	"context"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/tasks"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxSpares is how many tables have a scratch copy waiting for their next insert.
const maxSpares = 64

// spareTables makes the scratch copy for a table's next insert ahead of time, since making one takes as long as a small insert.
type spareTables struct {
	engine *engine.Engine
	making *tasks.Group

	mu      sync.Mutex
	waiting *simplelru.LRU[spareKey, *spare]
}

// spareKey is equal for scratch tables that can take each other's place.
type spareKey struct {
	tableID, name string
	schemaVersion uint64
	hashing       bool
}

func keyOf(s *scratch) spareKey { return spareKey{s.def.Id, s.name, s.def.SchemaVersion, s.hashing} }

// spare holds an unused scratch table, or nil once that is taken. Removing the entry would drop the table.
type spare struct{ scratch *scratch }

func newSpareTables(e *engine.Engine) *spareTables {
	// NewLRU fails only for a count below one.
	waiting, _ := simplelru.NewLRU(maxSpares, func(_ spareKey, s *spare) {
		if s.scratch != nil {
			s.scratch.drop()
		}
	})
	return &spareTables{engine: e, making: tasks.NewGroup(context.Background()), waiting: waiting}
}

// take returns an empty scratch copy of a table, and makes one if none is waiting. The caller gives it to replace.
func (t *spareTables) take(ctx context.Context, def *storev1.Table, hashing bool) (*scratch, error) {
	var found *scratch
	fresh := &scratch{engine: t.engine, def: def, name: def.Name, hashing: hashing}
	t.mu.Lock()
	if entry, ok := t.waiting.Get(keyOf(fresh)); ok {
		found, entry.scratch = entry.scratch, nil
	}
	t.mu.Unlock()
	if found != nil {
		return found, nil
	}
	return fresh, fresh.attach(ctx, nil)
}

// replace drops a used scratch table and makes the next one. Both happen in the background.
func (t *spareTables) replace(used *scratch) {
	used.drop()
	t.making.Go(func(ctx context.Context) {
		next := &scratch{engine: t.engine, def: used.def, name: used.name, hashing: used.hashing}
		if next.attach(ctx, nil) != nil {
			return // The next insert will try again, and report the error.
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.waiting.Remove(keyOf(next))
		t.waiting.Add(keyOf(next), &spare{next})
	})
}
