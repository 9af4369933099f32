package mutate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// partsOf makes a group of one part for each word such as "2:30", which is a bucket and a size in GiB. Ids count from 0.
func partsOf(words string) (groups []group) {
	for i, word := range strings.Fields(words) {
		p := &storev1.Part{Id: uint64(i)}
		_, _ = fmt.Sscanf(word, "%d:%d", &p.Bucket, &p.Bytes)
		p.Bytes <<= 30
		groups = append(groups, group{p})
	}
	return groups
}

func describe(s shares) string {
	ids := map[string][]uint64{}
	for node, share := range s {
		ids[node] = idsOf(slices.Concat(share...))
	}
	return strings.TrimPrefix(fmt.Sprint(ids), "map")
}

func TestHowGroupsAreShared(t *testing.T) {
	for name, c := range map[string]struct{ parts, owners, even, byOwner string }{
		"owners that have as much": {"0:5 1:5 2:5 3:5", "b a b a", "[a:[1 3] b:[0 2]]", "[a:[1 3] b:[0 2]]"},
		"all in one bucket":        {"0:5 0:5 0:5 0:5", "b a", "[a:[2 3] b:[0 1]]", "[b:[0 1 2 3]]"},
		"one large part":           {"0:9 0:3 0:3 1:3", "b a", "[a:[1 2 3] b:[0]]", "[a:[3] b:[0 1 2]]"},
		"an owner that is no use":  {"0:5 1:5", "b gone", "[a:[1] b:[0]]", "[a:[1] b:[0]]"},
		"no map":                   {"0:5 1:5", "", "[a:[0] b:[1]]", "[a:[0] b:[1]]"},
		"owners would be uneven":   {"1:9 0:8 1:7 0:5 1:4 0:3", "a b", "[a:[0 3 4] b:[1 2 5]]", "[a:[1 3 5] b:[0 2 4]]"},
	} {
		groups, nodes, owners := partsOf(c.parts), []string{"a", "b"}, strings.Fields(c.owners)
		if got := describe(evenShares(groups, nodes, owners)); got != c.even {
			t.Errorf("%s: even shares are %s, want %s", name, got, c.even)
		}
		if got := describe(sharesByOwner(groups, nodes, owners)); got != c.byOwner {
			t.Errorf("%s: shares by owner are %s, want %s", name, got, c.byOwner)
		}
	}
}

func TestNoNodeGetsMuchMoreThanItsShare(t *testing.T) {
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))
	for range 300 {
		nodes := []string{"a", "b", "c", "d", "e"}[:1+random.IntN(5)]
		owners := make([]string, 1+random.IntN(8))
		for i := range owners {
			owners[i] = nodes[random.IntN(len(nodes))]
		}
		groups, largest := make([]group, 1+random.IntN(60)), uint64(0)
		for i := range groups {
			groups[i] = group{{Id: uint64(i), Bucket: uint32(random.IntN(len(owners))), Bytes: random.Uint64N(100 << 20)}}
			largest = max(largest, weightOf(groups[i]))
		}
		s := evenShares(groups, nodes, owners)
		if bound := weightOf(groups...)/uint64(len(nodes)) + largest; s.heaviest() > bound+bound/20 {
			t.Fatalf("one of %d nodes has %d of %d", len(nodes), s.heaviest(), weightOf(groups...))
		}
		var dealt []uint64
		for _, node := range nodes {
			dealt = append(dealt, idsOf(slices.Concat(s[node]...))...)
		}
		if slices.Sort(dealt); !slices.Equal(dealt, idsOf(slices.Concat(groups...))) {
			t.Fatalf("of %d groups, the shares have %v", len(groups), dealt)
		}
	}
}

func TestAPartIsInAtMostOneChange(t *testing.T) {
	parts := slices.Concat(partsOf("0:1 0:1 0:1")...)
	reply := func(sources ...uint64) *clusterv1.MutateResponse {
		return &clusterv1.MutateResponse{Changes: []*clusterv1.PartChange{{Sources: sources}}}
	}
	changes, err := changesIn([]*clusterv1.MutateResponse{reply(1, 2), reply(0)}, parts)
	if err != nil || len(changes) != 2 || !slices.Equal(changes[0].Sources, parts[1:]) || !slices.Equal(changes[1].Sources, parts[:1]) {
		t.Errorf("got %v, %v", changes, err)
	}
	for _, second := range []uint64{1, 7} {
		if _, err := changesIn([]*clusterv1.MutateResponse{reply(1), reply(second)}, parts); err == nil {
			t.Errorf("changes of parts 1 and %d were accepted", second)
		}
	}
}
