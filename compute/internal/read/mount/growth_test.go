package mount

import (
	"fmt"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// BenchmarkGrowth finds that a mount can be advanced past a mutation of all its parts.
func BenchmarkGrowth(b *testing.B) {
	for _, n := range []uint64{1000, 10_000} {
		var before, after []*storev1.Part
		for i := range n {
			before, after = append(before, part(uint32(i%32), i, i, 0, 0)), append(after, part(uint32(i%32), i, i, 0, 1))
		}
		old, next := set(before...), set(after...)
		b.Run(fmt.Sprint("mutated parts/", n), func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if !leadsTo(old, next) {
					b.Fatal("it cannot")
				}
			}
		})
	}
}
