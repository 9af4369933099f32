package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/proxy"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// cluster is one run of Up.
type cluster struct {
	cfg      Config
	tls      *certs.Source // nil without TLS
	reserved *reservation
	launcher
	fleet     fleet
	routes    routes
	exporters exporters

	// Each is nil until it has been started.
	etcd, s3, kafka, metad *supervise.Child
}

// Up runs a cluster until ctx ends, telling out what happens, and returns nil once all of it has stopped.
// If the cluster cannot start, Up stops what it has started and returns why.
func Up(ctx context.Context, cfg Config, out io.Writer) error {
	if err := errors.Join(cfg.validate(), cfg.resolve()); err != nil {
		return err
	}
	tls, err := certs.LoadServer(cfg.TLS, slog.New(slog.NewTextHandler(out, nil)))
	if err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	reserved, err := reserve(cfg)
	if err != nil {
		return err
	}
	defer reserved.release()

	c := &cluster{
		cfg:      cfg,
		tls:      tls,
		reserved: reserved,
		launcher: launcher{self: self, env: os.Environ(), logDir: filepath.Join(cfg.Dir, "logs"), console: log.New(out, "", 0)},
		routes:   routes{http: proxy.NewNodes(), native: proxy.NewNodes()},
	}
	c.routes.http.TLS = tls
	if c.cfg.Engine, err = enginelib.Find(ctx, cfg.Engine, out); err == nil {
		err = c.run(ctx)
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(ctx)) {
		return nil
	}
	return err
}

// run returns why the cluster ended. Read its defers from the bottom: they are the order of stopping.
func (c *cluster) run(ctx context.Context) error {
	ctx, c.fail = context.WithCancelCause(ctx)
	defer c.fail(nil)
	plan, err := c.plan()
	if err != nil {
		return err
	}
	admin, err := rpc.Dial(dialable(c.reserved.admin), plan.secret, c.tls)
	if err != nil {
		return err
	}
	defer admin.Close()
	scalerListener, err := net.Listen("tcp", loopback+":0")
	if err != nil {
		return fmt.Errorf("listen for metad: %w", err)
	}
	plan.scaler = scalerListener.Addr().String()
	c.fleet = fleet{
		dir: filepath.Join(c.cfg.Dir, "nodes"),
		launch: func(id, dir string, g group) process {
			return c.launchExporter(id, nodeGrace, plan.computedArgs(id, dir, g))
		},
		console: c.console,
		nodes:   map[slot]*fleetNode{},
	}

	defer func() {
		stopAll(c.metad)
		stopAll(c.etcd, c.s3, c.kafka)
	}()
	defer c.serveMetrics(plan.secret)()
	defer c.serve(ctx, plan.secret, scalerListener, admin)()
	defer c.fleet.close()

	if err := c.start(ctx, plan); err != nil {
		c.fail(err) // The first cause stands: a child's death explains more than the wait that it cut short.
		return context.Cause(ctx)
	}
	c.started.Store(true)
	c.console.Print(c.banner())
	c.nameMissingSecrets(ctx, adminv1.NewAdminServiceClient(admin))
	<-ctx.Done()
	c.console.Print("Stopping; running statements may finish first. Interrupt again to end at once.")
	return context.Cause(ctx)
}

// serve runs the proxies and the scaler. When ctx ends, it turns new HTTP clients away; all else goes on until stop.
func (c *cluster) serve(ctx context.Context, s secret.Set, scalerListener net.Listener, admin *grpc.ClientConn) (stop func()) {
	front := proxy.NewHTTP(c.routes.http, c.started.Load)
	scaler := rpc.NewServer(s)
	clusterv1.RegisterScalerServiceServer(scaler, &c.fleet)

	serving, cancel := context.WithCancel(context.Background())
	drained := make(chan struct{})
	var wg sync.WaitGroup
	wg.Go(func() { c.routes.follow(serving, adminv1.NewAdminServiceClient(admin)) })
	wg.Go(func() { proxy.ServeTCP(serving, c.reserved.native, c.routes.native) })
	wg.Go(func() {
		if err := front.Serve(c.tls.Listen(c.reserved.http)); !errors.Is(err, http.ErrServerClosed) {
			c.fail(fmt.Errorf("serve --http: %w", err))
		}
	})
	wg.Go(func() {
		if err := scaler.Serve(rpc.Listen(scalerListener, c.tls)); err != nil {
			c.fail(fmt.Errorf("serve the scaler: %w", err))
		}
	})
	wg.Go(func() {
		defer close(drained)
		<-ctx.Done()
		_ = front.Shutdown(serving)
	})
	return func() {
		// The nodes are gone, but their last answers may still be on the way to clients.
		select {
		case <-drained:
		case <-time.After(2 * time.Second):
		}
		cancel()
		front.Close()
		scaler.Stop()
		wg.Wait()
		c.routes.set(nil)
	}
}
