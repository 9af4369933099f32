package sql

import (
	"cmp"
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
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// queryCounts counts queries by what became of them.
type queryCounts struct{ compared, spread, bothFailed, different int }

func (c queryCounts) String() string {
	return fmt.Sprintf("%d compared, %d of them spread, %d failed on both sides, %d different", c.compared, c.spread, c.bothFailed,
		c.different)
}

// comparison runs queries on one server and on a cluster that holds the same tables. It is safe for concurrent use.
type comparison struct {
	t        *testing.T
	database string
	plain    testcluster.Endpoint
	nodes    []testcluster.Node
	turn     atomic.Int64

	mu      sync.Mutex
	byShape map[string]*queryCounts
}

// newComparison makes tables in a new database on one server and on a cluster of 3 nodes.
func newComparison(t *testing.T, seed uint64, plain testcluster.Endpoint, c *testcluster.Cluster,
	tables ...func(uint64) []string) *comparison {
	r := &comparison{t: t, database: NewDatabase(t, plain, c.Endpoint), nodes: NodesOf(t, c.Admin, 3), byShape: map[string]*queryCounts{}}
	r.plain = plain.In(r.database)
	for _, statements := range tables {
		for _, sql := range statements(seed) {
			sql = strings.ReplaceAll(sql, "$DB", r.database)
			Run(t, r.plain, tidehouseOnly.ReplaceAllString(sql, ""))
			Run(t, c.In(r.database), tidehouseOnly.ReplaceAllString(sql, "$1"))
		}
	}
	return r
}

func (r *comparison) maker(source rand.Source) queryMaker {
	return queryMaker{Rand: rand.New(source), database: r.database, params: url.Values{}}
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
	want := r.ask(r.plain, request)
	got := r.ask(r.nodes[r.turn.Add(1)%3].In(r.database), request)
	ordered := sameRows(request.SQL, func(sql string) (string, bool) {
		reply := r.ask(r.plain, testcluster.Request{SQL: sql, Params: request.Params})
		return reply.Body, reply.Err() == nil
	})
	problem := disagreement(got, want, func(got, want string) bool { return ordered(got, want) || sameButForRounding(got, want) })
	if want.Code < 0 {
		problem = "one server gave no whole reply"
	}
	if problem != "" {
		ours, theirs := fromFirstDifference(got.Body, want.Body)
		r.t.Errorf("%s, on %d nodes: %s\n%s\n%v\n got: %.400s\nwant: %.400s", shape, got.Nodes(), problem, request.SQL, request.Params,
			ours, theirs)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c := cmp.Or(r.byShape[shape], &queryCounts{})
	r.byShape[shape] = c
	switch {
	case problem != "":
		c.different++
	case want.Err() != nil:
		c.bothFailed++
	case got.Nodes() > 1:
		c.compared, c.spread = c.compared+1, c.spread+1
	default:
		c.compared++
	}
	return want.Err() == nil
}

func (r *comparison) total() (sum queryCounts) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.byShape {
		sum = queryCounts{sum.compared + c.compared, sum.spread + c.spread, sum.bothFailed + c.bothFailed, sum.different + c.different}
	}
	return sum
}

// finish prints the counts, and checks that at least these shares of the queries had a result, and were spread.
func (r *comparison) finish(leastCompared, leastSpread float64) {
	sum := r.total()
	r.t.Log(sum)
	all := float64(sum.compared + sum.bothFailed + sum.different)
	if sum.compared == 0 || float64(sum.compared) < leastCompared*all || float64(sum.spread) < leastSpread*all {
		r.t.Errorf("want %.0f%% of the queries compared and %.0f%% spread", leastCompared*100, leastSpread*100)
	}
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
func (r *comparison) generate(seed uint64, count, workers int) {
	var next atomic.Int64
	var wg sync.WaitGroup
	started := time.Now()
	for range workers {
		wg.Go(func() {
			for sum := r.total(); sum.compared+sum.different < count && sum.bothFailed <= count; sum = r.total() {
				i := next.Add(1)
				m := r.maker(rand.NewPCG(seed, uint64(i)))
				shape := m.weightedShape()
				r.compare(shape.name, m.request(shape.make()))
				if i%5000 == 0 {
					r.t.Logf("after %v: %v", time.Since(started).Round(time.Second), r.total())
				}
			}
		})
	}
	wg.Wait()
}

// weightedShape picks a shape. Those with the most variety come most often.
func (m queryMaker) weightedShape() shape {
	shapes := m.typedShapes()
	switch n := m.IntN(20); {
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
	return testcluster.Request{SQL: sql, Params: params}
}

func TestGeneratedConstantsLimitsAndWindowsGiveOneServersAnswers(t *testing.T) {
	t.Parallel()
	s := Seed(t)
	r := newComparison(t, s, Reference(t), SpreadCluster(t), typedTables)
	m := r.maker(rand.NewPCG(s, 0))
	for _, shape := range m.typedShapes() {
		for range 16 {
			r.compare(shape.name, m.request(shape.make()))
		}
	}
	r.finish(0.7, 0.2)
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
	s := Seed(t)
	c, err := SharedSpread() // Its logs would bury the differences.
	Check(t, err)
	r := newComparison(t, s, Reference(t), c, generatedTables, typedTables)
	r.generate(s, count, workers)
	for _, name := range slices.Sorted(maps.Keys(r.byShape)) {
		t.Logf("%s: %v", name, r.byShape[name])
	}
	r.finish(0.75, 0.35)
}
