package write

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// hashingSetting has the engine hash each inserted block as one server does, and log the hash. That is taken after
// parsing and before the defaults of columns that the INSERT leaves out, and it covers the block's number in the insert.
// The window is so wide that the log stays one file.
var hashingSetting = &storev1.Setting{Name: schema.PlainWindowSetting, Value: "1000000000"}

// Hashes identifies an insert's rows, whatever their format. It is empty if there were none, or if one server would
// not deduplicate the insert.
type Hashes string

func hashesOf(blocks []string) Hashes {
	slices.Sort(blocks)
	return Hashes(strings.Join(slices.Compact(blocks), " "))
}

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

// hashes identifies all that a hashing table has taken.
func (s *scratch) hashes() (Hashes, error) {
	byPartition, err := s.blockHashes()
	var all []string
	for _, blocks := range byPartition {
		all = append(all, blocks...)
	}
	return hashesOf(all), err
}

// MemberColumn tells in a Gathering which insert a row came from.
const MemberColumn = engine.Prefix + "member"

// Gathering is a local table with another's defaults and constraints, which takes many inserts and keeps their rows
// and hashes apart. Each insert has a number, which it gives by way of its query id.
type Gathering struct {
	scratch *scratch
	id      string
}

// Gather makes a Gathering for a table. The caller drops it.
func (w *Writer) Gather(ctx context.Context, def *storev1.Table) (*Gathering, error) {
	columns := schema.CheckedColumns(def)
	member := MemberColumn + " UInt32 MATERIALIZED toUInt32OrZero(splitByChar(':', queryID())[-1])"
	s := &scratch{engine: w.engine, name: def.Name, hashing: true, def: &storev1.Table{Schema: &storev1.Schema{
		Elements: columns[1:len(columns)-1] + ", " + member, Engine: "MergeTree", PartitionBy: MemberColumn, OrderBy: "tuple()",
		Settings: []*storev1.Setting{{Name: "auto_statistics_types", Value: "''"}},
	}}}
	if err := s.attach(ctx, nil); err != nil {
		return nil, err
	}
	return &Gathering{s, uuid.NewString()}, nil
}

// Table returns its name in the engine.
func (g *Gathering) Table() string { return g.scratch.table() }

// Drop removes it.
func (g *Gathering) Drop() { g.scratch.drop() }

// QueryID returns the one that an insert with this number must have.
func (g *Gathering) QueryID(member int) string { return g.id + ":" + strconv.Itoa(member) }

// Hashes returns those of its first so many inserts, by their numbers. Each would have the same if it ran alone.
func (g *Gathering) Hashes(members int) ([]Hashes, error) {
	byPartition, err := g.scratch.blockHashes()
	all := make([]Hashes, members)
	for i := range all {
		all[i] = hashesOf(byPartition[strconv.Itoa(i)])
	}
	return all, err
}
