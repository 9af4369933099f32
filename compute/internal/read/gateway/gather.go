package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// gatherer fetches parts' indexes, and lets those of one pack that are asked for at nearly the same time share a GET.
type gatherer struct {
	alive  context.Context
	source pack.Source

	mu sync.Mutex
	// waiting has, by pack, the requests whose reading has not begun. Each has a location of its own.
	waiting map[string]map[*storev1.Location]chan<- fetched
}

type fetched struct {
	part pack.Packed
	err  error
}

func newGatherer(alive context.Context, source pack.Source) *gatherer {
	return &gatherer{alive: alive, source: source, waiting: map[string]map[*storev1.Location]chan<- fetched{}}
}

func (g *gatherer) fetch(ctx context.Context, at *storev1.Location) (pack.Packed, error) {
	done := make(chan fetched, 1)
	g.mu.Lock()
	if g.waiting[at.Pack] == nil {
		g.waiting[at.Pack] = map[*storev1.Location]chan<- fetched{}
		time.AfterFunc(gatherFor, func() { g.read(at.Pack) })
	}
	g.waiting[at.Pack][proto.CloneOf(at)] = done
	g.mu.Unlock()
	select {
	case f := <-done:
		return f.part, f.err
	case <-ctx.Done():
		return pack.Packed{}, ctx.Err()
	}
}

func (g *gatherer) read(name string) {
	g.mu.Lock()
	waiting := g.waiting[name]
	delete(g.waiting, name)
	g.mu.Unlock()
	for _, run := range pack.IndexRuns(slices.Collect(maps.Keys(waiting))) {
		go pack.FetchRun(g.alive, g.source, run, func(at *storev1.Location, p pack.Packed, err error) { waiting[at] <- fetched{p, err} })
	}
}
