package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

const timeout = 30 * time.Second

func newNode(t *testing.T, h http.HandlerFunc) *httptest.Server {
	s := httptest.NewUnstartedServer(h)
	s.Config.MaxHeaderBytes = 2 << 20
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// echo answers with its name and the body.
func echo(name string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s%s", name, body)
	}
}

func crash(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	panic(http.ErrAbortHandler)
}

func ready(servers ...*httptest.Server) (targets []Target) {
	for _, s := range servers {
		targets = append(targets, Target{Addr: s.Listener.Addr().String(), Ready: true})
	}
	return targets
}

type front struct {
	*httptest.Server
	t       *testing.T
	nodes   *Nodes
	started atomic.Bool
}

func newFront(t *testing.T, servers ...*httptest.Server) *front {
	f := &front{Server: httptest.NewUnstartedServer(nil), t: t, nodes: NewNodes()}
	f.nodes.Set(ready(servers...))
	f.Config = NewHTTP(f.nodes, f.started.Load)
	f.Start()
	f.Client().Timeout = timeout
	t.Cleanup(func() {
		f.Close()
		f.nodes.Set(nil)
	})
	return f
}

func (f *front) do(method, target string, body io.Reader) (status int, text string) {
	f.t.Helper()
	req, err := http.NewRequest(method, f.URL+target, body)
	if err != nil {
		f.t.Fatal(err)
	}
	req.Header.Set("Idempotency-Key", "means nothing to ClickHouse")
	req.GetBody = nil
	resp, err := f.Client().Do(req)
	if err != nil {
		f.t.Fatal(err)
	}
	defer resp.Body.Close()
	got, err := io.ReadAll(resp.Body)
	if err != nil {
		f.t.Fatal(err)
	}
	return resp.StatusCode, string(got)
}

func (f *front) post(body string) string {
	f.t.Helper()
	_, text := f.do(http.MethodPost, "/", strings.NewReader(body))
	return text
}

func dial(t *testing.T, addr net.Addr) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTCP("tcp", nil, addr.(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(timeout))
	return conn
}

// chunked hides the length of text.
func chunked(text string) io.Reader { return io.MultiReader(strings.NewReader(text)) }

func TestConnectionsTakeTurnsAndKeepTheirNodeWhileItIsReady(t *testing.T) {
	a, b := newNode(t, echo("a")), newNode(t, echo("b"))
	f := newFront(t, a, b)
	var got string
	for range 3 {
		f.Client().CloseIdleConnections()
		got += f.post("") + f.post("")
	}
	targets := ready(a, b)
	targets[0].Ready = false
	f.nodes.Set(targets)
	if got += f.post(""); got != "aabbaab" {
		t.Errorf("the nodes answered in the order %s, want aabbaab", got)
	}
}

func TestSessionKeepsItsNodeAcrossConnectionsAndScaling(t *testing.T) {
	a, b, c := newNode(t, echo("a")), newNode(t, echo("b")), newNode(t, echo("c"))
	f := newFront(t, a, b)
	in := func(sessions ...string) (nodes string) {
		for _, id := range sessions {
			f.Client().CloseIdleConnections()
			_, name := f.do(http.MethodPost, "/?query=SELECT+1;&session_id="+id, nil)
			nodes += name
		}
		return nodes
	}
	if got := in("x+1", "x%201", "y", "y", "x+1"); got != "aabba" {
		t.Errorf("the nodes answered in the order %s, want aabba", got)
	}
	f.nodes.Set(ready(c, b, a))
	if got := in("x+1", "y"); got != "ab" {
		t.Errorf("with one more node, the sessions are on %s, want ab", got)
	}
	f.nodes.Set(ready(c, b))
	if got := in("x+1", "x+1", "y"); got != "ccb" && got != "bbb" {
		t.Errorf("without the first node, the sessions are on %s", got)
	}
}

func TestRequestsAndResponsesPassUnchanged(t *testing.T) {
	target := "/a//b?query=SELECT+1;%zz&pad=" + strings.Repeat("x", 1<<20-100)
	f := newFront(t, newNode(t, func(w http.ResponseWriter, r *http.Request) {
		if got, want := fmt.Sprint(r.Header), "map[X-Clickhouse-User:[me]]"; r.RequestURI != target || got != want || r.Host != "front" {
			t.Errorf("the node got %.40s for host %s with %s, want %.40s with %s", r.RequestURI, r.Host, got, target, want)
		}
		for i := range 5000 {
			w.Header().Add("X-ClickHouse-Progress", fmt.Sprint(i))
		}
		w.Header().Set("Content-Encoding", "gzip")
		fmt.Fprint(w, "opaque")
	}))
	conn := dial(t, f.Listener.Addr())
	fmt.Fprintf(conn, "GET %s HTTP/1.1\r\nHost: front\r\nX-ClickHouse-User: me\r\nConnection: close\r\n\r\n", target)
	raw, _ := io.ReadAll(conn)
	got := string(raw)
	if strings.Count(got, "X-ClickHouse-Progress: ") != 5000 || !strings.Contains(got, "Content-Encoding: gzip") ||
		strings.Contains(got, "Content-Type") || !strings.HasSuffix(got, "\r\n\r\nopaque") {
		t.Errorf("the client got %.300q ... %q", got, got[max(0, len(got)-100):])
	}
}

