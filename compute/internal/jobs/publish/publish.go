// Package publish keeps an Iceberg table equal to one of Tidehouse's. The engine writes the Parquet, and iceberg-go the rest.
//
// All that is known about what has been published is in the Iceberg table's current snapshot. A round reads that, and only
// then the catalog's current version, and commits the difference if the snapshot is still current. So any number of rounds
// can run at once, or die or sleep at any point: each snapshot is exactly one version, and never an older one than its parent.
//
// A round has the nodes of its group write the Parquet files, and alone commits them.
package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/mount"
	"github.com/tidehouse/tidehouse/compute/internal/write/rewrite"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxTries bounds the rounds of one statement that lose to other writers.
const maxTries = 10

// Publisher runs rounds on one node, and writes files for those of others. It is safe for concurrent use.
type Publisher struct {
	// Node is this node's id.
	Node string
	// SplitMinBytes is the size from which the files of a round are shared among the nodes of the group.
	SplitMinBytes uint64

	Peers  *peers.Pool
	Engine *engine.Engine
	Meta   *meta.Client
	Mounts *mount.Manager
	Log    *slog.Logger
}

// Report is the result of publishing once.
type Report struct {
	Published *storev1.Published
	// Written counts the rows that had to be written, and Snapshots those that the table keeps.
	Written   uint64
	Snapshots int
}

// round is one attempt to bring the Iceberg table up to the current version.
type round struct {
	Publisher
	options
	hold   *meta.Hold
	head   *meta.Head
	source *source
	// owner names the cluster and the table that publish.
	owner string

	table    *lake.Table
	snapshot *table.Snapshot // the one that state is of
	state    *state          // nil if nothing is known to be published
	schema   *iceberg.Schema // of the next snapshot
	// uncommitted has the files that no commit has been tried for.
	uncommitted []string
	naming      sync.Mutex // guards uncommitted while nodes write files

	placement *storev1.Placement
	sharing   sharing
}

// Check refuses what could not be published, and creates the Iceberg table if there is none.
func (p Publisher) Check(ctx context.Context, def *storev1.Publication) error {
	return p.inRounds(ctx, def, func(*round) error { return nil })
}

// Once publishes the current version, and looks after the Iceberg table.
func (p Publisher) Once(ctx context.Context, def *storev1.Publication) (report Report, err error) {
	err = p.inRounds(ctx, def, func(r *round) error { return r.run(ctx, true, &report) })
	return report, err
}

// inRounds calls use with a new round, and again for as long as that loses to another writer of the Iceberg table.
func (p Publisher) inRounds(ctx context.Context, def *storev1.Publication, use func(*round) error) error {
	if err := cherr.MissingSecrets(credential.OfPublication(def)); err != nil {
		return err
	}
	o, err := readOptions(def)
	if err != nil {
		return err
	}
	for tries := 1; ; tries++ {
		r := &round{Publisher: p, options: o}
		err := r.try(ctx, def, use)
		// A file can be missing because another round has expired its snapshot.
		lost := errors.Is(err, table.ErrCommitFailed) || errors.Is(err, fs.ErrNotExist) || errors.Is(err, meta.ErrGone)
		if !lost || tries == maxTries {
			if ctx.Err() != nil && err != nil {
				return context.Cause(ctx)
			}
			return o.target.Explain(err)
		}
	}
}

func (r *round) try(ctx context.Context, def *storev1.Publication, use func(*round) error) (err error) {
	r.hold = r.Meta.Hold()
	defer r.hold.Release()
	defer func() {
		if len(r.uncommitted) > 0 {
			discard(ctx, r.table.Files.Access(), r.uncommitted...)
		}
	}()
	defer r.recoverInto(&err)
	if err := r.open(ctx, def); err != nil {
		return err
	}
	r.hold.Narrow(r.head, r.source.def.Id)
	r.findNodes()
	return use(r)
}

// discard deletes files that no commit has been offered, even if ctx has ended. Failing that, a sweep does.
func discard(ctx context.Context, access lake.Access, names ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	files, err := lake.NewFiles(ctx, access)
	for i := 0; err == nil && i < len(names); i++ {
		err = files.Remove(names[i])
	}
}

