package gateway

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/tasks"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// indexFetcher fetches parts' indexes, and lets those of one pack that are asked for at nearly the same time share a GET.
type indexFetcher struct {
	tasks  *tasks.Group
	source pack.Source

	mu sync.Mutex
	// waiting has, by pack, the requests whose reading has not begun. Each has a location of its own.
	waiting map[string]map[*storev1.Location]chan<- fetched
}

type fetched struct {
	part pack.Packed
	err  error
}

func newIndexFetcher(group *tasks.Group, source pack.Source) *indexFetcher {
	return &indexFetcher{tasks: group, source: source, waiting: map[string]map[*storev1.Location]chan<- fetched{}}
}

func (x *indexFetcher) fetch(ctx context.Context, at *storev1.Location) (pack.Packed, error) {
	done := make(chan fetched, 1)
	x.mu.Lock()
	if x.waiting[at.Pack] == nil {
		x.waiting[at.Pack] = map[*storev1.Location]chan<- fetched{}
		x.tasks.Go(func(ctx context.Context) {
			if watched.Receive(ctx, time.After(batchWindow)) {
				x.read(at.Pack)
			}
		})
	}
	x.waiting[at.Pack][proto.CloneOf(at)] = done
	x.mu.Unlock()
	select {
	case f := <-done:
		return f.part, f.err
	case <-ctx.Done():
		return pack.Packed{}, ctx.Err()
	case <-x.tasks.Context().Done():
		return pack.Packed{}, x.tasks.Context().Err()
	}
}

// read starts the GETs for the requests that wait for a pack.
func (x *indexFetcher) read(name string) {
	x.mu.Lock()
	waiting := x.waiting[name]
	delete(x.waiting, name)
	x.mu.Unlock()
	for _, run := range pack.IndexRuns(slices.Collect(maps.Keys(waiting))) {
		x.tasks.Go(func(ctx context.Context) {
			pack.FetchRun(ctx, x.source, run, func(at *storev1.Location, p pack.Packed, err error) { waiting[at] <- fetched{p, err} })
		})
	}
}
