package metasvc

import (
	"context"
	"errors"
	"net"
	"slices"
	"sync"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/metasvc/internal/kubemetrics"
	"github.com/tidehouse/tidehouse/metasvc/internal/kubescale"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// KubeConfig is for a metad in a Kubernetes Pod.
type KubeConfig struct {
	// Account is the folder of the Pod's service account. With it, Scale and Drain act on the namespace's Deployments.
	Account string
	// Listen is the host:port for probes and external metrics, over HTTPS.
	Listen string
	// MetricsSecret turns external metrics on, and names the Secret that holds the authority for Listen.
	MetricsSecret string
}

// kubeClient returns nil outside Kubernetes.
func (c Config) kubeClient() (*kubeapi.Client, error) {
	switch k := c.Kube; {
	case k.MetricsSecret != "" && (k.Account == "" || k.Listen == ""):
		return nil, errors.New("--kube-metrics-secret needs --kube-account and --kube-listen")
	case k.Account == "":
		return nil, nil
	case c.Scaler != "":
		return nil, errors.New("give --scaler or --kube-account, not both")
	}
	return kubeapi.InPod(c.Kube.Account, c.Logger)
}

// serveKube answers the kubelet and the API server until ctx ends.
func (s *service) serveKube(ctx context.Context) error {
	if s.cfg.Kube.Listen == "" {
		return nil
	}
	ln, err := net.Listen("tcp", s.cfg.Kube.Listen)
	if err != nil {
		return err
	}
	defer ln.Close()
	server := &kubemetrics.Server{
		API: s.kube, Secret: s.cfg.Kube.MetricsSecret, Loads: s.groupLoads, Log: s.log,
		Ready: func() bool { return s.route.Get().usable() },
	}
	return server.Run(ctx, ln)
}

func (s *service) groupLoads(ctx context.Context) (map[string]kubemetrics.Load, error) {
	r, ctx, cancel, err := s.resolve(ctx)
	if err != nil {
		return nil, err
	}
	defer cancel()
	var resp *adminv1.StatusResponse
	if r.term != nil {
		resp, err = (&adminServer{service: s}).Status(ctx, &adminv1.StatusRequest{})
	} else {
		resp, err = adminv1.NewAdminServiceClient(r.leader).Status(ctx, &adminv1.StatusRequest{})
	}
	return sumLoads(resp.GetStatus().GetNodes()), err
}

func sumLoads(nodes []*adminv1.Node) map[string]kubemetrics.Load {
	loads := map[string]kubemetrics.Load{}
	for _, n := range nodes {
		sum := loads[n.Group]
		sum.Queries += float64(n.Load.GetRunning() + n.Load.GetQueued())
		sum.KafkaLag += float64(n.Load.GetKafkaLag())
		loads[n.Group] = sum
	}
	return loads
}

// admin returns the admin API. On Kubernetes it is also the scaler, which admin sets.
func (s *service) admin() adminv1.AdminServiceServer {
	a := &adminServer{service: s}
	if s.kube == nil {
		return a
	}
	k := kubeAdmin{a, kubescale.Scaler{API: s.kube}}
	s.scaler = k
	return k
}

type kubeAdmin struct {
	*adminServer
	pods kubescale.Scaler
}

// resizedKey holds what Resize calls once it has succeeded.
type resizedKey struct{}

// Scale stops waiting for a number of nodes that an autoscaler has meanwhile overruled.
func (k kubeAdmin) Scale(ctx context.Context, req *adminv1.ScaleRequest) (*adminv1.ScaleResponse, error) {
	ctx, cancel := context.WithCancel(ctx)
	var watch sync.WaitGroup
	var overruled error
	resp, err := k.adminServer.Scale(context.WithValue(ctx, resizedKey{}, func(group string) {
		watch.Go(func() { defer cancel(); overruled = k.pods.Overruled(ctx, group, int(req.Nodes)) })
	}), req)
	cancel()
	watch.Wait()
	if err != nil && overruled != nil {
		return nil, overruled
	}
	return resp, err
}

func (k kubeAdmin) Resize(ctx context.Context, req *clusterv1.ResizeRequest, _ ...grpc.CallOption) (*clusterv1.ResizeResponse, error) {
	if err := k.pods.Resize(ctx, req.Group, int(req.Nodes), req.ReadOnly); err != nil {
		return nil, err
	}
	if resized, ok := ctx.Value(resizedKey{}).(func(string)); ok {
		resized(req.Group)
	}
	return &clusterv1.ResizeResponse{}, nil
}

// Retire waits for the evicted node to begin leaving by itself. Told to now, it would close its ports while Services
// still send it connections.
func (k kubeAdmin) Retire(ctx context.Context, req *clusterv1.RetireRequest, _ ...grpc.CallOption) (*clusterv1.RetireResponse, error) {
	evicted, err := k.pods.Evict(ctx, req.NodeId)
	if evicted {
		_, err = termOf(ctx).view.Await(ctx, func(v view) bool {
			return !slices.ContainsFunc(v.placement.Members, func(m *storev1.Member) bool {
				return m.Id == req.NodeId && m.State != storev1.MemberState_MEMBER_STATE_DRAINING
			})
		})
	}
	return &clusterv1.RetireResponse{}, err
}
