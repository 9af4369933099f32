// Package metasvc is the metadata service, metad. It keeps the catalog, commits edits, places buckets on
// compute nodes and serves the admin API. Several instances over one etcd elect a leader; the others forward to it.
package metasvc

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/watched"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Config configures one metad.
type Config struct {
	// Listen is the host:port of the gRPC APIs. Without a Secret it must be a loopback address.
	Listen string
	// Advertise is the host at which other metads reach this one, if that is not Listen's.
	Advertise string
	// Etcd lists etcd's client URLs.
	Etcd []string
	// EtcdCA holds the authorities to trust for https:// URLs, by default the system's. EtcdCert and EtcdKey are a
	// client certificate. All are PEM files.
	EtcdCA, EtcdCert, EtcdKey string
	// EtcdUser and EtcdPassword, or else EtcdToken, are for an etcd that demands them.
	EtcdUser, EtcdPassword, EtcdToken string
	// EtcdPrefix sets this cluster's keys apart. The default is "/tidehouse".
	EtcdPrefix string
	// SharedEtcd leaves compacting etcd's history, which affects all its users, to its operator.
	SharedEtcd bool
	// S3 is s3://bucket/prefix or http(s)://host:port/bucket/prefix.
	S3 string
	// Scaler is the address of the service that starts and stops nodes, if there is one.
	Scaler string
	// Kube is for a metad in a Kubernetes Pod.
	Kube KubeConfig
	// Secret, if set, is demanded of every caller.
	Secret string
	// SecretFile may take its place. Each line of it is a value that holds, and changes are followed.
	SecretFile string
	// EncryptionKey, or the followed EncryptionKeyFile, holds keys for the catalog's secrets, separated by white space.
	// The first encrypts. Without any, the cluster makes one and keeps it in etcd.
	EncryptionKey, EncryptionKeyFile string
	// OpenAdmin lets anyone on this machine use the admin API without the Secret: "all" of it, or with "nodes" the
	// calls that list, start and stop nodes. Listen must then be a loopback address.
	OpenAdmin string
	// TLSCert and TLSKey, PEM files, turn TLS on for Listen and for calls to other metads and the Scaler, whose
	// certificates must be signed by an authority in TLSCA, by default the system's, and name their host or else
	// TLSServerName. A changed file is used from the next connection on.
	TLSCert, TLSKey, TLSCA, TLSServerName string
	// CheckpointEvery is how often a changed catalog is checkpointed. The default is 30 seconds.
	CheckpointEvery time.Duration
	// Retention is how long a version stays readable once it is no longer current, and how long an abandoned
	// upload stays. The default is an hour.
	Retention time.Duration
	// Restore rebuilds an empty etcd from S3. It does nothing if etcd holds the cluster.
	Restore bool
	// Metrics, if set, is where Prometheus metrics are served, and to those who have the Secret, Go's profiles.
	Metrics string
	// Logger defaults to slog.Default().
	Logger *slog.Logger
}

// service is one metad, leader or not.
type service struct {
	cfg    Config
	log    *slog.Logger
	addr   string // where other metads reach it
	tls    *certs.Source
	secret secret.Set
	keys   credential.Supplied
	etcd   *clientv3.Client
	store  *objstore.Store
	scaler clusterv1.ScalerServiceClient // nil if there is none
	meter  *meter
	kube   *kubeapi.Client // nil outside Kubernetes
	route  watched.Value[route]
}

// Run serves until ctx ends, and then returns nil, or until an error that only an operator can mend.
func Run(ctx context.Context, cfg Config) error {
	cfg.EtcdPrefix = strings.TrimSuffix(cmp.Or(cfg.EtcdPrefix, "/tidehouse"), "/") + "/"
	cfg.Retention = cmp.Or(cfg.Retention, time.Hour)
	cfg.CheckpointEvery = cmp.Or(cfg.CheckpointEvery, 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.Default())
	s := &service{cfg: cfg, log: cfg.Logger, meter: newMeter()}
	if cfg.Retention < 0 || cfg.CheckpointEvery < 0 {
		return errors.New("a duration cannot be negative")
	}
	open, err := cfg.openMethods()
	if err != nil {
		return err
	}
	if s.keys, err = credential.Load(cfg.EncryptionKey, cfg.EncryptionKeyFile, s.log); err != nil {
		return err
	}
	if s.secret, err = secret.Load(rpc.SecretEnv, cfg.Secret, cfg.SecretFile, s.log); err != nil {
		return err
	}
	if s.tls, err = certs.LoadServer(certs.Files{Cert: cfg.TLSCert, Key: cfg.TLSKey, CA: cfg.TLSCA, ServerName: cfg.TLSServerName}, s.log); err != nil {
		return err
	}
	if s.kube, err = cfg.kubeClient(); err != nil {
		return err
	}
	ln, err := net.Listen("tcp", cfg.Listen)
	if err != nil {
		return err
	}
	defer ln.Close()
	if s.addr, err = rpc.Advertised(ln.Addr().String(), cfg.Advertise); err != nil {
		return err
	}
	if s.store, err = objstore.Open(ctx, cfg.S3); err != nil {
		return err
	}
	if s.etcd, err = dialEtcd(ctx, cfg); err != nil {
		return err
	}
	defer s.etcd.Close()
	if cfg.Scaler != "" {
		conn, err := rpc.Dial(cfg.Scaler, s.secret, s.tls)
		if err != nil {
			return err
		}
		defer conn.Close()
		s.scaler = clusterv1.NewScalerServiceClient(conn)
	}
	stop, err := metrics.Port{Addr: cfg.Metrics, Secret: s.secret, TLS: s.tls}.Serve(s.collectors()...)
	if err != nil {
		return err
	}
	defer stop()
	return s.serve(ctx, rpc.Listen(ln, s.tls), open)
}

func (s *service) serve(parent context.Context, ln net.Listener, open []string) error {
	server := rpc.NewOpenServer(s.secret, open, grpc.ChainUnaryInterceptor(s.dispatch))
	adminv1.RegisterAdminServiceServer(server, s.admin())
	clusterv1.RegisterMetaServiceServer(server, metaServer{})
	checks := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, checks)
	reflection.Register(server)
	s.log.Info("listening", "address", s.addr)
	if s.secret.Empty() {
		s.log.Warn("any process on this machine can read and change the cluster: set " + rpc.SecretEnv)
	}

	g, ctx := errgroup.WithContext(parent)
	g.Go(func() error { return server.Serve(ln) })
	g.Go(func() error { defer server.Stop(); return s.campaign(ctx) })
	g.Go(func() error { return s.serveKube(ctx) })
	g.Go(func() error { s.followLeader(ctx); return nil })
	g.Go(func() error { s.reportHealth(ctx, checks); return nil })
	if err := g.Wait(); parent.Err() == nil {
		return err
	}
	return nil
}

// reportHealth says that the APIs are serving for as long as calls have somewhere to go.
func (s *service) reportHealth(ctx context.Context, checks *health.Server) {
	for {
		r, changed := s.route.Watch()
		state := grpc_health_v1.HealthCheckResponse_NOT_SERVING
		if r.usable() {
			state = grpc_health_v1.HealthCheckResponse_SERVING
		}
		for _, name := range []string{"", adminv1.AdminService_ServiceDesc.ServiceName, clusterv1.MetaService_ServiceDesc.ServiceName} {
			checks.SetServingStatus(name, state)
		}
		if !watched.Receive(ctx, changed) {
			return
		}
	}
}
