package insert

import (
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// leastBlockBytes keeps a small --split-min-bytes from making small parts.
const leastBlockBytes = 16 << 20

// blockBytes returns the size in memory at which an insert's rows should be cut into parts, or 0 to leave that to the engine.
//
// A part is read by one node. The engine makes one of each million rows, so a dealt table of some hundred megabytes would have too few
// for its nodes to get even shares. Partitions and materialized views cut an insert up already, and a view may see where a block ends.
func blockBytes(tables []*meta.Table, asked settings.Values, splitMinBytes uint64) uint64 {
	def := tables[0].Def
	_, _, bytes := tables[0].Totals()
	if len(tables) > 1 || len(def.BucketKey) > 0 || def.Schema.PartitionBy != "" || def.Buckets == 1 ||
		bytes >= splitMinBytes/2*uint64(def.Buckets) {
		return 0
	}
	for name := range asked {
		if strings.Contains(name, "insert_block_size") {
			return 0
		}
	}
	return max(splitMinBytes/2, leastBlockBytes)
}

// withBlockBytes returns an INSERT that cuts its rows at a size, unless that is 0.
func withBlockBytes(s *resolve.Statement, bytes uint64) *resolve.Statement {
	if bytes == 0 {
		return s
	}
	value := strconv.FormatUint(bytes, 10)
	return s.WithParam("min_insert_block_size_bytes", value).WithParam("max_insert_block_size_bytes", value)
}
