package bucketmap

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
)

func count(owners, nodes []string) map[string]int {
	loads := map[string]int{}
	for _, id := range nodes {
		loads[id] = 0
	}
	for _, id := range owners {
		loads[id]++
	}
	return loads
}

func spread(owners, nodes []string) int {
	loads := slices.Collect(maps.Values(count(owners, nodes)))
	return slices.Max(loads) - slices.Min(loads)
}

func TestRandomResizesStayBalancedAndMoveTheMinimum(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for _, n := range []int{1, 7, 32, 1024} {
		var before []string
		for range 100 {
			var nodes []string
			for _, i := range r.Perm(40)[:1+r.IntN(39)] {
				nodes = append(nodes, fmt.Sprint("n", i))
			}
			after := Balance(before, n, nodes)
			if len(count(after, nodes)) != len(nodes) || spread(after, nodes) > 1 {
				t.Fatalf("%d buckets on %v: %v", n, nodes, after)
			}
			// A node can keep its floor share, and n%len(nodes) of them one more.
			canKeep, odd, held := 0, n%len(nodes), count(before, nil)
			for _, id := range nodes {
				canKeep += min(held[id], n/len(nodes))
				if held[id] > n/len(nodes) && odd > 0 {
					canKeep, odd = canKeep+1, odd-1
				}
			}
			kept := 0
			for b := range before {
				if before[b] == after[b] {
					kept++
				}
			}
			if kept != canKeep {
				t.Fatalf("kept %d of %d buckets, could keep %d", kept, n, canKeep)
			}
			before = after
		}
	}
}

func TestLeadingBucketsAreSpreadAfterResizes(t *testing.T) {
	all := []string{"a", "b", "c", "d", "e"}
	var owners []string
	for _, size := range []int{1, 2, 3, 4, 1, 3, 5, 2, 3} {
		owners = Balance(owners, 32, all[:size])
		for n := range owners {
			if spread(owners[:n], all[:size]) > 2 {
				t.Fatalf("on %d nodes the first %d buckets are lopsided: %v", size, n, owners)
			}
		}
	}
}

func TestNoNodesOwnNothing(t *testing.T) {
	if got := Balance([]string{"a", "a"}, 2, nil); !slices.Equal(got, []string{"", ""}) {
		t.Errorf("got %q", got)
	}
}
