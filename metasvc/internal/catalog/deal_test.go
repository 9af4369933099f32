package catalog

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/tidehouse/tidehouse/bucketmap"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

func TestOnlySmallPartsShareABucketEarly(t *testing.T) {
	const fill = 64 << 20
	for bytes, want := range map[uint64]int{1 << 20: 1, 8 << 20: 6} {
		buckets, used := make([]Bucket, layout.DefaultBuckets), map[uint32]bool{}
		for range 6 {
			b := deal(buckets, fill, bytes)
			buckets[b].bytes += bytes
			used[b] = true
		}
		if len(used) != want || !used[uint32(want-1)] {
			t.Errorf("six parts of %d bytes are in the buckets %v, want the first %d", bytes, used, want)
		}
	}
}

// A table is big once it has filled its buckets. With the default count, four buckets a node are enough. Other counts
// need six, since among many nodes with four, the one with a fifth is nearly 25% over by its count alone.
func FuzzABigTablesBytesAreWithinAQuarterOfEven(f *testing.F) {
	for seed := range uint64(300) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		const fill = 64 << 20
		r := rand.New(rand.NewPCG(seed, 0))
		buckets, perNode := make([]Bucket, layout.DefaultBuckets), 4
		if seed%2 == 1 {
			buckets, perNode = make([]Bucket, 6+r.IntN(250)), 6
		}
		var total uint64
		var owners []string
		for round := range uint64(8) {
			// Parts are of any size up to a quarter of a bucket's.
			largest := max(fill, total/uint64(len(buckets))) / 4
			for end := total + round*fill; buckets[len(buckets)-1].bytes < fill || total < end; {
				bytes := 1 + uint64(math.Pow(r.Float64(), 3)*float64(largest))
				buckets[deal(buckets, fill, bytes)].bytes += bytes
				total += bytes
			}
			var nodes []string
			for _, n := range r.Perm(len(buckets))[:1+r.IntN(len(buckets)/perNode)] {
				nodes = append(nodes, fmt.Sprint(n))
			}
			owners = bucketmap.Balance(owners, len(buckets), nodes)
			held := map[string]float64{}
			for b, node := range owners {
				held[node] += float64(buckets[b].bytes)
			}
			for node, bytes := range held {
				if share := bytes * float64(len(nodes)) / float64(total); share < 0.75 || share > 1.25 {
					t.Fatalf("of %d nodes with %d buckets, %s has %.2f times its share", len(nodes), len(buckets), node, share)
				}
			}
		}
	})
}
