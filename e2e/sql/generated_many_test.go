package sql

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const fewestNodes, mostNodes = 2, 5

// phase is a part of a long run, with a cluster and tables of its own.
type phase struct {
	nodes, buckets, splitMinBytes int
	// scaling says that nodes join and leave all the while.
	scaling bool
}

// phaseAt returns the phase with this number. The lengths of the lists have no common factor, so their values meet in all ways.
func phaseAt(i int) phase {
	return phase{
		nodes:   []int{3, 4, fewestNodes, mostNodes}[i%4],
		buckets: []int{usualBuckets, 8, 3, 12, 2, 32, 5}[i%7],
		// With 4 KiB the dealt tables are whole, and most keyed ones are split.
		splitMinBytes: []int{0, 0, mixedBytes, 0, 4096}[i%5],
		scaling:       i%3 == 1,
	}
}

func (p phase) String() string {
	name := fmt.Sprintf("nodes=%d,buckets=%d,split=%d", p.nodes, p.buckets, p.splitMinBytes)
	if p.scaling {
		name += ",scaling"
	}
	return name
}

// TestManyGeneratedQueries is `make test-generated`.
func TestManyGeneratedQueries(t *testing.T) {
	if os.Getenv("TIDEHOUSE_QUERIES") == "" {
		t.Skip("set TIDEHOUSE_QUERIES to a number of queries, or run make test-generated")
	}
	count, err := strconv.Atoi(os.Getenv("TIDEHOUSE_QUERIES"))
	Check(t, err)
	workers, err := strconv.Atoi(cmp.Or(os.Getenv("TIDEHOUSE_WORKERS"), "4"))
	Check(t, err)
	const fewestPhases, queriesInPhase = 5, 5000
	phases := max(fewestPhases, count/queriesInPhase)
	s, results := Seed(t), newTally()
	for i := range phases {
		p := phaseAt(i)
		t.Run(fmt.Sprint(i, ":", p), func(t *testing.T) {
			p.run(t, s+uint64(i), (count+phases-1)/phases, workers, results)
			t.Log("so far: ", results.total())
		})
	}
	t.Log(results.details())
	results.finish(t, 0.75, 0.35)
}

// wantedShapes returns what picks each query's shape: any, or one whose name matches TIDEHOUSE_SHAPES.
func wantedShapes(t *testing.T) func(queryMaker) shape {
	wanted, err := regexp.Compile(os.Getenv("TIDEHOUSE_SHAPES"))
	Check(t, err)
	if wanted.String() == "" {
		return queryMaker.weightedShape
	}
	matching := func(m queryMaker) []shape {
		all := slices.Concat(m.shapes(), m.typedShapes(), m.stagedShapes())
		return slices.DeleteFunc(all, func(s shape) bool { return !wanted.MatchString(s.name) })
	}
	count := len(matching(queryMaker{}))
	if count == 0 {
		t.Fatalf("no shape's name matches %s", wanted)
	}
	return func(m queryMaker) shape { return matching(m)[m.IntN(count)] }
}

// run compares that many queries on a new cluster.
func (p phase) run(t *testing.T, seed uint64, count, workers int, results *tally) {
	pick := wantedShapes(t)
	// StartCluster would print the cluster's logs, and bury the differences.
	c, err := Lab.Up(t.Context(), testcluster.Options{Nodes: p.nodes, Flags: []string{"--split-min-bytes", strconv.Itoa(p.splitMinBytes)}})
	Check(t, err)
	t.Cleanup(func() { Check(t, c.Close()) })
	r := comparisonOn(t, Reference(t), NodesOf(t, c.Admin, p.nodes))
	r.tally = results
	r.load(seed, p.buckets, allTables...)
	if !p.scaling {
		r.generate(seed, count, workers, pick)
		return
	}
	r.nodes = r.nodes[:fewestNodes] // The newest nodes leave first, so these stay.
	nodes, random := p.nodes, rand.New(rand.NewPCG(seed, 0))
	scaling := Repeat(t, func(ctx context.Context) error {
		const sizes = mostNodes - fewestNodes + 1
		nodes = fewestNodes + (nodes-fewestNodes+1+random.IntN(sizes-1))%sizes // Any other number.
		_, err := c.Admin.Scale(ctx, nodes)
		time.Sleep(time.Second) // New nodes get some queries before they may have to leave.
		return err
	})
	r.generate(seed, count, workers, pick)
	scaling.Stop()
	t.Logf("the number of nodes changed %d times", scaling.Rounds.Load())
}
