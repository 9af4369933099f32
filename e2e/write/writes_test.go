package write

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestInsertsAreAtomicAndVisibleAtOnce(t *testing.T) {
	t.Parallel()
	const partitions, rowsPerInsert, insertsPerWriter = 8, 240, 4
	c := SpreadCluster(t)
	for name, engine := range map[string]string{"dealt": "MergeTree", "keyed": "ReplacingMergeTree"} {
		t.Run(name, func(t *testing.T) {
			database, nodes := NewDatabase(t, c.Endpoint), NodesOf(t, c.Admin, 3)
			Run(t, c.In(database), fmt.Sprintf("CREATE TABLE t (batch UInt32, n UInt32) ENGINE = %s PARTITION BY n %% %d ORDER BY (batch, n) SETTINGS buckets = 3", engine, partitions))
			// The last column reads the table twice, and must find one version.
			torn := fmt.Sprintf("SELECT count(), countIf(rows != %d), sum(rows) = (SELECT count() FROM t WHERE n < 1000) FROM (SELECT count() AS rows FROM t GROUP BY batch)", rowsPerInsert)
			var readers []*Loop
			for _, n := range nodes {
				seen := 0
				readers = append(readers, Repeat(t, func(ctx context.Context) error {
					result, err := n.In(database).Query(ctx, torn)
					if err != nil {
						return err
					}
					var batches, partial, agree int
					if _, err := fmt.Sscan(result, &batches, &partial, &agree); err != nil || partial != 0 || agree != 1 || batches < seen {
						return fmt.Errorf("%s had seen %d inserts; now %s gives %q", n.ID, seen, torn, result)
					}
					seen = batches
					return nil
				}))
			}
			var next atomic.Int32
			writers, ctx := errgroup.WithContext(t.Context())
			for _, writer := range nodes {
				writers.Go(func() (err error) {
					for i := 0; i < insertsPerWriter && err == nil; i++ {
						batch := next.Add(1)
						_, err = writer.In(database).Query(ctx, fmt.Sprintf("INSERT INTO t SELECT %d, number FROM numbers(%d)", batch, rowsPerInsert))
						for j := 0; j < len(nodes) && err == nil; j++ {
							n := nodes[(int(batch)+j)%len(nodes)]
							err = Answers(n.In(database), fmt.Sprint("SELECT count() FROM t WHERE batch = ", batch), fmt.Sprint(rowsPerInsert))(ctx)
						}
					}
					return err
				})
			}
			Check(t, writers.Wait())
			var reads int64
			for _, r := range readers {
				r.Stop()
				reads += r.Rounds.Load()
			}
			t.Logf("%d reads beside %d inserts into %d partitions", reads, next.Load(), partitions)
			WantResult(t, c.In(database), torn, fmt.Sprintf("%d\t0\t1", next.Load()))
		})
	}
}

