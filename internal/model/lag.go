package model

import clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"

// Lag returns how many messages of a Kafka partition are waiting, as far as its state tells.
func Lag(state *clusterv1.Consumption) uint64 {
	if state.Lag == nil && state.Next >= 0 {
		return uint64(state.End - state.Next)
	}
	return state.GetLag()
}

// ActiveLag is the lag of a partition that is being read, and else 0: more nodes would not move on one that is paused or stopped.
func ActiveLag(state *clusterv1.Consumption) uint64 {
	if state.Error != "" || state.Idle {
		return 0
	}
	return Lag(state)
}
