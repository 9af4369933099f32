// Package metrics is a process's port for operators: Prometheus metrics for anyone, and Go's profiles for those
// who have the cluster secret. No metric names a table, a user or anything else of users'.
package metrics

import (
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/hostcheck"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// ProfilesPath is where Go's profiles are served.
const ProfilesPath = "/debug/pprof/"

// Port is where a process serves, and how that is guarded.
type Port struct {
	// Addr is empty for no port.
	Addr   string
	Secret secret.Set
	TLS    *certs.Source
}

// Serve exports the collectors' metrics, with those of the process and Go's runtime, until stop is called.
func (p Port) Serve(own ...prometheus.Collector) (stop func(), err error) {
	if p.Addr == "" {
		return func() {}, nil
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(append(own, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))...)
	ln, err := net.Listen("tcp", p.Addr)
	if err != nil {
		return nil, fmt.Errorf("--metrics: %w", err)
	}
	return p.ServeOn(ln, registry, ProfilesPath, profiles()), nil
}

// ServeOn serves metrics at /metrics, and guarded at a pattern, until stop is called. /livez is for probes, since
// scrapes may be slow or turned away.
func (p Port) ServeOn(ln net.Listener, metrics prometheus.Gatherer, pattern string, guarded http.Handler) (stop func()) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", p.checkHost(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: 8})))
	mux.HandleFunc("GET /livez", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "Ok.\n") })
	mux.Handle(pattern, p.checkHost(p.guard(guarded)))
	server := &http.Server{
		Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute, ErrorLog: log.New(io.Discard, "", 0),
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = server.Serve(p.TLS.Listen(ln))
	}()
	return func() {
		server.Close()
		<-done
	}
}

// checkHost keeps web pages from a port on loopback, which is private only because others cannot connect to it.
func (p Port) checkHost(next http.Handler) http.Handler {
	if !rpc.IsLoopback(p.Addr) {
		return next
	}
	hosts := hostcheck.FromEnv()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := hosts.Check(r.Host); err != nil {
			http.Error(w, "This port is for its own machine: "+err.Error(), http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (p Port) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case p.Secret.Empty() && !rpc.IsLoopback(p.Addr):
			http.Error(w, "Profiles are not served beyond loopback without "+rpc.SecretEnv, http.StatusForbidden)
		case !rpc.Admits(p.Secret, r.Header.Values("Authorization")):
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Profiles need the cluster secret, as the header Authorization: Bearer SECRET", http.StatusUnauthorized)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func profiles() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc(ProfilesPath, pprof.Index)
	mux.HandleFunc(ProfilesPath+"profile", pprof.Profile)
	mux.HandleFunc(ProfilesPath+"symbol", pprof.Symbol)
	mux.HandleFunc(ProfilesPath+"trace", pprof.Trace)
	return mux
}
