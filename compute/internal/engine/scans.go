package engine

import (
	"context"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const flushLog = "SYSTEM FLUSH LOGS query_log"

// keepScans makes the engine keep a few counters of its latest queries. Its own query log stores nothing, so
// no statement's text stays behind. That log must have been flushed once, which creates it.
const keepScans = `CREATE MATERIALIZED VIEW system.scans ENGINE = Memory SETTINGS max_bytes_to_keep = 8388608 AS
SELECT initial_query_id, toUnixTimestamp64Micro(initial_query_start_time_microseconds) AS started, read_rows, read_bytes,
	ProfileEvents['SelectedParts'] AS parts, ProfileEvents['SelectedPartsTotal'] AS total_parts, ProfileEvents['SelectedMarks'] AS marks,
	ProfileEvents['IndexBinarySearchAlgorithm'] + ProfileEvents['IndexGenericExclusionSearchAlgorithm'] AS key_searches
FROM system.query_log WHERE read_rows > 0 OR total_parts > 0`

// Scans returns what the engine read for its latest queries that have ended, its share of other engines' included.
func (e *Engine) Scans(ctx context.Context) ([]*clusterv1.Scan, error) {
	if err := e.Exec(ctx, flushLog); err != nil {
		return nil, err
	}
	rows, err := Select[struct {
		QueryID     string `ch:"initial_query_id"`
		Started     int64  `ch:"started"`
		ReadRows    uint64 `ch:"read_rows"`
		ReadBytes   uint64 `ch:"read_bytes"`
		Parts       uint64 `ch:"parts"`
		TotalParts  uint64 `ch:"total_parts"`
		Marks       uint64 `ch:"marks"`
		KeySearches uint64 `ch:"key_searches"`
	}](ctx, e, "SELECT * FROM system.scans")
	scans := make([]*clusterv1.Scan, len(rows))
	for i, row := range rows {
		scans[i] = &clusterv1.Scan{
			QueryId: row.QueryID, StartedUnixMicros: row.Started, ReadRows: row.ReadRows, ReadBytes: row.ReadBytes,
			Parts: row.Parts, TotalParts: row.TotalParts, Marks: row.Marks, KeySearches: row.KeySearches,
		}
	}
	return scans, err
}
