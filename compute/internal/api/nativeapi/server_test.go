package nativeapi

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

const patience = time.Minute

// testNode has a real engine, and a function for its door.
type testNode struct {
	*Server
	addr      string
	engine    *engine.Engine
	execute   func(context.Context, door.Request) error
	loggedOut chan *door.Client
}

func (n *testNode) Login(_ context.Context, user, password string) (*door.Client, error) {
	if password != "" {
		return nil, cherr.New(cherr.AuthenticationFailed, "Wrong")
	}
	return &door.Client{User: user}, nil
}
func (n *testNode) Logout(_ context.Context, c *door.Client) { n.loggedOut <- c }
func (n *testNode) Execute(ctx context.Context, req door.Request) error {
	return n.execute(ctx, req)
}
func (n *testNode) Engine(context.Context) (*engine.Engine, error) { return n.engine, nil }

// relay runs a statement in the engine as it stands.
func (n *testNode) relay(ctx context.Context, req door.Request) (err error) {
	r := engine.Request{SQL: req.Input.SQL, Params: req.Input.Params}
	if r.Params.Set("database", engine.EmptyDatabase); strings.HasPrefix(r.SQL, "INSERT") {
		_, err = req.Wire.Insert(ctx, n.engine, r, func() error { return nil })
	} else {
		_, err = req.Wire.Read(ctx, n.engine, r)
	}
	return err
}

func newNode(t *testing.T, adjust ...func(*testNode)) *testNode {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	n := &testNode{addr: ln.Addr().String(), engine: realEngine(t), loggedOut: make(chan *door.Client, 100)}
	n.Server, n.execute = NewServer(n, "node-7", &admission.Connections{Max: 1000}, slog.New(slog.DiscardHandler)), n.relay
	for _, f := range adjust {
		f(n)
	}
	go n.Serve(t.Context(), ln)
	t.Cleanup(func() { receive(t, n.served) })
	return n
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("waited in vain")
	}
	return value
}

// scratchTable returns the name of a new table that users' SQL may fill.
func scratchTable(t *testing.T, columns string) string {
	e := realEngine(t)
	database, drop, err := e.NewScratch(t.Context())
	check(t, err)
	t.Cleanup(drop)
	check(t, e.Exec(t.Context(), "CREATE TABLE "+database+".t ("+columns+") ENGINE = MergeTree ORDER BY ()"))
	return database + ".t"
}

// testClient asks for no compression.
type testClient struct {
	upstream
	t *testing.T
	// seen is all that the server has sent, and rows counts those in its Data packets.
	seen []byte
	rows uint64
}

func connect(t *testing.T, addr string) *testClient {
	conn, err := net.Dial("tcp", addr)
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	check(t, conn.SetDeadline(time.Now().Add(patience)))
	return &testClient{upstream: upstream{Conn: conn, reader: newReader(conn), revision: newestRevision}, t: t}
}

func (n *testNode) connect(t *testing.T) *testClient {
	c := connect(t, n.addr)
	check(t, c.login(t.Context(), "shop", "ann", ""))
	return c
}

func (c *testClient) put(packets ...[]byte) *testClient {
	check(c.t, c.send(slices.Concat(packets...)))
	return c
}

// until reads up to and including a packet of this kind.
func (c *testClient) until(want uint64) (err error) {
	c.seen = append(c.seen, c.record(func() {
		for kind := uint64(serverHello); kind != want && err == nil && c.err == nil; {
			switch kind = c.varint(); kind {
			case serverException:
				err = c.exception()
			case serverEndOfStream:
				if want != kind {
					err = errors.New("the statement has ended")
				}
			case serverData:
				c.name()
				size, _ := c.skipBlock(c.revision)
				c.rows += size.rows
			case serverProfileEvents:
				c.name()
				c.skipBlock(c.revision)
			default:
				c.sidePacket(kind, &engine.Summary{}, names{})
			}
		}
	})...)
	return errors.Join(err, c.err)
}

func (c *testClient) run(sql string, settings ...setting) error {
	return c.put(request(c.revision, sql, settings...)).until(serverEndOfStream)
}

func (c *testClient) wantClosed() {
	c.t.Helper()
	if p := c.peek(1); !errors.Is(c.err, io.EOF) {
		c.t.Errorf("the connection is not closed: %q, %v", p, c.err)
	}
}

