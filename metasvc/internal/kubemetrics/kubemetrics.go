// Package kubemetrics serves the compute groups' load as Kubernetes' external metrics API, for autoscalers.
//
// The API server's aggregator passes requests on to it. Each side checks the other's certificate: the aggregator by an
// authority that this package makes and publishes, and this package by the one that the API server publishes.
package kubemetrics

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	sampleEvery = time.Second
	// refreshEvery is how soon a change of either side's authority is noticed.
	refreshEvery = 10 * time.Second
)

// Server is one metad's. Set its fields, then call Run.
type Server struct {
	API *kubeapi.Client
	// Secret names the Secret in which all metads keep their authority. If it is empty, only probes are answered.
	Secret string
	// Loads returns the load of each group that has nodes, at this moment.
	Loads func(context.Context) (map[string]Load, error)
	// Ready tells a probe whether this metad should be sent calls.
	Ready func() bool
	Log   *slog.Logger

	history    watched.Value[history]
	own        atomic.Pointer[tls.Certificate]
	aggregator atomic.Pointer[aggregator]
}

// Run serves HTTPS until ctx ends. Trouble with Kubernetes is logged and tried again, since SQL does not depend on it.
func (s *Server) Run(ctx context.Context, ln net.Listener) error {
	// Probes check no certificate, and are answered before the shared authority is known.
	interim, err := newAuthority(time.Now())
	if err == nil {
		err = s.certify(interim, "metad")
	}
	if err != nil {
		return err
	}
	web := &http.Server{
		Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 256 << 10,
		ErrorLog: slog.NewLogLogger(s.Log.Handler(), slog.LevelDebug),
		TLSConfig: &tls.Config{
			ClientAuth:     tls.RequestClientCert, // It is checked for each request, by the authority of that moment.
			GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.own.Load(), nil },
		},
	}
	var loops sync.WaitGroup
	defer loops.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if s.Secret != "" {
		loops.Go(func() { s.repeat(ctx, sampleEvery, "cannot read the nodes' load", s.sample) })
		loops.Go(func() { s.repeat(ctx, refreshEvery, "cannot offer external metrics", s.refresh) })
	}
	loops.Go(func() { <-ctx.Done(); web.Close() })
	if err := web.ServeTLS(ln, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// repeat logs a failure once for as long as it stays the same.
func (s *Server) repeat(ctx context.Context, every time.Duration, trouble string, pass func(context.Context) error) {
	for last := ""; ; {
		err, pause := pass(ctx), every
		if err == nil {
			last = ""
		} else if pause = min(every, 2*time.Second); ctx.Err() == nil && err.Error() != last {
			last = err.Error()
			s.Log.Warn(trouble, "error", err)
		}
		if !watched.Receive(ctx, time.After(pause)) {
			return
		}
	}
}

func (s *Server) sample(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, staleAfter)
	defer cancel()
	loads, err := s.Loads(ctx)
	if err == nil {
		s.history.Set(s.history.Get().add(sample{time.Now(), loads}))
	}
	return err
}

func (s *Server) refresh(ctx context.Context) error {
	a, err := readAggregator(ctx, s.API)
	if err != nil {
		return err
	}
	s.aggregator.Store(a)
	return s.register(ctx)
}
