package lifecycle

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Each kind's statements follow from the seed alone, so -run with one kind's name repeats them. A short run takes a third of the kinds.
func TestRandomLifeOfEveryKindGivesOneServersAnswers(t *testing.T) {
	t.Parallel()
	s, steps, oneIn := Seed(t), 8, uint64(3)
	if os.Getenv("TIDEHOUSE_LONG") == "1" {
		steps, oneIn = 200, 1
	}
	config := filepath.Join(t.TempDir(), "engine.xml")
	Check(t, os.WriteFile(config, []byte("<clickhouse>"+graphiteRollup+"</clickhouse>"), 0o600))
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: slices.Concat(SplitAll, []string{"--retention", "5s", "--engine-config", config}), Env: CheckpointsOften})
	plain, err := Lab.Plain(t.Context(), graphiteRollup)
	Check(t, err)
	t.Cleanup(func() { plain.Stop() })

	// The kinds live side by side, which gives merges and collection time to come between their steps.
	var scaling sync.RWMutex
	var wg sync.WaitGroup
	for i, kind := range tableKinds {
		if (s+uint64(i))%oneIn != 0 {
			continue
		}
		wg.Go(func() {
			t.Run(kind.name, func(t *testing.T) {
				l := &life{t: t, tableKind: kind, rand: rand.New(rand.NewPCG(s, uint64(i))), cluster: c, scaling: &scaling}
				l.live(plain.Endpoint, s, steps)
			})
		})
	}
	wg.Wait()
}

// life is two tables of one kind and structure, a and b, on a cluster and on one server.
type life struct {
	tableKind
	t            *testing.T
	rand         *rand.Rand
	cluster      *testcluster.Cluster
	ours, theirs testcluster.Endpoint
	// scaling is held for reading by each statement, so that none is sent to a node that is leaving.
	scaling *sync.RWMutex
	script  []string

	textPartitions       bool
	counter              int
	extras               []string // the columns that have been added
	indexed, projected   bool
	remembered, snapshot *pastAnswer
}

// pastAnswer is what table a held at some version.
type pastAnswer struct{ asOf, want string }

func (l *life) live(plain testcluster.Endpoint, seed uint64, steps int) {
	l.t.Cleanup(func() {
		if l.t.Failed() {
			l.t.Logf("TIDEHOUSE_SEED=%d ran:\n%s;", seed, strings.Join(l.script, ";\n"))
		}
	})
	l.ours, l.theirs = l.cluster.In(l.name), plain.In(l.name)
	l.scaling.RLock()
	for _, e := range []testcluster.Endpoint{l.cluster.Endpoint, plain} {
		if _, err := e.Query(l.t.Context(), "CREATE DATABASE "+l.name); err != nil {
			l.t.Error(err)
		}
	}
	l.scaling.RUnlock()
	l.create()
	actions := l.actions()
	for range steps {
		pick(l, actions...)()
		l.compare()
	}
	l.readThePast()
}

func pick[T any](l *life, choices ...T) T { return choices[l.rand.IntN(len(choices))] }

func (l *life) next() int {
	l.counter++
	return l.counter
}

func (l *life) create() {
	l.textPartitions = pick(l, true, false)
	partition, own := "UInt8", l.own
	if l.textPartitions {
		partition = "String"
	}
	if !l.oneBucket {
		own += fmt.Sprint(", buckets = ", pick(l, 2, 3, 5))
	}
	wide := pick(l, 0, 1<<20)
	for _, table := range []string{"a", "b"} {
		sql := fmt.Sprintf("CREATE TABLE %s (p %s, k UInt32, d DateTime('UTC'), %s) ENGINE = %s PARTITION BY p ORDER BY %s "+
			"SETTINGS index_granularity = 16, min_bytes_for_wide_part = %d, deduplicate_merge_projection_mode = 'rebuild'",
			table, partition, l.columns, l.engine, cmp.Or(l.orderBy, "k"), wide)
		l.each(sql+l.settings+own, sql+l.settings)
		l.insert(table)
	}
}

// send runs a statement on the cluster, whatever comes of it.
func (l *life) send(sql string) testcluster.Reply {
	l.t.Helper()
	l.scaling.RLock()
	defer l.scaling.RUnlock()
	return Do(l.t, l.ours, testcluster.Request{SQL: sql})
}

func (l *life) ask(sql string) testcluster.Reply {
	l.t.Helper()
	reply := l.send(sql)
	if err := reply.Err(); err != nil {
		l.t.Fatalf("%s: %v", sql, err)
	}
	return reply
}

// each runs a statement on the cluster and its equivalent, if any, on the server.
func (l *life) each(ours, theirs string) {
	l.t.Helper()
	l.script = append(l.script, ours)
	if theirs != "" {
		if err := Do(l.t, l.theirs, testcluster.Request{SQL: theirs, Params: url.Values{"mutations_sync": {"2"}}}).Err(); err != nil {
			l.t.Fatalf("the step is wrong: the reference refuses %s: %v", theirs, err)
		}
	}
	l.ask(ours)
}

func (l *life) both(format string, args ...any) {
	l.t.Helper()
	sql := fmt.Sprintf(format, args...)
	l.each(sql, sql)
}

func (l *life) oursOnly(format string, args ...any) {
	l.t.Helper()
	l.each(fmt.Sprintf(format, args...), "")
}

// rows selects a table's rows as they would be once fully merged.
func (l *life) rows(table string) string {
	switch {
	case l.answer != "":
		return fmt.Sprintf(l.answer, table)
	case l.unmerged:
		return "SELECT * FROM " + table
	}
	return "SELECT * FROM " + table + " FINAL"
}

// agree returns the cluster's reply to a query, which must have the server's rows.
func (l *life) agree(sql string) testcluster.Reply {
	l.t.Helper()
	reply := l.ask(sql)
	l.same(sql, reply.Body, Succeed(l.t, l.theirs, testcluster.Request{SQL: sql}).Body)
	return reply
}

func (l *life) same(what, got, want string) {
	l.t.Helper()
	if SortedLines(got) == SortedLines(want) {
		return
	}
	ours, theirs := CountEach(slices.Collect(strings.Lines(got))), CountEach(slices.Collect(strings.Lines(want)))
	var differences []string
	for line := range strings.Lines(got + want) {
		if ours[line] != theirs[line] {
			differences = append(differences, fmt.Sprintf("%s (%d times, want %d)", strings.TrimSpace(line), ours[line], theirs[line]))
		}
	}
	slices.Sort(differences)
	l.t.Fatalf("%s differs in these rows:\n%.1500s", what, strings.Join(slices.Compact(differences), "\n"))
}

func (l *life) compare() {
	l.t.Helper()
	reply := l.agree(l.rows("a"))
	if pick(l, true, false, false) || l.remembered == nil {
		l.remembered = &pastAnswer{fmt.Sprint(reply.Version()), reply.Body}
	}
	l.agree(l.rows("b"))
	if l.indexed {
		l.agree(fmt.Sprintf("SELECT * FROM (%s) WHERE k %% 5 = 1 AND k %% 7 < 4", l.rows("a")))
	}
	if l.projected && l.unmerged {
		l.agree("SELECT p, count(), sum(k) FROM a GROUP BY p")
	}
}
