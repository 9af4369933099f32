package admission

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/memlimit"
)

var gibibyte = memlimit.Divide(1 << 30)

func wantEmpty(t *testing.T, b *Budget) {
	t.Helper()
	for use := range b.shares {
		if s := &b.shares[use]; !s.small.TryAcquire(s.largeBytes/2-1) || !s.large.TryAcquire(s.largeBytes) {
			t.Errorf("memory for %s is still held", useNames[use])
		}
	}
	if turn := b.oversize.TryAcquire(1); !turn || b.disk.used.Load() != 0 || len(b.holders) > 0 {
		t.Errorf("the oversize turn is free: %t; %d bytes of disk and %d accounts are left", turn, b.disk.used.Load(), len(b.holders))
	}
}

func TestManyRequestsHoldAtMostTheShareAndOneMore(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(gibibyte, t.TempDir(), 0)
		var held atomic.Int64
		var wg sync.WaitGroup
		for i := range uint64(300) {
			wg.Go(func() {
				random, a := rand.New(rand.NewPCG(seed, i)), b.Open(t.Context(), nil)
				defer a.Close()
				need := freeBytes + 1 + random.Int64N(1<<(16+random.IntN(12)))
				for use, bytes := range []int64{Decoding: need / 8, Text: need, Tables: need} {
					if err := a.Reserve(Use(use), bytes); err != nil {
						t.Error(err)
					}
				}
				text := &b.shares[Text]
				if now := held.Add(need); now > text.largeBytes/2+max(text.largeBytes, 1<<27+freeBytes) {
					t.Errorf("%d bytes are held", now)
				}
				time.Sleep(time.Millisecond)
				held.Add(-need)
			})
		}
		wg.Wait()
		wantEmpty(t, b)
	})
}

func TestALargeRequestWaitsOrIsRefusedAndLetsSmallOnesPass(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := NewBudget(gibibyte, t.TempDir(), 0)
		first, second, small := b.Open(t.Context(), nil), b.Open(t.Context(), nil), b.Open(t.Context(), nil)
		if err := first.Reserve(Text, 2*gibibyte.Heap); !cherr.Has(err, cherr.MemoryLimitExceeded) {
			t.Errorf("more than the heap: %v", err)
		}
		if err := first.Reserve(Text, gibibyte.Heap/2); err != nil {
			t.Fatal(err)
		}
		second.WaitUpTo("5000")
		waited, began := make(chan error), time.Now()
		go func() { waited <- second.Reserve(Text, gibibyte.Heap/8) }()
		synctest.Wait()
		if err := small.Reserve(Text, 1<<20); err != nil || b.Waiting() != 1 || time.Since(began) > 0 {
			t.Errorf("a small one got %v, while %d wait", err, b.Waiting())
		}
		if err := <-waited; !cherr.Has(err, cherr.TooManyQueries) || time.Since(began) != 5*time.Second {
			t.Errorf("after %v the second got %v", time.Since(began), err)
		}
		for _, a := range []*Account{first, second, small} {
			a.Close()
		}
		if err := first.Reserve(Text, 1<<20); err == nil {
			t.Error("a closed account got memory")
		}
		wantEmpty(t, b)
	})
}

func TestABufferGivesBackWhatItTookWhereverThatIs(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	b := NewBudget(memlimit.Budget{Heap: 4 << 20, Engine: 4 << 20}, t.TempDir(), 100<<20)
	a := b.Open(t.Context(), nil)
	for _, size := range []int{0, 1, chunkBytes, chunkBytes + 1, 80_000, 300_000, 300_000, 300_000, 300_000, 300_000, 300_000} {
		want, buffer := make([]byte, size), a.NewBuffer()
		_, _ = rand.NewChaCha8([32]byte{byte(seed)}).Read(want)
		for rest := want; len(rest) > 0; {
			n, err := buffer.Write(rest[:1+random.IntN(len(rest))])
			if err != nil {
				t.Fatal(err)
			}
			rest = rest[n:]
		}
		from := random.IntN(size + 1)
		got, err := io.ReadAll(buffer.From(int64(from)))
		start, _ := buffer.Prefix(int64(from))
		if err != nil || !bytes.Equal(append([]byte(start), got...), want) {
			t.Errorf("%d bytes, read from %d, differ: %v", size, from, err)
		}
	}
	if b.disk.used.Load() == 0 {
		t.Error("nothing went to disk")
	}
	a.Close()
	wantEmpty(t, b)
}

func TestBuffersAndTheEngineShareTheDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b, g := NewBudget(memlimit.Budget{Heap: 1 << 20}, t.TempDir(), 1<<20), &Gate{Slots: 2}
		var spilled atomic.Int64
		var asked atomic.Bool
		go b.LimitDisk(t.Context(), g, spilled.Load, func(context.Context) (map[string]uint64, error) {
			if !asked.Swap(true) {
				return nil, context.DeadlineExceeded // It is asked again.
			}
			return map[string]uint64{"little": 1, "much": 2}, nil
		})
		little, much, a := arrive(t, g, "", "little", Limits{}), arrive(t, g, "", "much", Limits{}), b.Open(t.Context(), nil)
		defer a.Close()
		spill := func(bytes int64) {
			spilled.Store(bytes)
			time.Sleep(2 * remeasureEvery)
			synctest.Wait()
		}
		spill(400 << 10)
		if _, err := a.NewBuffer().Write(make([]byte, 500<<10)); err != nil {
			t.Fatal(err)
		}
		if _, err := a.NewBuffer().Write(make([]byte, 500<<10)); !cherr.Has(err, cherr.NotEnoughSpace) || much.ctx.Err() != nil {
			t.Errorf("a second buffer got %v, and the statement %v", err, much.ctx.Err())
		}
		spill(900 << 10)
		if err := context.Cause(much.ctx); err == nil || !strings.Contains(err.Error(), "--spill-bytes") || little.ctx.Err() != nil {
			t.Errorf("the statement that spills most got %v, and the other %v", err, little.ctx.Err())
		}
	})
}

func TestOversizeRequestsDoNotWaitForEachOther(t *testing.T) {
	type need struct {
		use   Use
		bytes int64
	}
	some, oversize := gibibyte.Heap/16, gibibyte.Heap/2
	// The first request has some of a share. The second then needs all of that, and the first all of a later one.
	for _, c := range []struct{ first, second, later need }{
		{need{Decoding, some}, need{Decoding, oversize}, need{Text, oversize}},
		{need{Text, some}, need{Text, oversize}, need{Frames, oversize}},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, began := NewBudget(gibibyte, t.TempDir(), 0), time.Now()
			first, second := b.Open(t.Context(), nil), b.Open(t.Context(), nil)
			reserve := func(a *Account, n need) {
				if err := a.Reserve(n.use, n.bytes); err != nil || time.Since(began) > 0 {
					t.Errorf("%s, after %v: %v", useNames[n.use], time.Since(began), err)
				}
			}
			reserve(first, c.first)
			go reserve(second, c.second)
			synctest.Wait()
			reserve(first, c.later)
			first.Close()
			synctest.Wait()
			second.Close()
			wantEmpty(t, b)
		})
	}
}
