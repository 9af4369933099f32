package local

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// scrapeTimeout is below Prometheus's own, so that a frozen child does not hide the others.
const scrapeTimeout = 5 * time.Second

// exporters are the children's metrics ports, which `up` offers at one address while nodes come and go.
type exporters struct {
	transport *http.Transport

	mu    sync.Mutex
	addrs map[string]string // by the child's name
}

// launchExporter is launch for a metad or computed. --metrics is given even when empty, since a value in the
// environment would be the same for all.
func (c *cluster) launchExporter(name string, grace time.Duration, args []string, firstOnly ...string) *supervise.Child {
	if c.reserved.metrics == nil {
		return c.launch(name, grace, append(args, "--metrics", ""), firstOnly...)
	}
	addr, err := stableAddr(loopback)
	if err != nil {
		c.console.Printf("%s will have no metrics: %v", name, err)
	}
	child, x := c.launch(name, grace, append(args, "--metrics", addr), firstOnly...), &c.exporters
	x.mu.Lock()
	defer x.mu.Unlock()
	x.addrs[name] = addr
	go func() {
		<-child.Done()
		x.mu.Lock()
		defer x.mu.Unlock()
		if x.addrs[name] == addr { // A new node may have its name already.
			delete(x.addrs, name)
		}
	}()
	return child
}

// serveMetrics serves --metrics until stop is called. Profiles need the secret wherever a backup would.
func (c *cluster) serveMetrics(s secret.Set) (stop func()) {
	if c.reserved.metrics == nil {
		return func() {}
	}
	x := &c.exporters
	x.addrs = map[string]string{}
	x.transport = &http.Transport{DisableCompression: true, DialContext: c.tls.DialContext}
	port := metrics.Port{Addr: c.cfg.Metrics, Secret: s, TLS: c.tls}
	if c.cfg.openAdmin() == "all" && rpc.IsLoopback(c.cfg.Metrics) {
		port.Secret = secret.Set{}
	}
	return port.ServeOn(c.reserved.metrics, x, "/{child}"+metrics.ProfilesPath, x.profiles(s))
}

func (x *exporters) list() map[string]string {
	x.mu.Lock()
	defer x.mu.Unlock()
	return maps.Clone(x.addrs)
}

// profiles passes /NAME/debug/pprof/ on to the child of that name.
func (x *exporters) profiles(s secret.Set) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, addrs := r.PathValue("child"), x.list()
		if addrs[name] == "" {
			http.Error(w, "There is no such process, only "+strings.Join(slices.Sorted(maps.Keys(addrs)), ", "), http.StatusNotFound)
			return
		}
		http.StripPrefix("/"+name, &httputil.ReverseProxy{
			Transport: x.transport,
			Rewrite: func(p *httputil.ProxyRequest) {
				p.Out.URL.Scheme, p.Out.URL.Host = "http", addrs[name] // The transport adds any TLS.
				p.Out.Header.Set("Authorization", "Bearer "+s.First())
			},
			ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
				http.Error(w, err.Error(), http.StatusBadGateway)
			},
		}).ServeHTTP(w, r)
	})
}

// Gather returns the metrics of all children that answer, each with its name as the label instance.
func (x *exporters) Gather() ([]*dto.MetricFamily, error) {
	var all prometheus.Gatherers
	for name, addr := range x.list() {
		families := sync.OnceValue(func() []*dto.MetricFamily { return x.scrape(name, addr) })
		go families()
		all = append(all, prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) { return families(), nil }))
	}
	return all.Gather()
}

func (x *exporters) scrape(name, addr string) []*dto.MetricFamily {
	resp, err := (&http.Client{Transport: x.transport, Timeout: scrapeTimeout}).Get(fmt.Sprintf("http://%s/metrics", addr))
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	if err != nil {
		return nil
	}
	for _, family := range families {
		for _, m := range family.Metric {
			m.Label = append(m.Label, &dto.LabelPair{Name: new("instance"), Value: &name})
		}
	}
	return slices.Collect(maps.Values(families))
}
