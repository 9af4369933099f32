package lifecycle

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// rewritingAlters take a column v UInt32 to w Int64.
var rewritingAlters = []string{
	"RENAME COLUMN v TO renamed", "MODIFY COLUMN renamed String", "MODIFY SETTING buckets = 3",
	"RENAME COLUMN renamed TO w", "MODIFY COLUMN w Int64", "MODIFY SETTING buckets = 5",
}

// Both kinds show a doubled row: the keyed one adds it to n.
var alteredKinds = map[string]string{"plain": "MergeTree", "keyed": "SummingMergeTree(n)"}

func createAltered(t testing.TB, engine string) testcluster.Endpoint {
	t.Helper()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt64, v UInt32, n UInt64) ENGINE = "+engine+" ORDER BY id SETTINGS buckets = 4")
	return e
}

func alteredRows(from, count int64) string {
	var rows strings.Builder
	for id := from; id < from+count; id++ {
		fmt.Fprintf(&rows, "%d,%d,1\n", id, id*3+1)
	}
	return rows.String()
}

func wantAlteredRows(t testing.TB, e testcluster.Endpoint, count int64) {
	t.Helper()
	WantResult(t, e, "SELECT sum(n), uniqExact(id), max(id) + 1, countIf(w != id * 3 + 1), any(toTypeName(w)) FROM t", fmt.Sprintf("%d\t%[1]d\t%[1]d\t0\tInt64", count))
	WantResult(t, e, "SELECT max(bucket) < 5 AND (engine = 'MergeTree' OR uniqExact(bucket) = 5) FROM system.parts"+OfTable("t")+" GROUP BY engine", "1")
}

func TestRewritingAltersLoseNoConcurrentInsert(t *testing.T) {
	t.Parallel()
	for name, engine := range alteredKinds {
		t.Run(name, func(t *testing.T) {
			const batch = 2
			e := createAltered(t, engine)
			var rows atomic.Int64
			// Nothing is merged during an ALTER, so on a busy machine writers at full speed would make each slower than the last.
			pace := time.NewTicker(150 * time.Millisecond)
			t.Cleanup(pace.Stop)
			insert := func(ctx context.Context) error {
				<-pace.C
				_, err := e.Query(ctx, "INSERT INTO t FORMAT CSV\n"+alteredRows(rows.Add(batch)-batch, batch))
				return err
			}
			writers := []*Loop{Repeat(t, insert), Repeat(t, insert)}
			for _, command := range rewritingAlters {
				writers[0].Advance(1)
				began := time.Now()
				parts := Run(t, e, "ALTER TABLE t "+command, "SELECT count() FROM system.parts"+OfTable("t"))
				t.Logf("%s took %v, and left %s parts", command, time.Since(began).Round(time.Millisecond), parts)
			}
			for _, w := range writers {
				w.Advance(1)
				w.Stop()
			}
			t.Logf("%d inserts beside %d ALTERs", rows.Load()/batch, len(rewritingAlters))
			wantAlteredRows(t, e, rows.Load())
		})
	}
}

func TestInsertThatSpansRewritingAltersIsConverted(t *testing.T) {
	t.Parallel()
	for name, engine := range alteredKinds {
		t.Run(name, func(t *testing.T) {
			const early, late = 1000, 1000
			e := createAltered(t, engine)
			body, feed := io.Pipe()
			defer feed.Close()
			finish := SendAsync(t, e, testcluster.Request{SQL: "INSERT INTO t (id, v, n) FORMAT CSV", Body: body})
			// The rows are padded to more than the buffers on their way hold, so this returns only once the insert has begun.
			padding := strings.Repeat(" ", 32<<10)
			_, err := io.WriteString(feed, strings.ReplaceAll(alteredRows(0, early), "\n", padding+"\n"))
			Check(t, err)
			for _, command := range rewritingAlters {
				Run(t, e, "ALTER TABLE t "+command)
			}
			WantResult(t, e, "SELECT count() FROM t", "0")
			_, err = io.WriteString(feed, alteredRows(early, late))
			Check(t, err)
			Check(t, feed.Close())
			Check(t, finish().Err())
			wantAlteredRows(t, e, early+late)
		})
	}
}
