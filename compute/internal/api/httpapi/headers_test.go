package httpapi

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/memlimit"
)

// scriptedNode runs every statement with one function.
type scriptedNode struct {
	*countingNode
	execute func(door.Request) error
}

func (n scriptedNode) Execute(_ context.Context, req door.Request) error { return n.execute(req) }

// serveCounted starts a server with 2 MiB for large headers, which count four times.
func serveCounted(t *testing.T, execute func(door.Request) error) (*httptest.Server, *admission.Budget) {
	t.Helper()
	budget := admission.NewBudget(memlimit.Budget{Heap: 24 << 20, Engine: 24 << 20}, t.TempDir(), 0)
	server := httptest.NewUnstartedServer(nil)
	server.Listener = CountHeaders(server.Listener, budget)
	server.Config = NewServer(&Handler{Node: scriptedNode{&countingNode{ready: true}, execute}, Budget: budget}, &admission.Connections{Max: 100})
	server.Start()
	t.Cleanup(server.Close)
	return server, budget
}

func sendRaw(t *testing.T, server *httptest.Server, request string) net.Conn {
	t.Helper()
	conn, err := net.Dial("tcp", server.Listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := io.WriteString(conn, request); err != nil {
		t.Fatal(err)
	}
	return conn
}

func TestHeadersOfClientsThatHaveNotLoggedInGiveWay(t *testing.T) {
	t.Parallel()
	running, finish := make(chan struct{}), make(chan struct{})
	server, _ := serveCounted(t, func(req door.Request) error {
		if strings.HasPrefix(req.Input.SQL, "slow") {
			running <- struct{}{}
			<-finish
		}
		return nil
	})
	defer close(finish)
	padding := strings.Repeat("x", 200<<10) // There is room for two of these.
	slow := sendRaw(t, server, fmt.Sprintf("GET /?query=slow HTTP/1.0\r\nHost: localhost\r\nPadding: %s\r\n\r\n", padding))
	<-running
	// After a handler, the server waits for the body without a deadline, so that it can use the connection again.
	server.Config.Handler.(*Handler).Console = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { running <- struct{}{} })
	stranger := sendRaw(t, server, fmt.Sprintf("POST /console HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nPadding: %s\r\n\r\n", padding))
	<-running

	for deadline := time.Now().Add(20 * time.Second); ; time.Sleep(100 * time.Millisecond) {
		conn := sendRaw(t, server, fmt.Sprintf("GET /?query=quick HTTP/1.0\r\nHost: localhost\r\nPadding: %s\r\n\r\n", padding))
		answer, _ := io.ReadAll(io.LimitReader(conn, 12))
		if conn.Close(); string(answer) == "HTTP/1.0 200" {
			break
		}
		if time.Now().After(deadline) {
			t.Fatalf("a client that would log in still gets %q", answer)
		}
	}
	if _, err := io.Copy(io.Discard, stranger); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("the client that had not logged in got %v", err)
	}
	finish <- struct{}{}
	if answer, err := io.ReadAll(slow); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.0 200") {
		t.Errorf("the client that had logged in got %q, %v", answer, err)
	}
}

// Over HTTP/1.0, which some proxies speak, a result ends where its connection does.
func TestAResultThatIsCutOffDoesNotEndLikeAWholeOne(t *testing.T) {
	t.Parallel()
	writing := make(chan struct{})
	server, budget := serveCounted(t, func(req door.Request) error {
		if err := req.Account.Reserve(admission.Text, 5<<20); err != nil {
			return err
		}
		close(writing)
		return req.Reply(http.Header{}, rand.Reader)
	})
	go (&admission.StallWatcher{Gate: &admission.Gate{}, Budget: budget}).Run(t.Context())
	stalled := sendRaw(t, server, "GET /?query=endless HTTP/1.0\r\nHost: localhost\r\n\r\n")
	<-writing
	other := budget.Open(t.Context(), nil)
	defer other.Close()
	other.WaitUpTo("100000")
	if err := other.Reserve(admission.Text, 5<<20); err != nil {
		t.Fatal(err)
	}
	_ = stalled.SetDeadline(time.Now().Add(time.Minute))
	if n, err := io.Copy(io.Discard, stalled); !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after %d bytes the result ended with %v", n, err)
	}
}
