package stage_test

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestMain(m *testing.M) { parsetest.Main(m) }

const (
	database = engine.Prefix + "test"
	buckets  = 8
	// shareRows are in the engine, as if they were the first of four nodes' share.
	shareRows = 300_000
)

// tables are split over four nodes, except for the small one. The catalog gives them many times the rows that the engine has.
var tables = []struct {
	name, columns, key, values string
	rows                       uint64
}{
	{
		"events", "id UInt64, user UInt64, hot UInt64, site UInt32, kind UInt8, score Float64, at DateTime", "",
		"number, cityHash64(number) % 9000000, if(number % 5, 0, number), number % 50, number % 3, number, number", 40e6,
	},
	{"users", "user UInt32, name String", "", "number, toString(number)", 20e6},
	{"accounts", "user UInt64, balance UInt64", "user", "number, number", 40e6},
	{"orders", "user UInt64, total UInt64", "user", "number, number", 40e6},
	{"small", "site UInt32, label String", "", "number, ''", 50},
}

var views = map[string]string{"totals": "SELECT user, sum(score) AS sum FROM events GROUP BY user"}

var prepared = sync.OnceValues(func() (*stage.Functions, error) {
	ctx := context.Background()
	e, err := parsetest.Engine()
	if err != nil {
		return nil, err
	}
	statements := []string{"CREATE DATABASE " + database}
	for _, t := range tables {
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s.%s (%s) ENGINE = MergeTree ORDER BY %s AS SELECT %s FROM numbers(%d)",
			database, t.name, t.columns, strings.Fields(t.columns)[0], t.values, min(t.rows, shareRows)))
	}
	for name, query := range views {
		statements = append(statements, "CREATE VIEW "+database+"."+name+" AS "+strings.Replace(query, "FROM ", "FROM "+database+".", 1))
	}
	if err := e.Exec(ctx, statements...); err != nil {
		return nil, err
	}
	registry, err := functions.Load(ctx, e)
	if err != nil {
		return nil, err
	}
	return registry.All(), nil
})

func catalog() *meta.Head {
	defs := []*storev1.Table{metatest.View("totals", views["totals"], "user UInt64", "sum Float64")}
	for _, t := range tables {
		def := metatest.Table(t.name, strings.Split(t.columns, ", ")...)
		def.Buckets, def.BucketKey = buckets, schema.KeyElements(t.key)
		defs = append(defs, def)
	}
	head := metatest.Head(defs...)
	for _, t := range tables {
		table := head.Table("default", t.name)
		table.Buckets = nil
		for i := range uint32(buckets) {
			table.Buckets = append(table.Buckets, &clusterv1.BucketSummary{Index: i, Parts: 1, Rows: t.rows / buckets, Bytes: t.rows})
		}
	}
	return head
}

// facts asks a real engine.
type facts struct {
	t      *testing.T
	params url.Values
}

// text prints SQL with a word for each stage, and with written text in place of fixed values if asked to.
func text(sql stage.SQL, written bool) (all string) {
	for _, p := range sql {
		switch {
		case p.Table != nil:
			all += database + "." + p.Table.Source.Name
		case p.Gather != nil || p.Exchange != nil:
			all += "stage"
		case written && p.Written != "":
			all += p.Written
		default:
			all += p.Text
		}
	}
	return all
}

func (f facts) Columns(sql stage.SQL) (columns []stage.Column, err error) {
	e, _ := parsetest.Engine()
	rows, err := engine.Consult[engine.Described](f.t.Context(), e, engine.Request{SQL: "DESCRIBE (" + text(sql, true) + ")", Params: f.params})
	for _, row := range rows {
		columns = append(columns, stage.Column{Name: row.Name, Type: row.Type})
	}
	return columns, err
}

func (f facts) Values(sql stage.SQL) ([]string, error) {
	e, _ := parsetest.Engine()
	return engine.Consult[string](f.t.Context(), e, engine.Request{SQL: text(sql, true), Params: f.params})
}

func (f facts) Estimate(sql stage.SQL) ([]string, error) {
	if query := text(sql, true); strings.Contains(query, "EXPLAIN ESTIMATE") && !strings.Contains(query, "`id`") {
		return []string{"10000000"}, nil // No index helps, and the share is larger than it seems.
	}
	values, err := f.Values(sql)
	if err != nil {
		f.t.Errorf("%s: %v", text(sql, true), err)
	}
	return values, err
}

// plan plans a statement, which may end in " ?" and its parameters.
func plan(t *testing.T, statement string, change ...func(*stage.Inputs)) (stage.Plan, error) {
	t.Helper()
	all, err := prepared()
	if err != nil {
		t.Fatal(err)
	}
	sql, rest, _ := strings.Cut(statement, " ?")
	params, _ := url.ParseQuery(rest)
	s, err := resolve.New(sql, "default", params)
	if err != nil {
		t.Fatal(err)
	}
	s.Caller = auth.DefaultUser()
	resolver := &resolve.Resolver{Parser: parsetest.Parser}
	q, err := resolver.Analyze(t.Context(), s, resolver.CatalogAt(catalog()))
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	in := stage.Inputs{Workers: stage.Nodes{0, 1, 2, 3}, Now: time.Unix(1800000000, 5e8), Functions: all, Facts: facts{t, s.Params}}
	in.Split = func(s resolve.Source) *stage.Split {
		if s.Name == "small" {
			return nil
		}
		return &stage.Split{Table: s.Table, Owners: []int{0, 1, 2, 3, 0, 1, 2, 3}}
	}
	for _, c := range change {
		c(&in)
	}
	return stage.Make(in, q)
}

// sketch prints what SQL reads: a table's share by its name, a whole table in capitals, and each stage as what it does to what it reads.
func sketch(sql stage.SQL) string {
	var words []string
	for _, p := range sql {
		switch {
		case p.Table != nil && p.Table.Share:
			words = append(words, p.Table.Source.Name)
		case p.Table != nil:
			words = append(words, strings.ToUpper(p.Table.Source.Name))
		case p.Gather != nil:
			verb := "gather"
			if strings.Contains(p.Gather.Work, "in part") {
				verb = "merge"
			}
			if len(p.Gather.Nodes) < 4 {
				verb += fmt.Sprint(len(p.Gather.Nodes))
			}
			words = append(words, verb+"("+sketch(p.Gather.SQL)+")")
		case p.Exchange != nil && strings.HasSuffix(p.Exchange.Work, "this node"):
			words = append(words, "push("+sketch(p.Exchange.SQL)+")")
		case p.Exchange != nil && p.Exchange.Shard == "":
			words = append(words, "broadcast("+sketch(p.Exchange.SQL)+")")
		case p.Exchange != nil:
			words = append(words, "by "+p.Exchange.Work[strings.LastIndex(p.Exchange.Work, " ")+1:]+"("+sketch(p.Exchange.SQL)+")")
		}
	}
	return strings.Join(words, ", ")
}

// stages returns the text of all that SQL leads to.
func stages(sql stage.SQL) (all string) {
	for _, p := range sql {
		if p.Gather != nil {
			all += stages(p.Gather.SQL) + text(p.Gather.SQL, false) + "\n"
		} else if p.Exchange != nil {
			all += stages(p.Exchange.SQL) + text(p.Exchange.SQL, false) + "\n"
		}
	}
	return strings.Join(strings.Fields(all), " ")
}
