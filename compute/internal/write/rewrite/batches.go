package rewrite

import (
	"cmp"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ByPartition groups parts by bucket and partition, or by partition alone, each in the order of their sequences.
func ByPartition(parts []*storev1.Part, acrossBuckets bool) [][]*storev1.Part {
	apart := func(a, b *storev1.Part) int {
		if acrossBuckets {
			return cmp.Compare(a.PartitionId, b.PartitionId)
		}
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.PartitionId, b.PartitionId))
	}
	parts = slices.SortedFunc(slices.Values(parts), func(a, b *storev1.Part) int {
		return cmp.Or(apart(a, b), cmp.Compare(a.MinSequence, b.MinSequence))
	})
	var groups [][]*storev1.Part
	for start, i := 0, 1; i <= len(parts); i++ {
		if i == len(parts) || apart(parts[start], parts[i]) != 0 {
			groups, start = append(groups, parts[start:i:i]), i
		}
	}
	return groups
}

// BytesOf sums the sizes of parts.
func BytesOf(parts []*storev1.Part) (sum uint64) {
	for _, p := range parts {
		sum += p.Bytes
	}
	return sum
}

// Singles makes a group of each part.
func Singles(parts []*storev1.Part) [][]*storev1.Part { return slices.Collect(slices.Chunk(parts, 1)) }

// Batches packs groups of parts into tasks, each of which has one scratch table and one pack. A group that is over maxBytes gets
// a task of its own. With apart, no task has two groups of one partition, which the engine would merge with each other.
func Batches(groups [][]*storev1.Part, maxBytes uint64, apart bool) [][][]*storev1.Part {
	// Small groups are batched to save on fixed costs. Past these sizes there is little left to save.
	const worthBytes, worthParts = 256 << 20, 512
	type load struct {
		bytes      uint64
		parts      int
		partitions map[string]bool
	}
	var loads []*load
	var tasks [][][]*storev1.Part
	for _, g := range groups {
		bytes, partition := BytesOf(g), g[0].PartitionId
		i := slices.IndexFunc(loads, func(l *load) bool {
			return l.bytes+bytes <= min(maxBytes, worthBytes) && l.parts+len(g) <= worthParts && (!apart || !l.partitions[partition])
		})
		if i < 0 {
			i = len(loads)
			loads = append(loads, &load{partitions: map[string]bool{}})
			tasks = append(tasks, nil)
		}
		loads[i].bytes += bytes
		loads[i].parts += len(g)
		loads[i].partitions[partition] = true
		tasks[i] = append(tasks[i], g)
	}
	return tasks
}
