package harness

import (
	"bytes"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/ch-go/proto"
	"github.com/ClickHouse/clickhouse-go/v2"
	"github.com/ClickHouse/clickhouse-go/v2/lib/column"
	driverproto "github.com/ClickHouse/clickhouse-go/v2/lib/proto"
)

// RawClient speaks any revision of the native protocol, and treats blocks as bytes, so it can do what no driver does.
type RawClient struct {
	t          testing.TB
	Conn       net.Conn
	r          *proto.Reader
	Revision   int
	compressed bool
}

// LastBlock is the empty block that ends a stream of blocks.
var LastBlock = []byte{1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0, 0, 0}

// atLeast returns 1 if the client's revision is at least that one.
func (c *RawClient) atLeast(revision int) int {
	if c.Revision >= revision {
		return 1
	}
	return 0
}

// DialRaw connects as the default user, and exchanges hellos.
func DialRaw(t testing.TB, addr, database string, revision int, compressed bool) *RawClient {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	Check(t, err)
	t.Cleanup(func() { conn.Close() })
	Check(t, conn.SetDeadline(time.Now().Add(StatementTimeout)))
	c := &RawClient{t: t, Conn: conn, r: proto.NewReader(conn), Revision: revision, compressed: compressed}
	var b proto.Buffer
	proto.ClientHello{Name: "raw", ProtocolVersion: revision, Database: database, User: "default"}.Encode(&b)
	c.Write(b.Buf)
	Equal(t, "the first packet", c.readNumber(), uint64(proto.ServerCodeHello))
	var hello proto.ServerHello
	Check(t, hello.DecodeAware(c.r, revision))
	c.Revision = min(revision, hello.Revision)
	c.ReadBytes(c.atLeast(54461) + 8*c.atLeast(54462)) // No rules for passwords, and a nonce.
	c.Write(make([]byte, c.atLeast(54458)))            // No quota.
	return c
}

// Write sends bytes as they are.
func (c *RawClient) Write(p []byte) {
	c.t.Helper()
	_, err := c.Conn.Write(p)
	Check(c.t, err)
}

func (c *RawClient) readNumber() uint64 {
	c.t.Helper()
	n, err := c.r.UVarInt()
	Check(c.t, err)
	return n
}

// ReadBytes reads exactly n bytes.
func (c *RawClient) ReadBytes(n int) []byte {
	c.t.Helper()
	p := make([]byte, n)
	Check(c.t, c.r.ReadFull(p))
	return p
}

func (c *RawClient) skipStrings(n int) {
	for range n {
		c.ReadBytes(int(c.readNumber()))
	}
}

// Query sends a statement, with numeric settings.
func (c *RawClient) Query(sql string, settings map[string]uint64) {
	b := proto.Buffer{Buf: []byte{byte(proto.ClientCodeQuery), 0}}
	info := proto.ClientInfo{Query: proto.ClientQueryInitial, Interface: proto.InterfaceTCP, InitialAddress: "0.0.0.0:0"}
	info.EncodeAware(&b, c.Revision)
	for name, value := range settings {
		if c.atLeast(54429) > 0 {
			proto.Setting{Key: name, Value: fmt.Sprint(value), Important: true}.Encode(&b)
		} else {
			b.PutString(name)
			b.PutUVarInt(value)
		}
	}
	b.PutRaw(make([]byte, 1+c.atLeast(54441)))
	proto.StageComplete.Encode(&b)
	b.PutBool(c.compressed)
	b.PutString(sql)
	c.Write(append(b.Buf, make([]byte, c.atLeast(54459))...))
	c.Write(c.Data(LastBlock))
}

// Data returns the packet for a block.
func (c *RawClient) Data(block []byte) []byte {
	packet := []byte{byte(proto.ClientCodeData), 0}
	if !c.compressed {
		return append(packet, block...)
	}
	w := compress.NewWriter(compress.LevelZero, compress.LZ4)
	for piece := range slices.Chunk(block, 10_000) {
		Check(c.t, w.Compress(piece))
		packet = append(packet, w.Data...)
	}
	return packet
}

// Await reads up to a packet of this kind, or an exception. The blocks with rows must be these.
func (c *RawClient) Await(last proto.ServerCode, blocks ...[]byte) error {
	c.t.Helper()
	for kind := proto.ServerCodeHello; kind != last; {
		switch kind = proto.ServerCode(c.readNumber()); kind {
		case proto.ServerCodeException:
			var exception clickhouse.Exception
			Check(c.t, exception.Decode(c.r))
			return &exception
		case proto.ServerCodeData:
			blocks = c.block(blocks)
		case proto.ServerCodeProgress:
			for range 3 + 2*c.atLeast(54420) + c.atLeast(54460) + c.atLeast(54463) {
				c.readNumber()
			}
		case proto.ServerCodeProfile:
			Check(c.t, new(proto.Profile).DecodeAware(c.r, c.Revision))
		case proto.ServerProfileEvents:
			c.skipStrings(1)
			Check(c.t, (&driverproto.Block{ServerContext: &column.ServerContext{}}).Decode(c.r, uint64(c.Revision)))
		case proto.ServerCodeTableColumns:
			c.skipStrings(2)
		case 17: // The session's time zone.
			c.skipStrings(1)
		case last:
		default:
			c.t.Fatalf("unexpected packet %d", kind)
		}
	}
	Equal(c.t, "blocks that did not come", len(blocks), 0)
	return nil
}

// block reads a block. One with rows must be the first of due.
func (c *RawClient) block(due [][]byte) [][]byte {
	c.t.Helper()
	c.skipStrings(1)
	if c.compressed {
		c.r.EnableCompression()
		defer c.r.DisableCompression()
	}
	got := proto.Buffer{Buf: c.ReadBytes(8)}
	columns, rows := c.readNumber(), c.readNumber()
	if rows == 0 {
		for range columns {
			c.skipStrings(2)
			c.ReadBytes(c.atLeast(54454))
		}
		return due
	}
	if len(due) == 0 {
		c.t.Fatalf("an unexpected block of %d rows", rows)
	}
	got.PutUVarInt(columns)
	got.PutUVarInt(rows)
	for _, want := range due[0][len(got.Buf):] {
		got.PutRaw(c.ReadBytes(1))
		if got.Buf[len(got.Buf)-1] != want {
			break
		}
	}
	if !bytes.Equal(got.Buf, due[0]) {
		c.t.Fatalf("the block differs within %d bytes, which end with %q", len(got.Buf), got.Buf[max(0, len(got.Buf)-100):])
	}
	return due[1:]
}
