package mount

import (
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func part(bucket uint32, from, to uint64, level, mutation uint32) *storev1.Part {
	return &storev1.Part{PartitionId: "all", Bucket: bucket, MinSequence: from, MaxSequence: to, Level: level, Mutation: mutation}
}

func set(parts ...*storev1.Part) map[string]*storev1.Part {
	named := map[string]*storev1.Part{}
	for _, p := range parts {
		named[model.PartName(p)] = p
	}
	return named
}

func TestAMountAdvancesOnlyIfNoOldPartStaysActive(t *testing.T) {
	a, b, merged := part(0, 1, 1, 0, 0), part(0, 3, 3, 0, 1), part(0, 1, 3, 1, 1)
	for name, c := range map[string]struct {
		old, next map[string]*storev1.Part
		want      bool
	}{
		"inserted":              {set(a), set(a, b), true},
		"merged":                {set(a, b), set(merged), true},
		"mutated":               {set(a, b), set(part(0, 1, 1, 0, 1), b), true},
		"merged in two runs":    {set(a, b, part(0, 4, 4, 0, 0), part(0, 5, 5, 0, 0)), set(merged, part(0, 4, 5, 1, 0)), true},
		"dropped after a run":   {set(a, b, part(0, 4, 4, 0, 0)), set(merged), false},
		"in another partition":  {set(a, &storev1.Part{PartitionId: "b", MinSequence: 2, MaxSequence: 2}), set(merged), false},
		"dropped":               {set(a, b), set(a), false},
		"before a merge":        {set(merged), set(a, b), false},
		"before a mutation":     {set(b), set(part(0, 3, 3, 0, 0)), false},
		"merged across buckets": {set(a, part(1, 2, 2, 0, 0)), set(merged), false},
	} {
		if got := leadsTo(c.old, c.next); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestEvictionSparesWhatIsPinnedOrFresh(t *testing.T) {
	now := time.Now()
	var mounts []*mount
	add := func(name, lineage string, age time.Duration, files int) *mount {
		mounts = append(mounts, &mount{content: name, lineage: lineage, used: now.Add(-age), files: files})
		return mounts[len(mounts)-1]
	}
	add("newest", "a", 0, 60)
	add("overlapping", "a", time.Second, 10)
	add("superseded", "a", time.Minute, 10)
	add("old but small", "b", time.Hour, 10)
	add("old and large", "c", 2*time.Hour, 50)
	add("dropped", "d", time.Second, 1)
	add("frozen", "e", time.Second, 1).frozen = true
	pinned := add("pinned", "d", 3*time.Hour, 1000)
	pinned.frozen, pinned.pinnedLeases = true, 1
	var got []string
	for _, mt := range chooseVictims(mounts, now, 100, func(mt *mount) bool { return mt.lineage == "d" }) {
		got = append(got, mt.content)
	}
	if slices.Sort(got); !slices.Equal(got, []string{"dropped", "frozen", "old and large", "superseded"}) {
		t.Errorf("evicted %q", got)
	}
}
