package gateway

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/tasks"
)

func TestIndexesOfAPackShareAGet(t *testing.T) {
	const damaged, leaving = 1, 2
	tb := newTable(t, 5, fileSizes)
	tb.pack[tb.parts[damaged].Location.Offset+12] ^= 1
	synctest.Test(t, func(t *testing.T) {
		group := tasks.NewGroup(t.Context())
		defer group.Close()
		g := newIndexFetcher(group, tb)
		var all sync.WaitGroup
		for i, want := range tb.parts {
			all.Go(func() {
				ctx, cancel := context.WithCancel(t.Context())
				defer cancel()
				if i == leaving {
					cancel()
				}
				got, err := g.fetch(ctx, want.Location)
				failure := map[int]error{damaged: seal.ErrCorrupt, leaving: context.Canceled}[i]
				if !errors.Is(err, failure) || err == nil && !bytes.Equal(got.Sealed, want.Sealed) {
					t.Errorf("part %d: %v, or another index", i, err)
				}
			})
		}
		all.Wait()
	})
	if tb.count() != 1 {
		t.Errorf("GETs: %v", tb.gets)
	}
}
