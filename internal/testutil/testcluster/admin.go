package testcluster

import (
	"context"
	"fmt"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// Admin is one metad's admin API.
type Admin struct {
	Addr, Secret string
	// Password is given to the endpoints of nodes.
	Password string
	TLS      *TLS
}

// Status is a cluster at one moment.
type Status struct {
	Version, Epoch uint64
	Nodes          []Node
}

// Node is one compute node, and its own HTTP interface.
type Node struct {
	Endpoint
	ID, Group    string
	Ready        bool
	PID, Buckets int
	Native       string
}

// Dial connects to the API. The caller closes the connection.
func (a Admin) Dial() (*grpc.ClientConn, error) {
	return rpc.Dial(a.Addr, secret.Fixed(a.Secret), a.TLS.source())
}

// Status lists the nodes.
func (a Admin) Status(ctx context.Context) (Status, error) {
	conn, err := a.Dial()
	if err != nil {
		return Status{}, err
	}
	defer conn.Close()
	reply, err := adminv1.NewAdminServiceClient(conn).Status(ctx, &adminv1.StatusRequest{})
	return a.status(reply.GetStatus()), err
}

// Scale returns when exactly that many nodes are ready.
func (a Admin) Scale(ctx context.Context, nodes int) (Status, error) {
	return a.ScaleGroup(ctx, &adminv1.ScaleRequest{Nodes: uint32(nodes)})
}

// ScaleGroup is Scale for any group.
func (a Admin) ScaleGroup(ctx context.Context, req *adminv1.ScaleRequest) (Status, error) {
	conn, err := a.Dial()
	if err != nil {
		return Status{}, err
	}
	defer conn.Close()
	reply, err := adminv1.NewAdminServiceClient(conn).Scale(ctx, req)
	return a.status(reply.GetStatus()), err
}

// AwaitNodes waits until the cluster has exactly that many nodes, all of them ready.
func (a Admin) AwaitNodes(ctx context.Context, nodes int) (s Status, err error) {
	err = Await(ctx, func(ctx context.Context) (err error) {
		if s, err = a.Status(ctx); err != nil {
			return err
		}
		if len(s.Nodes) != nodes {
			return fmt.Errorf("want %d nodes, have %+v", nodes, s.Nodes)
		}
		for _, n := range s.Nodes {
			if !n.Ready {
				return fmt.Errorf("%s is not ready", n.ID)
			}
		}
		return nil
	})
	return s, err
}

func (a Admin) status(from *adminv1.ClusterStatus) Status {
	s := Status{Version: from.GetVersion(), Epoch: from.GetEpoch()}
	for _, n := range from.GetNodes() {
		s.Nodes = append(s.Nodes, Node{
			Endpoint: Endpoint{Addr: n.GetHttp(), Password: a.Password, TLS: a.TLS},
			ID:       n.GetId(), Group: n.GetGroup(), Ready: n.GetState() == adminv1.NodeState_NODE_STATE_READY,
			PID: int(n.GetPid()), Buckets: int(n.GetBuckets()), Native: n.GetNative(),
		})
	}
	return s
}
