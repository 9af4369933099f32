package publish

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestFilesAreCutSoThatEachNodeWritesItsOwnBuckets(t *testing.T) {
	const mib = 1 << 20
	for name, c := range map[string]struct {
		nodes               string
		partBytes           uint64
		partitions          int
		splitMin, fileBytes uint64
		minFiles            int
		// want has the node and the MiB of each file.
		want string
	}{
		"four nodes":                {"a b c d", 10 * mib, 1, 64 * mib, 128 * mib, 10, "a:20 b:20 c:20 d:20"},
		"one node":                  {"a", 10 * mib, 1, 64 * mib, 128 * mib, 10, "a:80"},
		"a small table":             {"a b c d", 5 * mib, 1, 64 * mib, 128 * mib, 10, "a:40"},
		"a tiny one":                {"a b c d", 1000, 1, 0, 128 * mib, 10, "a:0"},
		"enough files anyway":       {"a b c d", 10 * mib, 1, 64 * mib, 15 * mib, 10, "a:10 a:10 b:10 b:10 c:10 c:10 d:10 d:10"},
		"enough partitions":         {"a b c d", 10 * mib, 4, 64 * mib, 128 * mib, 10, "a:20 b:20 c:20 d:20"},
		"an owner that may not":     {"a b", 10 * mib, 1, 64 * mib, 128 * mib, 10, "a:40 a:40"},
		"upkeep would merge at one": {"a b c d", 10 * mib, 1, 64 * mib, 128 * mib, 4, "a:40 c:40"},
	} {
		s := sharing{
			nodes: strings.Fields(c.nodes), owners: strings.Fields("a b c d a b c d"),
			splitMin: c.splitMin, fileBytes: c.fileBytes, minFiles: c.minFiles,
		}
		var from []origin
		for bucket := range 8 {
			p := &storev1.Part{
				Bucket: uint32(bucket), UserPartitionId: fmt.Sprint(bucket % c.partitions), Bytes: c.partBytes, MinSequence: uint64(bucket),
				Location: &storev1.Location{},
			}
			from = append(from, origin{part: p, fresh: []*storev1.Part{p}})
		}
		var got []string
		for _, w := range makePlan(&source{}, nil, from, s).writes {
			got = append(got, fmt.Sprint(s.nodeFor(s.nodesFor(8*c.partBytes), w.parts), ":", rewrite.BytesOf(w.parts)/mib))
		}
		if slices.Sort(got); strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %v, want %s", name, got, c.want)
		}
	}
}