func TestConnectionIsOneSession(t *testing.T) {
	clients := make(chan *door.Client, 2)
	n := newNode(t, func(n *testNode) {
		n.execute = func(_ context.Context, req door.Request) error {
			clients <- req.Client
			return req.Reply(nil, nil)
		}
	})
	c := n.connect(t)
	check(t, c.run("SET a = 1"))
	check(t, c.put([]byte{clientCancel, clientPing}).until(serverPong))
	check(t, c.run("SET a = 2"))
	c.Close()
	client := receive(t, n.loggedOut)
	if first, second := <-clients, <-clients; first != client || second != client || !client.Connected || client.Database != "shop" || client.Address != c.LocalAddr().String() {
		t.Errorf("the statements did not all come from %+v", client)
	}
}

func TestAConnectionTooManyIsRefusedUntilAnotherEnds(t *testing.T) {
	n := newNode(t, func(n *testNode) { n.conns.Max = 1 })
	first := n.connect(t)
	wantCode(t, connect(t, n.addr).login(t.Context(), "", "", ""), cherr.NoFreeConnection, "--max-connections is 1")
	check(t, first.run("SELECT 1"))
	first.Close()
	for deadline := time.Now().Add(patience); connect(t, n.addr).login(t.Context(), "", "", "") != nil; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("its place stays taken")
		}
	}
}

func TestBadClientsAreToldWhyAndCutOff(t *testing.T) {
	n := newNode(t, func(n *testNode) {
		n.execute = func(ctx context.Context, req door.Request) error {
			if req.Input.SQL == "panic" {
				panic("of a test")
			}
			<-ctx.Done()
			return ctx.Err()
		}
	})
	wantCode(t, connect(t, n.addr).login(t.Context(), "", "", "wrong"), cherr.AuthenticationFailed, "Wrong")
	wantCode(t, connect(t, n.addr).run("SELECT 1"), cherr.UnexpectedPacket, "Hello")
	if reply := connect(t, n.addr).put([]byte("GET / HTTP/1.1\r\n\r\n")).peek(len(notHTTP)); string(reply) != notHTTP {
		t.Errorf("an HTTP client is told %q", reply)
	}
	wantCode(t, n.connect(t).run("panic"), cherr.Unknown, "internal error")
	for words, c := range map[string]struct {
		packets []byte
		code    cherr.Code
	}{
		"Packet 77":          {[]byte{77}, cherr.UnknownPacket},
		"no INSERT":          {dataPacket("", emptyBlock), cherr.UnexpectedPacket},
		"was waiting":        {append(request(newestRevision, "SELECT 1"), dataPacket("", emptyBlock)...), cherr.UnexpectedPacket},
		"before the last":    {slices.Repeat(request(newestRevision, "SELECT 1"), 2), cherr.UnexpectedPacket},
		"tables in a reques": {[]byte{clientTablesStatus, maxStatusTables + 1}, cherr.LimitExceeded},
	} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			client := n.connect(t).put(c.packets)
			wantCode(t, client.until(serverEndOfStream), c.code, words)
			client.wantClosed()
		})
	}
}

func TestSilentClientsAreCutOff(t *testing.T) {
	connect(t, newNode(t, func(n *testNode) { n.handshakeTimeout = 50 * time.Millisecond }).addr).put([]byte{clientHello}).wantClosed()

	const idle = 500 * time.Millisecond
	c := newNode(t, func(n *testNode) { n.idleTimeout = idle }).connect(t)
	check(t, c.run(fmt.Sprint("SELECT sleep(", 2*idle.Seconds(), ")"))) // Waiting for an answer is not idle.
	c.wantClosed()
}

func TestDrainLetsAStatementFinish(t *testing.T) {
	started, finish := make(chan struct{}), make(chan struct{})
	n := newNode(t, func(n *testNode) {
		n.execute = func(ctx context.Context, _ door.Request) error {
			close(started)
			<-finish
			return ctx.Err()
		}
	})
	idle, busy := n.connect(t), n.connect(t).put(request(newestRevision, "OPTIMIZE TABLE t"))
	check(t, idle.put([]byte{clientPing}).until(serverPong))
	receive(t, started)
	n.Drain()
	idle.wantClosed()
	close(finish)
	check(t, busy.until(serverEndOfStream))
	busy.wantClosed()
	receive(t, n.served)
}

