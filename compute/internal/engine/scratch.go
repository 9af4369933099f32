package engine

import (
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// NewScratch creates a database that users' SQL may write to, and returns a function that drops it in the
// background, with its files, and stops whatever still works on it.
func (e *Engine) NewScratch(ctx context.Context) (name string, drop func(), err error) {
	name = scratchPrefix + layout.NewID()
	ctx = context.WithoutCancel(ctx) // A request that is cut short may yet create it, after the drop.
	drop = func() { e.drops.Go(func(ctx context.Context) { e.dropScratch(ctx, name) }) }
	return name, drop, e.Exec(ctx, "CREATE DATABASE "+name+" ENGINE = Atomic")
}

// exchangePrefix starts the databases of exchanges.
const exchangePrefix = scratchPrefix + "x"

// NewExchangeDatabase returns a name that no user can guess, for a database in which users' SQL may read and fill tables.
func NewExchangeDatabase() string { return exchangePrefix + layout.NewID() }

// DropExchanges drops a database of NewExchangeDatabase in the background, with its files, and stops whatever still works on it.
// idle says that it has no files, and that this engine sends no rows from it. An INSERT that receives rows ends with its sender.
func (e *Engine) DropExchanges(name string, idle bool) {
	e.droppingExchanges.Update(func(n int) int { return n + 1 })
	e.drops.Go(func(ctx context.Context) {
		defer e.droppingExchanges.Update(func(n int) int { return n - 1 })
		e.dropScratch(ctx, name)
		// In a database whose engine is Memory, the drop waits for no INSERT, and leaves the files of a table that could not be created.
		for !idle {
			running, err := One(Select[uint64](ctx, e, "SELECT count() FROM system.processes WHERE "+usersOf(name)))
			if err == nil && running == 0 {
				break
			}
			_ = e.Exec(ctx, "KILL QUERY WHERE "+usersOf(name)+" ASYNC") // If this fails, the next round tries again.
			if !watched.Receive(ctx, time.After(killEvery)) {
				return
			}
		}
		_ = os.RemoveAll(e.memoryFolder(name)) // What is left goes with the engine's folder.
	})
}

// AwaitExchangeDrops returns once the memory of all exchanges that have ended is free, or after a few seconds.
func (e *Engine) AwaitExchangeDrops(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	_, _ = e.droppingExchanges.Await(ctx, func(n int) bool { return n == 0 })
}

// killEvery is how often the users of a database that is being dropped are told to end.
const killEvery = 250 * time.Millisecond

// usersOf returns the condition on system.processes for users' statements that name a database.
func usersOf(database string) string {
	return fmt.Sprintf("user != '%s' AND position(query, '%s') > 0", adminUser, database)
}

// ScratchID returns the random part of a name that NewScratch may have made, or "" for any other name.
func ScratchID(name string) string {
	if id, found := strings.CutPrefix(name, scratchPrefix); found && layout.IsID(id) {
		return id
	}
	return ""
}

// dropScratch keeps trying, since an engine that is short of memory may refuse. ctx ends with the engine.
func (e *Engine) dropScratch(ctx context.Context, name string) {
	dropped := make(chan struct{})
	go func() {
		defer close(dropped)
		for e.Exec(ctx, "DROP DATABASE IF EXISTS "+name+" SYNC") != nil {
			if !watched.Receive(ctx, time.After(time.Second)) {
				return
			}
		}
	}()
	// The drop waits for writers, and the engine does not stop one just because its connection has closed.
	for {
		select {
		case <-dropped:
			return
		case <-time.After(killEvery):
			_ = e.Exec(ctx, "KILL QUERY WHERE "+usersOf(name)+" ASYNC")
		}
	}
}
