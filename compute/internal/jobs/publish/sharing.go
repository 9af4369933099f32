package publish

import (
	"cmp"
	"maps"
	"math"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// leastFileBytes is the size below which files are not cut for the sake of more nodes.
const leastFileBytes = 1 << 20

// sharing decides how the files of a round are cut, and which node is to write each. It does no I/O.
type sharing struct {
	// nodes are the ids of those that may write files. The first runs the round.
	nodes []string
	// owners has the node that caches each of the table's buckets. It may be nil.
	owners []string
	// splitMin is the size from which work is shared.
	splitMin uint64
	// fileBytes and minFiles are the publication's options.
	fileBytes uint64
	minFiles  int
}

// nodesFor returns the nodes that share work of this size.
func (s sharing) nodesFor(total uint64) []string {
	if total < s.splitMin {
		return s.nodes[:1]
	}
	return s.nodes
}

// evenBytes returns the size of file with which each node gets one, out of this many bytes of parts. That never makes so many files
// of a partition that upkeep would merge them again at once.
func (s sharing) evenBytes(total uint64) uint64 {
	files := min(len(s.nodesFor(total)), s.minFiles-2) // The last few parts may make one more.
	if files < 2 {
		return math.MaxUint64
	}
	return max(total/uint64(files), leastFileBytes)
}

// owner returns the node that caches a part, or "".
func (s sharing) owner(p *storev1.Part) string {
	if int(p.Bucket) < len(s.owners) {
		return s.owners[p.Bucket]
	}
	return ""
}

// nodeFor returns the one of nodes that caches most of these parts, or else the first.
func (s sharing) nodeFor(nodes []string, parts []*storev1.Part) string {
	cached := map[string]uint64{nodes[0]: 0}
	for _, p := range parts {
		if owner := s.owner(p); slices.Contains(nodes, owner) {
			cached[owner] += p.Bytes
		}
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(cached)), func(a, b string) int { return cmp.Compare(cached[a], cached[b]) })
}