// readSource reads the current version, and checks the publication's grants in it.
func (r *round) readSource(ctx context.Context, def *storev1.Publication) (err error) {
	if r.head, err = r.Meta.Current(ctx); err != nil {
		return err
	}
	database, name := def.Source.GetDatabase(), def.Source.GetName()
	user, err := auth.UserAt(r.head, def.User)
	if err != nil {
		return err
	}
	t, err := SourceTable(r.head, user, def)
	if err != nil {
		return err
	}
	r.owner = fmt.Sprintf("%s of cluster %s", sqltext.Name(database, name), r.Meta.ClusterID())
	if r.source, err = newSource(t.Def, r.options); err != nil {
		return err
	}
	return r.checkNames()
}

// SourceTable returns the table that a publication names, if a user may publish it.
func SourceTable(head *meta.Head, user auth.Principal, def *storev1.Publication) (*meta.Table, error) {
	database, name := def.Source.GetDatabase(), def.Source.GetName()
	if err := user.AuthorizeName(auth.RoutePublish, database, name); err != nil {
		return nil, err
	}
	t, err := head.NeedTable(database, name)
	if err != nil {
		return nil, err
	}
	return t, user.AuthorizeRead(head, auth.RoutePublish, t.Def)
}

// checkNames catches a column that is misspelt or has been renamed, and would be published after all.
func (r *round) checkNames() error {
	for _, name := range slices.Concat(r.except, r.binary) {
		if _, known := r.source.shape.Columns[name]; !known {
			return cherr.New(cherr.NoSuchColumn, "Table %s has no column %s, which EXCEPT or binary_columns names", r.source.def.Name, name)
		}
	}
	return nil
}

func (r *round) open(ctx context.Context, def *storev1.Publication) error {
	var err error
	if r.table, err = r.target.Open(ctx); errors.Is(err, lake.ErrNoTable) {
		r.table, err = r.create(ctx, def, r.Engine.TimeZone())
	}
	if err != nil {
		return err
	}
	r.snapshot = r.table.CurrentSnapshot()
	if err := r.readSource(ctx, def); err != nil { // Only now, so that the version is no older than the snapshot's.
		return err
	}
	if err := r.checkOwner(); err != nil {
		return err
	}
	r.schema = r.nextSchema()
	if want := r.source.spec(r.schema, r.Engine.TimeZone()); !sameSpec(want, r.table.Spec()) {
		return cherr.New(cherr.BadArguments, "The Iceberg table at %s is not partitioned as this table now would be. Publish to a new one",
			root(r.table))
	}
	r.state, err = readState(r.table)
	return err
}

func (r *round) create(ctx context.Context, def *storev1.Publication, zone string) (*lake.Table, error) {
	if err := r.readSource(ctx, def); err != nil {
		return nil, err
	}
	sc := r.source.schema(nil, 0)
	if err := r.target.Create(ctx, sc, r.source.spec(sc, zone), iceberg.Properties{
		createdProperty: "true", table.PropertyFormatVersion: fmt.Sprint(formatVersion), table.MetadataDeleteAfterCommitEnabledKey: "true",
	}); err != nil {
		return nil, err
	}
	return r.target.Open(ctx)
}

func (r *round) checkOwner() error {
	switch owner := summary(r.snapshot, ownerKey); {
	case r.table.Properties()[createdProperty] == "" || r.table.Metadata().Version() != formatVersion:
		return cherr.New(cherr.BadArguments, "The Iceberg table at %s was not created by publishing, or has been upgraded. "+
			"Publish to a new one", root(r.table))
	case r.snapshot != nil && (owner == "" || summary(r.snapshot, stateKey) == ""):
		return cherr.New(cherr.BadArguments, "Another writer has made snapshot %d of the Iceberg table at %s. "+
			"Roll that back, or publish to a new table", r.snapshot.SnapshotID, root(r.table))
	case r.snapshot != nil && owner != r.owner && !r.takeOver:
		return cherr.New(cherr.BadArguments, "The Iceberg table at %s is published from %s. "+
			"To replace its rows, run PUBLISH TABLE with %s = 1", root(r.table), owner, TakeOverSetting)
	}
	return nil
}

