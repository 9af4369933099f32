// Package scratch has the engine make parts on the local disk, and moves them to S3. Committing them is the caller's.
package scratch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// packBytes is the size up to which parts share a pack.
	packBytes = 64 << 20
	// spareTables is how many tables have a scratch copy waiting for their next insert.
	spareTables = 64
)

// Writer writes through one engine. It is safe for concurrent use.
type Writer struct {
	engine  *engine.Engine
	store   *objstore.Store
	gateway *gateway.Gateway

	mu     sync.Mutex
	spares *simplelru.LRU[string, *spare] // by table id and schema version
}

// spare holds a scratch table that was made ahead of time, or nil once that is taken.
type spare struct{ scratch *scratch }

// New returns a writer.
func New(e *engine.Engine, store *objstore.Store, g *gateway.Gateway) *Writer {
	// NewLRU fails only for a count below one.
	spares, _ := simplelru.NewLRU(spareTables, func(_ string, s *spare) {
		if s.scratch != nil {
			s.scratch.drop()
		}
	})
	return &Writer{engine: e, store: store, gateway: g, spares: spares}
}

func (s *scratch) spareKey() string {
	return fmt.Sprint(s.def.Id, s.def.SchemaVersion, s.hashing, s.name)
}

// take returns an unused scratch table.
func (w *Writer) take(ctx context.Context, def *storev1.Table, hashing bool) (*scratch, error) {
	var s *scratch
	fresh := &scratch{engine: w.engine, def: def, name: def.Name, hashing: hashing}
	w.mu.Lock()
	if waiting, ok := w.spares.Get(fresh.spareKey()); ok {
		s, waiting.scratch = waiting.scratch, nil
	}
	w.mu.Unlock()
	if s != nil {
		return s, nil
	}
	return fresh, fresh.attach(ctx, nil)
}

// replace drops a used scratch table and makes the next one, off any insert's path.
func (w *Writer) replace(ctx context.Context, used *scratch) {
	used.drop()
	s := &scratch{engine: w.engine, def: used.def, name: used.name, hashing: used.hashing}
	if s.attach(ctx, nil) != nil {
		return // The next insert will try again, and report it.
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spares.Remove(s.spareKey())
	w.spares.Add(s.spareKey(), &spare{s})
}

// upload stores a table's parts in S3, and notes where. A crash after it leaves only orphans.
func (w *Writer) upload(ctx context.Context, ticket *meta.Ticket, def *storev1.Table, parts []localPart) error {
	if err := stamp(def, parts); err != nil {
		return err
	}
	return w.uploadPacks(ctx, ticket, parts)
}

// stamp notes when parts were written, and when they expire.
func stamp(def *storev1.Table, parts []localPart) (err error) {
	for _, p := range parts {
		if p.Ttl, err = readTTL(p.dir, def); err != nil {
			return err
		}
		p.UnixSeconds = time.Now().Unix()
	}
	return nil
}

// uploadPacks makes as few packs as packBytes allows.
func (w *Writer) uploadPacks(ctx context.Context, ticket *meta.Ticket, parts []localPart) error {
	for len(parts) > 0 {
		n, bytes := 1, parts[0].Bytes
		for ; n < len(parts) && bytes+parts[n].Bytes <= packBytes; n++ {
			bytes += parts[n].Bytes
		}
		if err := w.uploadPack(ctx, ticket.NextPack(), parts[:n]); err != nil {
			return err
		}
		parts = parts[n:]
	}
	return nil
}

func (w *Writer) uploadPack(ctx context.Context, name string, parts []localPart) error {
	dirs := make([]string, len(parts))
	for i, p := range parts {
		dirs[i] = p.dir
	}
	b, packed, err := pack.Build(name, dirs, w.store.Format)
	for i := range packed {
		err = errors.Join(err, checkComplete(dirs[i], packed[i].Index))
	}
	if err != nil {
		return err
	}
	if err := w.store.Upload(ctx, layout.Pack(name), b, b.Size()); err != nil {
		if ctx.Err() != nil {
			return err
		}
		return cherr.New(cherr.S3Error, "%v", err)
	}
	for i, p := range packed {
		parts[i].Location = p.Location
		w.gateway.Remember(p)
	}
	return nil
}
