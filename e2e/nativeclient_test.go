package e2e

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

// rawClient speaks any revision of the native protocol, and treats blocks as bytes, so it can do what no driver does.
type rawClient struct {
	t          testing.TB
	conn       net.Conn
	r          *proto.Reader
	revision   int
	compressed bool
}

var lastBlock = []byte{1, 0, 2, 0xff, 0xff, 0xff, 0xff, 0, 0, 0}

// since returns 1 if the client's revision is at least that one.
func (c *rawClient) since(revision int) int {
	if c.revision >= revision {
		return 1
	}
	return 0
}

func dialRaw(t testing.TB, addr, database string, revision int, compressed bool) *rawClient {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(statementTimeout)))
	c := &rawClient{t: t, conn: conn, r: proto.NewReader(conn), revision: revision, compressed: compressed}
	var b proto.Buffer
	proto.ClientHello{Name: "raw", ProtocolVersion: revision, Database: database, User: "default"}.Encode(&b)
	c.write(b.Buf)
	equal(t, "the first packet", c.number(), uint64(proto.ServerCodeHello))
	var hello proto.ServerHello
	check(t, hello.DecodeAware(c.r, revision))
	c.revision = min(revision, hello.Revision)
	c.bytes(c.since(54461) + 8*c.since(54462)) // No rules for passwords, and a nonce.
	c.write(make([]byte, c.since(54458)))      // No quota.
	return c
}

func (c *rawClient) write(p []byte) {
	c.t.Helper()
	_, err := c.conn.Write(p)
	check(c.t, err)
}

func (c *rawClient) number() uint64 {
	c.t.Helper()
	n, err := c.r.UVarInt()
	check(c.t, err)
	return n
}

func (c *rawClient) bytes(n int) []byte {
	c.t.Helper()
	p := make([]byte, n)
	check(c.t, c.r.ReadFull(p))
	return p
}

func (c *rawClient) skipStrings(n int) {
	for range n {
		c.bytes(int(c.number()))
	}
}

// query sends a statement, with numeric settings.
func (c *rawClient) query(sql string, settings map[string]uint64) {
	b := proto.Buffer{Buf: []byte{byte(proto.ClientCodeQuery), 0}}
	proto.ClientInfo{Query: proto.ClientQueryInitial, Interface: proto.InterfaceTCP, InitialAddress: "0.0.0.0:0"}.EncodeAware(&b, c.revision)
	for name, value := range settings {
		if c.since(54429) > 0 {
			proto.Setting{Key: name, Value: fmt.Sprint(value), Important: true}.Encode(&b)
		} else {
			b.PutString(name)
			b.PutUVarInt(value)
		}
	}
	b.PutRaw(make([]byte, 1+c.since(54441)))
	proto.StageComplete.Encode(&b)
	b.PutBool(c.compressed)
	b.PutString(sql)
	c.write(append(b.Buf, make([]byte, c.since(54459))...))
	c.write(c.data(lastBlock))
}

// data returns the packet for a block.
func (c *rawClient) data(block []byte) []byte {
	packet := []byte{byte(proto.ClientCodeData), 0}
	if !c.compressed {
		return append(packet, block...)
	}
	w := compress.NewWriter(compress.LevelZero, compress.LZ4)
	for piece := range slices.Chunk(block, 10_000) {
		check(c.t, w.Compress(piece))
		packet = append(packet, w.Data...)
	}
	return packet
}

// await reads up to a packet of this kind, or an exception. The blocks with rows must be these.
func (c *rawClient) await(last proto.ServerCode, blocks ...[]byte) error {
	c.t.Helper()
	for kind := proto.ServerCodeHello; kind != last; {
		switch kind = proto.ServerCode(c.number()); kind {
		case proto.ServerCodeException:
			var exception clickhouse.Exception
			check(c.t, exception.Decode(c.r))
			return &exception
		case proto.ServerCodeData:
			blocks = c.block(blocks)
		case proto.ServerCodeProgress:
			for range 3 + 2*c.since(54420) + c.since(54460) + c.since(54463) {
				c.number()
			}
		case proto.ServerCodeProfile:
			check(c.t, new(proto.Profile).DecodeAware(c.r, c.revision))
		case proto.ServerProfileEvents:
			c.skipStrings(1)
			check(c.t, (&driverproto.Block{ServerContext: &column.ServerContext{}}).Decode(c.r, uint64(c.revision)))
		case proto.ServerCodeTableColumns:
			c.skipStrings(2)
		case 17: // The session's time zone.
			c.skipStrings(1)
		case last:
		default:
			c.t.Fatalf("unexpected packet %d", kind)
		}
	}
	equal(c.t, "blocks that did not come", len(blocks), 0)
	return nil
}

// block reads a block. One with rows must be the first of due.
func (c *rawClient) block(due [][]byte) [][]byte {
	c.t.Helper()
	if c.skipStrings(1); c.compressed {
		c.r.EnableCompression()
		defer c.r.DisableCompression()
	}
	got := proto.Buffer{Buf: c.bytes(8)}
	columns, rows := c.number(), c.number()
	if rows == 0 {
		for range columns {
			c.skipStrings(2)
			c.bytes(c.since(54454))
		}
		return due
	}
	if len(due) == 0 {
		c.t.Fatalf("an unexpected block of %d rows", rows)
	}
	got.PutUVarInt(columns)
	got.PutUVarInt(rows)
	for _, want := range due[0][len(got.Buf):] {
		if got.PutRaw(c.bytes(1)); got.Buf[len(got.Buf)-1] != want {
			break
		}
	}
	if !bytes.Equal(got.Buf, due[0]) {
		c.t.Fatalf("the block differs within %d bytes, which end with %q", len(got.Buf), got.Buf[max(0, len(got.Buf)-100):])
	}
	return due[1:]
}
