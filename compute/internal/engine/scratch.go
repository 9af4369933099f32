package engine

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

// NewScratch creates a database that users' SQL may write to, and returns a function that drops it in the
// background, with its files, and stops whatever still works on it.
func (e *Engine) NewScratch(ctx context.Context) (name string, drop func(), err error) {
	name = scratchPrefix + layout.NewID()
	ctx = context.WithoutCancel(ctx) // A request that is cut short may yet create it, after the drop.
	drop = func() { e.drops.Go(func(ctx context.Context) { e.dropScratch(ctx, name) }) }
	return name, drop, e.Exec(ctx, "CREATE DATABASE "+name+" ENGINE = Atomic")
}

// NewExchangeDatabase returns a name that no user can guess, for a database in which users' SQL may read and fill tables.
func NewExchangeDatabase() string { return scratchPrefix + "x" + layout.NewID() }

// ScratchID returns the random part of a name that NewScratch may have made, or "" for any other name.
func ScratchID(name string) string {
	if id, found := strings.CutPrefix(name, scratchPrefix); found && layout.IsID(id) {
		return id
	}
	return ""
}

// dropScratch ignores errors, which come only when the engine is gone, and the database with it.
func (e *Engine) dropScratch(ctx context.Context, name string) {
	dropped := make(chan struct{})
	go func() {
		defer close(dropped)
		_ = e.Exec(ctx, "DROP DATABASE IF EXISTS "+name+" SYNC")
	}()
	// The drop waits for writers, and the engine does not stop one just because its connection has closed.
	for {
		select {
		case <-dropped:
			return
		case <-time.After(250 * time.Millisecond):
			_ = e.Exec(ctx, fmt.Sprintf("KILL QUERY WHERE user != '%s' AND position(query, '%s') > 0 ASYNC", adminUser, name))
		}
	}
}
