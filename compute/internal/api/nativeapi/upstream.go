package nativeapi

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const (
	ownName = "Tidehouse"
	// engineFrameBytes is the content of every frame of the engine's but a block's last.
	engineFrameBytes = 1 << 20
)

// emptyData is the packet that ends external tables.
var emptyData = appendFrame([]byte{clientData, 0}, []byte{0, 0, 0})

// upstream is a connection to the engine, for one statement. It speaks the client's revision, so that blocks
// pass as they are. The engine cancels the statement, on all nodes, when the connection closes.
type upstream struct {
	net.Conn
	*reader
	revision uint64
}

func (u *upstream) send(p []byte) error {
	_, err := u.Write(p)
	return err
}

// unreachable returns why a connection to the engine has failed.
func unreachable(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %s", engine.ErrUnreachable, describe(err))
}

// await reads packets up to one of this kind, whose body it leaves. There must be no result among them.
func (u *upstream) await(ctx context.Context, want uint64) error {
	for u.err == nil {
		switch kind := u.varint(); {
		case u.err != nil:
		case kind == want:
			return nil
		case kind == serverException:
			if exception := u.exception(); u.err == nil {
				return exception
			}
		default:
			u.sidePacket(kind, &engine.Summary{}, names{})
		}
	}
	return unreachable(ctx, u.err)
}

func (u *upstream) login(ctx context.Context, database, user, password string) error {
	var b proto.Buffer
	proto.ClientHello{Name: ownName, ProtocolVersion: int(u.revision), Database: database, User: user, Password: password}.Encode(&b)
	if u.revision >= withAddendum {
		b.PutString("") // The quota's key.
	}
	u.fail(u.send(b.Buf))
	if err := u.await(ctx, serverHello); err != nil {
		return err
	}
	u.skipServerHello(u.revision)
	return nil
}

// set runs a SET.
func (u *upstream) set(ctx context.Context, v version, sql string) error {
	u.fail(u.send(slices.Concat(queryPacket(u.revision, v, "", sql, nil, nil), emptyData)))
	return u.await(ctx, serverEndOfStream)
}

// block is the frames of a block of the engine's.
type block struct {
	first frame
	// rest has any others. A block has no limit on its size, and is passed on only once it is whole.
	rest *admission.Buffer
}

func (b *block) close() {
	if b.rest != nil {
		b.rest.Close()
	}
}

// each shows the frames to visit, until that fails.
func (b *block) each(visit func(frame) error) error {
	err := visit(b.first)
	if b.rest == nil {
		return err
	}
	from := b.rest.From(0)
	for f := frame(nil); err == nil; {
		f = slices.Grow(f[:0], frameHeaderBytes)[:frameHeaderBytes]
		if _, err = io.ReadFull(from, f); errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			f = slices.Grow(f, int(f.size())-len(f))[:f.size()]
			_, err = io.ReadFull(from, f[frameHeaderBytes:])
		}
		if err == nil {
			err = visit(f)
		}
	}
	return err
}

// block reads the frames of a block. The engine fills each but the last, so its end is found without looking
// inside, whatever its types. Only a block that fills its last frame too needs a look at what follows.
// The error is the account's: one of the connection is left in u.err.
func (u *upstream) block(account *admission.Account) (*block, error) {
	b := &block{first: u.frame(nil)}
	var buf frame
	for f := b.first; f != nil && f.contentSize() >= engineFrameBytes; f = buf {
		next := frame(u.peek(frameHeaderBytes))
		if next == nil || next.method() != f.method() || next.contentSize() > engineFrameBytes || next.size() > engineFrameBytes+engineFrameBytes/64 {
			break
		}
		if b.rest == nil {
			b.rest = account.NewBuffer()
		}
		buf = u.frame(buf)
		if _, err := b.rest.Write(buf); err != nil {
			return nil, err
		}
	}
	return b, nil
}

// names are what a client is told in place of the engine's own.
type names struct{ node, database string }

// sidePacket reads a packet that is no part of a result, counts it, and returns it as a client may see it.
// That is nil if it is not for clients.
func (u *upstream) sidePacket(kind uint64, sum *engine.Summary, shown names) []byte {
	var b proto.Buffer
	b.PutUVarInt(kind)
	switch kind {
	case serverProgress:
		b.PutRaw(u.record(func() { u.progress(sum) }))
	case serverProfileInfo:
		b.PutRaw(u.record(func() {
			sum.ResultRows, _, sum.ResultBytes = u.varint(), u.varint(), u.varint()
			u.skipVarints(3) // Whether there was a LIMIT, the rows before it, and a flag that is always set.
		}))
	case serverTimezone:
		b.PutString(u.name())
	case serverTableColumns:
		b.PutString(u.name())
		b.PutString(engine.Unmask(u.text(maxEngineText, "The description of a table"), nil, shown.database))
	case serverProfileEvents:
		u.profileEvents(&b, shown.node)
	case serverLog: // It is full of the engine's names, paths and addresses.
		u.skipStrings(1)
		u.skipBlock(u.revision)
		return nil
	case serverPong:
		return nil
	default:
		u.refuse(cherr.UnknownPacket, "It sent the unknown packet %d", kind)
	}
	return b.Buf
}

func (u *upstream) progress(sum *engine.Summary) {
	sum.ReadRows += u.varint()
	sum.ReadBytes += u.varint()
	u.skipVarints(1 + count(u.revision >= withTotalBytes))
	if u.revision >= withWrittenInProgress {
		sum.WrittenRows += u.varint()
		sum.WrittenBytes += u.varint()
	}
	u.skipVarints(count(u.revision >= withElapsedInProgress))
}

// profileEvents copies a block of counters, with the node's name for that of every host.
func (u *upstream) profileEvents(to *proto.Buffer, node string) {
	u.echo = to.PutRaw
	defer func() { u.echo = nil }()
	u.skipStrings(1)
	size := u.blockHeader()
	for i := uint64(0); i < size.columns && u.err == nil; i++ {
		name, typeName := u.columnHeader(u.revision)
		if name == "host_name" {
			for range size.rows {
				to.PutString(node)
			}
			u.echo = nil
		}
		u.skipColumn(typeName, size.rows)
		u.echo = to.PutRaw
	}
}
