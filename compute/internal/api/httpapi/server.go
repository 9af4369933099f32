// Package httpapi speaks ClickHouse's HTTP interface.
package httpapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/hostcheck"
)

// Node is what the handler needs of a compute node.
type Node interface {
	Ready() bool
	Login(ctx context.Context, user, password string) (*door.Client, error)
	Execute(ctx context.Context, req door.Request) error
}

// Handler serves one node's HTTP port.
type Handler struct {
	Node Node
	// Name is the node's id.
	Name string
	// Console, if set, serves /console and what is below it.
	Console http.Handler
	// Budget, if set, bounds what requests hold.
	Budget *admission.Budget
	// Hosts are the names under which a user without a password is served.
	Hosts hostcheck.Names
}

// refusalKey has, in a request's context, the error for a connection that is one too many.
type refusalKey struct{}

// connKey has, in a request's context, its *countingConn if it has one.
type connKey struct{}

// NewServer returns a server for h with the interface's limits.
func NewServer(h *Handler, conns *admission.Connections) *http.Server {
	return &http.Server{
		Handler: h, ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 1<<20 + 64<<10,
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if counted := beneath(conn); counted != nil {
				counted.served, ctx = conn, context.WithValue(ctx, connKey{}, counted)
			}
			return context.WithValue(ctx, refusalKey{}, conns.Admit(conn))
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed || state == http.StateHijacked {
				conns.Leave(conn)
			}
			if counted := beneath(conn); counted != nil {
				counted.follow(state)
			}
		},
	}
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	refusal, _ := r.Context().Value(refusalKey{}).(error)
	if refusal != nil { // A probe still gets its answer.
		w.Header().Set("Connection", "close")
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Time{}) // The last result on this connection left one.
	reading := r.Method == http.MethodGet || r.Method == http.MethodHead
	switch path := r.URL.Path; {
	case reading && (path == "/ping" || path == "/replicas_status" || path == "/" && r.URL.RawQuery == ""):
		w.Header().Set("Content-Type", "text/plain; charset=UTF-8")
		if !h.Node.Ready() {
			http.Error(w, "Not ready.", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprint(w, "Ok.\n")
	case h.Console != nil && (path == "/console" || strings.HasPrefix(path, "/console/")):
		if refusal != nil {
			Fail(w, refusal)
			return
		}
		h.Console.ServeHTTP(w, r)
	case path != "/" && path != "/query":
		http.Error(w, "There is no handle "+path+"\n\nUse / or /ping for health checks. Send queries with POST to /, or with GET to /?query=... The web console is at /console.", http.StatusNotFound)
	case !reading && r.Method != http.MethodPost:
		w.Header().Set("Allow", "GET, HEAD, POST")
		http.Error(w, "Use GET or POST.", http.StatusMethodNotAllowed)
	case refusal != nil:
		(&reply{w: w, node: h.Name, started: time.Now()}).fail(refusal)
	default:
		h.serveStatement(w, r)
	}
}

func (h *Handler) serveStatement(w http.ResponseWriter, r *http.Request) {
	var disconnect func()
	if conn, ok := r.Context().Value(connKey{}).(*countingConn); ok {
		disconnect = conn.reset
	}
	account := h.Budget.Open(r.Context(), disconnect)
	defer account.Close()
	out := &reply{w: w, node: h.Name, started: time.Now(), stall: &account.Receiving}
	body := timedBody(w, r, &account.Sending)
	if !h.Node.Ready() {
		// A client that kept the connection might be sending on it just as a leaving node closes it.
		w.Header().Set("Connection", "close")
	}
	params, err := parseParams(r.URL.RawQuery)
	var client *door.Client
	if err == nil {
		out.queryID = params.Get("query_id")
		client, err = h.login(r, params)
	}
	var req door.Request
	if err == nil {
		LoggedIn(r)
		req, err = readRequest(account, r, body, params)
	}
	if err == nil {
		out.queryID = cmp.Or(params.Get("query_id"), uuid.NewString())
		params.Set("query_id", out.queryID)
		out.negotiate(&req)
		req.Client, req.Reply = client, out.result
		err = h.Node.Execute(r.Context(), req)
	}
	if err == nil {
		return
	}
	account.Close() // The client may take long over the rest.
	if !out.begun && !cherr.Has(err, cherr.AuthenticationFailed) && !errors.Is(err, door.ErrUnavailable) {
		// Many clients do not look for a reply until they have sent everything.
		_, _ = io.Copy(io.Discard, body)
	}
	out.fail(err)
}

func (h *Handler) login(r *http.Request, params url.Values) (*door.Client, error) {
	user, password, basic := r.BasicAuth()
	if !basic {
		user, password = params.Get("user"), params.Get("password")
	}
	if r.Header.Get("X-ClickHouse-User") != "" || r.Header.Get("X-ClickHouse-Key") != "" {
		user, password, basic = r.Header.Get("X-ClickHouse-User"), r.Header.Get("X-ClickHouse-Key"), false
	}
	// A page that spells out a password acts on its own authority. Basic credentials may be the browser's.
	if basic || password == "" {
		if err := CheckSite(r); err != nil {
			return nil, err
		}
	}
	client, err := h.Node.Login(r.Context(), user, password)
	if err != nil {
		return nil, err
	}
	client.Address, client.Agent = r.RemoteAddr, r.UserAgent()
	return client, CheckHost(r, password, h.Hosts)
}
