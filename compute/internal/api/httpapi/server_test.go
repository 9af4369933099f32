package httpapi

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
)

type countingNode struct {
	ready bool
	ran   int
}

func (n *countingNode) Ready() bool { return n.ready }

func (*countingNode) Login(context.Context, string, string) (*door.Client, error) {
	return &door.Client{}, nil
}

func (n *countingNode) Execute(context.Context, door.Request) error { n.ran++; return nil }

func TestALeavingNodeAnswersAndEndsTheConnection(t *testing.T) {
	for ready, want := range map[bool]string{true: "", false: "close"} {
		node, w := &countingNode{ready: ready}, httptest.NewRecorder()
		(&Handler{Node: node}).ServeHTTP(w, httptest.NewRequest(http.MethodPost, "http://localhost/", strings.NewReader("SELECT 1")))
		if got := w.Header().Get("Connection"); got != want || node.ran != 1 {
			t.Errorf("ready %v: ran %d statements with Connection %q, want 1 with %q", ready, node.ran, got, want)
		}
	}
}

func TestAConnectionTooManyGetsOnlyPings(t *testing.T) {
	server := httptest.NewUnstartedServer(nil)
	server.Config = NewServer(&Handler{Node: &countingNode{ready: true}}, &admission.Connections{Max: 1})
	server.Start()
	defer server.Close()
	first, second := &http.Client{Transport: &http.Transport{}}, server.Client()
	get := func(c *http.Client, path string) (text string, closed bool) {
		resp, err := c.Get(server.URL + path)
		if err != nil {
			t.Fatal(err)
		}
		defer resp.Body.Close()
		body, _ := io.ReadAll(resp.Body)
		return string(body), resp.Close
	}
	const query = "/?query=SELECT+1"
	if text, closed := get(first, query); text != "" || closed {
		t.Errorf("the first got %q, closed %t", text, closed)
	}
	for path, want := range map[string]string{"/ping": "Ok.", query: "Code: 203."} {
		if text, closed := get(second, path); !strings.HasPrefix(text, want) || !closed {
			t.Errorf("%s: got %q, closed %t", path, text, closed)
		}
	}
	first.CloseIdleConnections()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if text, _ := get(second, query); text == "" {
			return
		}
	}
	t.Error("the first one's place stays taken")
}