func TestInsertEndsWithItsCommit(t *testing.T) {
	table := scratchTable(t, "c UInt8")
	c := newNode(t, func(n *testNode) {
		n.execute = func(ctx context.Context, req door.Request) error {
			return errors.Join(n.relay(ctx, req), cherr.New(cherr.S3Error, "No commit"))
		}
	}).connect(t)
	c.put(request(c.revision, "INSERT INTO "+table+" VALUES"), dataPacket("", column(1, "UInt8", 7)), dataPacket("", emptyBlock))
	wantCode(t, c.until(serverEndOfStream), cherr.S3Error, "No commit")
}

func TestLargeBlocksArriveWholeAndWaitForThePace(t *testing.T) {
	table, paced, summary := scratchTable(t, "c String"), make(chan struct{}), make(chan engine.Summary, 1)
	n := newNode(t, func(n *testNode) {
		n.execute = func(ctx context.Context, req door.Request) error {
			sum, err := req.Wire.Insert(ctx, n.engine, engine.Request{SQL: req.Input.SQL, Params: url.Values{"database": {engine.EmptyDatabase}}}, func() error {
				paced <- struct{}{}
				return nil
			})
			close(paced)
			summary <- sum
			return err
		}
	})
	const rows = "SELECT repeat(toString(number), 100) AS c FROM numbers(10000)"
	block := engineBlock(t, newestRevision, rows)
	c := n.connect(t)
	go func() {
		_ = c.send(slices.Concat(request(c.revision, "INSERT INTO "+table+" VALUES"), dataPacket("", block), dataPacket("", emptyBlock)))
	}()
	var pauses int
	for range paced {
		pauses++
	}
	check(t, c.until(serverEndOfStream))
	if sum := <-summary; pauses < len(block)/feedFrameBytes || sum.WrittenRows != 10000 {
		t.Errorf("%d bytes passed with %d chances to pause, and count as %+v", len(block), pauses, sum)
	}
	got, err := engine.Select[[]uint64](t.Context(), n.engine, "SELECT [count(), uniqExact(c), countIf(c IN ("+rows+"))] FROM "+table)
	if err != nil || fmt.Sprint(got) != "[[10000 10000 10000]]" {
		t.Errorf("the table has %v, %v", got, err)
	}
}

func TestConnectionOutlastsAFailedOrCancelledInsert(t *testing.T) {
	table := scratchTable(t, "c UInt8, CONSTRAINT small CHECK c < 5")
	c := newNode(t).connect(t)
	small := []setting{{name: "min_insert_block_size_rows", text: "1"}, {name: "min_insert_block_size_bytes", text: "1"}}
	bad := dataPacket("", column(1, "UInt8", 7))
	check(t, c.put(request(c.revision, "INSERT INTO "+table+" VALUES", small...)).until(serverData))
	wantCode(t, c.put(bad, bad, bad, bad).until(serverEndOfStream), 469, "small")
	check(t, c.put(bad, dataPacket("", emptyBlock)).run("SELECT 1"))

	check(t, c.put(request(c.revision, "INSERT INTO "+table+" VALUES")).until(serverData))
	wantCode(t, c.put(dataPacket("", column(1, "UInt8", 1)), []byte{clientCancel}).until(serverEndOfStream), cherr.QueryWasCancelled, "cancelled")
	check(t, c.run("SELECT 1"))
}

func TestReadCanBeRunAgainUntilItsFirstRow(t *testing.T) {
	begun := make(chan bool, 2)
	c := newNode(t, func(n *testNode) {
		n.execute = func(ctx context.Context, req door.Request) error {
			err := n.relay(ctx, req)
			if begun <- req.Wire.Begun(); req.Wire.Begun() {
				return err
			}
			req.Input.SQL = "SELECT 'again'"
			return n.relay(ctx, req)
		}
	}).connect(t)
	check(t, c.run("SELECT throwIf(number = 0) AS first_try FROM numbers(5)"))
	if <-begun || c.rows != 1 || bytes.Contains(c.seen, []byte("first_try")) {
		t.Errorf("the first try shows: %q", c.seen)
	}
	wantCode(t, c.run("SELECT throwIf(number = 10000) FROM numbers(20000) SETTINGS max_block_size = 1"), 395, "throwIf")
	if !<-begun {
		t.Error("a result that has rows out has not begun")
	}
}

