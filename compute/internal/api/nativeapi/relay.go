package nativeapi

import (
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// relay is the engine.Wire of one statement.
type relay struct {
	out      *output
	account  *admission.Account
	revision uint64
	version  version
	query    *query
	shown    names
	// blocks says that the statement's text announces Data packets.
	blocks bool
	begun  bool

	// asked is closed once the engine wants an insert's blocks, which then go to feed.
	asked chan struct{}
	feed  *feed
	// whole says that the client has sent the last of them.
	whole   atomic.Bool
	written atomic.Uint64
}

func (r *relay) Fed() bool   { return r.query.external || r.takesBlocks() }
func (r *relay) Begun() bool { return r.begun }

func (r *relay) takesBlocks() bool { return r.blocks || isClosed(r.asked) }

// awaitsBlocks reports whether the engine waits for more of an insert's blocks.
func (r *relay) awaitsBlocks() bool { return isClosed(r.asked) && !r.whole.Load() }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Read holds the result's header back until more of the result follows, so that a query that fails before its
// first row can be run again.
func (r *relay) Read(ctx context.Context, e *engine.Engine, req engine.Request) (engine.Summary, error) {
	var header *block
	release := func() (err error) {
		if header != nil && !r.begun {
			r.begun, err = true, r.out.block(serverData, header, r.query.compressed)
		}
		return err
	}
	sum, err := r.run(ctx, e, req, func(_ *upstream, kind uint64, b *block) error {
		if header == nil && kind == serverData {
			header = b
			return nil
		}
		defer b.close()
		if err := release(); err != nil {
			return err
		}
		r.begun = true
		return r.out.block(kind, b, r.query.compressed)
	})
	if err == nil {
		err = release()
	}
	return sum, err
}

// Insert lets the client's blocks through once the engine has sent it the header that they must match.
func (r *relay) Insert(ctx context.Context, e *engine.Engine, req engine.Request, pace func() error) (engine.Summary, error) {
	if isClosed(r.asked) {
		return engine.Summary{}, errors.New("the insert's data has been read already")
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer r.account.Sending.End()
	sum, err := r.run(ctx, e, req, func(u *upstream, kind uint64, header *block) error {
		if kind != serverData || isClosed(r.asked) {
			return cherr.Unsupported("An INSERT with a result")
		}
		r.feed = &feed{used: r.query.external, write: func(p []byte) error {
			r.account.Sending.End()
			if err := pace(); err != nil {
				cancel(err)
				return err
			}
			return u.send(p) // If this fails, so does reading from the engine, which may yet say why.
		}}
		r.account.Sending.Begin() // The connection may be waiting for a packet already.
		close(r.asked)
		return r.out.block(kind, header, r.query.compressed)
	})
	if err == nil && isClosed(r.asked) && !r.whole.Load() {
		err = cherr.New(cherr.CannotReadAllData, "The engine ended the insert before the client had sent all of its data")
	}
	sum.WrittenRows = max(sum.WrittenRows, r.written.Load()) // The engine reports no progress for blocks.
	return sum, err
}

// Report sends a Progress packet.
func (r *relay) Report(sum engine.Summary) error {
	var b proto.Buffer
	fields := slices.Concat([]uint64{serverProgress, sum.ReadRows, sum.ReadBytes, sum.ReadRows},
		make([]uint64, count(r.revision >= withTotalBytes)))
	if r.revision >= withWrittenInProgress {
		fields = append(fields, sum.WrittenRows, sum.WrittenBytes)
	}
	for _, n := range append(fields, make([]uint64, count(r.revision >= withElapsedInProgress))...) {
		b.PutUVarInt(n)
	}
	return r.out.queue(b.Buf)
}

// pass reads the block of an insert's Data packet, and hands it to the engine. Its error is not the engine's.
func (r *relay) pass(in *reader) error {
	r.feed.begin("")
	size := in.clientBlock(r.revision, r.query.compressed, true, r.feed.add)
	if in.err != nil {
		return in.err
	}
	r.written.Add(size.rows)
	r.whole.Store(size.columns == 0 && r.feed.err == nil)
	r.feed.end(size)
	if cherr.Has(r.feed.err, cherr.IncorrectData) {
		return r.feed.err
	}
	return nil
}

// sendQuery sends a Query packet and the external tables. If they cannot be read back, it closes the connection.
func (r *relay) sendQuery(conn net.Conn, packet []byte) {
	tables := r.query.tables.From(0)
	start := make([]byte, min(tables.Size(), bufferBytes))
	_, err := io.ReadFull(tables, start)
	if err == nil {
		_, err = (&net.Buffers{packet, start}).WriteTo(conn)
	}
	if err == nil && tables.Size() > bufferBytes {
		_, err = io.Copy(struct{ io.Writer }{conn}, tables) // The connection's own copying would make any error look like its own.
	}
	if _, ofConn := errors.AsType[*net.OpError](err); err != nil && !ofConn {
		conn.Close()
	}
}

// run has the engine run a request. It hands blocks to result, and passes on the rest, up to the last packet.
func (r *relay) run(ctx context.Context, e *engine.Engine, req engine.Request, result func(u *upstream, kind uint64, b *block) error) (sum engine.Summary, err error) {
	if err := checkReadable(req); err != nil {
		return sum, err
	}
	if sum = req.Earlier; sum != (engine.Summary{}) {
		if err := r.Report(sum); err != nil {
			return sum, err
		}
	}
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", e.Native)
	if err != nil {
		return sum, unreachable(ctx, err)
	}
	var sending sync.WaitGroup
	defer sending.Wait()
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	u := &upstream{Conn: conn, reader: newReader(conn), revision: r.revision}
	user, password := e.Account(req)
	if err := u.login(ctx, req.Params.Get("database"), user, password); err != nil {
		return sum, err
	}
	settings, parameters := r.query.forEngine(req.Params)
	set, settings := setStatement(r.revision, settings, parameters)
	if set != "" {
		if err := u.set(ctx, r.version, set); err != nil {
			return sum, err
		}
	}
	// The engine may answer before it has read all of this. A failure shows in reading.
	packet := queryPacket(r.revision, r.version, req.Params.Get("query_id"), req.SQL, settings, parameters)
	sending.Go(func() { r.sendQuery(conn, packet) })

	for err == nil && u.err == nil && ctx.Err() == nil {
		switch kind := u.varint(); kind {
		case serverEndOfStream:
			return sum, nil
		case serverException:
			if exception := u.exception(); u.err == nil {
				return sum, exception
			}
		case serverData, serverTotals, serverExtremes:
			u.skipStrings(1)
			var b *block
			if b, err = u.block(r.account); err == nil && u.err == nil {
				err = result(u, kind, b)
			}
		default:
			if packet := u.sidePacket(kind, &sum, r.shown); u.err == nil {
				err = r.out.queue(packet)
			}
		}
		if err == nil && u.src.Buffered() == 0 {
			err = r.out.flush()
		}
	}
	if err == nil || ctx.Err() != nil { // Writing to a client that was cut off fails too, and says less.
		err = unreachable(ctx, u.err)
	}
	return sum, err
}
