package engine

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
	"github.com/tidehouse/tidehouse/internal/memlimit"
)

// heldBytes of a result stay in memory under the budget of these tests, and three times as much fit on the disk.
const heldBytes = 256 << 10

// answering returns an engine whose disk is full. It streams rows, and then breaks off with the tail, if there is one.
func answering(t *testing.T, rows, tail string) *Engine {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if q := r.URL.Query(); q.Has("http_wait_end_of_query") || q.Get("wait_end_of_query") != "0" {
			return
		}
		w.Header().Set("X-ClickHouse-Exception-Tag", "tag")
		if fmt.Fprint(w, rows, tail); tail != "" {
			w.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	cfg := Config{Dir: t.TempDir()}
	cfg.Budget = admission.NewBudget(memlimit.Budget{Heap: 48 * heldBytes}, cfg.Dir, 3*heldBytes)
	return &Engine{Process: &engineproc.Process{HTTP: server.Listener.Addr().String()}, client: server.Client(), cfg: cfg}
}

func TestAnAwaitedResultIsWholeOrAnError(t *testing.T) {
	const exception = "\r\n__exception__\r\ntag\r\nCode: 60. late\n15 tag\r\n__exception__\r\n"
	for _, count := range []int{0, 3, heldBytes/2 - 1, heldBytes / 2, heldBytes, 2 * heldBytes} {
		want := strings.Repeat("7\n", count)
		for _, tail := range []string{"", exception, "cut"} {
			e := answering(t, want, tail)
			judge := func(how string, whole bool, err error) {
				if tail == "" && (err != nil || !whole) || tail != "" && err == nil || tail == exception && !cherr.Has(err, cherr.UnknownTable) {
					t.Errorf("%s of %d rows and %q: whole is %v, and the error %v", how, count, tail, whole, err)
				}
			}
			judge("Run", true, e.Run(t.Context(), Request{Params: url.Values{"wait_end_of_query": {"1"}}}))
			var got []byte
			resp, err := e.Do(t.Context(), Request{Params: url.Values{"http_wait_end_of_query": {"true"}}})
			if err == nil {
				got, _ = io.ReadAll(resp.Body)
				resp.Body.Close()
			}
			judge("Do", string(got) == want, err)
			if left, _ := os.ReadDir(e.Dir()); len(left) > 0 {
				t.Errorf("%v is left", left)
			}
		}
	}
}

func TestAnAwaitedResultKeepsToTheSpillLimit(t *testing.T) {
	resp, err := answering(t, strings.Repeat("7", 4*heldBytes+1), "").Do(t.Context(), Request{Params: url.Values{"wait_end_of_query": {"1"}}})
	if err == nil {
		resp.Body.Close()
	}
	if !cherr.Has(err, cherr.NotEnoughSpace) {
		t.Errorf("got %v", err)
	}
}

func TestAwaitedResultsShareTheSpillLimit(t *testing.T) {
	e, awaited := answering(t, strings.Repeat("7", 3*heldBytes), ""), Request{Params: url.Values{"wait_end_of_query": {"1"}}}
	for range 2 { // The second time shows that the space came back.
		first, err := e.Do(t.Context(), awaited)
		check(t, err)
		second, err := e.Do(t.Context(), awaited)
		if err == nil {
			second.Body.Close()
		}
		if !cherr.Has(err, cherr.NotEnoughSpace) || !strings.Contains(err.Error(), "wait_end_of_query") {
			t.Errorf("a second result got %v", err)
		}
		first.Body.Close()
	}
}
