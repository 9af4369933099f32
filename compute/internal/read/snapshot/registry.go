// Package snapshot gives a query a database in the engine whose tables are at exactly one version.
//
// A snapshot is named by its contents, so every node gives it the same name, and queries at the same version share it. Its tables lead
// to mounts, or to the stages of a query on several nodes. While it is pinned, neither it nor its mounts change. Once it is idle, package mount may take its
// mounts for other use, and the snapshot is then dropped.
//
// # Lock order
//
// Registry.mu comes before the lock of mount.Manager, which guards the counts of pins. Neither is held during I/O.
package snapshot

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakerelay"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/tasks"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Engine is the part of engine.Engine that snapshots are made with.
type Engine interface {
	ID() string
	Digest(text []byte) string
	Exec(ctx context.Context, statements ...string) error
	ExecIn(ctx context.Context, database, sql string) error
	Remote(engines []string, database, table string) (string, error)
}

// Config is what a Registry works with.
type Config struct {
	Engine Engine
	Mounts *mount.Manager
	// Lakes is the engine's way to the files of Iceberg tables.
	Lakes *lakerelay.Relay
	Log   *slog.Logger
}

// Registry keeps one engine's snapshots. It is safe for concurrent use.
type Registry struct {
	cfg Config
	// tasks has one for each snapshot, from its building to its drop. Its context ends with the engine.
	tasks *tasks.Group

	mu sync.Mutex
	// byName has a snapshot until it is gone from the engine, so that two of one name never overlap.
	byName map[string]*snapshot
}

// snapshot is a database in the engine. If it has split tables, their local shares are in a second one.
type snapshot struct {
	name  string
	split bool
	// lineage, if not empty, is shared by the successive versions of a dictionary. Only the latest is worth keeping.
	lineage string
	// lease has the snapshot's mounts and counts its pins. When it ends, the snapshot is dropped.
	lease *mount.Lease

	// built closes once contents and err are set. They never change afterwards.
	built chan struct{}
	contents
	err error
	// dropped closes once the name is free again.
	dropped chan struct{}
}

// NewRegistry returns the registry of an engine that runs until alive ends. The caller closes it.
func NewRegistry(alive context.Context, cfg Config) *Registry {
	return &Registry{cfg: cfg, tasks: tasks.NewGroup(alive), byName: map[string]*snapshot{}}
}

// Close stops the building and dropping of snapshots, and waits for it.
func (r *Registry) Close() { r.tasks.Close() }

// Name returns the engine's name for a snapshot. It is the same on every node, and in every build.
func (r *Registry) Name(spec *clusterv1.Snapshot) string {
	var text []byte
	for _, t := range spec.Tables {
		for _, share := range t.Shares {
			text = fmt.Appendf(text, "%q %s@%s ", t.Name, mount.ContentID(t.Table, share.Buckets), share.Engine)
		}
	}
	for _, d := range spec.Derived {
		text = fmt.Appendf(text, "%s %q %q %s ", d.Kind, d.Name, d.Definition, d.Database)
	}
	return engine.Prefix + "s_" + r.cfg.Engine.Digest(text)
}

// Pin makes a snapshot readable, and keeps it so until the pin is released. The caller has pinned those in spec.Reads.
// If ctx ends first, the building carries on for the next caller.
func (r *Registry) Pin(ctx context.Context, spec *clusterv1.Snapshot) (Pin, error) {
	name := r.Name(spec)
	for {
		s, pinned, err := r.pinOrStart(name, spec)
		if err != nil {
			return Pin{}, err
		}
		if pinned {
			return awaitBuilt(ctx, Pin{s})
		}
		select {
		case <-s.dropped:
		case <-ctx.Done():
			return Pin{}, context.Cause(ctx)
		}
	}
}

