package systables

import (
	"context"
	"maps"
	"math"
	"net"
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Each compute group is a cluster. Every node has all the data, so they are listed as the replicas of one shard.
const clusterColumns = "cluster String, shard_num UInt32 DEFAULT 1, shard_weight UInt32 DEFAULT 1, replica_num UInt32, " +
	"host_name String, host_address String DEFAULT host_name, port UInt16, is_local UInt8, errors_count UInt32 DEFAULT 0, " +
	"slowdowns_count UInt32 DEFAULT 0, node String, name String ALIAS cluster"

func clusters(_ context.Context, r request, add func(...any)) error {
	replicas := map[string]int{}
	for _, m := range r.Meta.Placement.Get().Members {
		if group := model.Group(m); model.Ready(m) {
			replicas[group]++
			host, port := splitAddress(m.Native)
			add(group, replicas[group], host, port, m.Id == r.Node, m.Id)
		}
	}
	return nil
}

const diskColumns = "name String, path String, free_space UInt64, total_space UInt64 DEFAULT free_space, " +
	"unreserved_space UInt64 DEFAULT free_space, type String, is_remote UInt8"

// disks lists the bucket. It has no size, which ClickHouse shows as the largest number.
func disks(_ context.Context, _ request, add func(...any)) error {
	add("default", "packs/", uint64(math.MaxUint64), "ObjectStorage", true)
	return nil
}

func splitAddress(address string) (host string, port int) {
	host, text, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(text)
	return host, port
}

func accounts(roles bool) func(context.Context, request, func(...any)) error {
	return func(_ context.Context, r request, add func(...any)) error {
		all := auth.AccountsAt(r.Head)
		for _, name := range slices.Sorted(slices.Values(slices.AppendSeq([]string{auth.Default}, maps.Keys(all)))) {
			if a, err := all.VisibleTo(r.Caller, name, roles); err == nil && a.Role == roles {
				add(name, (a.Id + noID)[:len(noID)], []string{auth.LoginMethod(a)})
			}
		}
		return nil
	}
}
