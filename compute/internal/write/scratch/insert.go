package scratch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// A running insert's finished parts are uploaded and deleted once they reach harvestBytes. If S3 lags and
// they reach pauseBytes, the insert is paused. One that reads no data from the client can only be slowed,
// and fails at giveUpBytes.
const (
	harvestEvery = 200 * time.Millisecond
	harvestBytes = 32 << 20
	pauseBytes   = 256 << 20
	giveUpBytes  = 4 << 30
)

// Inserted is what an INSERT has left in S3.
type Inserted struct {
	// Parts has those of each table, in the order in which the engine made them, which is the order that FINAL must see.
	Parts [][]*storev1.Part
	// Header is the engine's reply.
	Header http.Header
	// Hashes identifies the rows that the first table was given, if that was asked for.
	Hashes Hashes
}

// insertion is one run of an INSERT.
type insertion struct {
	*Writer
	ticket    *meta.Ticket
	scratches []*scratch
	fed       bool // with data from the client
	paused    watched.Value[bool]
	uploaded  [][]localPart // for each scratch table
	hasher    *hasher       // nil unless Hashes were asked for
}

// Insert makes a scratch copy of each table, alone in a database, and runs the INSERT that request returns for
// those databases. It uploads all their parts under ticket. hash asks for the result's Hashes.
func (w *Writer) Insert(
	ctx context.Context, ticket *meta.Ticket, defs []*storev1.Table, hash bool, wire engine.Wire,
	request func(databases []string) (engine.Request, error),
) (Inserted, error) {
	in, finished := &insertion{Writer: w, ticket: ticket, uploaded: make([][]localPart, len(defs))}, make(chan struct{})
	var databases []string
	for i, def := range defs {
		s, err := w.take(ctx, def, hash && i == 0)
		if err != nil {
			return Inserted{}, err
		}
		defer func() { go w.replace(context.WithoutCancel(ctx), s) }()
		in.scratches, databases = append(in.scratches, s), append(databases, s.database)
	}
	if hash {
		in.hasher = &hasher{table: in.scratches[0]}
		if len(defs) > 1 && schema.Cancels(defs[0].Schema) {
			if err := in.hasher.countBlocks(ctx); err != nil {
				return Inserted{}, err
			}
		}
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	req, err := request(databases)
	if err != nil {
		return Inserted{}, err
	}
	in.fed = req.Data != nil || wire != nil && wire.Fed()
	var harvesting sync.WaitGroup
	harvesting.Go(func() {
		if err := in.harvest(ctx, finished); err != nil {
			cancel(err)
		}
	})
	header, err := in.run(ctx, wire, req)
	if err != nil {
		cancel(err)
	}
	close(finished)
	harvesting.Wait()
	if err := context.Cause(ctx); err != nil {
		return Inserted{}, err
	}
	last, _, err := in.list(ctx)
	if err == nil {
		err = in.move(ctx, last)
	}
	for i, s := range in.scratches {
		if err == nil {
			err = s.checkNoneLeft(in.uploaded[i])
		}
	}
	result := Inserted{Header: header, Parts: make([][]*storev1.Part, len(defs))}
	if hash && err == nil {
		result.Hashes, err = in.hasher.finish(ctx, header)
	}
	for i, parts := range in.uploaded {
		slices.SortFunc(parts, func(a, b localPart) int { return cmp.Compare(a.block, b.block) })
		for _, p := range parts {
			result.Parts[i] = append(result.Parts[i], p.Part)
		}
	}
	return result, err
}

// list returns the parts with rows that each scratch table holds now, and their size.
func (in *insertion) list(ctx context.Context) (all [][]localPart, bytes uint64, err error) {
	all = make([][]localPart, len(in.scratches))
	for i, s := range in.scratches {
		if all[i], err = s.list(ctx); err != nil {
			return nil, 0, err
		}
		all[i] = slices.DeleteFunc(all[i], func(p localPart) bool { return p.Rows == 0 })
		for _, p := range all[i] {
			bytes += p.Bytes
		}
	}
	return all, bytes, nil
}

// Export runs an INSERT that writes to no table of the cluster.
func (w *Writer) Export(ctx context.Context, wire engine.Wire, req engine.Request) (http.Header, error) {
	return (&insertion{Writer: w}).run(ctx, wire, req)
}

// run has the engine fill the scratch tables.
func (in *insertion) run(ctx context.Context, wire engine.Wire, req engine.Request) (http.Header, error) {
	if wire != nil && req.Data == nil {
		summary, err := wire.Insert(ctx, in.engine, req, func() error {
			_, err := in.paused.Await(ctx, func(paused bool) bool { return !paused })
			return err
		})
		return summary.Header(), err
	}
	var data *source
	if req.Data != nil {
		data = &source{ctx: ctx, r: req.Data, paused: &in.paused}
		req.Data = data
	}
	resp, err := in.engine.Do(ctx, req)
	if err == nil {
		defer resp.Body.Close()
		// A reply that breaks off hides an exception.
		if _, err = io.Copy(io.Discard, resp.Body); err != nil {
			err = errors.Join(engine.ErrUnreachable, err)
		}
	}
	if data != nil {
		// Whatever the engine made of the data, it counts only if it arrived whole.
		if err == nil {
			_, _ = io.Copy(io.Discard, data)
		}
		err = cmp.Or(data.failure.Get(), err)
	}
	if err != nil {
		return nil, err
	}
	return resp.Header, nil
}

// harvest moves finished parts to S3 while the insert runs, and holds it back while S3 lags.
func (in *insertion) harvest(ctx context.Context, finished <-chan struct{}) error {
	var moving chan error // nil unless parts are on their way
	ctx, stop := context.WithCancel(ctx)
	var mover sync.WaitGroup
	defer mover.Wait()
	defer stop()
	ticker := time.NewTicker(harvestEvery)
	defer ticker.Stop()
	for {
		select {
		case <-finished:
			if moving != nil {
				return <-moving
			}
			return nil
		case err := <-moving:
			if moving = nil; err != nil {
				return err
			}
		case <-ticker.C:
		}
		parts, backlog, err := in.list(ctx)
		if err == nil {
			err = in.pace(ctx, backlog)
		}
		if err != nil {
			return err
		}
		if moving == nil && backlog >= harvestBytes {
			done := make(chan error, 1)
			moving = done
			mover.Go(func() { done <- in.moveAndFree(ctx, parts) })
		}
	}
}

func (in *insertion) pace(ctx context.Context, backlog uint64) error {
	if backlog >= giveUpBytes {
		return cherr.New(cherr.NotEnoughSpace, "The insert is %d bytes ahead of its upload to S3", backlog)
	}
	pause := backlog >= pauseBytes
	if pause == in.paused.Get() {
		return nil
	}
	in.paused.Set(pause)
	if in.fed {
		return nil
	}
	for _, s := range in.scratches {
		if err := s.brake(ctx, pause); err != nil {
			return err
		}
	}
	return nil
}

// move uploads the parts of all the tables together, so that small ones share a pack.
func (in *insertion) move(ctx context.Context, all [][]localPart) error {
	if in.hasher != nil {
		if err := in.hasher.add(ctx, all[0]); err != nil {
			return err
		}
	}
	if !model.KindOf(in.scratches[0].def).Stores() { // It has parts only for the sake of their hashes.
		all = slices.Concat([][]localPart{nil}, all[1:])
	}
	for i, parts := range all {
		if err := in.scratches[i].place(ctx, parts); err != nil {
			return err
		}
		if err := stamp(in.scratches[i].def, parts); err != nil {
			return err
		}
	}
	if err := in.uploadPacks(ctx, in.ticket, slices.Concat(all...)); err != nil {
		return err
	}
	for i, parts := range all {
		in.uploaded[i] = append(in.uploaded[i], parts...)
	}
	return nil
}

// moveAndFree takes parts out of the scratch tables once they are in S3, so that none is listed twice.
func (in *insertion) moveAndFree(ctx context.Context, all [][]localPart) error {
	if err := in.move(ctx, all); err != nil {
		return err
	}
	for i, parts := range all {
		for _, p := range parts {
			if err := in.engine.Exec(ctx, "ALTER TABLE "+in.scratches[i].table()+" DROP PART "+sqltext.Quote(p.name)); err != nil {
				return err
			}
		}
	}
	return nil
}

// source is an insert's data. It remembers why it broke off, and waits while the insert is paused.
type source struct {
	ctx     context.Context
	paused  *watched.Value[bool]
	failure watched.Value[error]

	mu sync.Mutex // The HTTP client may still be reading when the engine has replied.
	r  io.Reader
}

func (s *source) Read(p []byte) (int, error) {
	if _, err := s.paused.Await(s.ctx, func(paused bool) bool { return !paused }); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.r.Read(p)
	if err != nil && err != io.EOF { // An error that wraps EOF is a stream that ended early.
		var exception *cherr.Error
		if !errors.As(err, &exception) {
			exception = cherr.New(cherr.CannotReadAllData, "Cannot read all of the insert's data: %v", err)
		}
		s.failure.Set(exception)
	}
	return n, err
}
