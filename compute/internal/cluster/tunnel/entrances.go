package tunnel

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/tasks"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// sweepEvery is also how long an address may take to get from Route into a table.
const sweepEvery = time.Minute

// Entrances gives one engine a loopback port for each other engine that it reads. It is safe for concurrent use.
type Entrances struct {
	tasks  *tasks.Group
	secret secret.Set
	tls    *certs.Source
	log    *slog.Logger

	mu       sync.Mutex
	byEngine map[string]*entrance
}

type entrance struct {
	addr   string
	close  context.CancelFunc
	routed time.Time
}

// NewEntrances returns an empty set. Its ports and tunnels close when alive ends. The caller closes it.
func NewEntrances(alive context.Context, s secret.Set, tls *certs.Source, log *slog.Logger) *Entrances {
	return &Entrances{tasks: tasks.NewGroup(alive), secret: s, tls: tls, log: log, byEngine: map[string]*entrance{}}
}

// Close closes the ports and tunnels, and waits for them.
func (es *Entrances) Close() { es.tasks.Close() }

// Route returns the address at which this machine reaches the engine with that identity.
func (es *Entrances) Route(id string) (string, error) {
	peer, name, ok := parseID(id)
	if !ok {
		return id, nil
	}
	es.mu.Lock()
	defer es.mu.Unlock()
	e := es.byEngine[id]
	if e == nil {
		ln, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return "", fmt.Errorf("listen for a tunnel to %s: %w", peer, err)
		}
		ctx, cancel := context.WithCancel(es.tasks.Context())
		context.AfterFunc(ctx, func() { ln.Close() })
		es.tasks.Go(func(context.Context) { relay.Serve(ln, func(conn net.Conn) { es.carry(ctx, conn, peer, name) }) })
		e = &entrance{addr: ln.Addr().String(), close: cancel}
		es.byEngine[id] = e
	}
	e.routed = time.Now()
	return e.addr, nil
}

// carry joins a connection of the local engine to a tunnel to the named engine of a peer.
func (es *Entrances) carry(ctx context.Context, engine net.Conn, peer, name string) {
	defer engine.Close()
	tunnel, err := es.open(ctx, peer, name)
	if err == nil {
		relay.Join(ctx, engine, tunnel)
	} else if ctx.Err() == nil {
		es.log.Warn("cannot open a tunnel", "peer", peer, "error", err)
	}
}

func (es *Entrances) open(ctx context.Context, peer, name string) (net.Conn, error) {
	deadline := time.Now().Add(openTimeout)
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, "tcp", peer)
	if err != nil {
		return nil, err
	}
	plain := conn
	defer context.AfterFunc(ctx, func() { plain.Close() })() // A frozen peer must not delay Close.
	// Deadlines fail only on a connection that has failed, and the read reports a failed write.
	_ = conn.SetDeadline(deadline)
	if conn, err = es.tls.Secure(ctx, conn, peer); err != nil {
		return nil, err
	}
	request := append([]string{"CONNECT " + name + " HTTP/1.1"}, rpc.Headers(es.secret)...)
	fmt.Fprint(conn, strings.Join(request, "\r\nAuthorization: ")+"\r\n\r\n")
	head, err := readHead(conn, "")
	if err == nil && !strings.HasPrefix(head, "HTTP/1.1 200 ") {
		err = fmt.Errorf("it answered %.80q", strings.TrimSpace(head))
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	_ = conn.SetDeadline(time.Time{})
	return conn, nil
}

// CloseUnused closes the ports that are of no more use, until ctx ends. A port must stay for as long as a table names it,
// even if its node has left: the node may come back, and the table must never lead to whatever takes the port next.
// definitions returns those of the engine's tables that could name one.
func (es *Entrances) CloseUnused(ctx context.Context, definitions func(context.Context) (string, error)) {
	for watched.Receive(ctx, time.After(sweepEvery)) {
		cutoff := time.Now().Add(-sweepEvery)
		if text, err := definitions(ctx); err == nil {
			es.sweep(cutoff, text)
		}
	}
}

// sweep closes the ports that no definition names, unless Route has returned them since cutoff.
func (es *Entrances) sweep(cutoff time.Time, definitions string) {
	es.mu.Lock()
	defer es.mu.Unlock()
	for id, e := range es.byEngine {
		if e.routed.Before(cutoff) && !strings.Contains(definitions, e.addr) {
			e.close()
			delete(es.byEngine, id)
		}
	}
}
