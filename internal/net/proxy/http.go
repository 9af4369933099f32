package proxy

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"
)

const (
	// retryHeader, on a 503, says that the node is stopping and has done nothing.
	retryHeader = "X-Tidehouse-Retry"
	// maxBreaks keeps a query that crashes nodes from going round for ever.
	maxBreaks = 3
	// A client that is answered before its body ends may go on sending for lingerTotal, with gaps up to lingerGap.
	lingerTotal = 30 * time.Second
	lingerGap   = time.Second
)

// NewHTTP returns a server for ClickHouse's HTTP interface. Connections are spread over the ready nodes in turn, and
// each keeps its node while that is ready, as does each session. /ping succeeds while started returns true and a node
// is ready.
func NewHTTP(nodes *Nodes, started func() bool) *http.Server {
	return &http.Server{
		Handler:           handler{nodes, newSessions(), started},
		MaxHeaderBytes:    2 << 20, // ClickHouse allows 1 MiB for the URL alone.
		ReadHeaderTimeout: time.Minute,
		ConnContext: func(ctx context.Context, _ net.Conn) context.Context {
			return context.WithValue(ctx, affinityKey{}, new(affinity))
		},
	}
}

type affinityKey struct{}

type handler struct {
	nodes    *Nodes
	sessions *sessions
	started  func() bool
}

func (h handler) ServeHTTP(w http.ResponseWriter, in *http.Request) {
	if in.URL.Path == "/ping" && (in.Method == http.MethodGet || in.Method == http.MethodHead) {
		if h.started() && h.nodes.anyReady() {
			fmt.Fprintln(w, "Ok.")
		} else {
			http.Error(w, "The cluster is not ready.", http.StatusServiceUnavailable)
		}
		return
	}
	_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/1 always allows it.
	req, err := readRequest(in)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	if e := h.forward(w, req); e != nil {
		e.write(w, req)
	}
	discardRest(w, req)
}

// forward relays a node's answer, or writes nothing and says why there is none.
func (h handler) forward(w http.ResponseWriter, req *request) *exception {
	ctx := req.in.Context()
	last := cmp.Or(h.sessions.of(req.in.URL.RawQuery), ctx.Value(affinityKey{}).(*affinity))
	nodes := search{nodes: h.nodes}
	for breaks := 0; ; {
		n := nodes.next(ctx, last.Load())
		if n == nil {
			return noNode(fmt.Sprintf("No compute node was ready within %v", h.nodes.patience))
		}
		last.Store(n) // Before the answer, so that a session in use is found in use.
		x, err := begin(req, n)
		if err != nil {
			continue
		}
		resp, err := x.response() //nolint:bodyclose // The exchange owns the connection; closing the body would drain it.
		if err == nil && (resp.StatusCode != http.StatusServiceUnavailable || resp.Header.Get(retryHeader) != "1") {
			deliver(w, x, resp)
			return nil
		}
		x.abandon()
		if req.broken != nil || ctx.Err() != nil {
			panic(http.ErrAbortHandler)
		}
		if err != nil {
			breaks++
			nodes.deadline = time.Time{} // The node may have worked for long before it broke.
		}
		if e := whyNotRetry(req, err, breaks); e != nil {
			return e
		}
	}
}

// whyNotRetry returns nil if req may go to another node. broke is nil if the last one declined it untouched.
func whyNotRetry(req *request, broke error, breaks int) *exception {
	switch {
	case broke == nil && req.overflow:
		return noNode("The compute node is stopping, and the request is too large to pass to another")
	case broke == nil:
		return nil
	case !req.isRead():
		// Not 503, which many clients retry by themselves.
		return &exception{http.StatusInternalServerError, 319, "UNKNOWN_STATUS_OF_INSERT", fmt.Sprintf(
			"The connection to the compute node broke (%v). The outcome of the statement is unknown: "+
				"it took effect whole or not at all, so check before you repeat it", broke)}
	case req.overflow || breaks >= maxBreaks:
		return &exception{http.StatusBadGateway, 210, "NETWORK_ERROR", fmt.Sprintf("The connection to the compute node broke (%v)", broke)}
	}
	return nil
}

func deliver(w http.ResponseWriter, x *exchange, resp *http.Response) {
	err := x.relay(w, resp)
	if !x.req.ended.Load() {
		// The upload may be waiting for a client that has stopped sending to read the answer.
		client := http.NewResponseController(w)
		err = errors.Join(err, client.Flush(), client.SetReadDeadline(time.Now().Add(lingerGap)))
	}
	x.finish(err == nil && !resp.Close)
	if err != nil {
		panic(http.ErrAbortHandler) // Part of an answer must not look like all of it.
	}
}

// writeHeader makes sure that the unread rest of a body is never taken for the next request.
func writeHeader(w http.ResponseWriter, req *request, status int) {
	if !req.ended.Load() {
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(status)
}

// discardRest reads what is left of a body that was answered early. Many clients read nothing until they have sent
// everything, and would otherwise see a broken pipe in place of the error.
func discardRest(w http.ResponseWriter, req *request) {
	client := http.NewResponseController(w)
	if req.ended.Load() || req.broken != nil || client.Flush() != nil {
		return
	}
	for end := time.Now().Add(lingerTotal); time.Now().Before(end); {
		_ = client.SetReadDeadline(time.Now().Add(lingerGap))
		if _, err := io.CopyN(io.Discard, req.in.Body, 32<<10); err != nil {
			return
		}
	}
}

// exception is an error in ClickHouse's form.
type exception struct {
	status  int
	code    int
	name    string
	message string
}

func noNode(why string) *exception {
	return &exception{http.StatusServiceUnavailable, 279, "ALL_CONNECTION_TRIES_FAILED", why + ". Nothing was changed; try again"}
}

func (e *exception) write(w http.ResponseWriter, req *request) {
	text := fmt.Sprintf("Code: %d. DB::Exception: %s. (%s)\n", e.code, e.message, e.name)
	w.Header()["X-ClickHouse-Exception-Code"] = []string{strconv.Itoa(e.code)}
	w.Header().Set("Content-Type", "text/plain; charset=UTF-8")
	w.Header().Set("Content-Length", strconv.Itoa(len(text)))
	writeHeader(w, req, e.status)
	fmt.Fprint(w, text)
}
