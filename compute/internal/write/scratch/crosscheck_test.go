package scratch

import (
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantFailure(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want an error with %q", err, words)
	}
}

// Each step is given the answer about an empty twin of the table, in place of the one about the table itself.
func TestAnEmptyAnswerIsNotTrusted(t *testing.T) {
	ctx := t.Context()
	library, err := enginelib.Find(ctx, "", os.Stderr)
	check(t, err)
	e, err := engine.Start(ctx, engine.Config{Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("key")})
	check(t, err)
	defer e.Stop()
	def := &storev1.Table{Name: "t", Buckets: 2, BucketKey: []string{"k"}, Schema: &storev1.Schema{
		Elements: "k UInt8, p String", Engine: "ReplacingMergeTree", PartitionBy: "p", OrderBy: "k",
	}}
	full, err := newScratch(ctx, e, def, "t", nil)
	check(t, err)
	empty, err := newScratch(ctx, e, def, "t", nil)
	check(t, err)
	check(t, e.Exec(ctx, "INSERT INTO "+full.table()+" VALUES (1, 'a'), (2, 'b')"))
	list := func() []localPart {
		parts, err := full.list(ctx)
		if check(t, err); len(parts) != 2 {
			t.Fatalf("got %d parts", len(parts))
		}
		return parts
	}

	check(t, full.checkNoneLeft(list()))
	wantFailure(t, full.checkNoneLeft(nil), "did not list it")
	wantFailure(t, full.checkNoneLeft(list()[:1]), "did not list it")

	check(t, full.assignPartitions(ctx, list()))
	wantFailure(t, empty.assignPartitions(ctx, list()), "did not tell the partition")

	check(t, (&Workspace{scratch: full}).Alter(ctx, "DELETE WHERE k = 1", url.Values{}))
	empty.dir = full.dir
	wantFailure(t, (&Workspace{scratch: empty}).Alter(ctx, "MODIFY COMMENT 'x'", url.Values{}), "began 1 mutations, and reported 0")
}
