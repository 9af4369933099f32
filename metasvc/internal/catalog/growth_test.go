package catalog

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func times[T any](n int, item func(i int) T) (list []T) {
	for i := range n {
		list = append(list, item(i))
	}
	return list
}

func tableOp(i int) *storev1.Op {
	return op(&storev1.Table{Id: fmt.Sprintf("%032x", i), Database: DefaultDatabase, Name: fmt.Sprint("u", i), Buckets: layout.DefaultBuckets})
}

func recordOp(i int) *storev1.Op {
	return op(&storev1.Record{Key: fmt.Sprint(i), Kind: &storev1.Record_Session{Session: &storev1.Session{}}})
}

// spread returns n parts, each in a partition of its own.
func spread(n int, merged bool) []*storev1.Part {
	pack := layout.PackName(ticketAt(1), 1)
	return times(n, func(i int) *storev1.Part {
		p := partIn(0, 0, 0, pack)
		if p.PartitionId, p.Ttl = fmt.Sprint(i), (&storev1.PartTTL{Clause: 1}); merged {
			p.MinSequence, p.MaxSequence = uint64(i+1), uint64(i+1)
		}
		return p
	})
}

type job struct{ before, edit []*storev1.Op }

// jobs give an edit of a size n, or one of a fixed size in a catalog that has n of something.
var jobs = map[string]func(n int) job{
	"create tables": func(n int) job { return job{edit: times(n, tableOp)} },
	"put records":   func(n int) job { return job{edit: times(n, recordOp)} },
	"insert parts":  func(n int) job { return job{edit: []*storev1.Op{op(insertOf(spread(n, false)...))}} },
	"merge parts": func(n int) job {
		removed := times(n, func(i int) uint64 { return uint64(i + 1) })
		swap := &storev1.SwapParts{TableId: tableID, SchemaVersion: 1, Removed: removed, Added: spread(n, true)}
		return job{[]*storev1.Op{op(insertOf(spread(n, false)...))}, []*storev1.Op{op(swap)}}
	},
	"move offsets": func(n int) job {
		seek := op(&storev1.AdvanceCursors{Seek: true, Moves: times(n, func(i int) *storev1.CursorMove { return &storev1.CursorMove{Partition: int32(i)} })})
		return job{[]*storev1.Op{seek}, []*storev1.Op{seek}}
	},
	"one insert among tables": func(n int) job { return job{times(n, tableOp), []*storev1.Op{op(insertOf(spread(1, false)...))}} },
}

// BenchmarkGrowth commits an edit, and describes it to a node.
func BenchmarkGrowth(b *testing.B) {
	def := op(&storev1.Table{Id: tableID, Database: DefaultDatabase, Name: "t", Buckets: 2, Schema: &storev1.Schema{Ttl: "d"}})
	for _, name := range slices.Sorted(maps.Keys(jobs)) {
		for _, n := range []int{1000, 10_000} {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.ReportAllocs(); b.Loop(); {
					b.StopTimer()
					j, c := jobs[name](n), New()
					c.Apply([]*storev1.Edit{{Ops: append([]*storev1.Op{def}, j.before...)}}, time.Now())
					b.StartTimer()
					if outcomes, _ := c.Apply([]*storev1.Edit{{Ops: j.edit}}, time.Now()); outcomes[0].GetCommitted() != 2 {
						b.Fatal(outcomes)
					}
					c.Publish().Since(1)
				}
			})
		}
	}
}
