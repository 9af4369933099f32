package engine

import (
	"iter"
	"sync/atomic"
)

// Exchanged is what one run of a query has in the engine outside its own statement: the rows that other engines have sent it.
type Exchanged struct {
	// QueryID is that of the client's statement, if that was sent to this node. Inserts has the ids of the INSERTs that send rows for it.
	QueryID string
	Inserts []string
	// InMemory and OnDisk are the bytes of the rows, as their owner last measured them.
	InMemory, OnDisk atomic.Uint64
}

// Track counts exchanged rows as their query's own in MemoryByQuery and SpillByQuery, until the function that it returns is called.
func (e *Engine) Track(x *Exchanged) (forget func()) {
	e.exchanged.Store(x, nil)
	return func() { e.exchanged.Delete(x) }
}

// ExchangedMemory returns the bytes that all queries' exchanged rows have in memory.
func (e *Engine) ExchangedMemory() (bytes uint64) {
	for x := range e.tracked() {
		bytes += x.InMemory.Load()
	}
	return bytes
}

func (e *Engine) tracked() iter.Seq[*Exchanged] {
	return func(yield func(*Exchanged) bool) {
		e.exchanged.Range(func(key, _ any) bool {
			x, _ := key.(*Exchanged)
			return yield(x)
		})
	}
}

// charge adds the bytes of the rows, and the amounts of the INSERTs, to the amount of the client's statement.
func (x *Exchanged) charge(byQuery map[string]uint64, rows uint64) {
	if x.QueryID == "" {
		return
	}
	byQuery[x.QueryID] += rows
	for _, id := range x.Inserts {
		byQuery[x.QueryID] += byQuery[id]
	}
}