func TestWritePathAtS3(t *testing.T) {
	t.Parallel()
	storage := NewStorage(t)
	s3 := NewProxy(t, storage)
	c := StartCluster(t, testcluster.Options{Nodes: 2, Storage: &s3.Storage, Env: CheckpointsOften})
	PauseMaintenance(t, c.Endpoint)

	t.Run("a small insert is one PUT", func(t *testing.T) {
		background := func(r testcluster.S3Request) bool {
			isListing := r.Key == "" // Of old checkpoints, after a new one.
			return isListing || strings.HasPrefix(r.Key, layout.Segments) || strings.HasPrefix(r.Key, layout.Manifests) || strings.HasPrefix(r.Key, layout.Checkpoints)
		}
		for _, table := range []struct {
			engine string
			parts  int64
		}{{"MergeTree", 1}, {"MergeTree PARTITION BY n % 10", 10}, {"ReplacingMergeTree", 32}} {
			e := InNewDatabase(t, c.Endpoint)
			Run(t, e, "CREATE TABLE t (n UInt64, s String) ENGINE = "+table.engine+" ORDER BY n")
			AwaitCheckpoint(t, c.Admin, storage) // Commits would rightly wait for a log that has fallen behind.
			s3.Reset()
			// An insert that waited for any of these could not finish.
			lift := s3.Inject(testcluster.Stall, background)
			Run(t, e, "INSERT INTO t SELECT number, toString(number) FROM numbers(10000)")
			lift()
			requests := s3.Requests(func(r testcluster.S3Request) bool { return !background(r) })
			if len(requests) != 1 || requests[0].Method != http.MethodPut || !strings.HasPrefix(requests[0].Key, layout.Packs) {
				t.Errorf("%s: want one PUT of a pack, got %+v", table.engine, requests)
			}
			Equal(t, "parts", QueryInt(t, e, "SELECT count() FROM system.parts WHERE database = currentDatabase()"), table.parts)
		}
	})

	t.Run("rows appear only once they are in S3", func(t *testing.T) {
		e := InNewDatabase(t, c.Endpoint)
		Run(t, e, BatchTable)
		s3.Reset()
		lift := s3.Inject(testcluster.Stall, testcluster.Writes(layout.Packs))
		defer lift()
		var sent Batches
		done := make(chan error, 1)
		go func() { done <- sent.Insert(t.Context(), e) }()
		Eventually(t, func(context.Context) error {
			if len(s3.Requests(testcluster.Writes(layout.Packs))) == 0 {
				return fmt.Errorf("no upload among %v", s3.Requests(nil))
			}
			return nil
		})
		WantResult(t, e, "SELECT count() FROM t", "0")
		Equal(t, "replies before the upload", len(done), 0)
		lift()
		Check(t, <-done)
		sent.Verify(t, e)
	})

	t.Run("passing faults cost no row and add none", func(t *testing.T) {
		e := InNewDatabase(t, c.Endpoint)
		Run(t, e, BatchTable)
		var sent Batches
		for _, fault := range []testcluster.Fault{testcluster.Refuse, testcluster.LoseReply} {
			hits := 0
			lift := s3.Inject(fault, func(r testcluster.S3Request) bool {
				if testcluster.Writes(layout.Packs)(r) {
					hits++
					return hits == 1
				}
				return false
			})
			Check(t, sent.Insert(t.Context(), e))
			lift()
			Equal(t, "uploads", hits, 2)
		}
		sent.Verify(t, e)
	})

	t.Run("a large pack goes in pieces, each of which may fail", func(t *testing.T) {
		e := InNewDatabase(t, c.Endpoint)
		Run(t, e, "CREATE TABLE t (n UInt64, sum UInt64, s String CODEC(NONE)) ENGINE = MergeTree ORDER BY n", "SYSTEM STOP MERGES t")
		const insert = "INSERT INTO t SELECT number, cityHash64(s), randomString(1000) AS s FROM numbers(20000)"
		inserts := 0
		for _, step := range []string{"uploads", "partNumber=2", "uploadId"} { // By how its query begins.
			for _, fault := range []testcluster.Fault{testcluster.Refuse, testcluster.LoseReply} {
				hits := 0
				lift := s3.Inject(fault, func(r testcluster.S3Request) bool {
					if testcluster.Writes(layout.Packs)(r) && strings.HasPrefix(r.Query, step) {
						hits++
						return hits == 1
					}
					return false
				})
				Run(t, e, insert)
				lift()
				if inserts++; hits < 2 {
					t.Errorf("%s was asked for %d times", step, hits)
				}
			}
		}
		lift := s3.Inject(testcluster.Deny, func(r testcluster.S3Request) bool { return strings.HasPrefix(r.Query, "partNumber=2") })
		WantError(t, Do(t, e, testcluster.Request{SQL: insert}), 499, layout.Packs)
		lift()
		WantResult(t, e, "SELECT count(), countIf(sum != cityHash64(s)) FROM t", fmt.Sprint(20000*inserts, "\t0"))
		Run(t, e, "DROP TABLE t")
	})

	t.Run("a denied upload is an error", func(t *testing.T) {
		e := InNewDatabase(t, c.Endpoint)
		Run(t, e, BatchTable)
		defer s3.Inject(testcluster.Deny, testcluster.Writes(layout.Packs))()
		WantError(t, Do(t, e, testcluster.Request{SQL: "INSERT INTO t VALUES (1, 1)"}), 499, layout.Packs)
		WantResult(t, e, "SELECT count() FROM t", "0")
	})
}