// The end of the engine's block is told from the sizes of its frames.
func TestBlocksAroundTheSizeOfTheEnginesFrames(t *testing.T) {
	c := newNode(t).connect(t)
	sql := func(n int) string { return fmt.Sprintf("SELECT randomString(%d) AS c", n) }
	overhead := len(engineBlock(t, c.revision, sql(engineFrameBytes))) - engineFrameBytes
	for _, size := range []int{engineFrameBytes - 1, engineFrameBytes, engineFrameBytes + 1, 2 * engineFrameBytes} {
		for _, method := range []string{"LZ4", "ZSTD", "NONE"} {
			c.rows = 0
			if err := c.run(sql(size-overhead), setting{name: "network_compression_method", text: method}); err != nil || c.rows != 1 {
				t.Errorf("a block of %d bytes in %s gave %d rows, %v", size, method, c.rows, err)
			}
		}
	}
}

func TestTypesInBinaryAreRefused(t *testing.T) {
	c := newNode(t).connect(t)
	for _, name := range binaryTypes {
		wantCode(t, c.run("SELECT 1", setting{name: name, text: "true"}), cherr.NotImplemented, name)
		wantCode(t, c.run("SELECT 1 SETTINGS max_threads = 1, "+name+" = 1"), cherr.NotImplemented, name)
		check(t, c.run("SELECT '"+name+"' SETTINGS "+name+" = 0"))
	}
}

func TestNothingShowsTheEnginesNames(t *testing.T) {
	n := newNode(t)
	table := scratchTable(t, "c UInt8, d String DEFAULT '"+engine.EmptyDatabase+"'")
	c := n.connect(t)
	logs := setting{name: "send_logs_level", text: "trace"}
	check(t, c.run("SELECT count() FROM "+table, logs))
	check(t, c.put(request(c.revision, "INSERT INTO "+table+" (c) VALUES", logs), dataPacket("", column(1, "UInt8", 7)), dataPacket("", emptyBlock)).until(serverEndOfStream))
	wantCode(t, c.run("SELECT throwIf(1)"), 395, "throwIf")
	host, err := engine.One(engine.Select[string](t.Context(), n.engine, "SELECT hostName()"))
	check(t, err)
	for text, want := range map[string]bool{engine.Prefix: false, "executeQuery": false, "0x0000": false, fmt.Sprintf("%c%s", len(host), host): false, "node-7": true, "DEFAULT": true} {
		if bytes.Contains(c.seen, []byte(text)) != want {
			t.Errorf("%q shows: %t", text, !want)
		}
	}
	r := over([]byte("\x01\x00\x00\x00\x00\x3bDB::Exception: Received from 10.0.0.1:9. DB::Exception: Why\x05trace\x00"))
	if e := r.exception(); r.err != nil || e.Text != "Code: 1. DB::Exception: Why" {
		t.Errorf("another engine's exception is %q, %v", e, r.err)
	}
}

// Where a column is opaque, a client can make the engine see a block's end elsewhere than this package does.
func TestPacketsWithinABlockDoNotReachTheEngine(t *testing.T) {
	n := newNode(t)
	table, marks := scratchTable(t, "c AggregateFunction(count)"), scratchTable(t, "n UInt8")
	hidden := slices.Concat(emptyData, queryPacket(newestRevision, version{}, "", "INSERT INTO "+marks+" SELECT 1", nil, nil), emptyData)
	const states = "AggregateFunction(count)"
	for name, block := range map[string][]byte{
		"a block that ends early":  column(1, states, slices.Concat([]byte{1}, hidden)...),
		"an unlike block after it": column(1, states, append([]byte{1}, dataPacket("", bytes.Replace(column(1, states, 1), []byte("\x01c"), []byte("\x01d"), 1))...)...),
		"a block that ends late":   column(5000, states, hidden...),
	} {
		c := n.connect(t)
		c.put(request(c.revision, "INSERT INTO "+table+" VALUES"), dataPacket("", block), dataPacket("", emptyBlock))
		if _, refused := errors.AsType[*cherr.Error](c.until(serverEndOfStream)); !refused {
			t.Errorf("%s was taken: %v", name, c.err)
		}
	}
	rows, err := engine.One(engine.Select[uint64](t.Context(), n.engine, "SELECT count() FROM "+marks))
	if err != nil || rows != 0 {
		t.Errorf("the hidden statement left %v rows, %v", rows, err)
	}
}
