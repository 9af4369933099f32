package insert

import (
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// table defines a MergeTree table with one column. It compares no inserts.
func table(name string) *storev1.Table { return metatest.Table(name, "n UInt64") }

func withSetting(def *storev1.Table, name, value string) *storev1.Table {
	def.Schema.Settings = append(def.Schema.Settings, &storev1.Setting{Name: name, Value: value})
	return def
}

// remembering defines a table that compares each insert with its last hundred.
func remembering(name string) *storev1.Table {
	return withSetting(table(name), schema.PlainWindowSetting, "100")
}

// view defines a materialized view of the default user's. It holds its own parts if to is empty.
func view(name, source, to string) *storev1.Table {
	def := metatest.MaterializedView(name, source, to, "n UInt64")
	def.View.Definer = auth.Default
	return def
}

func where(condition string, def *storev1.Table) *storev1.Table {
	def.View.Query += " WHERE " + condition
	return def
}

// declared defines a table of an engine that stores nothing, and passes its rows on to target unless that is empty.
func declared(name, engine, target string) *storev1.Table {
	def := table(name)
	def.Schema.DeclaredEngine = engine
	if target != "" {
		def.Target = metatest.Ref(target)
	}
	return def
}

// insertInto returns the default user's insert into the first of a catalog's tables.
func insertInto(defs ...*storev1.Table) Input {
	head := metatest.Head(defs...)
	s := &resolve.Statement{Caller: auth.DefaultUser(), Database: "default"}
	return Input{Scope: scope.Scope{Statement: s, Head: head, Source: head, Resolver: &resolve.Resolver{Parser: parsetest.Parser}}, Table: head.ByID(defs[0].Id)}
}

func mustGraph(t *testing.T, in Input) *viewGraph {
	t.Helper()
	g, err := newViewGraph(t.Context(), in)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

// partsIn returns a part for each of the user's partitions.
func partsIn(partitions ...string) (parts []*storev1.Part) {
	for _, id := range partitions {
		parts = append(parts, &storev1.Part{UserPartitionId: id})
	}
	return parts
}

func withoutRand(sql string) bool { return !strings.Contains(sql, "rand(") }

// codeOf returns 0 for no error.
func codeOf(err error) cherr.Code {
	if err == nil {
		return 0
	}
	return cherr.From(err).Code
}
