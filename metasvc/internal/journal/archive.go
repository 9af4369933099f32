package journal

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// archiveAfter is how long entries gather into one segment.
	archiveAfter = 1500 * time.Millisecond
	// holdAfter is the age of the oldest unarchived entry at which commits stop. It bounds what is lost with etcd.
	holdAfter = 4 * time.Second
)

// backlog is the entries after the last archived version, without gaps.
type backlog struct {
	archived uint64
	entries  []pending
}

type pending struct {
	entry *storev1.LogEntry
	since time.Time
}

// AwaitRoom returns once the archive is fresh enough for another commit.
func (j *Journal) AwaitRoom(ctx context.Context) error {
	_, err := j.backlog.Await(ctx, func(b backlog) bool {
		return len(b.entries) == 0 || time.Since(b.entries[0].since) < holdAfter
	})
	return err
}

// Lag is the age of the oldest entry that is not archived. An earlier term's counts as overdue from this one's start.
func (j *Journal) Lag() time.Duration {
	switch b := j.backlog.Get(); {
	case len(b.entries) == 0:
		return 0
	case b.entries[0].since.IsZero():
		return holdAfter + time.Since(j.opened)
	default:
		return time.Since(b.entries[0].since)
	}
}

// AwaitArchived returns once a version is in S3. That also shows that no other cluster had the prefix then.
func (j *Journal) AwaitArchived(ctx context.Context, version uint64) error {
	_, err := j.backlog.Await(ctx, func(b backlog) bool { return b.archived >= version })
	return err
}

// AwaitDue returns once Archive should run.
func (j *Journal) AwaitDue(ctx context.Context) error {
	b, err := j.backlog.Await(ctx, func(b backlog) bool { return len(b.entries) > 0 })
	if err != nil {
		return err
	}
	select {
	case <-time.After(time.Until(b.entries[0].since.Add(archiveAfter))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Archive writes the entries committed so far to S3. A segment's key follows from the one before it and
// is written only if free, so of two clusters on one prefix, one finds out here.
func (j *Journal) Archive(ctx context.Context) error {
	b := j.backlog.Get()
	if len(b.entries) == 0 {
		return nil
	}
	segment := &storev1.LogSegment{ClusterId: j.Identity.ClusterId}
	for _, p := range b.entries {
		segment.Entries = append(segment.Entries, p.entry)
	}
	err := j.store.Create(ctx, layout.Segment(b.archived+1), segment)
	if errors.Is(err, objstore.ErrExists) {
		return j.adopt(ctx)
	}
	if err != nil {
		return err
	}
	return j.archived(ctx, len(segment.Entries))
}

// adopt accepts the next segment in S3 if it holds what etcd does. An earlier leader wrote it, or this one
// did and lost the reply.
func (j *Journal) adopt(ctx context.Context) error {
	b, segment := j.backlog.Get(), &storev1.LogSegment{}
	key := layout.Segment(b.archived + 1)
	if err := j.store.Read(ctx, key, segment); err != nil {
		return err
	}
	n := len(segment.Entries)
	same := func(e *storev1.LogEntry, p pending) bool { return proto.Equal(e, p.entry) }
	if segment.ClusterId == j.Identity.ClusterId && n > 0 && n <= len(b.entries) && slices.EqualFunc(segment.Entries, b.entries[:n], same) {
		return j.archived(ctx, n)
	}
	return j.displaced(ctx, key, "has commits that etcd lacks")
}

// archived notes that the backlog's first n entries are in S3. If etcd does not learn it, the next leader adopts them.
func (j *Journal) archived(ctx context.Context, n int) error {
	if err := j.CheckSole(ctx); err != nil {
		return err
	}
	j.backlog.Update(func(b backlog) backlog {
		return backlog{archived: b.entries[n-1].entry.Version, entries: slices.Clone(b.entries[n:])}
	})
	return j.advance(ctx, j.backlog.Get().archived, 0)
}
