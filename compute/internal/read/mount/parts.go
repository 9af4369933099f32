package mount

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// partSet has parts by their names in the engine. It is never changed once it is made.
type partSet map[string]*storev1.Part

func newPartSet(list []*storev1.Part) partSet {
	parts := make(partSet, len(list))
	for _, p := range list {
		parts[model.PartName(p)] = p
	}
	return parts
}

// rowSize returns the mean size of a row.
func (parts partSet) rowSize() float64 {
	var rows, bytes uint64
	for _, p := range parts {
		rows, bytes = rows+p.Rows, bytes+p.Bytes
	}
	return float64(bytes) / float64(max(rows, 1))
}

// inReadOrder returns where the parts are stored, in the order in which the engine scans them.
func (parts partSet) inReadOrder() []*storev1.Location {
	locations := make([]*storev1.Location, len(parts))
	for i, p := range slices.SortedFunc(maps.Values(parts), compareParts) {
		locations[i] = p.Location
	}
	return locations
}

// compareParts orders parts as the engine does.
func compareParts(a, b *storev1.Part) int {
	return cmp.Or(cmp.Compare(a.PartitionId, b.PartitionId), cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.MinSequence, b.MinSequence))
}

// leadsTo reports whether loading the new parts beside the old leaves exactly the new ones active. The
// engine cannot unload a part, only hide it behind one that covers it.
func leadsTo(old, parts partSet) bool {
	// The parts of a bucket's partition do not overlap, so only the last to start no later than a part can cover it.
	var added []*storev1.Part
	for name, p := range parts {
		if old[name] == nil {
			added = append(added, p)
		}
	}
	slices.SortFunc(added, compareParts)
	for name, p := range old {
		if same := parts[name]; same != nil {
			if same.Location.GetPack() != p.Location.GetPack() { // It has been repacked, and the engine would go on reading the old pack.
				return false
			}
			continue
		}
		i, found := slices.BinarySearchFunc(added, p, compareParts)
		if !found {
			i--
		}
		if i < 0 || added[i].PartitionId != p.PartitionId || !covers(added[i], p) {
			return false
		}
	}
	return true
}

// covers reports whether the engine hides other once it has loaded p, which is of the same partition.
func covers(p, other *storev1.Part) bool {
	same := p.MinSequence == other.MinSequence && p.MaxSequence == other.MaxSequence
	return p.Bucket == other.Bucket && p.MinSequence <= other.MinSequence && other.MaxSequence <= p.MaxSequence &&
		p.Mutation >= other.Mutation && (p.Level > other.Level || same && p.Level == other.Level)
}

// ContentID names the parts that these buckets of a table hold at their versions. It is the same on every node, and in every build.
func ContentID(def *storev1.Table, buckets []*clusterv1.BucketSummary) string {
	_, content := identify(def, buckets)
	return content
}

// identify returns a name for a table's definition and a set of its buckets at any version, and their ContentID.
func identify(def *storev1.Table, buckets []*clusterv1.BucketSummary) (lineage, content string) {
	indexes := fmt.Appendf(nil, "%s %d %q", def.Id, def.SchemaVersion, def.Name)
	var versions []byte
	for _, b := range buckets {
		indexes = fmt.Appendf(indexes, " %d", b.Index)
		if b.InsertedAfter != nil {
			indexes = fmt.Appendf(indexes, ">%d", b.GetInsertedAfter())
		}
		versions = fmt.Appendf(versions, " %d", b.Version)
		if b.Moved != 0 {
			versions = fmt.Appendf(versions, "@%d", b.Moved)
		}
	}
	return digest(indexes), digest(append(append(indexes, ':'), versions...))
}

func digest(b []byte) string {
	sum := sha256.Sum256(b)
	return fmt.Sprintf("%x", sum[:16])
}