// awaitBuilt returns a pin once its snapshot is readable, or else releases it.
func awaitBuilt(ctx context.Context, pin Pin) (_ Pin, err error) {
	select {
	case <-pin.s.built:
		err = pin.s.err
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	if err != nil {
		pin.Release()
		return Pin{}, err
	}
	return pin, nil
}

// pinOrStart pins the snapshot of a name, and starts to build it if there is none. It cannot pin one that is on its way out.
func (r *Registry) pinOrStart(name string, spec *clusterv1.Snapshot) (s *snapshot, pinned bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.byName[name]; s != nil {
		return s, s.lease.Pin(), nil
	}
	s = &snapshot{
		name: name, split: isSplit(spec), lineage: spec.Lineage, lease: r.cfg.Mounts.NewLease(),
		built: make(chan struct{}), dropped: make(chan struct{}),
	}
	// The building has pins of its own, since it may outlast the caller's: the new lease's first, and one on each snapshot that it reads.
	building := []Pin{{s}}
	for _, name := range spec.Reads {
		if read := r.byName[name]; read != nil && read.lease.Pin() {
			building = append(building, Pin{read})
		}
	}
	// The caller's pin comes before the start, or a build that fails at once could be dropped without its error being seen.
	s.lease.Pin()
	if spec.Once {
		s.lease.Close()
	}
	if !r.tasks.Go(func(ctx context.Context) { r.run(ctx, s, spec, building) }) {
		releaseAll(building)
		return nil, false, context.Cause(r.tasks.Context())
	}
	r.byName[name] = s
	return s, true, nil
}

// run is the life of a snapshot: it builds it, releases the building's pins, waits for the lease to end, and drops it.
func (r *Registry) run(ctx context.Context, s *snapshot, spec *clusterv1.Snapshot, building []Pin) {
	s.contents, s.err = build(ctx, r.cfg, s, spec)
	if s.err != nil {
		s.lease.Close()
	}
	close(s.built)
	releaseAll(building)

	select {
	case <-s.lease.Ended():
		engine.RetryDrop(ctx, r.cfg.Log, "cannot drop a snapshot yet", func() error {
			return r.cfg.Engine.Exec(ctx, s.forEachDatabase("DROP DATABASE IF EXISTS %s SYNC")...)
		})
	case <-ctx.Done(): // The database goes with the engine.
	}
	r.mu.Lock()
	delete(r.byName, s.name)
	r.mu.Unlock()
	close(s.dropped)
}

// Prepare mounts buckets before any query asks for them, and returns the database of the mount. The mount is spared eviction for a
// while after the pin is released.
func (r *Registry) Prepare(ctx context.Context, def *storev1.Table, buckets []*clusterv1.BucketSummary) (string, Pin, error) {
	table := &clusterv1.SnapshotTable{Name: def.Name, Table: def, Shares: []*clusterv1.Share{{Buckets: buckets}}}
	pin, err := r.Pin(ctx, &clusterv1.Snapshot{Tables: []*clusterv1.SnapshotTable{table}})
	if err != nil {
		return "", Pin{}, err
	}
	pin.s.lease.MarkPrepared()
	return pin.s.unsplit[def.Name].Database, pin, nil
}

// Link gives an unsplit table or a view of a snapshot the same name in another database. The caller has pinned the snapshot, and may
// use the link for as long as that lasts.
func (r *Registry) Link(ctx context.Context, snapshotName, table, database string) error {
	r.mu.Lock()
	s := r.byName[snapshotName]
	r.mu.Unlock()
	if s == nil { // A pinned one goes only with its engine.
		return fmt.Errorf("link table %s: %w", table, engine.ErrUnreachable)
	}
	if mounted, ok := s.unsplit[table]; ok {
		return r.cfg.Engine.Exec(ctx, aliasSQL(database, table, mounted))
	}
	return r.cfg.Engine.Exec(ctx, "CREATE VIEW "+sqltext.Name(database, table)+" AS SELECT * FROM "+sqltext.Name(snapshotName, table))
}
