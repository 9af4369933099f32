// Package nativeapi speaks ClickHouse's native TCP protocol. It reads a client's packets, hands each statement
// to the door, and relays blocks between the client and the node's engine without decoding their values.
package nativeapi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// Node is what the server needs of a compute node.
type Node interface {
	Login(ctx context.Context, user, password string) (*door.Client, error)
	Logout(ctx context.Context, client *door.Client)
	Execute(ctx context.Context, req door.Request) error
	// Engine waits for the node's engine to run.
	Engine(ctx context.Context) (*engine.Engine, error)
}

// Server serves one node's native port.
type Server struct {
	node  Node
	name  string
	log   *slog.Logger
	conns *admission.Connections
	// Budget, if set before Serve, bounds what statements hold.
	Budget *admission.Budget

	handshakeTimeout, idleTimeout time.Duration
	known                         atomic.Pointer[facts]

	// leaving ends when the server begins to drain, and served is closed when Serve returns.
	leaving context.Context
	leave   context.CancelFunc
	served  chan struct{}
}

// NewServer returns the server of the node with this id.
func NewServer(node Node, name string, conns *admission.Connections, log *slog.Logger) *Server {
	s := &Server{node: node, name: name, log: log, conns: conns, handshakeTimeout: handshakeTimeout, idleTimeout: idleTimeout, served: make(chan struct{})}
	s.leaving, s.leave = context.WithCancel(context.Background())
	return s
}

// Serve answers connections, and returns when ln and all of them are closed. The end of ctx closes them at once.
func (s *Server) Serve(ctx context.Context, ln net.Listener) {
	defer close(s.served)
	defer context.AfterFunc(ctx, s.leave)()
	defer context.AfterFunc(s.leaving, func() { ln.Close() })()
	var conns sync.WaitGroup
	defer conns.Wait()
	for {
		socket, err := ln.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			watched.Receive(s.leaving, time.After(10*time.Millisecond)) // Out of file descriptors, perhaps.
			continue
		}
		conns.Go(func() {
			c := newConn(ctx, s, socket)
			defer context.AfterFunc(s.leaving, c.drain)()
			c.serve(ctx)
		})
	}
}

// Drain takes no more connections or statements. Running ones go on.
func (s *Server) Drain() { s.leave() }

// Wait returns when Serve has, or when ctx ends.
func (s *Server) Wait(ctx context.Context) { watched.Receive(ctx, s.served) }

func (s *Server) engineFacts(ctx context.Context) (*facts, error) {
	if f := s.known.Load(); f != nil {
		return f, nil
	}
	e, err := s.node.Engine(ctx)
	if err != nil {
		return nil, err
	}
	f, err := readFacts(ctx, e)
	if err == nil {
		s.known.Store(f)
	}
	return f, err
}

// exception returns any error as a client is told it.
func (s *Server) exception(err error) *cherr.Error {
	if errors.Is(err, door.ErrUnavailable) {
		return door.Unavailable(err, s.name)
	}
	return cherr.From(err)
}

// guard keeps a panic to one client, as the HTTP server does.
func (s *Server) guard(f func() error) (err error) {
	defer func() {
		if reason := recover(); reason != nil {
			s.log.Error("panic on a native connection", "reason", fmt.Sprint(reason), "stack", string(debug.Stack()))
			err = cherr.New(cherr.Unknown, "An internal error of node %s, whose log has the details", s.name)
		}
	}()
	return f()
}
