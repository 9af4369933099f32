package rewrite

import (
	"fmt"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestHowPartsAreGroupedAndPackedIntoTasks(t *testing.T) {
	part := func(sequence uint64, bucket uint32, partition string) *storev1.Part {
		return &storev1.Part{MinSequence: sequence, Bucket: bucket, PartitionId: partition, Bytes: 10}
	}
	parts := []*storev1.Part{part(4, 0, "a"), part(2, 1, "a"), part(3, 0, "b"), part(1, 0, "a")}
	for _, c := range []struct {
		acrossBuckets, apart bool
		maxBytes             uint64
		want                 string // the sequences in each group of each task
	}{
		{false, false, 100, "[[[1 4] [3] [2]]]"},
		{false, true, 100, "[[[1 4] [3]] [[2]]]"},
		{true, true, 100, "[[[1 2 4] [3]]]"},
		{false, false, 20, "[[[1 4]] [[3] [2]]]"},
		{true, false, 20, "[[[1 2 4]] [[3]]]"},
	} {
		var got [][][]uint64
		for _, task := range Batches(ByPartition(parts, c.acrossBuckets), c.maxBytes, c.apart) {
			groups := make([][]uint64, len(task))
			for i, group := range task {
				for _, p := range group {
					groups[i] = append(groups[i], p.MinSequence)
				}
			}
			got = append(got, groups)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
