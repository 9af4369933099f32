package sql

import (
	"context"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// comparison runs queries on one server and on a cluster that holds the same tables. It is safe for concurrent use.
type comparison struct {
	t        *testing.T
	database string
	plain    testcluster.Endpoint
	// nodes take the queries in turn.
	nodes []testcluster.Node
	turn  atomic.Int64
	tally *tally
}

// newComparison makes tables in a new database on one server and on a cluster of 3 nodes.
func newComparison(t *testing.T, seed uint64, plain testcluster.Endpoint, c *testcluster.Cluster, tables ...tableSet) *comparison {
	r := comparisonOn(t, plain, NodesOf(t, c.Admin, 3))
	r.load(seed, usualBuckets, tables...)
	return r
}

// comparisonOn makes a new, empty database on one server and on the cluster of these nodes.
func comparisonOn(t *testing.T, plain testcluster.Endpoint, nodes []testcluster.Node) *comparison {
	r := &comparison{t: t, database: NewDatabase(t, plain, nodes[0].Endpoint), nodes: nodes, tally: newTally()}
	r.plain = plain.In(r.database)
	return r
}

func (r *comparison) load(seed uint64, buckets int, tables ...tableSet) {
	for _, statements := range tables {
		for _, sql := range statements(seed, buckets) {
			sql = strings.ReplaceAll(sql, "$DB", r.database)
			Run(r.t, r.plain, tidehouseOnly.ReplaceAllString(sql, ""))
			Run(r.t, r.nodes[0].In(r.database), tidehouseOnly.ReplaceAllString(sql, "$1"))
		}
	}
}

func (r *comparison) maker(source rand.Source) queryMaker {
	return queryMaker{Rand: rand.New(source), database: r.database, params: url.Values{}}
}

// spreadBy is the setting that makes the planner choose plans which its estimates would choose only for large tables.
const spreadBy = "spread_by"

// forOneServer returns the request without the setting that only Tidehouse has.
func forOneServer(request testcluster.Request) testcluster.Request {
	request.Params = maps.Clone(request.Params)
	request.Params.Del(spreadBy)
	return request
}

var lateException = regexp.MustCompile(`__exception__\s+\w+\s+Code: (\d+)\.`)

// ask sends a request. A failure is known by its code alone, since its HTTP status depends on whether rows were out already.
// A reply that breaks off without one has the code -1, and the run goes on.
func (r *comparison) ask(e testcluster.Endpoint, request testcluster.Request) testcluster.Reply {
	ctx, cancel := context.WithTimeout(r.t.Context(), StatementTimeout)
	defer cancel()
	reply, err := e.Do(ctx, request)
	if late := lateException.FindStringSubmatch(reply.Body); err != nil && late != nil {
		reply.Code, _ = strconv.Atoi(late[1])
	} else if err != nil {
		reply.Code, reply.Body = -1, err.Error()+"\n"+reply.Body
	}
	if reply.Code != 0 {
		reply.Status = http.StatusInternalServerError
	}
	return reply
}

// compare runs a query on both sides, reports any difference, and says whether one server could run it.
func (r *comparison) compare(shape string, request testcluster.Request) (succeeded bool) {
	node, stock := r.nodes[r.turn.Add(1)%int64(len(r.nodes))].In(r.database), forOneServer(request)
	want, got := r.ask(r.plain, stock), r.ask(node, request)
	ordered := sameRows(request.SQL, func(sql string) (string, bool) {
		reply := r.ask(r.plain, testcluster.Request{SQL: sql, Params: stock.Params})
		return reply.Body, reply.Err() == nil
	})
	problem := disagreement(got, want, func(got, want string) bool { return ordered(got, want) || sameButForRounding(got, want) })
	if want.Code < 0 {
		problem = "one server gave no whole reply"
	}
	switch {
	case problem != "":
		ours, theirs := fromFirstDifference(got.Body, want.Body)
		r.t.Errorf("%s, on %d nodes: %s\n%s\n%v\n got: %.400s\nwant: %.400s", shape, got.Nodes(), problem, request.SQL, request.Params,
			ours, theirs)
		r.tally.add(shape, queryCounts{different: 1})
	case want.Err() != nil:
		r.tally.add(shape, queryCounts{bothFailed: 1})
	case got.Nodes() > 1:
		r.tally.add(shape, queryCounts{compared: 1, spread: 1})
	default:
		r.countUnspread(shape, node, request)
	}
	return want.Err() == nil
}

// countUnspread asks why a query ran on one node. If its plan is distributed, that plan has failed, and the right answer of
// the second attempt hides it. The query must do so twice, since the nodes may have changed before EXPLAIN.
func (r *comparison) countUnspread(shape string, node testcluster.Endpoint, request testcluster.Request) {
	line := distribution(request.SQL, func(sql string) testcluster.Reply {
		return r.ask(node, testcluster.Request{SQL: sql, Params: request.Params})
	})
	switch {
	case !strings.HasPrefix(line, "Distributed"):
		r.tally.add(shape, queryCounts{compared: 1})
		r.tally.addReason(line)
	case r.ask(node, request).Nodes() > 1:
		r.tally.add(shape, queryCounts{compared: 1})
	default:
		r.tally.add(shape, queryCounts{compared: 1, fellBack: 1})
		r.tally.addFallback(shape, fmt.Sprintf("%s\n%v", request.SQL, request.Params))
	}
}

// finish prints the counts, and checks that at least these shares of the queries had a result, and were spread.
func (r *comparison) finish(leastCompared, leastSpread float64) {
	r.tally.finish(r.t, leastCompared, leastSpread)
}

var fraction = regexp.MustCompile(`-?\d+(\.\d+)?(e-?\d+)?`)

// sameButForRounding lets floating-point numbers differ in their last digits, as sums in another order do.
func sameButForRounding(got, want string) bool {
	ours, theirs := fraction.FindAllString(got, -1), fraction.FindAllString(want, -1)
	return fraction.ReplaceAllString(got, "#") == fraction.ReplaceAllString(want, "#") && slices.EqualFunc(ours, theirs, func(a,
		b string) bool {
		const rounded = 15 // Only a number that has used up its digits can have been rounded.
		x, _ := strconv.ParseFloat(a, 64)
		y, _ := strconv.ParseFloat(b, 64)
		small := math.Abs(x) < 1e6 && math.Abs(y) < 1e6
		return a == b || small && max(len(a), len(b)) >= rounded && math.Abs(x-y) <= 1e-9*max(1, math.Abs(y))
	})
}

// generate compares queries until that many have had a result. Query i depends only on the seed and on i.
func (r *comparison) generate(seed uint64, count, workers int, pick func(queryMaker) shape) {
	var next atomic.Int64
	var wg sync.WaitGroup
	before := r.tally.total()
	unfinished := func() bool {
		sum := r.tally.total()
		return sum.compared+sum.different < before.compared+before.different+count && sum.bothFailed <= before.bothFailed+count
	}
	for range workers {
		wg.Go(func() {
			for unfinished() {
				m := r.maker(rand.NewPCG(seed, uint64(next.Add(1))))
				shape := pick(m)
				r.compare(shape.name, m.request(shape.make()))
			}
		})
	}
	wg.Wait()
}

// allTables are those that weightedShape needs.
var allTables = []tableSet{generatedTables, viewsOfGenerated, keyTables, typedTables}

// weightedShape picks a shape. Those with the most variety come most often.
func (m queryMaker) weightedShape() shape {
	shapes := m.typedShapes()
	switch n := m.IntN(50); {
	case n >= 23:
		shapes = m.stagedShapes()
	case n >= 20:
		return shape{"grouping", m.grouping}
	case n < 3:
		shapes = m.shapes()
		return shape{"joins, subqueries and FINAL", shapes[m.IntN(len(shapes))].make}
	case n < 7:
		return shape{"aggregate function", m.anyAggregate}
	case n < 9:
		return shape{"constant", m.anyConstant}
	case n < 11:
		return shape{"time", m.timeConstant}
	case n < 12:
		return shape{"limits", m.limited}
	}
	return shapes[m.IntN(len(shapes))]
}

// request returns a query with the parameters that were made for it, and some settings.
func (m queryMaker) request(sql string) testcluster.Request {
	params := m.settings()
	maps.Copy(params, m.params)
	clear(m.params)
	params.Set(spreadBy, m.of("auto", "exchange", "exchange", "broadcast", "partial"))
	return testcluster.Request{SQL: sql, Params: params}
}

// sampleSeed is Seed for the samples of `go test`, which are the same each time unless a seed is given. One server answers a query in
// some thousands wrongly itself, so new queries would fail runs at random. `make test-generated` tries those.
func sampleSeed(t *testing.T) uint64 {
	if os.Getenv("TIDEHOUSE_SEED") != "" {
		return Seed(t)
	}
	t.Log("TIDEHOUSE_SEED=1")
	return 1
}

func TestGeneratedConstantsLimitsAndWindowsGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	s := sampleSeed(t)
	r := newComparison(t, s, Reference(t), SpreadCluster(t), typedTables)
	m := r.maker(rand.NewPCG(s, 0))
	for _, shape := range m.typedShapes() {
		for range 16 {
			r.compare(shape.name, m.request(shape.make()))
		}
	}
	r.finish(0.7, 0.2)
}

func TestGeneratedStagesGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	s := sampleSeed(t)
	r := newComparison(t, s, Reference(t), SpreadCluster(t), allTables...)
	r.compareStaged(s, 8)
	r.finish(0.8, 0.3)
}

// compareStaged compares that many queries of each of the stagedShapes.
func (r *comparison) compareStaged(seed uint64, each int) {
	m := r.maker(rand.NewPCG(seed, 0))
	for _, shape := range m.stagedShapes() {
		for range each {
			r.compare(shape.name, m.request(shape.make()))
		}
	}
}
