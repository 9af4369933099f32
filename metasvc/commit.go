package metasvc

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const maxBatch = 1024

type commit struct {
	edit    *storev1.Edit
	outcome chan *clusterv1.CommitResponse
}

// commit applies an edit durably. After an error the edit may still have been applied.
func (t *term) commit(ctx context.Context, edit *storev1.Edit) (resp *clusterv1.CommitResponse, _ error) {
	defer func(began time.Time) { t.meter.edit(began, resp) }(time.Now())
	c := &commit{edit: edit, outcome: make(chan *clusterv1.CommitResponse, 1)}
	select {
	case t.commits <- c:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	select {
	case outcome := <-c.outcome:
		return outcome, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// commitLoop makes one version, and one etcd transaction, of all the edits that are waiting.
func (t *term) commitLoop(ctx context.Context) error {
	for {
		batch, err := gather(ctx, t.commits)
		if err != nil {
			return err
		}
		for _, run := range cutBeforeDrops(batch) {
			edits := make([]*storev1.Edit, len(run))
			for i, c := range run {
				edits[i] = c.edit
			}
			outcomes, err := t.apply(ctx, edits)
			if err != nil {
				return err
			}
			for i, c := range run {
				c.outcome <- outcomes[i]
			}
		}
	}
}

// cutBeforeDrops starts a new version at each edit that drops a table. UNDROP restores the version before
// the drop, which must hold every write that was acknowledged.
func cutBeforeDrops(batch []*commit) [][]*commit {
	var runs [][]*commit
	for i, c := range batch {
		if i == 0 || slices.ContainsFunc(c.edit.Ops, func(op *storev1.Op) bool { return op.GetDropTable() != nil || op.GetDropDatabase() != nil }) {
			runs = append(runs, nil)
		}
		runs[len(runs)-1] = append(runs[len(runs)-1], c)
	}
	return runs
}

func (t *term) apply(ctx context.Context, edits []*storev1.Edit) ([]*clusterv1.CommitResponse, error) {
	t.catalogMu.Lock()
	defer t.catalogMu.Unlock()
	return t.applyLocked(ctx, edits)
}

// applyLocked is apply for one who holds catalogMu. After an error the term must end.
func (t *term) applyLocked(ctx context.Context, edits []*storev1.Edit) ([]*clusterv1.CommitResponse, error) {
	if t.catalog == nil {
		return nil, fmt.Errorf("%w, after a failed write", journal.ErrDeposed)
	}
	outcomes, entry := t.catalog.Apply(edits, time.Now())
	if entry == nil {
		return outcomes, nil
	}
	if err := t.journal.Append(ctx, entry); err != nil {
		t.catalog = nil
		return nil, err
	}
	t.version.Set(t.catalog.Publish()) // Before any acknowledgement, so that a later read sees it.
	return outcomes, nil
}

// gather waits for one value and returns it with all others that are waiting.
func gather[T any](ctx context.Context, queue chan T) ([]T, error) {
	select {
	case first := <-queue:
		batch := []T{first}
		for range len(queue) {
			batch = append(batch, <-queue)
		}
		return batch, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
