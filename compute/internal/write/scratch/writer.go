// Package scratch has the engine make parts on the local disk, and moves them to S3. Committing them is the caller's.
package scratch

import (
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/gateway"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
)

// Writer writes through one engine. It is safe for concurrent use.
type Writer struct {
	engine  *engine.Engine
	store   *objstore.Store
	gateway *gateway.Gateway
	spares  *spareTables
}

// New returns a writer, which the caller closes.
func New(e *engine.Engine, store *objstore.Store, g *gateway.Gateway) *Writer {
	return &Writer{engine: e, store: store, gateway: g, spares: newSpareTables(e)}
}

// Close waits for the scratch tables that are being made ahead of time. Those that are left go with the engine's folder.
func (w *Writer) Close() { w.spares.making.Close() }
