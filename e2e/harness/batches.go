package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Batches numbers inserts of three rows each into a table t, and keeps what their clients were told.
type Batches struct {
	mu       sync.Mutex
	Outcomes []testcluster.Reply
}

// Insert sends the next batch. Its error is the statement's, or else the connection's.
func (b *Batches) Insert(ctx context.Context, e testcluster.Endpoint) error {
	b.mu.Lock()
	id := len(b.Outcomes)
	b.Outcomes = append(b.Outcomes, testcluster.Reply{})
	b.mu.Unlock()
	reply, err := e.Do(ctx, testcluster.Request{SQL: fmt.Sprintf("INSERT INTO t VALUES (%[1]d, 1), (%[1]d, 2), (%[1]d, 3)", id)})
	b.mu.Lock()
	defer b.mu.Unlock()
	b.Outcomes[id] = reply
	if err != nil {
		return err
	}
	return reply.Err()
}

// InsertUntilAcknowledged is a step that sends new batches until one succeeds.
func (b *Batches) InsertUntilAcknowledged(e testcluster.Endpoint) func(context.Context) error {
	return func(ctx context.Context) error {
		return testcluster.Await(ctx, func(ctx context.Context) error { return b.Insert(ctx, e) })
	}
}

// Verify checks that each batch is there once if it was acknowledged, is absent if it was refused, and is one
// or the other if its client could not know.
func (b *Batches) Verify(t testing.TB, e testcluster.Endpoint) {
	t.Helper()
	rows, acknowledged := CountEach(strings.Fields(Run(t, e, "SELECT batch FROM t"))), 0
	for id, told := range b.Outcomes {
		got, allowed := rows[fmt.Sprint(id)], []int{0}
		switch {
		case told.Err() == nil:
			allowed = []int{3}
			acknowledged++
		case told.Code == 0 || told.Code == CodeUnknownStatus:
			allowed = []int{0, 3}
		}
		if !slices.Contains(allowed, got) {
			t.Errorf("batch %d has %d rows, after its client was told: %v", id, got, told.Err())
		}
	}
	t.Logf("%d of %d inserts were acknowledged", acknowledged, len(b.Outcomes))
}

// BatchTable creates the table that Batches fill.
const BatchTable = "CREATE TABLE t (batch UInt32, n UInt8) ENGINE = MergeTree ORDER BY batch"
