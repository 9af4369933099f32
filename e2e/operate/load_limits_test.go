package operate

import (
	"bytes"
	"compress/gzip"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestUploadsCannotExhaustANode(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{})
	node := NodesOf(t, c.Admin, 1)[0]
	var uploads sync.WaitGroup
	for want, text := range map[string]string{
		"more than 10000 fields": "a,b\n" + strings.Repeat(",", 12<<20),
		"more than 4 MiB":        `{"a": [` + strings.Repeat("0,", 6<<20) + "0]}",
		"not valid JSON":         `{"a": [` + strings.Repeat(`"",`, 1<<20) + "x]}",
		"max depth":              `{"a": ` + strings.Repeat("[", 3<<20),
	} {
		uploads.Go(func() {
			var packed bytes.Buffer
			w := gzip.NewWriter(&packed)
			_, _ = io.WriteString(w, text)
			w.Close()
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, "http://"+c.Addr+"/console/api/load?table=t", &packed)
			resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
			if err != nil {
				t.Error(err)
				return
			}
			defer resp.Body.Close()
			answer, _ := io.ReadAll(resp.Body)
			Contains(t, "the refusal", string(answer), "nothing was loaded", want)
		})
	}
	uploads.Wait()
	if peak, err := testcluster.PeakRSS(node.PID); err == nil && peak > 400<<20 { // Only Linux tells.
		t.Errorf("computed took %d MiB", peak>>20)
	}
	WantResult(t, c.Endpoint, "SHOW TABLES", "")
}
