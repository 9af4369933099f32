package sql

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// packetDelay is the least time that a packet takes from one host to another.
const packetDelay = time.Millisecond

// hostedRun is a cluster of 3 nodes on a network. Each of its tests leaves it so.
type hostedRun struct {
	*HostedCluster
	network *Network
}

// TestMainPathsAcrossANetwork is `make test-network`.
func TestMainPathsAcrossANetwork(t *testing.T) {
	if os.Getenv("TIDEHOUSE_NETWORK") != "1" {
		t.Skip("`make test-network` runs this")
	}
	network := NewNetwork(t, packetDelay)
	c := hostedRun{StartHostedCluster(t, network), network}
	for _, id := range []string{"node-1", "node-2", "node-3"} {
		c.StartNode(id, SplitAll...)
	}
	NodesOf(t, c.Admin, 3)
	if !t.Run("separation", c.wantSeparation) || !t.Run("delay", c.wantDelay) {
		return
	}
	t.Run("scripts", c.runScripts)
	t.Run("generated", c.runGenerated)
	t.Run("exchange", c.exchange)
	t.Run("changes", c.change)
	t.Run("kafka", c.consume)
	t.Run("scaling", c.scale)
	t.Run("kill", c.killNode)
}

// wantSeparation checks that no two processes share a namespace, but for a node and its engine, and that loopback leads to no other.
func (c hostedRun) wantSeparation(t *testing.T) {
	namespaceOf := func(pid any) string {
		name, err := os.Readlink(fmt.Sprintf("/proc/%v/ns/net", pid))
		Check(t, err)
		return name
	}
	users, plain := map[string]string{namespaceOf("thread-self"): "the test"}, Reference(t)
	Check(t, connect(plain.Addr))
	for name, p := range c.Processes {
		namespace := namespaceOf(p.PID())
		if other, taken := users[namespace]; taken {
			t.Errorf("%s shares its namespace with %s", name, other)
		}
		users[namespace] = name
		if strings.HasPrefix(name, "node-") {
			Equal(t, "the namespace of the engine of "+name, namespaceOf(EnginePID(t, p.PID())), namespace)
		}
		if err := p.Host.Do(func() error { return connect(plain.Addr) }); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("%s, connecting to a loopback port of the test's: %v", name, err)
		}
	}
}

func connect(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, StatementTimeout)
	if err != nil {
		return err
	}
	return conn.Close()
}

// wantDelay checks that no host can connect to another in less than the time of two packets. Load can only make that longer.
func (c hostedRun) wantDelay(t *testing.T) {
	hosts := []*Host{c.network.Client}
	for _, p := range c.Processes {
		hosts = append(hosts, p.Host)
	}
	var trips []time.Duration
	for _, from := range hosts {
		for _, to := range c.Processes {
			for i := 0; i < 5 && to.Host != from; i++ {
				Check(t, from.Do(func() error {
					started := time.Now()
					err := connect(to.Addr)
					trips = append(trips, time.Since(started))
					return err
				}))
			}
		}
	}
	slices.Sort(trips)
	t.Logf("of %d round trips, the shortest took %v and the median %v", len(trips), trips[0], trips[len(trips)/2])
	if trips[0] < 2*packetDelay {
		t.Errorf("want at least %v", 2*packetDelay)
	}
}

func (c hostedRun) runScripts(t *testing.T) {
	nodes, plain := NodesOf(t, c.Admin, 3), Reference(t)
	forEachScript(t, func(t *testing.T, path string) {
		database := NewDatabase(t, nodes[0].Endpoint, plain)
		for i, s := range readScript(t, path, database) {
			if want, ok := s.expect(t, plain.In(database)); ok {
				s.compare(t, want, nodes[i%len(nodes)].In(database), len(nodes))
			}
		}
	})
}

func (c hostedRun) runGenerated(t *testing.T) {
	const queries, workers = 1000, 4
	s := Seed(t)
	r := comparisonOn(t, Reference(t), NodesOf(t, c.Admin, 3))
	r.load(s, usualBuckets, allTables...)
	r.generate(s, queries, workers, queryMaker.weightedShape)
	r.finish(0.75, 0.35)
}

// exchange checks that rows go from every node to every other, and not only to the one that has the query.
func (c hostedRun) exchange(t *testing.T) {
	const parts, rowsEach, noiseBytes = 6, 30_000, 8 // Only that much of a row's noise does not repeat.
	nodes := NodesOf(t, c.Admin, 3)
	e := InNewDatabase(t, nodes[0].Endpoint)
	FillNoise(t, e, "t", parts, rowsEach)
	carried := func() map[[2]string]int {
		bytes := map[[2]string]int{}
		for _, from := range nodes {
			for _, to := range nodes {
				if from.ID != to.ID {
					bytes[[2]string{from.ID, to.ID}] = c.network.Carried(c.Processes[from.ID].Host, c.Processes[to.ID].Host)
				}
			}
		}
		return bytes
	}
	before := carried()
	reply := Succeed(t, e, testcluster.Request{
		SQL: "SELECT count(), max(c) FROM (SELECT count() AS c FROM t GROUP BY noise)", Params: url.Values{spreadBy: {"exchange"}},
	})
	Equal(t, "the answer", reply.Body, fmt.Sprintf("%d\t1\n", parts*rowsEach))
	for way, bytes := range carried() {
		// A node has at least one part, and sends about a third of it to each.
		if sent := bytes - before[way]; sent < rowsEach*noiseBytes/4 {
			t.Errorf("only %d bytes went from %s to %s", sent, way[0], way[1])
		}
	}
}

