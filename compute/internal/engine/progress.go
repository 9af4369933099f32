package engine

import "context"

// Progress is how far the engine has got with a running query.
type Progress struct {
	QueryID      string `ch:"query_id"`
	ReadRows     uint64 `ch:"read_rows"`
	ReadBytes    uint64 `ch:"read_bytes"`
	WrittenRows  uint64 `ch:"written_rows"`
	WrittenBytes uint64 `ch:"written_bytes"`
	TotalRows    uint64 `ch:"total_rows_approx"`
	MemoryBytes  int64  `ch:"memory_usage"`
}

// Running returns the progress of every query that the engine is running.
func (e *Engine) Running(ctx context.Context) ([]Progress, error) {
	return Select[Progress](ctx, e,
		"SELECT query_id, read_rows, read_bytes, written_rows, written_bytes, total_rows_approx, memory_usage FROM system.processes")
}
