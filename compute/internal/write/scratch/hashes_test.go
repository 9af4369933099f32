package scratch

// These tests pin what Tidehouse relies on in the engine's log of inserted blocks, so that an upgrade of the engine says what broke.

import (
	"net/url"
	"os"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestEngineLogsAHashOfEachInsertedBlock(t *testing.T) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	library, err := enginelib.Find(ctx, "", os.Stderr)
	must(err)
	e, err := engine.Start(ctx, engine.Config{Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("key")})
	must(err)
	t.Cleanup(e.Stop)
	def := &storev1.Table{
		Name:    "t",
		Columns: []*storev1.Column{{Name: "x", Type: "Int8"}, {Name: "r", Type: "UInt64", DefaultKind: "DEFAULT"}},
		Schema:  &storev1.Schema{Elements: "`x` Int8, `r` UInt64 DEFAULT rand64()", Engine: "MergeTree", PartitionBy: "x % 2", OrderBy: "x"},
	}
	// alone returns the Hashes of an insert, and how many blocks they cover.
	alone := func(insert string, then ...string) (Hashes, int) {
		t.Helper()
		s := &scratch{engine: e, def: def, name: def.Name, hashing: true}
		must(s.attach(ctx, nil))
		must(e.Run(ctx, engine.Request{SQL: "INSERT INTO " + s.table() + " (x) " + insert}))
		for _, command := range then {
			must(e.Exec(ctx, "ALTER TABLE "+s.table()+" "+command))
		}
		hashes, err := (&hasher{table: s}).finish(ctx, nil)
		must(err)
		byPartition, err := s.blockHashes()
		must(err)
		return hashes, len(distinct(append(byPartition["1"], byPartition["-1"]...)))
	}
	const rows = "VALUES (1), (2), (-1)"
	want, blocks := alone(rows)
	if want == "" || blocks != 1 {
		t.Fatalf("one block in three partitions has the hashes %q", want)
	}
	for insert, same := range map[string]bool{"FORMAT CSV\n1\n2\n-1": true, "VALUES (2), (1), (-1)": false, "VALUES (1), (2)": false} {
		if got, _ := alone(insert); (got == want) != same {
			t.Errorf("%s has %q, and %s has %q", rows, want, insert, got)
		}
	}
	if got, _ := alone(rows, "DROP PART '1_1_1_0'"); got != want {
		t.Errorf("dropping a part changed %q to %q", want, got)
	}
	if _, blocks := alone("SETTINGS max_insert_block_size = 1, min_insert_block_size_rows = 1 FORMAT CSV\n1\n1\n1"); blocks != 3 {
		t.Errorf("3 equal blocks have %d hashes", blocks)
	}
	for _, insert := range []string{"FORMAT CSV\n", "SELECT number FROM numbers(3)"} {
		if got, _ := alone(insert); got != "" {
			t.Errorf("%s has the hashes %q", insert, got)
		}
	}

	g, err := (&Writer{engine: e}).NewBatchTable(ctx, def)
	must(err)
	for _, member := range []int{2, 0} {
		must(e.Run(ctx, engine.Request{SQL: "INSERT INTO " + g.Name() + " (x) " + rows, Params: url.Values{"query_id": {g.QueryID(member)}}}))
	}
	if got, err := g.Hashes(ctx, 3); err != nil || got[0] != want || got[1] != "" || got[2] != want {
		t.Errorf("gathered inserts have %q (%v), and one alone has %q", got, err, want)
	}
}
