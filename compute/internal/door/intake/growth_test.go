package intake

import (
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve/resolvetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestMain(m *testing.M) { parsetest.Main(m) }

var resolver = &resolve.Resolver{Parser: parsetest.Parser}

// numbered repeats a text n times, with each # replaced by the count so far.
func numbered(text string, n int) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(strings.ReplaceAll(text, "#", strconv.Itoa(i)))
	}
	return b.String()
}

// BenchmarkWarmLookup measures all the work on the text of a lookup whose skeleton is known.
func BenchmarkWarmLookup(b *testing.B) {
	catalog, names := newWideCatalog(10), map[string]string{"shop": "SHOP"}
	for b.ReportAllocs(); b.Loop(); {
		s, err := resolve.New("SELECT c1, c2, c3 FROM shop.wide WHERE c0 = 12345 AND c4 = 'text' LIMIT 10 SETTINGS max_threads = 1", "shop", nil)
		if err != nil {
			b.Fatal(err)
		}
		s.Caller = auth.DefaultUser()
		secrets.Mask(s.Tokens())
		q, err := resolver.Analyze(b.Context(), s.Force("readonly", "2"), catalog)
		if err != nil {
			b.Fatal(err)
		}
		q.Render(names, "")
	}
}

// shapes are statements of a size n, over a wideCatalog of that size.
var shapes = map[string]func(n int) string{
	"literals":       func(n int) string { return "SELECT 1 FROM t0 WHERE 1 IN (" + numbered("#, '#', ", n) + "0)" },
	"brackets":       func(n int) string { return "SELECT " + numbered("f([", n) + numbered("])", n) },
	"casts in types": func(n int) string { return "SELECT " + numbered("1::T(", n/5) + numbered(")", n/5) },
	"subqueries": func(n int) string {
		return numbered("SELECT * FROM t0 WHERE 1 IN (", n/25) + "SELECT 1" + numbered(")", n/25) // The engine takes no more.
	},
	"conditions": func(n int) string { return "SELECT c0 FROM wide WHERE " + numbered("c# = # AND ", n) + "1 ORDER BY c0" },
	"aliases": func(n int) string {
		return "WITH c0 AS a0" + numbered(", c# + a0 + a0 AS b#", n) + " SELECT b0 FROM wide WHERE b1"
	},
	"tables":          func(n int) string { return numbered("SELECT shop.t#.c FROM shop.t# UNION ALL ", n) + "SELECT 1" },
	"merge":           func(int) string { return "SELECT * FROM merge('^t')" },
	"system tables":   func(n int) string { return "SELECT 1 FROM " + numbered("system.t#, ", n) + "t0" },
	"table functions": func(n int) string { return "SELECT 1 FROM " + numbered("url('http://127.0.0.1/#'), ", n) + "t0" },
	"columns":         func(n int) string { return "SELECT " + numbered("c#, _partition_id, ", n) + "1 FROM wide" },
	"merged columns":  func(int) string { return "SELECT * FROM narrow" },
	"concatenation": func(n int) string {
		return "SELECT 1 FROM url('http://127.0.0.1/'" + numbered(" || 'folder#/'", n) + ")"
	},
	"session calls": func(n int) string { return "SELECT " + numbered("currentSchemas(", n) + numbered(")", n) },
	"settings":      func(n int) string { return "SELECT 1 SETTINGS " + numbered("s# = #, ", n) + "x = 1" },
	"filters": func(n int) string {
		return numbered("(SELECT 1 FROM t# SETTINGS additional_table_filters = {'shop.t#': '1'}) UNION ALL ", n) + "SELECT 1"
	},
}

// wideCatalog has n tables, one of n columns, and one that stands for all but the last of those.
type wideCatalog struct {
	resolvetest.Catalog
	byName map[string]*meta.Table
}

func newWideCatalog(n int) wideCatalog {
	c, wide := wideCatalog{byName: map[string]*meta.Table{}}, &storev1.Table{Name: "wide"}
	add := func(def *storev1.Table) {
		def.Database, c.byName[def.Name] = "shop", &meta.Table{Def: def}
		c.Catalog = append(c.Catalog, c.byName[def.Name])
	}
	for i := range n {
		add(&storev1.Table{Name: fmt.Sprint("t", i)})
		wide.Columns = append(wide.Columns, &storev1.Column{Name: fmt.Sprint("c", i)})
	}
	add(wide)
	add(&storev1.Table{Name: "narrow", Columns: wide.Columns[:n-1], Target: &storev1.Reference{Database: "shop", Name: "wide"}})
	return c
}

func (c wideCatalog) Table(database, name string) *meta.Table {
	if database != "shop" {
		return nil
	}
	return c.byName[name]
}

// doorWork returns the work that a query causes before the engine gets it.
func doorWork(t testing.TB, shape string, n int) func() {
	text, catalog := shapes[shape](n), newWideCatalog(n)
	return func() {
		sql, _, err := Read(nil, strings.NewReader(text), resolve.MaxSize)
		var s *resolve.Statement
		if err == nil {
			s, err = resolve.New(sql, "shop", nil)
		}
		var q *resolve.Query
		if err == nil {
			s.Caller = auth.DefaultUser()
			q, err = resolver.Analyze(t.Context(), s, catalog)
		}
		if err != nil {
			t.Fatalf("%s: %v", shape, err)
		}
		_, _ = secrets.Mask(s.Tokens()), q.Render(map[string]string{"shop": "SHOP"}, "")
		_, _ = stage.Make(stage.Inputs{Split: splitAll, Workers: stage.Nodes{0, 1}, Functions: &stage.Functions{}, Facts: oneColumn{}}, q)
	}
}

func splitAll(s resolve.Source) *stage.Split {
	return &stage.Split{Table: &meta.Table{Def: s.Table.Def, Buckets: []*clusterv1.BucketSummary{{Parts: 1}, {Parts: 1}}}, Owners: []int{0, 1}}
}

// oneColumn stands in for the engine, whose time does not count here.
type oneColumn struct{}

func (oneColumn) Columns(stage.SQL) ([]stage.Column, error) {
	return []stage.Column{{Name: "c", Type: "UInt8"}}, nil
}
func (oneColumn) Values(stage.SQL) ([]string, error)   { return nil, nil }
func (oneColumn) Estimate(stage.SQL) ([]string, error) { return nil, nil }

func TestMemoryGrowsNoFasterThanTheStatement(t *testing.T) {
	allocated := func(work func()) uint64 {
		work() // The first time, the parser asks the engine.
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		work()
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	for shape := range shapes {
		// Slices grow in steps, so linear work may take up to twice its share. Quadratic work takes ten times that.
		if usual, large := allocated(doorWork(t, shape, 400)), allocated(doorWork(t, shape, 4000)); large > 20*usual {
			t.Errorf("%s: %d bytes, and %d at ten times the size", shape, usual, large)
		}
	}
}

func BenchmarkGrowth(b *testing.B) {
	for _, shape := range slices.Sorted(maps.Keys(shapes)) {
		sizes := []int{1000, 10_000}
		if shape == "subqueries" {
			sizes = []int{400, 4000} // The engine's parser goes no deeper.
		}
		for _, n := range sizes {
			b.Run(fmt.Sprint(shape, "/", n), func(b *testing.B) {
				work := doorWork(b, shape, n)
				for b.ReportAllocs(); b.Loop(); {
					work()
				}
			})
		}
	}
}
