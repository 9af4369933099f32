package compute

import (
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// load is what autoscalers go by.
func (n *node) load() *clusterv1.Load {
	queued := n.gate.Queued()
	load := &clusterv1.Load{Running: uint32(max(n.activity.Running()-queued, 0)), Queued: uint32(queued + n.budget.Waiting())}
	for _, c := range n.consumers.List(&clusterv1.ConsumersRequest{}) {
		load.KafkaLag += model.ActiveLag(c)
	}
	return load
}