func TestBothDirectionsStreamAtOnce(t *testing.T) {
	f := newFront(t, newNode(t, func(w http.ResponseWriter, r *http.Request) {
		client := http.NewResponseController(w)
		_ = client.EnableFullDuplex()
		for lines := bufio.NewScanner(r.Body); client.Flush() == nil && lines.Scan(); {
			fmt.Fprintln(w, lines.Text())
		}
	}))
	body, send := io.Pipe()
	defer send.Close()
	resp, err := f.Client().Post(f.URL, "", body)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	for i := range 3 {
		fmt.Fprintln(send, i)
		var got int
		if _, err := fmt.Fscanln(resp.Body, &got); err != nil || got != i {
			t.Fatalf("sent %d, got %d, %v", i, got, err)
		}
	}
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

func TestLargeBodyTakesLittleMemory(t *testing.T) {
	const size = 256 << 20
	f := newFront(t, newNode(t, func(w http.ResponseWriter, r *http.Request) {
		n, err := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n, err)
	}))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, got := f.do(http.MethodPost, "/", io.LimitReader(zeros{}, size))
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; got != fmt.Sprint(size, nil) || allocated > size/8 {
		t.Errorf("the node read %s, and %d bytes were allocated", got, allocated)
	}
}

func TestAbortedResponseAbortsTheClient(t *testing.T) {
	f := newFront(t, newNode(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, "half")
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}))
	resp, err := f.Client().Get(f.URL)
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if got, err := io.ReadAll(resp.Body); string(got) != "half" || err == nil {
		t.Errorf("got %q, %v; want the first half and an error", got, err)
	}
}

func TestClientThatHangsUpNeverLooksFinished(t *testing.T) {
	for name, rest := range map[string]string{
		"sized":   "Content-Length: 9000000\r\n\r\n1\n2\n",
		"chunked": "Transfer-Encoding: chunked\r\n\r\n4\r\n1\n2\n\r\n",
	} {
		t.Run(name, func(t *testing.T) {
			arrived, ended := make(chan struct{}), make(chan error, 1)
			f := newFront(t, newNode(t, func(_ http.ResponseWriter, r *http.Request) {
				close(arrived)
				_, err := io.ReadAll(r.Body)
				ended <- err
			}))
			conn := dial(t, f.Listener.Addr())
			fmt.Fprint(conn, "POST / HTTP/1.1\r\nHost: front\r\n", rest)
			<-arrived
			conn.Close()
			if <-ended == nil {
				t.Error("the node read a complete body")
			}
		})
	}
}

func TestClientThatLeavesCancelsItsQuery(t *testing.T) {
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	f := newFront(t, newNode(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
		close(cancelled)
	}))
	conn := dial(t, f.Listener.Addr())
	fmt.Fprint(conn, "GET / HTTP/1.1\r\nHost: front\r\n\r\n")
	<-arrived
	conn.Close()
	<-cancelled
}

func TestEarlyErrorReachesAClientThatSendsEverythingFirst(t *testing.T) {
	const size = 64 << 20
	f := newFront(t, newNode(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, "bad row", http.StatusBadRequest) }))
	conn := dial(t, f.Listener.Addr())
	fmt.Fprintf(conn, "POST / HTTP/1.1\r\nHost: front\r\nContent-Length: %d\r\n\r\n", size)
	if _, err := io.CopyN(conn, zeros{}, size); err != nil {
		t.Fatal(err)
	}
	if got, _ := io.ReadAll(conn); !strings.HasSuffix(string(got), "bad row\n") {
		t.Errorf("got %q", got)
	}
}

func TestOnlyReadsAreRepeatedAfterABreak(t *testing.T) {
	const unknown, lost = "outcome of the statement is unknown", "NETWORK_ERROR"
	for _, c := range []struct {
		method, target string
		body           io.Reader
		want           string
	}{
		{"GET", "/?query=SELECT+1", nil, "second"},
		{"POST", "/", strings.NewReader("/* a */ (SELECT 1)"), "second/* a */ (SELECT 1)"},
		{"POST", "/", chunked("SELECT 1"), "secondSELECT 1"},
		{"POST", "/?query=SELECT+1;", nil, "second"},
		{"POST", "/", chunked("SELECT 1" + strings.Repeat(" ", maxReplayBytes)), lost},
		{"POST", "/", strings.NewReader("INSERT INTO t VALUES (1)"), unknown},
		{"POST", "/?query=DROP+TABLE+t", nil, unknown},
		{"POST", "/?query=INSERT+INTO+t+/*;*/", strings.NewReader("SELECT 1"), unknown},
	} {
		f := newFront(t, newNode(t, crash), newNode(t, echo("second")))
		if _, got := f.do(c.method, c.target, c.body); !strings.Contains(got, c.want) {
			t.Errorf("%s %s: got %.200q, want %q", c.method, c.target, got, c.want)
		}
	}
	if got := newFront(t, newNode(t, crash)).post("SELECT 1"); !strings.Contains(got, lost) {
		t.Errorf("a read that crashes every node got %q", got)
	}
}