// change runs each kind of statement that writes parts, each on the next node and on one server.
func (c hostedRun) change(t *testing.T) {
	s := Seed(t)
	r := comparisonOn(t, Reference(t), NodesOf(t, c.Admin, 3))
	r.load(s, usualBuckets, generatedTables)
	for i, step := range []struct{ table, sql string }{
		{"facts", "INSERT INTO facts VALUES (1000, 1, 'a', 1000, [], NULL, 1)"},
		{"facts", "INSERT INTO facts SELECT * REPLACE (id + 2000 AS id) FROM keyed"},
		{"sums", "CREATE TABLE sums ENGINE = ReplacingMergeTree ORDER BY id " +
			"AS SELECT id, sum(a.v) AS v FROM facts AS a JOIN hot USING id GROUP BY id"},
		{"copy", "CREATE MATERIALIZED VIEW copy ENGINE = MergeTree ORDER BY id POPULATE AS SELECT id, v FROM keyed"},
		{"copy", "INSERT INTO keyed SELECT * FROM facts"},
		{"keyed", "ALTER TABLE keyed UPDATE v = v + id WHERE k > 2 SETTINGS mutations_sync = 2"},
		{"facts", "DELETE FROM facts WHERE k IN (SELECT k FROM small)"},
		{"by_id", "ALTER TABLE by_id MODIFY COLUMN v String"},
		{"replacing", "OPTIMIZE TABLE replacing FINAL"},
	} {
		Run(t, r.plain, step.sql)
		Run(t, r.nodes[i%len(r.nodes)].In(r.database), step.sql)
		for range r.nodes {
			r.compare(step.sql, testcluster.Request{SQL: "SELECT * FROM " + step.table})
		}
	}
	r.finish(1, 0.8)
}

func (c hostedRun) consume(t *testing.T) {
	e, host := InNewDatabase(t, NodesOf(t, c.Admin, 3)[0].Endpoint), c.network.AddHost("kafka")
	topic := NewTopic(t, e.Database, 3, "", kfake.ListenFn(func(network, _ string) (l net.Listener, err error) {
		err = host.Do(func() (err error) {
			l, err = net.Listen(network, host.Addr(9092))
			return err
		})
		return l, err
	}))
	topic.Pipeline(e, "n UInt8", "CSV", "", "n")
	for partition := range int32(3) {
		topic.Produce(partition, fmt.Sprint(partition), fmt.Sprint(partition+3))
	}
	Eventually(t, Answers(e, AllNumbers, "[0,1,2,3,4,5]"))
	Eventually(t, Answers(e, "SELECT uniqExact(node) FROM system.kafka_tables WHERE state = 'consuming'", "3"))
	Run(t, e, "DROP TABLE q")
}

// underLoad changes the cluster while clients of its first node read and insert. None may see an error, and no row may be lost.
// Each change returns the number of nodes that it leads to.
func (c hostedRun) underLoad(t *testing.T, changes ...func() int) {
	e := InNewDatabase(t, NodesOf(t, c.Admin, 3)[0].Endpoint)
	books := FillLedger(t, e)
	Run(t, e, "CREATE TABLE ticks (n UInt8) ENGINE = MergeTree ORDER BY n")
	reader := Repeat(t, books.Verifier(e))
	writer := Repeat(t, func(ctx context.Context) error {
		_, err := e.Query(ctx, "INSERT INTO ticks VALUES (1)")
		return err
	})
	for _, change := range changes {
		reader.Advance(1)
		nodes := NodesOf(t, c.Admin, change())
		WantBalanced(t, nodes)
		for i := range nodes {
			nodes[i].Database = e.Database
		}
		books.WantOn(t, nodes)
		writer.Advance(1)
	}
	reader.Stop()
	writer.Stop()
	Equal(t, "the rows that were inserted meanwhile", QueryInt(t, e, "SELECT sum(n) FROM ticks"), writer.Rounds.Load())
}

func (c hostedRun) scale(t *testing.T) {
	c.underLoad(t, func() int {
		c.StartNode("node-4", SplitAll...)
		return 4
	}, func() int {
		Check(t, c.Processes["node-4"].Stop(t.Context()))
		return 3
	})
}

func (c hostedRun) killNode(t *testing.T) {
	c.underLoad(t, func() int {
		c.Processes["node-2"].Kill()
		return 2
	}, func() int {
		c.StartNode("node-2", SplitAll...)
		return 3
	})
}
