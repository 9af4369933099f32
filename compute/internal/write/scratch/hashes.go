package scratch

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// hashingSetting has the engine hash each inserted block as one server does, and log the hash. That is taken after
// parsing and before the defaults of columns that the INSERT leaves out, and it covers the block's number in the insert.
// The window is so wide that the log stays one file.
var hashingSetting = &storev1.Setting{Name: schema.PlainWindowSetting, Value: "1000000000"}

// Hashes identifies an insert's rows, whatever their format. It is empty if there were none, if one server would
// not deduplicate the insert, or if the engine has not hashed all that materialized views have seen.
type Hashes string

// hashesOf takes the engine's hashes of an insert's blocks, and what keySums adds to them.
func hashesOf(blocks []string, keySum uint64) Hashes {
	if len(blocks) == 0 {
		return ""
	}
	return Hashes(fmt.Sprint(distinct(blocks), keySum))
}

func distinct(blocks []string) []string { return slices.Compact(slices.Sorted(slices.Values(blocks))) }

// blockHashes returns the hashes of the blocks that a hashing table has taken, by the id of each partition that they reached.
func (s *scratch) blockHashes() (map[string][]string, error) {
	log, err := os.ReadFile(filepath.Join(s.dir, "deduplication_logs", "deduplication_log_1.txt"))
	if err != nil {
		return nil, fmt.Errorf("read the hashes of the inserted blocks: %w", err)
	}
	const added = "1"
	hashes := map[string][]string{}
	for line := range strings.Lines(string(log)) {
		if !strings.HasSuffix(line, "\n") {
			break // An insert that has failed may still be writing it.
		}
		fields := strings.Fields(line) // what happened, the part's name, and <partition>_<hash>
		if len(fields) != 3 {
			return nil, fmt.Errorf("the engine's log of inserted blocks has the line %q", line)
		}
		if partition, hash, _ := strings.Cut(fields[2], "_"); fields[0] == added {
			hashes[partition] = append(hashes[partition], hash)
		}
	}
	return hashes, nil
}

// keySums returns, by partition, a sum over the rows of a hashing table that meet a condition. It covers the keys inside
// JSON and Dynamic values, which the engine's hashes leave out: to those, {"a": 1} and {"b": 1} are the same.
func (s *scratch) keySums(ctx context.Context, condition string) (map[string]uint64, error) {
	var columns []string
	for _, c := range StoredColumns(s.def) {
		if strings.Contains(c.Type, "JSON") || strings.Contains(c.Type, "Dynamic") {
			columns = append(columns, sqltext.Name(c.Name))
		}
	}
	if len(columns) == 0 {
		return nil, nil
	}
	rows, err := engine.Select[struct {
		Partition string `ch:"_partition_id"`
		Sum       uint64 `ch:"_th_sum"`
	}](ctx, s.engine, fmt.Sprintf("SELECT _partition_id, sum(cityHash64(toJSONString(tuple(%s)))) AS _th_sum FROM %s WHERE %s "+
		"GROUP BY _partition_id", strings.Join(columns, ", "), s.table(), condition))
	sums := map[string]uint64{}
	for _, row := range rows {
		sums[row.Partition] = row.Sum
	}
	return sums, err
}

// hasher works out the Hashes of one insert into a hashing table.
type hasher struct {
	table  *scratch
	keySum uint64
	// counter is a view with a row for each inserted block, or empty. See countBlocks.
	counter string
}

// countBlocks lets the hasher notice a block whose rows cancel each other out. It leaves no part and no hash, yet
// materialized views see its rows.
func (h *hasher) countBlocks(ctx context.Context) error {
	s := h.table
	user, _ := s.engine.Account(engine.Request{})
	h.counter = sqltext.Name(s.database, engine.Prefix+"blocks")
	return s.engine.Exec(ctx, fmt.Sprintf("CREATE MATERIALIZED VIEW %s ENGINE = Memory DEFINER = %s SQL SECURITY DEFINER "+
		"AS SELECT count() AS n FROM %s", h.counter, user, s.table()))
}

// add must be given each of the table's parts once, before it is dropped.
func (h *hasher) add(ctx context.Context, parts []localPart) error {
	if len(parts) == 0 {
		return nil
	}
	names := make([]string, len(parts))
	for i, p := range parts {
		names[i] = sqltext.Quote(p.name)
	}
	sums, err := h.table.keySums(ctx, "_part IN ("+strings.Join(names, ", ")+")")
	for _, sum := range sums {
		h.keySum += sum
	}
	return err
}

// finish returns the Hashes, which are empty if a block has none. It takes the counter's rows out of the reply's summary.
func (h *hasher) finish(ctx context.Context, reply http.Header) (Hashes, error) {
	byPartition, err := h.table.blockHashes()
	if err != nil {
		return "", err
	}
	blocks := distinct(slices.Concat(slices.Collect(maps.Values(byPartition))...))
	if h.counter != "" {
		counts, err := engine.Select[uint64](ctx, h.table.engine, "SELECT n FROM "+h.counter)
		if err != nil {
			return "", err
		}
		summary := engine.SummaryOf(reply)
		summary.WrittenRows -= min(summary.WrittenRows, uint64(len(counts)))
		maps.Copy(reply, summary.Header())
		if len(counts) != len(blocks) {
			return "", nil
		}
	}
	return hashesOf(blocks, h.keySum), nil
}
