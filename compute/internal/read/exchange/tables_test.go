package exchange

import (
	"context"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// group is some engines that reach each other.
type group struct {
	engines []*engine.Engine
	ids     []string
}

func startGroup(t *testing.T, engines int) (g group) {
	library, err := enginelib.Find(t.Context(), "", os.Stderr)
	check(t, err)
	for range engines {
		e, err := engine.Start(t.Context(), engine.Config{
			Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("key"), SpillBytes: 64 << 20,
			Route: func(id string) (string, error) { return id, nil },
		})
		check(t, err)
		t.Cleanup(e.Stop)
		g.engines, g.ids = append(g.engines, e), append(g.ids, e.ID())
	}
	return g
}

// run runs exchanges, in whose queries $db stands for their database. Unless they fail, it calls read before it closes the tables.
// It returns once nothing of them is left.
func (g group) run(
	ctx context.Context, t *testing.T, params url.Values, spill bool, read func(database string), list ...*clusterv1.Exchange,
) error {
	spec := &clusterv1.Exchanges{Database: engine.NewExchangeDatabase(), Engines: g.ids, List: list}
	for _, x := range list {
		x.Select, x.CurrentDatabase = []byte(strings.ReplaceAll(string(x.Select), "$db", spec.Database)), engine.EmptyDatabase
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	defer g.awaitNothingLeft(t, spec.Database)
	var open []*Tables
	for _, e := range g.engines {
		tables, err := Open(ctx, e, spec, Place(list, params, 0, spill), "", fail)
		check(t, err)
		defer tables.Close()
		open = append(open, tables)
	}
	for _, number := range Waves(spec) {
		sending, ctx := errgroup.WithContext(ctx)
		for _, tables := range open {
			sending.Go(func() error {
				_, err := tables.Send(ctx, &clusterv1.Wave{Number: number, Params: params.Encode()})
				return err
			})
		}
		if err := sending.Wait(); err != nil {
			return err
		}
	}
	read(spec.Database)
	return nil
}

func (g group) awaitNothingLeft(t *testing.T, database string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	sql := fmt.Sprintf("SELECT toString((SELECT count() FROM system.databases WHERE name = '%s') + count()) FROM system.processes "+
		"WHERE startsWith(initial_query_id, '%[1]s')", database)
	for i, e := range g.engines {
		for g.ask(t, i, sql) != "0" || e.SpilledBytes() > 0 {
			if !watched.Receive(ctx, time.After(20*time.Millisecond)) {
				running := g.ask(t, i, "SELECT toString(groupArray((query, is_cancelled))) FROM system.processes")
				t.Fatalf("engine %d keeps something of the exchanges, with %d bytes on disk. It runs %s", i, e.SpilledBytes(), running)
			}
		}
	}
}

func (g group) ask(t *testing.T, i int, sql string) string {
	t.Helper()
	answer, err := engine.One(engine.Select[string](t.Context(), g.engines[i], sql))
	check(t, err)
	return answer
}

func TestExchanges(t *testing.T) {
	g := startGroup(t, 2)
	for name, test := range map[string]func(*testing.T, group, bool){
		"rows reach their engines": rowsReachTheirEngines, "values arrive exactly": valuesArriveExactly,
		"too many rows overflow": tooManyRowsOverflow, "a cancelled exchange ends": aCancelledExchangeEnds,
	} {
		t.Run(name+" in memory", func(t *testing.T) { test(t, g, false) })
		t.Run(name+" on disk", func(t *testing.T) { test(t, g, true) })
	}
	t.Run("late rows overflow too", func(t *testing.T) { lateRowsOverflow(t, g) })
}

// hostile are settings of a user's that would lose or change an INSERT's rows.
var hostile = url.Values{
	"readonly": {"2"}, "limit": {"1"}, "max_result_rows": {"1"}, "insert_shard_id": {"1"}, "insert_distributed_sync": {"0"},
	"insert_deduplication_token": {"same"}, "deduplicate_insert_select": {"force_enable"}, "output_format_native_write_json_as_string": {"1"},
	"low_cardinality_allow_in_native_format": {"0"}, "compatibility": {"25.8"}, "max_query_size": {"10"},
}

func rowsReachTheirEngines(t *testing.T, g group, spill bool) {
	read := func(database string) {
		for i := range g.engines {
			const sql = "SELECT toString((count(), min(n %% 2), max(n %% 2), (SELECT groupArray(n) FROM %s.sums))) FROM %[1]s.keyed"
			if got, want := g.ask(t, i, fmt.Sprintf(sql, database)), fmt.Sprintf("(300000,%d,%[1]d,[300000])", i); got != want {
				t.Errorf("engine %d has %s, want %s", i, got, want)
			}
			if spilled := g.engines[i].SpilledBytes(); spilled > 0 != spill {
				t.Errorf("engine %d has %d bytes on disk", i, spilled)
			}
		}
	}
	check(t, g.run(t.Context(), t, hostile, spill, read,
		&clusterv1.Exchange{Table: "keyed", Columns: "(n UInt64)", Senders: g.ids, Shard: "n % 2",
			Select: []byte("(SELECT * FROM numbers(100000)) UNION ALL (SELECT * FROM numbers(200000)) -- both")},
		&clusterv1.Exchange{Table: "sums", Columns: "(n UInt64)", Senders: g.ids[:1], Wave: 1, Select: []byte("FROM $db.keyed SELECT count()")}))
}

func valuesArriveExactly(t *testing.T, g group, spill bool) {
	var columns, values, shown []string
	for i, value := range []string{
		"toLowCardinality(if(number = 1, NULL, toString(number)))", "toLowCardinality(toUInt8(number))", "[-0., nan, inf][number % 3 + 1]",
		"toDateTime64(number / 7, 9, 'Asia/Tokyo')", "toDecimal256(number, 40) / 3", "unhex('ff00') || toString(number)",
		"map('b', number, 'a', 1, 'b', 2)", "CAST((number, [NULL, 1]), 'Tuple(a UInt64, b Array(Nullable(UInt8)))')",
		`CAST('{"a": {"b": ' || toString(number) || '}, "c": [1, "x"], "d": "2020-01-01"}', 'JSON(max_dynamic_paths = 1)')`,
		"if(number % 2, CAST(toInt8(number), 'Dynamic'), CAST([toDate(number)], 'Dynamic'))",
		"if(number % 2, CAST(toUInt32(number), 'Variant(UInt32, Int64)'), CAST(toInt64(number), 'Variant(UInt32, Int64)'))",
		"initializeAggregation('sumMapState', [1], [toUInt8(200 + number)])", "initializeAggregation('uniqExactState', toString(number))",
		"initializeAggregation('groupBitmapState', number)", "CAST(number, 'SimpleAggregateFunction(sum, UInt64)')",
		"toFixedString('a', 300)", "CAST(number, 'Time')", "[number]", "[toString(number)]",
	} {
		const lax = " SETTINGS allow_suspicious_low_cardinality_types = 1"
		typeName, name := g.ask(t, 0, "SELECT toTypeName("+value+") FROM numbers(1)"+lax), fmt.Sprintf("`n.c%d`", i)
		columns, values = append(columns, name+" "+typeName), append(values, value+" AS "+name)
		if strings.HasPrefix(typeName, "AggregateFunction") {
			name = "finalizeAggregation(" + name + ")"
		}
		shown = append(shown, "hex(formatRow('RowBinary', "+name+"))")
	}
	query := "SELECT number, " + strings.Join(values, ", ") + " FROM numbers(6)"
	show := "SELECT toString(arraySort(groupArray((number, " + strings.Join(shown, ", ") + ")))) FROM "
	params := url.Values{
		"allow_suspicious_variant_types": {"1"}, "allow_suspicious_fixed_string_types": {"1"}, "enable_time_time64_type": {"1"},
	}
	for name, value := range hostile {
		params[name] = value
	}
	read := func(database string) {
		for i := range g.engines {
			want := g.ask(t, i, fmt.Sprintf("%s(%s) WHERE number %% 2 = %d", show, query, i))
			if got := g.ask(t, i, show+database+".t"); got != want {
				t.Errorf("engine %d has\n%s, want\n%s", i, got, want)
			}
		}
	}
	check(t, g.run(t.Context(), t, params, spill, read, &clusterv1.Exchange{
		Table: "t", Columns: "(number UInt64, " + strings.Join(columns, ", ") + ")", Senders: g.ids[:1], Shard: "number % 2",
		Select: []byte(query),
	}))
}

// endless sends some megabytes a second.
func (g group) endless() *clusterv1.Exchange {
	return &clusterv1.Exchange{Table: "t", Columns: "(n UInt64)", Senders: g.ids, Shard: "n % 2",
		Select: []byte("SELECT rand64() + sleep(0.02) FROM system.numbers")}
}

func tooManyRowsOverflow(t *testing.T, g group, spill bool) {
	params, want := url.Values{"max_memory_usage": {"60M"}, "max_temporary_data_on_disk_size_for_query": {"5M"}}, cherr.MemoryLimitExceeded
	if spill {
		want = cherr.TooManyRowsOrBytes
	}
	err := g.run(t.Context(), t, params, spill, nil, g.endless())
	if !cherr.Has(err, want) || !strings.Contains(err.Error(), "that nodes exchange") {
		t.Errorf("got %v", err)
	}
}

// lateRowsOverflow has the first row arrive long after its receiver has done its own part in the last wave.
func lateRowsOverflow(t *testing.T, g group) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	x := g.endless()
	x.Senders, x.Shard, x.Select = g.ids[:1], "n % 1 + 1", append(x.Select, " WHERE (SELECT sleep(1)) = 0"...)
	err := g.run(ctx, t, url.Values{"max_memory_usage": {"60M"}}, false, nil, x)
	if !cherr.Has(err, cherr.MemoryLimitExceeded) || !strings.Contains(err.Error(), "that nodes exchange") {
		t.Errorf("got %v", err)
	}
}

func aCancelledExchangeEnds(t *testing.T, g group, spill bool) {
	ctx, cancel := context.WithCancel(t.Context())
	var watcher errgroup.Group
	watcher.Go(func() error {
		defer cancel()
		for {
			const sql = "SELECT written_rows FROM system.processes WHERE is_initial_query AND query_kind = 'Insert'"
			rows, err := engine.Select[uint64](ctx, g.engines[1], sql)
			if err != nil || slices.ContainsFunc(rows, func(n uint64) bool { return n > 0 }) {
				return err
			}
			time.Sleep(20 * time.Millisecond)
		}
	})
	if err := g.run(ctx, t, url.Values{}, spill, nil, g.endless()); !cherr.Has(cherr.From(err), cherr.QueryWasCancelled) {
		t.Errorf("got %v", err)
	}
	check(t, watcher.Wait())
}
