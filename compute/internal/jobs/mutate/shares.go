package mutate

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// group is parts that one node must rewrite together.
type group = []*storev1.Part

// weightOf returns the cost of rewriting groups, in bytes. Each part counts for more than its size, for its files and requests.
func weightOf(groups ...group) (weight uint64) {
	for _, g := range groups {
		weight += rewrite.BytesOf(g) + peers.ItemWeight*uint64(len(g))
	}
	return weight
}

// shares has the groups that each node is to do, by its id, in the order in which they were given.
type shares map[string][]group

// heaviest returns the weight of the largest share.
func (s shares) heaviest() (weight uint64) {
	for share := range maps.Values(s) {
		weight = max(weight, weightOf(share...))
	}
	return weight
}

// sharesByOwner gives each group to the owner of its bucket, whose cache has its columns, if that is among the nodes.
func sharesByOwner(groups []group, nodes, owners []string) shares {
	return deal(groups, nodes, owners, math.MaxUint64)
}

// evenShares gives the nodes about equal weights. It leaves groups with their buckets' owners as far as that costs little.
func evenShares(groups []group, nodes, owners []string) shares {
	even := deal(groups, nodes, nil, 0)
	limit := even.heaviest()
	if near := deal(groups, nodes, owners, limit); near.heaviest() <= limit+limit/20 {
		return near
	}
	return even
}

// deal hands out groups, the heaviest first. Each goes to its bucket's owner if that stays within a limit, and otherwise to the
// node that has least. owners may be nil.
func deal(groups []group, nodes, owners []string, limit uint64) shares {
	weights, order := make([]uint64, len(groups)), make([]int, len(groups))
	for i, g := range groups {
		weights[i], order[i] = weightOf(g), i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(weights[b], weights[a]) })
	loads, takers := map[string]uint64{}, make([]string, len(groups))
	for _, i := range order {
		var taker string
		if bucket := int(groups[i][0].Bucket); bucket < len(owners) {
			taker = owners[bucket]
		}
		if !slices.Contains(nodes, taker) || loads[taker]+weights[i] > limit {
			taker = slices.MinFunc(nodes, func(a, b string) int { return cmp.Compare(loads[a], loads[b]) })
		}
		loads[taker] += weights[i]
		takers[i] = taker
	}
	dealt := shares{}
	for i, taker := range takers {
		dealt[taker] = append(dealt[taker], groups[i])
	}
	return dealt
}
