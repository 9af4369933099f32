// Package kubescale starts and stops compute nodes on Kubernetes, where a compute group is a Deployment and a node a Pod.
//
// A group's autoscaler keeps the last word on its size: a request moves the autoscaler's minimum, and one that the
// autoscaler would undo is refused.
package kubescale

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// groupLabel holds the name of the compute group on its Deployment and Pods.
const groupLabel = "tidehouse/group"

const checkEvery = time.Second

// Scaler works in its client's namespace. Its errors have gRPC codes.
type Scaler struct{ API *kubeapi.Client }

type deployment struct {
	Metadata kubeapi.Metadata
	Spec     struct {
		Replicas int
		Template struct {
			Spec struct{ Containers []container }
		}
	}
}

type container struct{ Args []string }

func (d deployment) readOnly() bool {
	return slices.ContainsFunc(d.Spec.Template.Spec.Containers, func(c container) bool { return slices.Contains(c.Args, "--read-only") })
}

// Resize returns once Kubernetes has been told to run this many nodes. It cannot make them read-only, only insist that they are.
func (s Scaler) Resize(ctx context.Context, group string, nodes int, readOnly bool) error {
	d, err := s.deployment(ctx, group)
	if err != nil {
		return err
	}
	if readOnly && !d.readOnly() {
		return status.Errorf(codes.FailedPrecondition, "the Deployment %s does not start its nodes with --read-only", d.Metadata.Name)
	}
	a, err := s.autoscaler(ctx, d.Metadata.Name)
	if err != nil {
		return err
	}
	if a != nil {
		if err := a.admits(nodes); err != nil {
			return err
		}
	}
	// The minimum goes first, or the old one would bring Pods back. It cannot be 0, and need not be: an autoscaler
	// leaves a Deployment without replicas alone.
	if a != nil && nodes > 0 {
		path := s.API.Path("autoscaling/v2", "horizontalpodautoscalers", a.Metadata.Name)
		if err := s.API.Patch(ctx, path, kubeapi.Object{"spec": kubeapi.Object{"minReplicas": nodes}}); err != nil {
			return coded(err)
		}
	}
	path := s.API.Path("apps/v1", "deployments", d.Metadata.Name, "scale")
	return coded(s.API.Patch(ctx, path, kubeapi.Object{"spec": kubeapi.Object{"replicas": nodes}}))
}

// Overruled returns an error once the group is meant to have another number of nodes, or nil when ctx ends.
func (s Scaler) Overruled(ctx context.Context, group string, nodes int) error {
	for watched.Receive(ctx, time.After(checkEvery)) {
		if d, err := s.deployment(ctx, group); err == nil && d.Spec.Replicas != nodes {
			return status.Errorf(codes.Aborted, "an autoscaler or a later request has set the Deployment %s to %d nodes", d.Metadata.Name, d.Spec.Replicas)
		}
	}
	return nil
}

// Evict has Kubernetes stop a node's Pod, within its disruption budget, and start another. It reports false for a
// node that is no Pod of a compute group.
func (s Scaler) Evict(ctx context.Context, node string) (bool, error) {
	var pod struct{ Metadata kubeapi.Metadata }
	path := s.API.Path("v1", "pods", url.PathEscape(node))
	switch err := s.API.Get(ctx, path, &pod); {
	case err != nil && kubeapi.Code(err) != http.StatusNotFound:
		return false, coded(err)
	case pod.Metadata.Labels[groupLabel] == "":
		return false, nil
	}
	err := s.API.Do(ctx, http.MethodPost, path+"/eviction", kubeapi.Object{
		"apiVersion": "policy/v1", "kind": "Eviction", "metadata": kubeapi.Object{"name": node},
		"deleteOptions": kubeapi.Object{"preconditions": kubeapi.Object{"uid": pod.Metadata.UID}},
	}, nil)
	return err == nil, coded(err)
}

func (s Scaler) deployment(ctx context.Context, group string) (deployment, error) {
	var list struct{ Items []deployment }
	query := url.Values{"labelSelector": {groupLabel + "=" + group}}
	if err := s.API.Get(ctx, s.API.Path("apps/v1", "deployments")+"?"+query.Encode(), &list); err != nil {
		return deployment{}, coded(err)
	}
	if len(list.Items) != 1 {
		return deployment{}, status.Errorf(codes.FailedPrecondition, "want one Deployment with the label %s=%s in the namespace %s, found %d",
			groupLabel, group, s.API.Namespace, len(list.Items))
	}
	return list.Items[0], nil
}

// autoscaler returns nil for a Deployment that has none.
func (s Scaler) autoscaler(ctx context.Context, name string) (*autoscaler, error) {
	var list struct{ Items []*autoscaler }
	if err := s.API.Get(ctx, s.API.Path("autoscaling/v2", "horizontalpodautoscalers"), &list); err != nil {
		return nil, coded(err)
	}
	for _, a := range list.Items {
		if target := a.Spec.ScaleTargetRef; target.Kind == "Deployment" && target.Name == name {
			return a, nil
		}
	}
	return nil, nil
}

func coded(err error) error {
	switch code := kubeapi.Code(err); {
	case err == nil:
		return nil
	case code == 0 || code >= http.StatusInternalServerError:
		return status.Error(codes.Unavailable, err.Error())
	}
	return status.Error(codes.FailedPrecondition, err.Error())
}
