package objstore

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
)

func TestMeterTellsErrorsFromAnswers(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.Path[1:])
		if r.URL.Query().Has("cut") {
			w.Header().Set("Content-Length", "10")
		}
		w.WriteHeader(status)
		_, _ = io.WriteString(w, "four")
	}))
	defer server.Close()
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for request, want := range map[string]Traffic{
		"GET /206":         {Reads: 1, ReadBytes: 4},
		"GET /404":         {Reads: 1},
		"GET /503":         {Reads: 1, Errors: 1},
		"GET /200?cut":     {Reads: 1, ReadBytes: 4, Errors: 1},
		"GET /200?late":    {Reads: 1},
		"PUT /200":         {Writes: 1, WrittenBytes: 3},
		"PUT /412":         {Writes: 1},
		"PUT /403":         {Writes: 1, Errors: 1},
		"POST /200?delete": {Deletes: 1},
	} {
		ctx, m := t.Context(), newMeter(server.Client().Transport)
		method, path, _ := strings.Cut(request, " ")
		if strings.HasSuffix(path, "late") {
			ctx = ended
		}
		req, err := http.NewRequestWithContext(ctx, method, server.URL+path, strings.NewReader("abc"))
		if err != nil {
			t.Fatal(err)
		}
		if resp, err := m.RoundTrip(req); err == nil {
			_, _ = io.Copy(io.Discard, resp.Body)
			resp.Body.Close()
		}
		if got := m.Traffic(); got != want {
			t.Errorf("%s: got %+v, want %+v", request, got, want)
		}
	}
}
