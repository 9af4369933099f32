package exchange

import (
	"cmp"
	"fmt"
	"math"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// diskEngine takes many inserts at once. A table of the Log family takes one at a time, so two senders that each held the table on one
// node would wait for each other. Its parts are read once, so nothing is spent on merging them or on statistics.
// Columns with dots in their names have nothing to do with each other.
const diskEngine = "MergeTree ORDER BY () SETTINGS max_bytes_to_merge_at_max_space_in_pool = 0, auto_statistics_types = '', " +
	"ratio_of_defaults_for_sparse_serialization = 1, min_bytes_for_wide_part = 1099511627776, share_nested_offsets = 0, " +
	"parts_to_delay_insert = 1000000000, parts_to_throw_insert = 1000000000, max_parts_in_total = 1000000000"

// Place decides which of a query's exchanges are kept in memory. params are the query's settings, and queryBytes is the memory of one
// that sets no limit, or 0 for any amount. spill puts all on disk.
//
// The rows in memory may take half of the query's memory. Estimates are often wrong, so they must fit in half of that.
func Place(list []*clusterv1.Exchange, params url.Values, queryBytes uint64, spill bool) *clusterv1.ExchangeStorage {
	memory := min(cmp.Or(uint64(amount(params, settings.QueryMemory)), math.MaxUint64), cmp.Or(queryBytes, math.MaxUint64))
	s := &clusterv1.ExchangeStorage{MemoryBytes: memory / 2, DiskBytes: uint64(amount(params, settings.QueryDisk))}
	room := s.MemoryBytes / 2
	for _, x := range list {
		if spill || x.EstimatedBytes > room {
			s.OnDisk = append(s.OnDisk, x.Table)
		} else {
			room -= x.EstimatedBytes
		}
	}
	return s
}

// amount returns the number that a setting has, or 0 if it has none.
func amount(params url.Values, name string) float64 {
	if values := params[name]; len(values) > 0 {
		if n := settings.Amount(values[len(values)-1]); n > 0 {
			return min(n, 1<<62)
		}
	}
	return 0
}

func onDisk(s *clusterv1.ExchangeStorage, x *clusterv1.Exchange) bool {
	return slices.Contains(s.OnDisk, x.Table)
}

// createTable returns the statement for the table that receives an exchange's rows.
func createTable(database string, x *clusterv1.Exchange, s *clusterv1.ExchangeStorage) string {
	storage := "Memory"
	if onDisk(s, x) {
		storage = diskEngine
	}
	return fmt.Sprintf("CREATE TABLE %s %s ENGINE = %s", sqltext.Name(database, x.Table), x.Columns, storage)
}

// outlet names the table into which a sender inserts, and which passes the rows on to the engines that they are for.
func outlet(database string, x *clusterv1.Exchange) string {
	return sqltext.Name(database, engine.Prefix+"to_"+x.Table)
}
