package exchange

import (
	"context"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// measureEvery is how often the rows are measured. The engine counts them against its own limit on memory, but against no query's.
const measureEvery = 200 * time.Millisecond

// watch calls overflow if the rows take more room than they may, unless ctx ends first. It goes on after this engine's last wave, since a
// slower sender's INSERT shows here only with its first row.
func (t *Tables) watch(ctx context.Context, overflow func(error)) {
	inMemory := len(t.storage.OnDisk) < len(t.spec.List)
	for watched.Receive(ctx, time.After(measureEvery)) {
		err := t.checkDisk()
		if err == nil && inMemory {
			err = t.checkMemory(ctx)
		}
		if err != nil {
			overflow(err)
			return
		}
	}
}

// checkMemory measures the rows in memory. An INSERT holds its rows until it ends.
func (t *Tables) checkMemory(ctx context.Context) error {
	sent, e := t.sent.Load(), t.engine
	used, err := engine.One(engine.Select[struct {
		Arriving uint64 `ch:"arriving"`
		Stored   uint64 `ch:"stored"`
	}](ctx, e, fmt.Sprintf(`SELECT sum(toUInt64(greatest(memory_usage, 0))) AS arriving,
		ifNull((SELECT sum(total_bytes) FROM system.tables WHERE database = '%s' AND engine = 'Memory'), 0) AS stored
		FROM system.processes WHERE startsWith(initial_query_id, '%[1]s') AND NOT is_initial_query AND query_kind = 'Insert'`,
		t.spec.Database)))
	if err != nil {
		return nil //nolint:nilerr // If the engine is gone or full, the query itself says so.
	}
	bytes := used.Arriving + used.Stored
	t.size.InMemory.Store(bytes)
	const text = "The rows that nodes exchange for %s would take over %s of memory"
	switch most := uint64(e.MemoryBytes()) / 5 * 2; {
	case bytes > t.storage.MemoryBytes:
		err = cherr.New(cherr.MemoryLimitExceeded, text, "the query", humanize.IBytes(t.storage.MemoryBytes))
	case most > 0 && !sent && e.ExchangedMemory() > most:
		err = cherr.New(cherr.MemoryLimitExceeded, text, "all queries", humanize.IBytes(most))
	}
	return err
}

// checkDisk measures the rows on disk, which count as temporary files.
func (t *Tables) checkDisk() error {
	if len(t.storage.OnDisk) == 0 {
		return nil
	}
	e := t.engine
	bytes := uint64(e.ExchangedBytes(t.spec.Database))
	t.size.OnDisk.Store(bytes)
	const text = "The rows that nodes exchange for the query would take the temporary files past the %s of %s"
	switch {
	case t.storage.DiskBytes > 0 && bytes > t.storage.DiskBytes:
		return cherr.New(cherr.TooManyRowsOrBytes, text, humanize.IBytes(t.storage.DiskBytes), settings.QueryDisk)
	case e.SpillLimit() > 0 && e.SpilledBytes() > e.SpillLimit():
		return cherr.New(cherr.TooManyRowsOrBytes, text, humanize.IBytes(uint64(e.SpillLimit())), "--spill-bytes")
	}
	return nil
}