// nextSchema returns the schema for the source, with the id that the table has for it or will give it.
func (r *round) nextSchema() *iceberg.Schema {
	next := r.source.schema(r.table.Schema(), r.table.Metadata().LastColumnID())
	if next.Equals(r.table.Schema()) {
		return r.table.Schema()
	}
	for _, known := range r.table.Metadata().Schemas() {
		if known.Equals(next) {
			return known
		}
		next.ID = max(next.ID, known.ID+1)
	}
	return next
}

// reopen reads the table after a commit. If another has come since, the round's state is out of date.
func (r *round) reopen(ctx context.Context) error {
	t, err := r.target.Open(ctx)
	if err != nil {
		return err
	}
	r.table = t
	if t.CurrentSnapshot() == nil || t.CurrentSnapshot().SnapshotID != r.snapshot.SnapshotID {
		return table.ErrCommitFailed
	}
	return r.target.Announce(ctx, t)
}

// run fills in the report as soon as the rows are published, even if what follows fails.
func (r *round) run(ctx context.Context, tidy bool, report *Report) error {
	if err := r.publish(ctx, report); err != nil {
		return err
	}
	note := func() {
		p := &storev1.Published{Version: r.head.Version, SnapshotId: r.snapshot.SnapshotID, UnixMillis: r.snapshot.TimestampMs}
		p.Files, p.Rows, p.Bytes = r.state.totals()
		report.Published, report.Snapshots = p, len(r.table.Metadata().Snapshots())
	}
	note()
	err := r.mergeFiles(ctx)
	if err == nil && tidy {
		err = r.tidy(ctx)
	}
	note()
	if err != nil {
		return fmt.Errorf("the rows are published, but the table's upkeep failed: %w", err)
	}
	return nil
}

func (r *round) publish(ctx context.Context, report *Report) error {
	def := r.source.def
	parts, err := r.Meta.Parts(ctx, def.Id, r.head.ByID(def.Id).Buckets)
	if err != nil {
		return err
	}
	slices.SortFunc(parts, func(a, b *storev1.Part) int {
		return cmp.Or(cmp.Compare(a.Bucket, b.Bucket), cmp.Compare(a.MinSequence, b.MinSequence))
	})
	next := &state{Format: stateFormat, Shape: r.source.shape, Fields: fieldsOf(r.schema)}
	var old state
	if r.state != nil && r.state.leadsTo(next) {
		old = *r.state
	}
	past := &history{r, old.Shape, map[uint64]*meta.Head{}}
	from, err := origins(r.source, old.Groups, parts, func(p *storev1.Part) ([]*storev1.Part, error) { return past.sources(ctx, p) })
	if err != nil {
		return err
	}
	p := makePlan(r.source, old.Groups, from, r.sharing)
	next.Groups = p.groups
	sameParts := old.Format != 0 && maps.Equal(keysOf(old.Groups), keysOf(p.groups))
	if sameParts && r.schema.ID == r.table.Schema().ID && summary(r.snapshot, ownerKey) == r.owner {
		return r.target.Announce(ctx, r.table) // The round that committed it may have died first.
	}
	tasks := make([]task, len(p.writes))
	for i, w := range p.writes {
		tasks[i] = task{parts: w.parts, bytes: rewrite.BytesOf(w.parts)}
	}
	files, err := r.writeAll(ctx, tasks)
	if err != nil {
		return err
	}
	var added []iceberg.DataFile
	for i, w := range p.writes {
		if f := files[i]; f != nil {
			added, next.Groups[w.group].Files = append(added, f), append(next.Groups[w.group].Files, fileOf(f))
			report.Written += uint64(f.Count())
		}
	}
	return r.commit(ctx, next, added, r.state != nil && maps.Equal(filesOf(r.state), filesOf(next)))
}

func keysOf(groups []group) map[string]bool {
	keys := map[string]bool{}
	for _, g := range groups {
		for _, p := range g.Parts {
			keys[p.Key] = true
		}
	}
	return keys
}