func TestStoppingNodePassesWritesOn(t *testing.T) {
	stopping := newNode(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		w.Header().Set(retryHeader, "1")
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	second := newNode(t, echo(""))
	fits := "INSERT" + strings.Repeat("x", maxReplayBytes-6)
	for _, body := range []io.Reader{strings.NewReader(fits), chunked(fits)} {
		if _, got := newFront(t, stopping, second).do(http.MethodPost, "/", body); got != fits {
			t.Errorf("got %d bytes, %.100q; want the body back", len(got), got)
		}
	}
	if got := newFront(t, stopping, second).post(fits + "x"); !strings.Contains(got, "Nothing was changed") {
		t.Errorf("a body too large to keep got %.100q", got)
	}
}

func TestWriteAvoidsAnIdleConnectionToADeadNode(t *testing.T) {
	second := newNode(t, echo("b"))
	for range 20 {
		first := newNode(t, echo("a"))
		f := newFront(t, first, second)
		f.post("INSERT")
		first.Close()
		if got := f.post("INSERT"); got != "bINSERT" {
			t.Fatalf("got %q", got)
		}
	}
}

func TestConnectionsToNodesAreReused(t *testing.T) {
	f := newFront(t, newNode(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, r.RemoteAddr)
	}))
	if a, b, c := f.post("x"), f.post(strings.Repeat("x", 2*maxReplayBytes)), f.post(""); a != b || b != c {
		t.Errorf("three requests came from %s, %s and %s", a, b, c)
	}
}

func TestReadLeavesAFrozenNodeOnceItIsDropped(t *testing.T) {
	arrived := make(chan struct{})
	frozen := newNode(t, func(_ http.ResponseWriter, r *http.Request) {
		close(arrived)
		<-r.Context().Done()
	})
	second := newNode(t, echo("second"))
	f := newFront(t, frozen, second)
	go func() {
		<-arrived
		f.nodes.Set(ready(second))
	}()
	if _, got := f.do(http.MethodGet, "/", nil); got != "second" {
		t.Errorf("got %q", got)
	}
}

func TestRequestWaitsForANodeButNotForEver(t *testing.T) {
	f := newFront(t)
	f.nodes.patience = 10 * time.Millisecond
	if status, got := f.do(http.MethodGet, "/", nil); status != http.StatusServiceUnavailable ||
		!strings.HasPrefix(got, "Code: 279. DB::Exception: ") || !strings.HasSuffix(got, "(ALL_CONNECTION_TRIES_FAILED)\n") {
		t.Errorf("got %d %q", status, got)
	}
	f, late := newFront(t), newNode(t, echo("late"))
	time.AfterFunc(50*time.Millisecond, func() { f.nodes.Set(ready(late)) })
	if got := f.post(""); got != "late" {
		t.Errorf("got %q", got)
	}
}

func TestPingWaitsForTheCluster(t *testing.T) {
	f := newFront(t, newNode(t, echo("a")))
	before, _ := f.do(http.MethodGet, "/ping", nil)
	f.started.Store(true)
	if after, text := f.do(http.MethodGet, "/ping", nil); before != http.StatusServiceUnavailable || after != http.StatusOK || text != "Ok.\n" {
		t.Errorf("got %d, then %d %q", before, after, text)
	}
}

func TestTCPSkipsDeadNodesAndEndsWithItsContext(t *testing.T) {
	dead, live := newNode(t, echo("dead")), newNode(t, echo("live"))
	dead.Close()
	nodes := NewNodes()
	nodes.Set(ready(dead, live))
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan struct{})
	go func() {
		defer close(done)
		ServeTCP(ctx, l, nodes)
	}()
	dial(t, l.Addr()) // Stays open.
	conn := dial(t, l.Addr())
	fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	if got, err := io.ReadAll(conn); err != nil || !strings.HasSuffix(string(got), "live") {
		t.Errorf("got %q, %v", got, err)
	}
	cancel()
	<-done
}

func BenchmarkSmallQuery(b *testing.B) {
	node := httptest.NewServer(echo(""))
	defer node.Close()
	nodes := NewNodes()
	nodes.Set(ready(node))
	proxied := httptest.NewUnstartedServer(nil)
	proxied.Config = NewHTTP(nodes, nil)
	proxied.Start()
	defer proxied.Close()
	for name, server := range map[string]*httptest.Server{"direct": node, "proxied": proxied} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				resp, err := server.Client().Post(server.URL, "", strings.NewReader("SELECT 1"))
				if err != nil {
					b.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
			}
		})
	}
}
