package harness

import (
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// MonitoredCluster is a cluster with --metrics.
type MonitoredCluster struct {
	*testcluster.Cluster
	Metrics string
}

// WithMetrics adds the flags of a MonitoredCluster, and returns the address of its metrics.
func WithMetrics(opts testcluster.Options) (_ testcluster.Options, addr string, err error) {
	err = testcluster.FreeAddrs(&addr)
	opts.Flags = slices.Concat(opts.Flags, SplitAll, []string{"--metrics", addr, "--cache-bytes", "16MiB"})
	return opts, addr, err
}

// HTTPGet fetches host:port/path, with the secret as a bearer token unless that is empty.
func HTTPGet(t testing.TB, target, secret string) (status int, body string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+target, nil)
	Check(t, err)
	if secret != "" {
		req.Header.Set("Authorization", "Bearer "+secret)
	}
	resp, err := http.DefaultClient.Do(req)
	Check(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	Check(t, err)
	return resp.StatusCode, string(text)
}

// Series is one line of Prometheus metrics.
type Series struct {
	Name, labels string
	value        float64
}

// Scrape is all the series that /metrics has returned.
type Scrape []Series

// Find returns a metric's series with a label that starts so, such as kind= or kind="select".
func (all Scrape) Find(name, label string) Scrape {
	return slices.DeleteFunc(slices.Clone(all), func(s Series) bool { return s.Name != name || !strings.Contains(s.labels, ","+label) })
}

// Sum adds up the series of one of Tidehouse's metrics, whose name may be followed by a space and a label.
func (all Scrape) Sum(selector string) (sum float64) {
	name, label, _ := strings.Cut(selector, " ")
	for _, s := range all.Find("tidehouse_"+name, label) {
		sum += s.value
	}
	return sum
}

// MetricsOf scrapes a cluster's metrics.
func MetricsOf(t testing.TB, w MonitoredCluster) (all Scrape) {
	t.Helper()
	status, text := HTTPGet(t, w.Metrics+"/metrics", "")
	if status != http.StatusOK {
		t.Fatalf("/metrics: HTTP %d: %s", status, text)
	}
	for line := range strings.Lines(text) {
		if name, rest, _ := strings.Cut(line, "{"); line[0] != '#' {
			labels, number, _ := strings.Cut(rest, "} ")
			value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
			Check(t, err)
			all = append(all, Series{name, "," + labels, value})
		}
	}
	return all
}
