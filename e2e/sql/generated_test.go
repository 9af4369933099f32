package sql

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestGeneratedQueriesGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	// A round is one query of each shape, in each layout. A longer run starts with a shorter one's queries.
	rounds, err := strconv.Atoi(cmp.Or(os.Getenv("TIDEHOUSE_ROUNDS"), "2"))
	if err != nil || rounds < 1 {
		t.Fatalf("TIDEHOUSE_ROUNDS must be a positive number: %v", err)
	}
	s, plain := sampleSeed(t), Reference(t)
	database, nodes := loadGenerated(t, s, plain)
	plain = plain.In(database)
	ask := func(sql string) (string, bool) {
		reply := Do(t, plain, testcluster.Request{SQL: sql})
		return reply.Body, reply.Err() == nil
	}
	m := queryMaker{Rand: rand.New(rand.NewPCG(s, 0))}
	shapes := m.shapes()
	total, useful, distributed := rounds*len(shapes), 0, map[string]int{}
	for i := range total {
		shape := shapes[i%len(shapes)]
		request := m.request(shape.make())
		want := Do(t, plain, forOneServer(request))
		if want.Err() != nil {
			t.Logf("the reference refuses %s\n%.300s", request.SQL, want.Body)
			continue
		}
		if want.Body != "" {
			useful++
		}
		for _, l := range layouts {
			got := Do(t, nodes[l.name][i%l.size].In(database), request)
			if got.Nodes() > 1 {
				distributed[l.name]++
			}
			if problem := disagreement(got, want, sameRows(request.SQL, ask)); problem != "" {
				ours, theirs := fromFirstDifference(got.Body, want.Body)
				t.Errorf("query %d, %s, %s, on %d nodes: %s\n%s\n%v\n got: %.400s\nwant: %.400s",
					i, shape.name, l.name, got.Nodes(), problem, request.SQL, request.Params, ours, theirs)
			}
		}
	}
	t.Logf("%s queries have a result; distributed: %s split, %s mixed", share(useful, total), share(distributed["split"], total),
		share(distributed["mixed"], total))
	if useful < total*9/10 {
		t.Error("too few queries have a result on the reference")
	}
	if distributed["split"] < total*2/5 || distributed["mixed"] < total/3 || distributed["whole"] > 0 {
		t.Errorf("want many distributed in the layouts that split, and none otherwise: %v", distributed)
	}
}

// loadGenerated makes generatedTables in a new database everywhere, and returns each layout's nodes.
func loadGenerated(t *testing.T, seed uint64, plain testcluster.Endpoint) (database string, nodes map[string][]testcluster.Node) {
	load := func(e testcluster.Endpoint, tidehouseText string) {
		for _, sql := range generatedTables(seed, usualBuckets) {
			Run(t, e.In(database), tidehouseOnly.ReplaceAllString(sql, tidehouseText))
		}
	}
	database, nodes = NewDatabase(t, plain), map[string][]testcluster.Node{}
	load(plain, "")
	for _, l := range layouts {
		nodes[l.name] = l.nodes(t)
		Run(t, nodes[l.name][0].Endpoint, "CREATE DATABASE "+database)
		load(nodes[l.name][0].Endpoint, "$1")
	}
	for _, n := range nodes["mixed"] {
		for table, want := range map[string]int{"small": 1, "replacing": 3} {
			Equal(t, "nodes that read "+table+" in the mixed layout", Succeed(t, n.In(database),
				testcluster.Request{SQL: "SELECT sum(v) FROM " + table}).Nodes(), want)
		}
	}
	return database, nodes
}
