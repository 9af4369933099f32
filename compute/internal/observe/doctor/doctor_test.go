package doctor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/bucketmap"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const mib = 1 << 20

var now = time.Unix(1_800_000_000, 0)

// want checks findings, each written as its cause and value, and that their text has some words.
func want(t *testing.T, name string, found []Finding, summary string, words ...string) {
	t.Helper()
	var got []string
	for _, f := range found {
		got = append(got, fmt.Sprintf("%s %.3g", f.Cause, f.Value))
	}
	if strings.Join(got, ", ") != summary {
		t.Errorf("%s: got %+v, want %q", name, found, summary)
	}
	for _, word := range words {
		if !strings.Contains(fmt.Sprint(found), word) {
			t.Errorf("%s: %+v lacks %q", name, found, word)
		}
	}
}

func group(nodes int) Group {
	g := Group{Name: "g"}
	for i := range nodes {
		g.Nodes = append(g.Nodes, fmt.Sprint("n", i))
	}
	return g
}

// sized returns runs of buckets, each given as a count and a size in MiB.
func sized(runs ...uint64) (buckets []uint64) {
	for i := 0; i < len(runs); i += 2 {
		buckets = append(buckets, slices.Repeat([]uint64{runs[i+1] * mib}, int(runs[i]))...)
	}
	return buckets
}

func TestSkewIsFoundWithItsCause(t *testing.T) {
	for name, c := range map[string]struct {
		key     string
		buckets []uint64
		nodes   int
		want    string
		words   []string
	}{
		"even":                {"k", sized(32, 100), 3, "", nil},
		"just 25% off":        {"k", sized(4, 125, 4, 75), 2, "", nil},
		"26% off":             {"k", sized(4, 126, 4, 74), 2, "uneven_buckets 0.26", []string{"n0 holds 504 MiB", "buckets = 16"}},
		"small":               {"k", sized(1, 60, 7, 0), 2, "", nil},
		"one node":            {"k", sized(1, 900, 7, 1), 1, "", nil},
		"few buckets":         {"k", sized(4, 100), 3, "too_few_buckets 0.5", []string{"buckets = 16"}},
		"a node without any":  {"k", sized(8, 100), 9, "too_few_buckets 1", []string{"n8 holds 0 B", "buckets = 64"}},
		"a hot key":           {"k", sized(1, 700, 7, 100), 2, "dominant_key 0.429", []string{"50%", "bucket_by"}},
		"hot and few":         {"k", sized(1, 900, 1, 100), 2, "dominant_key 0.8", nil},
		"dealt, filling":      {"", sized(3, 64, 29, 0), 2, "", nil},
		"dealt, a large part": {"", sized(1, 4000, 31, 0), 2, "large_parts 1", nil},
		"dealt, few buckets":  {"", sized(3, 64), 2, "too_few_buckets 0.333", nil},
	} {
		g, owners := group(c.nodes), make([]string, len(c.buckets))
		for i := range owners {
			owners[i] = g.Nodes[i*c.nodes/len(owners)]
		}
		g.Owners = map[int][]string{len(owners): owners}
		want(t, name, skew(Table{Database: "d", Name: "t", BucketKey: c.key, BucketBytes: c.buckets}, g, 64*mib), c.want, c.words...)
	}
}

func TestFourEqualBucketsANodeAreNeverSkewed(t *testing.T) {
	for nodes := 2; nodes <= 20; nodes++ {
		for buckets := 4 * nodes; buckets < 5*nodes; buckets++ {
			g := group(nodes)
			g.Owners = map[int][]string{buckets: bucketmap.Balance(nil, buckets, g.Nodes)}
			want(t, fmt.Sprint(buckets, " on ", nodes), skew(Table{BucketKey: "k", BucketBytes: sized(uint64(buckets), 100)}, g, 0), "")
		}
	}
}

func TestMergesLagFromAHundredPartsOrTheTablesOwnLimit(t *testing.T) {
	want(t, "99", merges(Table{Crowding: 99, DelayAt: 1000}), "")
	want(t, "no limit", merges(Table{Crowding: 5}), "")
	want(t, "100", merges(Table{Crowding: 100, DelayAt: 1000}), "behind 100", "--merge-threads")
	want(t, "stopped", merges(Table{Database: "d", Name: "a`b", Crowding: 10, DelayAt: 10, MergesStopped: true}), "stopped 10", "START MERGES `d`.`a\\`b`")
}

func TestConsumersLagByMoreThanAMinutesWork(t *testing.T) {
	behind := []*clusterv1.Consumption{{Topic: "t", Next: 100, End: 30_100}, {Topic: "t", Partition: 1, End: 20_000}}
	wrote := func(messages uint64, ago time.Duration) []*clusterv1.Consumption {
		at := now.Add(-ago).UnixMicro()
		return []*clusterv1.Consumption{{Event: "WRITE", Messages: messages, UnixMicros: at}, {Event: "POLL", Messages: messages, UnixMicros: at}}
	}
	want(t, "fast", consumers(Table{Partitions: behind, Events: wrote(60_000, time.Second)}, now), "")
	want(t, "slow", consumers(Table{Partitions: behind, Events: wrote(40_000, time.Second)}, now), "behind 5e+04", "2 partitions")
	want(t, "fast once", consumers(Table{Partitions: behind, Events: wrote(60_000, time.Hour)}, now), "behind 5e+04")
	want(t, "a few", consumers(Table{Partitions: []*clusterv1.Consumption{{Topic: "t", End: 500}}}, now), "")
	want(t, "paused", consumers(Table{Partitions: []*clusterv1.Consumption{{Topic: "t", End: 1e6, Error: "bad"}}}, now), "failing 1", "0 of t: bad", "messages behind")
	want(t, "stopped", consumers(Table{Partitions: behind, ConsumersStopped: true}, now), "stopped 5e+04", "SYSTEM START CONSUME")
	want(t, "cut off", consumers(Table{Partitions: []*clusterv1.Consumption{{Error: "no broker"}}}, now), "failing 1", "no broker")
}

