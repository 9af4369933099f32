package insert

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// batcherTest is a batcher whose batches commit at once, as versions 1, 2 and so on.
type batcherTest struct {
	*batcher
	queued  atomic.Int64
	commits atomic.Uint64
}

func runBatcher(t *testing.T, test func(*testing.T, *batcherTest)) {
	synctest.Test(t, func(t *testing.T) {
		b := &batcherTest{}
		b.batcher = newBatcher(batchInterval, func() int { return int(b.queued.Load()) })
		defer b.close()
		test(t, b)
	})
}

func (b *batcherTest) enter(key string, bytes int) (*batch, func()) {
	return b.join(key, bytes, func(context.Context) *batch {
		return &batch{commit: func(ctx context.Context) batchOutcome {
			if ctx.Err() != nil {
				return batchOutcome{dissolved: true}
			}
			return batchOutcome{version: b.commits.Add(1)}
		}}
	})
}

func TestLoneClientNeverWaitsForABatch(t *testing.T) {
	runBatcher(t, func(t *testing.T, b *batcherTest) {
		for i := range 3 {
			joined, finished := b.enter("key", 1)
			if joined != nil {
				t.Fatalf("insert %d joined a batch", i)
			}
			finished()
		}
		if len(b.next) != 0 {
			t.Errorf("the batcher still keeps %v", b.next)
		}
	})
}

func TestInsertsThatArriveDuringACommitShareTheNext(t *testing.T) {
	runBatcher(t, func(t *testing.T, b *batcherTest) {
		_, finished := b.enter("key", 1)
		second, _ := b.enter("key", 1)
		third, _ := b.enter("key", 1)
		other, otherFinished := b.enter("other key", 1)
		oversized, _ := b.enter("key", maxBatchBytes)
		if second == nil || third != second || other != nil || oversized != nil {
			t.Fatalf("got batches %p, %p, %p and %p, want the first two equal and the others nil", second, third, other, oversized)
		}
		otherFinished()
		finished()
		second.adding.Done()
		time.Sleep(batchInterval * 3 / 2)
		if b.commits.Load() != 0 {
			t.Fatal("the batch was committed while an insert was still adding its rows")
		}
		third.adding.Done()
		<-second.done
		if second.outcome.version != 1 {
			t.Errorf("got %+v, want version 1", second.outcome)
		}

		began := time.Now()
		fourth, _ := b.enter("key", 1)
		fourth.adding.Done()
		<-fourth.done
		if fourth == second || fourth.outcome.version != 2 {
			t.Errorf("a later insert got %+v, want version 2", fourth.outcome)
		}
		if waited := time.Since(began); waited > batchInterval {
			t.Errorf("it waited %v, want at most %v", waited, batchInterval)
		}
		time.Sleep(2 * batchInterval)
		if joined, _ := b.enter("key", 1); joined != nil {
			t.Error("after an idle interval, an insert still joins a batch")
		}
	})
}

func TestInsertsHeldUpInTheQueueGetAnIntervalToJoin(t *testing.T) {
	runBatcher(t, func(t *testing.T, b *batcherTest) {
		_, finished := b.enter("key", 1)
		time.Sleep(time.Second)
		b.queued.Store(1)
		finished()
		began := time.Now()
		time.Sleep(batchInterval / 2)
		joined, _ := b.enter("key", 1)
		if joined == nil {
			t.Fatal("the insert runs alone")
		}
		joined.adding.Done()
		<-joined.done
		if waited := time.Since(began); waited != batchInterval {
			t.Errorf("the batch was committed after %v, want %v", waited, batchInterval)
		}
	})
}

func TestClosingLeavesNoInsertWithoutAnOutcome(t *testing.T) {
	for _, closeFirst := range []bool{false, true} {
		runBatcher(t, func(t *testing.T, b *batcherTest) {
			_, finished := b.enter("key", 1)
			joined, _ := b.enter("key", 1)
			joined.adding.Done()
			if closeFirst {
				b.close()
			}
			finished()
			b.close()
			select {
			case <-joined.done:
			default:
				t.Fatalf("closed first %v: the batch is still waiting", closeFirst)
			}
			if !joined.outcome.dissolved {
				t.Errorf("closed first %v: got %+v, want the commit to be cancelled", closeFirst, joined.outcome)
			}
		})
	}
}
