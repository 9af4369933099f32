package console

import (
	"context"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// metadWait is when the next metad is tried, since this one may be frozen.
const metadWait = 3 * time.Second

type clusterView struct {
	Version uint64 `json:"version"`
	// MayResize says whether the user may scale and drain.
	MayResize bool        `json:"mayResize"`
	Groups    []groupView `json:"groups"`
}

type groupView struct {
	Name     string     `json:"name"`
	ReadOnly bool       `json:"readOnly"`
	Nodes    []nodeView `json:"nodes"`
	// Maps has each bucket's owner, for each bucket count in use.
	Maps [][]string `json:"maps"`
}

type nodeView struct {
	ID    string    `json:"id"`
	State string    `json:"state"`
	Load  *loadView `json:"load,omitempty"`
}

type loadView struct {
	Running uint32 `json:"running"`
	Queued  uint32 `json:"queued"`
}

// cluster shows any user the nodes, as system.clusters does, and their load to those who may read system.node_history.
func (c *Console) cluster(in *call) (any, error) {
	admin, s, err := c.reach(in.Context())
	if err != nil {
		return nil, err
	}
	withLoad := in.rights.Need(auth.Select, model.SystemDatabase, "node_history") == nil
	view := clusterView{Version: s.Version, MayResize: in.mayResize() == nil, Groups: groupsOf(s.Nodes, withLoad)}
	ctx, cancel := context.WithTimeout(in.Context(), metadWait)
	defer cancel()
	for i := range view.Groups {
		g := &view.Groups[i]
		placed, err := admin.BucketMap(ctx, &adminv1.BucketMapRequest{Group: g.Name})
		if err != nil {
			return nil, adminError(err)
		}
		for _, m := range placed.Maps {
			g.Maps = append(g.Maps, m.Owners)
		}
	}
	return view, nil
}

func groupsOf(nodes []*adminv1.Node, withLoad bool) []groupView {
	groups := []groupView{}
	for _, n := range nodes {
		i := slices.IndexFunc(groups, func(g groupView) bool { return g.Name == model.Group(n) })
		if i < 0 {
			i, groups = len(groups), append(groups, groupView{Name: model.Group(n), ReadOnly: n.ReadOnly, Maps: [][]string{}})
		}
		view := nodeView{ID: n.Id, State: strings.ToLower(strings.TrimPrefix(n.State.String(), "NODE_STATE_"))}
		if n.Benched {
			view.State = "benched"
		}
		if withLoad {
			view.Load = &loadView{n.Load.GetRunning(), n.Load.GetQueued()}
		}
		groups[i].Nodes = append(groups[i].Nodes, view)
	}
	slices.SortFunc(groups, func(a, b groupView) int { return model.CompareGroups(a.Name, b.Name) })
	return groups
}

func (c *Console) scale(in *call) (any, error) {
	var req struct {
		Group string
		Nodes uint32
	}
	return c.resize(in, &req, func(ctx context.Context, admin adminv1.AdminServiceClient) error {
		_, err := admin.Scale(ctx, &adminv1.ScaleRequest{Group: req.Group, Nodes: req.Nodes})
		return err
	})
}

func (c *Console) drain(in *call) (any, error) {
	var req struct{ Node string }
	return c.resize(in, &req, func(ctx context.Context, admin adminv1.AdminServiceClient) error {
		_, err := admin.Drain(ctx, &adminv1.DrainRequest{NodeId: req.Node})
		return err
	})
}

func (in *call) mayResize() error { return in.needToChange(auth.System, auth.Scope{}) }

// resize reads req, and answers when the change is complete or this node is leaving.
func (c *Console) resize(in *call, req any, change func(context.Context, adminv1.AdminServiceClient) error) (any, error) {
	if err := in.mayResize(); err != nil {
		return nil, err
	}
	if err := in.decode(req); err != nil {
		return nil, err
	}
	admin, _, err := c.reach(in.Context())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(in.Context())
	defer cancel()
	defer context.AfterFunc(c.staying, cancel)()
	if err = change(ctx, admin); err != nil && (status.Code(err) != codes.Canceled || c.staying.Err() == nil) {
		return nil, adminError(err)
	}
	return map[string]bool{"complete": err == nil}, nil
}

// reach returns the first metad that answers, with its answer.
func (c *Console) reach(ctx context.Context) (admin adminv1.AdminServiceClient, _ *adminv1.ClusterStatus, err error) {
	for _, admin = range c.cfg.Metads {
		attempt, cancel := context.WithTimeout(ctx, metadWait)
		var resp *adminv1.StatusResponse
		resp, err = admin.Status(attempt, &adminv1.StatusRequest{})
		cancel()
		if err == nil {
			return admin, resp.Status, nil
		}
	}
	return nil, nil, adminError(err)
}

func adminError(err error) error {
	s := status.Convert(err)
	if s.Code() == codes.Unavailable || s.Code() == codes.DeadlineExceeded {
		return cherr.New(cherr.NetworkError, "The metadata service is unavailable: %s", s.Message())
	}
	return refusal(s.Message())
}