// steady is a group whose nodes have all done the same in each 10 s of a span.
func steady(nodes int, span time.Duration, counts *clusterv1.Counts, levels *clusterv1.Levels) Group {
	g := group(nodes)
	for _, node := range g.Nodes {
		for ago := span - 10*time.Second; ago >= 0; ago -= 10 * time.Second {
			g.Samples = append(g.Samples, &clusterv1.Sample{Node: node, UnixMillis: now.Add(-ago).UnixMilli(), Millis: 10_000, Counts: counts, Levels: levels})
		}
	}
	return g
}

func TestACacheIsTooSmallOnlyIfItKeepsMissing(t *testing.T) {
	reads := func(hit, missed uint64) []Finding {
		return cache(steady(2, 100*time.Second, &clusterv1.Counts{CacheHitBytes: hit, CacheMissBytes: missed}, &clusterv1.Levels{CacheLimitBytes: 1000}))
	}
	want(t, "cold start", reads(0, 100), "")
	want(t, "mostly hits", reads(9000, 1000), "")
	want(t, "thrashing", reads(100, 300), "too_small 0.75", "2 of 2 nodes")
}

func TestLoadCallsForANumberOfNodes(t *testing.T) {
	for name, c := range map[string]struct {
		span                   time.Duration
		cores                  float64 // of each node's 8
		running, queued, turns uint64
		cacheShort             bool
		want                   string
	}{
		"saturated":              {span: time.Minute, cores: 8, want: "cpu 6"},
		"a burst":                {span: 10 * time.Second, cores: 8, want: "enough 4"},
		"right":                  {span: Window, cores: 5, want: "enough 4"},
		"half idle":              {span: Window, cores: 2.5, want: "idle 2"},
		"idle":                   {span: Window, want: "idle 1"},
		"idle, but new":          {span: 5 * time.Minute, want: "enough 4"},
		"idle, waiting for S3":   {span: Window, cacheShort: true, want: "enough 4"},
		"idle, refusing":         {span: Window, turns: 1, want: "enough 4"},
		"a queue":                {span: Window, cores: 1, running: 10, queued: 4, want: "queue 6"},
		"a queue without an end": {span: Window, cores: 1, running: 10, queued: 1000, want: "queue 8"},
	} {
		g := steady(4, c.span, &clusterv1.Counts{CpuMicroseconds: uint64(c.cores * 10e6), RefusedStatements: c.turns},
			&clusterv1.Levels{Cores: 8, RunningStatements: c.running, QueuedStatements: c.queued})
		found := nodes(g, now, c.cacheShort)
		if want(t, name, found, c.want); (found[0].Severity == Warning) != (found[0].Value > 4) {
			t.Errorf("%s: only too few nodes are a warning, got %+v", name, found)
		}
	}
	want(t, "unseen", nodes(group(4), now, false), "")
}

func TestExpensiveQueriesAreGroupedByShapeAndRanked(t *testing.T) {
	facts := Facts{Now: now, Tables: []Table{{Database: "d", Name: "t", SortingKey: "k", PartitionKey: "day", BucketBytes: sized(1, 1)}}}
	ran := func(text string, took, ago time.Duration, scan *clusterv1.Scan, code int32) {
		facts.Queries = append(facts.Queries, &clusterv1.Query{
			Text: text, Ended: true, StartedUnixMicros: now.Add(-ago).UnixMicro(), ElapsedMicros: took.Microseconds(), Slow: took >= time.Second,
			Tables: []string{"d.t"}, LargestTableRows: 100, Scan: scan, ErrorCode: code,
		})
	}
	full, keyed := &clusterv1.Scan{ReadRows: 100, Parts: 2, TotalParts: 2}, &clusterv1.Scan{ReadRows: 10, Parts: 2, TotalParts: 2, KeySearches: 2}
	for i := range 200 {
		ran(fmt.Sprintf("SELECT v FROM t WHERE v IN ('x'%s)", strings.Repeat(", 1", i)), time.Second/2, time.Minute, full, 0)
		ran(fmt.Sprint("SELECT v FROM t WHERE k = ", i), time.Second/2, time.Minute, keyed, 0)
	}
	ran("SELECT heavy(v) FROM t WHERE k > 1", 3*time.Second, time.Minute, keyed, 0)
	ran("SELECT huge(v) FROM t", time.Second/10, time.Minute, full, 241)
	ran("SELECT old(v) FROM t", time.Minute, time.Hour, full, 0)
	ran("INSERT INTO t SELECT * FROM t", time.Minute, time.Minute, full, 0)
	want(t, "shapes", Examine(facts), "full_scan 100, slow 3, memory 0.1", "200 runs", "Filter d.t on k or day")
}
