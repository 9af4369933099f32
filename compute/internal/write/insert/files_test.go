package insert

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestCutFiles(t *testing.T) {
	even := []file{{"a", 10}, {"b", 10}, {"c", 10}, {"d", 10}, {"e", 10}, {"f", 10}}
	for name, c := range map[string]struct {
		list  []file
		nodes int
		least uint64
		want  []Share
	}{
		"even files":            {even, 3, 60, []Share{{"", "c"}, {"c", "e"}, {"e", ""}}},
		"too few bytes":         {even, 3, 61, []Share{{}}},
		"no files":              {nil, 3, 0, []Share{{}}},
		"one file":              {even[:1], 3, 0, []Share{{}}},
		"more nodes than files": {even[:2], 5, 0, []Share{{"", "b"}, {"b", ""}}},
		"one large file":        {[]file{{"a", 100}, {"b", 1}, {"c", 1}}, 2, 0, []Share{{"", "b"}, {"b", ""}}},
		"a path named twice":    {[]file{{"a", 10}, {"a", 10}}, 2, 0, []Share{{}}},
		"out of order":          {[]file{{"a", 10}, {"b", 10}, {"y", 10}, {"c", 10}, {"d", 10}, {"e", 10}}, 3, 0, []Share{{}}},
	} {
		if got := cutFiles(c.list, c.nodes, c.least); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEveryPathIsInExactlyOneShare(t *testing.T) {
	seed := time.Now().UnixNano()
	t.Log("seed", seed)
	random, cut := rand.New(rand.NewPCG(uint64(seed), 0)), 0
	for range 1000 {
		list := make([]file, random.IntN(12))
		for i := range list {
			list[i] = file{Path: string(rune('a' + random.IntN(26))), Bytes: random.Uint64N(100)}
		}
		if random.IntN(4) > 0 {
			slices.SortFunc(list, func(a, b file) int { return cmp.Compare(a.Path, b.Path) })
		}
		nodes := 1 + random.IntN(5)
		shares := cutFiles(list, nodes, 0)
		cut += len(shares) - 1
		for letter := 'a'; letter <= 'z'; letter++ { // Files that were not listed count too.
			path, holders := string(letter), 0
			for _, s := range shares {
				if s.From <= path && (s.To == "" || path < s.To) {
					holders++
				}
			}
			if holders != 1 || len(shares) > nodes {
				t.Fatalf("%v on %d nodes gives %q, of which %d have %s", list, nodes, shares, holders, path)
			}
		}
	}
	if cut == 0 {
		t.Error("no list was cut")
	}
}

func TestSharesAreJoinedOnlyIfAllNodesSawTheSameTables(t *testing.T) {
	own := func() *Upload {
		u := &Upload{header: engine.Summary{WrittenRows: 1}.Header()}
		u.Add(table("t"), partsIn("first"))
		return u
	}
	reply := func(tables ...*storev1.AddParts) *clusterv1.ProduceResponse {
		return &clusterv1.ProduceResponse{Tables: tables, Summary: engine.Summary{WrittenRows: 2}.Header().Get(summaryHeader)}
	}
	same := func(partition string) *storev1.AddParts {
		return &storev1.AddParts{TableId: "t", SchemaVersion: 1, Parts: partsIn(partition)}
	}
	u := own()
	if err := u.appendShares([]*clusterv1.ProduceResponse{reply(same("second")), reply(same("third"))}, engine.Summary{}, nil); err != nil {
		t.Fatal(err)
	}
	var order []string
	for _, p := range u.parts[0] {
		order = append(order, p.UserPartitionId)
	}
	if got, want := fmt.Sprint(order, engine.SummaryOf(u.header).WrittenRows, u.nodes), "[first second third] 5 3"; got != want {
		t.Errorf("got parts, rows and nodes %s, want %s", got, want)
	}
	for name, other := range map[string]*clusterv1.ProduceResponse{
		"a later definition": reply(&storev1.AddParts{TableId: "t", SchemaVersion: 2}),
		"another table":      reply(&storev1.AddParts{TableId: "u", SchemaVersion: 1}),
		"one more view":      reply(same("second"), &storev1.AddParts{TableId: "v", SchemaVersion: 1}),
	} {
		if err := own().appendShares([]*clusterv1.ProduceResponse{other}, engine.Summary{}, nil); !errors.Is(err, scope.ErrRace) {
			t.Errorf("%s: got %v, want a race", name, err)
		}
	}
}
