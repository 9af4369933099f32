// Package exchange moves a query's rows between engines, into tables that last for one run of the query.
//
// Each node that takes part opens the tables. Once all have, they send the rows wave by wave, each engine by an INSERT through the engine's
// own Remote. The tables are in a database whose name no user can guess, and go when they are closed or with their engine.
package exchange

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Tables is one engine's part in the exchanges of one run of a query.
type Tables struct {
	engine  *engine.Engine
	spec    *clusterv1.Exchanges
	storage *clusterv1.ExchangeStorage
	// size is how large the rows were when they were last measured, which the engine knows of until forget is called.
	size   engine.Exchanged
	forget func()

	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
	// sent says that this engine is done with the last wave.
	sent atomic.Bool
}

// Open creates the empty tables in an engine. queryID is that of the client's statement, if that was sent to this node. Open calls
// overflow if the rows later take more room than they may. The caller closes the tables, unless there is an error.
func Open(
	ctx context.Context, e *engine.Engine, spec *clusterv1.Exchanges, storage *clusterv1.ExchangeStorage, queryID string, overflow func(error),
) (*Tables, error) {
	t := &Tables{engine: e, spec: spec, storage: storage, size: engine.Exchanged{QueryID: queryID}}
	if len(storage.OnDisk) > 0 { // Memory is short, perhaps because of the query's last run.
		e.AwaitExchangeDrops(ctx)
	}
	if err := t.create(context.WithoutCancel(ctx)); err != nil { // A request that is cut short may yet create something, after the drop.
		e.DropExchanges(spec.Database, false)
		return nil, err
	}
	for _, x := range spec.List {
		t.size.Inserts = append(t.size.Inserts, insertID(spec.Database, x))
	}
	t.forget = e.Track(&t.size)
	ctx, t.stopWatching = context.WithCancel(ctx)
	t.watcher.Go(func() { t.watch(ctx, overflow) })
	return t, nil
}

func (t *Tables) create(ctx context.Context) error {
	e, database := t.engine, t.spec.Database
	statements := []string{"CREATE DATABASE " + database + " ENGINE = Memory"}
	for _, x := range t.spec.List {
		statements = append(statements, createTable(database, x, t.storage))
		if !slices.Contains(x.Senders, e.ID()) {
			continue
		}
		remote, err := e.Scatter(t.spec.Engines, database, x.Table, x.Shard)
		if err != nil {
			return err
		}
		statements = append(statements, "CREATE TABLE "+outlet(database, x)+" "+x.Columns+" ENGINE = "+remote)
	}
	return e.Exec(ctx, statements...)
}

// Close drops the tables in the background, and stops whatever still fills them.
func (t *Tables) Close() {
	t.stopWatching()
	t.watcher.Wait()
	t.forget()
	t.engine.DropExchanges(t.spec.Database, t.sent.Load() && len(t.storage.OnDisk) == 0)
}

// Waves returns the numbers of the waves, in the order in which they are run.
func Waves(spec *clusterv1.Exchanges) (waves []uint32) {
	for _, x := range spec.List {
		waves = append(waves, x.Wave)
	}
	slices.Sort(waves)
	return slices.Compact(waves)
}

// Send runs this engine's INSERTs of a wave, and returns once their rows have arrived. Every engine's tables must be open, and all must
// have sent the earlier waves.
func (t *Tables) Send(ctx context.Context, wave *clusterv1.Wave) (*clusterv1.Sent, error) {
	params, err := url.ParseQuery(wave.Params)
	if err != nil {
		return nil, err
	}
	e, summaries := t.engine, make([]engine.Summary, len(t.spec.List))
	g, running := errgroup.WithContext(ctx)
	for i, x := range t.spec.List {
		if x.Wave == wave.Number && slices.Contains(x.Senders, e.ID()) {
			req := insertRequest(t.spec.Database, x, t.storage, params)
			req.Outside = wave.Outside
			g.Go(func() (err error) {
				summaries[i], err = e.Insert(running, req)
				return err
			})
		}
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	t.sent.Store(wave.Number == slices.Max(Waves(t.spec)))
	return sumUp(t.spec, summaries), t.checkDisk()
}

// sumUp adds up the summaries of one engine's INSERTs, of which there is one for each exchange.
func sumUp(spec *clusterv1.Exchanges, summaries []engine.Summary) *clusterv1.Sent {
	sent := &clusterv1.Sent{}
	for i, s := range summaries {
		copies := uint64(1)
		if spec.List[i].Shard == "" {
			copies = uint64(len(spec.Engines))
		}
		sent.ReadRows += s.ReadRows
		sent.ReadBytes += s.ReadBytes
		sent.StoredRows += s.WrittenRows * copies
		sent.StoredBytes += s.WrittenBytes * copies
	}
	return sent
}
