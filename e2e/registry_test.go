package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// newRegistry starts a schema registry, whose schema 1 is a record of the number n. With a password, it demands that.
func newRegistry(t testing.TB, password string) *httptest.Server {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, given, _ := r.BasicAuth(); {
		case given != password:
			http.Error(w, "a wrong password", http.StatusUnauthorized)
		case !strings.HasSuffix(r.URL.Path, "/ids/1"):
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, `{"schema": %q}`, `{"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}`)
		}
	}))
	t.Cleanup(registry.Close)
	return registry
}
