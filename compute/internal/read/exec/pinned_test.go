package exec

import (
	"context"
	"errors"
	"net"
	"net/url"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exchange"
	"github.com/tidehouse/tidehouse/compute/internal/read/functions"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair is a node that has queries, and one peer.
type pair struct {
	clusterv1.UnimplementedPeerServiceServer
	cfg    Config
	peer   *storev1.Member
	pins   *PinServer
	server *grpc.Server
}

func (p *pair) Pin(stream PinStream) error { return p.pins.Serve(stream) }

func startPair(t *testing.T) *pair {
	library, err := enginelib.Find(t.Context(), "", os.Stderr)
	must(t, err)
	start := func() *engine.Engine {
		direct := func(id string) (string, error) { return id, nil }
		e, err := engine.Start(t.Context(), engine.Config{Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("k"), Route: direct})
		must(t, err)
		t.Cleanup(e.Stop)
		return e
	}
	p := &pair{cfg: Config{Engine: start(), Peers: peers.NewPool(secret.Set{}, nil)}, server: rpc.NewServer(secret.Set{})}
	t.Cleanup(p.cfg.Peers.Close)
	p.cfg.Functions, err = functions.Load(t.Context(), p.cfg.Engine)
	must(t, err)
	must(t, p.cfg.Functions.Sync(t.Context(), &meta.Records{}))
	p.pins = NewPinServer(t.Context(), start(), nil, nil, nil)
	t.Cleanup(p.pins.Close)
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	clusterv1.RegisterPeerServiceServer(p.server, p)
	go func() { _ = p.server.Serve(ln) }()
	t.Cleanup(p.server.Stop)
	p.peer = &storev1.Member{Id: "b", Peer: ln.Addr().String(), Engine: p.pins.engine.ID()}
	return p
}

// exchange has the peer send the rows of a query by their parity, under some settings. It returns how many this node got, and what the
// query's last step is told of the reading, once neither engine has anything left.
func (p *pair) exchange(ctx context.Context, t *testing.T, query, settings string) (rows, read uint64, err error) {
	statement, err := resolve.New("SELECT 1 "+settings, "default", url.Values{})
	must(t, err)
	spec := &clusterv1.Exchanges{Database: engine.NewExchangeDatabase(), Engines: []string{p.cfg.Engine.ID(), p.peer.Engine}}
	spec.List = []*clusterv1.Exchange{{
		Table: "t", Columns: "(n UInt64)", Select: []byte(query), CurrentDatabase: engine.EmptyDatabase, Senders: spec.Engines[1:], Shard: "n % 2",
	}}
	x := &execution{Config: &p.cfg, storage: exchange.Place(spec.List, statement.StepParams(), 0, false), plan: plan.Plan{
		Root: plan.Binding{Query: &resolve.Query{Statement: statement}}, Peers: []*storev1.Member{p.peer}, Exchanges: spec,
	}}
	err = x.runPinned(ctx, newBound(x.plan), x.afterExchanges(func(ctx context.Context, b *Bound) (err error) {
		read = b.allowance.Read().ReadRows
		rows, err = engine.One(engine.Select[uint64](ctx, p.cfg.Engine, "SELECT count() FROM "+spec.Database+".t"))
		return err
	}))
	for _, e := range []*engine.Engine{p.cfg.Engine, p.pins.engine} {
		awaitCount(t, e, "SELECT name FROM system.databases WHERE name = '"+spec.Database+"' UNION ALL "+runningInserts, 0)
	}
	return rows, read, err
}

const runningInserts = "SELECT query FROM system.processes WHERE query_kind = 'Insert'"

// awaitCount waits until a query gives so many rows.
func awaitCount(t *testing.T, e *engine.Engine, sql string, want int) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for {
		rows, err := engine.Select[string](ctx, e, sql)
		if err == nil && len(rows) == want {
			return
		}
		if !watched.Receive(ctx, time.After(20*time.Millisecond)) {
			t.Errorf("%s gives %q and %v, want %d rows", sql, rows, err, want)
			return
		}
	}
}

func TestExchangesEndWithTheirPins(t *testing.T) {
	p := startPair(t)
	rows, read, err := p.exchange(t.Context(), t, "SELECT * FROM numbers(1000)", "")
	if rows != 500 || read != 1000 || err != nil {
		t.Errorf("got %d rows of %d, and %v", rows, read, err)
	}
	const slow = "SELECT number + sleep(0.05) FROM system.numbers SETTINGS max_block_size = 10"
	for _, c := range []struct {
		query, settings string
		want            cherr.Code
	}{
		{"SELECT intDiv(1, number) FROM numbers(1)", "", 153},
		{"SELECT * FROM numbers(1000)", "SETTINGS max_rows_to_read = 999", cherr.TooManyRows},
		{slow, "SETTINGS max_execution_time = 0.3", cherr.TimeoutExceeded},
		{"SELECT number * 2 + 1 + sleep(0.02) FROM system.numbers", "SETTINGS max_memory_usage = '40M'", cherr.MemoryLimitExceeded},
	} {
		if _, _, err := p.exchange(t.Context(), t, c.query, c.settings); !cherr.Has(err, c.want) {
			t.Errorf("%s %s: got %v, want code %d", c.query, c.settings, err, c.want)
		}
	}

	interrupted := func(ctx context.Context, interrupt func()) error {
		done := make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			awaitCount(t, p.cfg.Engine, runningInserts, 1)
			interrupt()
		}()
		_, _, err := p.exchange(ctx, t, slow, "")
		return err
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := interrupted(ctx, cancel); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled query ended with %v", err)
	}
	err = interrupted(t.Context(), p.server.Stop)
	if next, _ := NextAttempt(scope.Attempt{}, &attemptError{err: err, inExchange: true}); !slices.Equal(next.Avoid, []string{"b"}) {
		t.Errorf("a query that lost its peer ended with %v", err)
	}
}
