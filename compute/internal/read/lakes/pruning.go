package lakes

import (
	"encoding/binary"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// selection returns a SELECT list of all columns. It hides from the engine's pruning the columns by which that would lose rows.
func selection(t *lake.Table, v view, utc bool) (string, error) {
	distant, err := distantColumns(t, v)
	timed := map[int]bool{}
	for _, spec := range t.Metadata().PartitionSpecs() {
		for _, f := range spec.Fields() {
			timed[f.SourceID()] = timed[f.SourceID()] || perYear(f.Transform) > 0
		}
	}
	var hidden []string
	for _, f := range v.schema.Fields() {
		kind, name := f.Type.String(), sqltext.Name(f.Name)
		// A file's bounds leave NaN out. The engine has a UUID's bytes in another order than they, and a time of day in another unit.
		// A timestamp without a zone is partitioned in UTC, and pruned in the session's zone.
		wrongBounds := slices.Contains([]string{"float", "double", "uuid", "time"}, kind)
		wrongZone := timed[f.ID] && !utc && (kind == "timestamp" || kind == "timestamp_ns")
		if wrongBounds || wrongZone || slices.Contains(distant, f.ID) {
			// An array hides the column, since the engine would prune partitions through any function of one argument.
			hidden = append(hidden, "["+name+", "+name+"][1] AS "+name)
		}
	}
	if len(hidden) == 0 {
		return "*", err
	}
	return "* REPLACE (" + strings.Join(hidden, ", ") + ")", err
}

// perYear returns how many partitions a transform makes of a year at least, or 0 if it is not of time.
func perYear(transform iceberg.Transform) uint32 {
	return map[string]uint32{"year": 1, "month": 12, "day": 365, "hour": 365 * 24}[transform.String()]
}

// prunedYears is how many years the engine can number partitions for, from 1970 on.
const prunedYears = 135

// distantCache has the answers of distantColumns, by table and list of manifests. New fails only for a size below one.
var distantCache, _ = lru.New[[2]string, []int](1024)

// distantColumns returns the ids of the columns that may have partitions outside prunedYears.
func distantColumns(t *lake.Table, v view) (ids []int, err error) {
	if v.snapshot == nil {
		return nil, nil
	}
	key := [2]string{t.Metadata().TableUUID().String(), v.snapshot.ManifestList}
	if ids, known := distantCache.Get(key); known {
		return ids, nil
	}
	manifests, err := v.snapshot.Manifests(t.Files)
	for _, m := range manifests {
		spec, bounds := t.Metadata().PartitionSpecByID(int(m.PartitionSpecID())), m.Partitions()
		for i := 0; spec != nil && i < spec.NumFields(); i++ {
			f := spec.Field(i)
			limit := prunedYears * perYear(f.Transform)
			outside := func(bound *[]byte) bool {
				return bound != nil && (len(*bound) != 4 || binary.LittleEndian.Uint32(*bound) >= limit)
			}
			if limit == 0 || slices.Contains(ids, f.SourceID()) {
				continue
			}
			if i >= len(bounds) || outside(bounds[i].LowerBound) || outside(bounds[i].UpperBound) {
				ids = append(ids, f.SourceID())
			}
		}
	}
	if err == nil && v.snapshot.ManifestList != "" {
		distantCache.Add(key, ids)
	}
	return ids, err
}
