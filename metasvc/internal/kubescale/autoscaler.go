package kubescale

import (
	"math"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

// tolerance is how far over its target a metric may be before an autoscaler acts, by Kubernetes' default.
const tolerance = 1.1

// autoscaler is a HorizontalPodAutoscaler.
type autoscaler struct {
	Metadata kubeapi.Metadata
	Spec     struct {
		ScaleTargetRef struct{ Kind, Name string }
		MaxReplicas    int
		Metrics        []metric
	}
	Status struct {
		CurrentReplicas int
		CurrentMetrics  []metric
	}
}

type metric struct {
	External struct {
		Metric          struct{ Name string }
		Target, Current struct{ AverageValue kubeapi.Quantity }
	}
}

// admits says why the autoscaler would not leave a group at this size.
func (a *autoscaler) admits(nodes int) error {
	for _, owner := range a.Metadata.OwnerReferences {
		if owner.Controller {
			return status.Errorf(codes.FailedPrecondition, "the %s %s decides the number of nodes: change its minimum instead", owner.Kind, owner.Name)
		}
	}
	if nodes > a.Spec.MaxReplicas {
		return status.Errorf(codes.FailedPrecondition, "the autoscaler %s allows at most %d nodes: raise its maxReplicas", a.Metadata.Name, a.Spec.MaxReplicas)
	}
	if demand := a.demand(); nodes > 0 && nodes < a.Spec.MaxReplicas && demand > tolerance*float64(nodes) {
		return status.Errorf(codes.FailedPrecondition, "the load calls for %.0f nodes, so the autoscaler %s would not stay at %d: wait, or lower its maxReplicas",
			math.Ceil(demand), a.Metadata.Name, nodes)
	}
	return nil
}

// demand is the number of nodes that the external metrics called for when the autoscaler last looked.
func (a *autoscaler) demand() (nodes float64) {
	for _, wanted := range a.Spec.Metrics {
		for _, seen := range a.Status.CurrentMetrics {
			if target := wanted.External.Target.AverageValue; target > 0 && seen.External.Metric == wanted.External.Metric {
				nodes = max(nodes, float64(seen.External.Current.AverageValue/target)*float64(a.Status.CurrentReplicas))
			}
		}
	}
	return nodes
}
