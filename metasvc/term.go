package metasvc

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// storage is the part of objstore.Store that metad uses.
type storage interface {
	journal.Store
	pack.Source
	Stream(ctx context.Context, key string, r io.Reader, size int64) error
	Size(ctx context.Context, key string) (int64, error)
	AbortUploads(ctx context.Context, folder string, abandoned func(key string) bool) error
}

// term is one spell of leadership. Its memory is ahead of etcd between applying an edit and logging it,
// so a failed write ends the term.
type term struct {
	cfg     Config
	log     *slog.Logger
	meter   *meter
	alive   context.Context
	end     context.CancelCauseFunc
	etcd    journal.Fenced
	journal *journal.Journal
	store   storage
	holds   holds

	collector *collector
	upgrading sync.Mutex

	commits  chan *commit
	confirms chan chan<- error

	// catalogMu is held from applying a batch until it is logged, so whoever else gets it sees only what is committed.
	catalogMu sync.Mutex
	catalog   *catalog.Catalog // nil once a write has failed
	version   watched.Value[*catalog.Version]

	*membership
}

func openTerm(ctx context.Context, cfg Config, m *meter, store storage, etcd journal.Fenced) (*term, error) {
	j, c, err := journal.Open(ctx, etcd, store, cfg.Restore)
	if err != nil {
		return nil, err
	}
	placement, err := j.Placement(ctx)
	if err != nil {
		return nil, err
	}
	t := &term{
		cfg: cfg, log: cfg.Logger, meter: m, etcd: etcd, journal: j, store: store, catalog: c,
		commits: make(chan *commit, maxBatch), confirms: make(chan chan<- error, maxBatch),
	}
	t.alive, t.end = context.WithCancelCause(ctx)
	t.version.Set(c.Publish())
	t.membership, t.collector = newMembership(placement, t), newCollector(t)
	return t, t.change(nil)
}

// run works until the term ends, and returns why it did.
func (t *term) run(ctx context.Context) error {
	var g errgroup.Group
	for _, loop := range []func(context.Context) error{
		t.commitLoop, t.confirmLoop, t.archiveLoop, t.checkpointLoop, t.tickLoop, t.collector.loop, t.secretsLoop,
	} {
		g.Go(func() error { t.end(loop(t.alive)); return nil })
	}
	_ = g.Wait()
	// A metad that is told to stop leaves all its commits in S3.
	if ctx.Err() != nil && !errors.Is(context.Cause(ctx), journal.ErrDeposed) {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
		defer cancel()
		if err := t.journal.Archive(last); err != nil {
			t.log.Warn("the last commits are only in etcd", "error", err)
		}
	}
	return context.Cause(t.alive)
}

// confirm returns once etcd has shown, after the call began, that the term lasts. The published version
// then holds every commit acknowledged before the call.
func (t *term) confirm(ctx context.Context) error {
	done := make(chan error, 1)
	select {
	case t.confirms <- done:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// confirmLoop serves all who wait with one read. Those who come while it is under way need the next.
func (t *term) confirmLoop(ctx context.Context) error {
	for {
		waiting, err := gather(ctx, t.confirms)
		if err != nil {
			return err
		}
		err = t.etcd.Confirm(ctx)
		for _, done := range waiting {
			done <- err
		}
		if errors.Is(err, journal.ErrDeposed) {
			return err
		}
	}
}

func (t *term) archiveLoop(ctx context.Context) error {
	for {
		if err := t.journal.AwaitDue(ctx); err != nil {
			return err
		}
		if err := t.tolerate(ctx, "archive the log", t.journal.Archive(ctx)); err != nil {
			return err
		}
	}
}

func (t *term) checkpointLoop(ctx context.Context) error {
	var revision int64 // etcd's, at the last tick
	for ticker := time.Tick(t.cfg.CheckpointEvery); watched.Receive(ctx, ticker); {
		var err error
		if cp, v := t.capture(); cp != nil {
			err = t.journal.Checkpoint(ctx, cp, v)
		}
		if err == nil && !t.version.Get().Switches.CollectionStopped {
			err = t.journal.Trim(ctx)
		}
		if err := t.tolerate(ctx, "checkpoint", err); err != nil {
			return err
		}
		if !t.cfg.SharedEtcd { // Without any commit too, since each placement leaves history.
			revision, err = t.etcd.Compact(ctx, revision)
			if err := t.tolerate(ctx, "compact etcd", err); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// capture returns the committed state, or nil if it is checkpointed already.
func (t *term) capture() (*storev1.Checkpoint, *catalog.Version) {
	t.catalogMu.Lock()
	defer t.catalogMu.Unlock()
	if v := t.version.Get(); t.catalog != nil && v.Number > t.journal.Checkpointed() {
		return t.catalog.Checkpoint(), v
	}
	return nil, nil
}

// tolerate logs an error of background work that is safe to repeat, and returns those that must end the term.
func (t *term) tolerate(ctx context.Context, work string, err error) error {
	if err == nil || endsTerm(ctx, err) {
		return err
	}
	t.log.Warn("cannot "+work, "error", err)
	watched.Receive(ctx, time.After(retryAfter))
	return nil
}

// endsTerm reports whether a leader must do nothing more after an error.
func endsTerm(ctx context.Context, err error) bool {
	return err != nil && (ctx.Err() != nil || errors.Is(err, journal.ErrDeposed) || errors.Is(err, journal.ErrMismatch))
}
