// Package loopback serves HTTP to other processes of the same machine.
package loopback

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/tidehouse/tidehouse/internal/tasks"
)

// Server is an HTTP server on a free loopback port. Unlike an http.Server, it waits for its handlers when it is closed.
type Server struct {
	addr   string
	server *http.Server
	// tasks has the loop that accepts connections, and each running handler.
	tasks *tasks.Group
}

// Serve returns a running server. The handler must return soon after its request's context ends. The caller closes the server.
func Serve(handler http.Handler) (*Server, error) {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	group := tasks.NewGroup(context.Background())
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		BaseContext:       func(net.Listener) context.Context { return group.Context() },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if !group.Do(func() { handler.ServeHTTP(w, r) }) {
				panic(http.ErrAbortHandler)
			}
		}),
	}
	group.Go(func(context.Context) { _ = server.Serve(ln) })
	return &Server{addr: ln.Addr().String(), server: server, tasks: group}, nil
}

// Addr returns the server's host and port.
func (s *Server) Addr() string { return s.addr }

// Close breaks the connections, and waits for the handlers.
func (s *Server) Close() {
	// The connections go first. Otherwise a handler that gives up without a word would send its client an empty 200.
	s.server.Close()
	s.tasks.Close()
}
