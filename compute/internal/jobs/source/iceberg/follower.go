// Package iceberg follows the Iceberg tables that have materialized views: it feeds those views the rows of each new snapshot.
// The snapshot that they have reached is the table's cursor, which moves in the edit that adds the rows.
package iceberg

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	firstRetry, longestRetry = time.Second, 30 * time.Second
	// catalogPause is the wait while metad is unreachable, or while a job that is no longer wanted has yet to be stopped.
	catalogPause = 100 * time.Millisecond
)

// Sink runs the statements of a follower. def is an Iceberg table, which they read in the state r or b.Reading.
type Sink interface {
	LakeColumns(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) ([]*storev1.Column, error)
	LakeRows(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (int64, error)
	// Append commits what the table's views make of a batch and moves its cursor past that, unless def is no longer its definition.
	Append(ctx context.Context, def *storev1.Table, b *Batch) error
}

// Source follows a node's share of the Iceberg tables.
type Source struct {
	Meta *meta.Client
	Sink Sink
}

// Kind has a job for each table that is followed, on the table's jobs.Owner. Each pass reads the table's definition anew.
func (src Source) Kind() jobs.Kind {
	return jobs.Kind{Wanted: src.wanted, FirstRetry: firstRetry, LongestRetry: longestRetry}
}

func (src Source) wanted(s jobs.State) (wanted []jobs.Job) {
	for t := range s.Head.Unordered() {
		if isFollowed(s.Head, t) && jobs.Owner(s.Placement, t.Def.Id) == s.Node {
			f := &follower{Source: src, tableID: t.Def.Id}
			wanted = append(wanted, jobs.Job{ID: t.Def.Id, Pass: f.pass, Failed: f.failed})
		}
	}
	return wanted
}

// isFollowed reports whether a table, which may be nil, is an Iceberg table with materialized views that has not been stopped.
func isFollowed(head *meta.Head, t *meta.Table) bool {
	if t == nil || model.KindOf(t.Def) != model.IcebergTable {
		return false
	}
	return !t.Def.Detached && !t.Def.Lake.Following.GetStopped() && len(head.ViewsOf(t.Def)) > 0
}

// follower is the job of one table.
type follower struct {
	Source
	tableID string
	// def is the definition that the last pass worked from.
	def *storev1.Table
}

// pass commits at most once: a batch, new columns, or that an error has passed.
func (f *follower) pass(ctx context.Context) (time.Duration, error) {
	head, err := f.Meta.Current(ctx)
	if err != nil || !isFollowed(head, head.ByID(f.tableID)) {
		return catalogPause, nil //nolint:nilerr // An outage of metad is not the table's failure, and could not be recorded.
	}
	f.def = head.ByID(f.tableID).Def
	if err := cherr.MissingSecrets(credential.OfTable(f.def)); err != nil {
		return 0, err
	}
	source, err := lakes.ParseSource(f.def.Lake.Settings)
	if err != nil {
		return 0, err
	}
	b, present, err := findBatch(ctx, source, model.TableCursor(f.def))
	switch {
	case err != nil:
		return 0, err
	case b != nil:
		return 0, f.apply(ctx, b, present)
	case f.def.Lake.Following.GetError() != "":
		if err := f.commit(ctx, model.AlterStep(Edit(f.def, func(at *storev1.Following) { at.Error = "" }))); err != nil {
			return 0, err
		}
	}
	return source.Interval, nil
}

// apply commits a batch. If the table's present state has more columns than its definition, it commits only those for now.
func (f *follower) apply(ctx context.Context, b *Batch, present *clusterv1.LakeReading) error {
	if b.Reading == nil {
		return f.commit(ctx, f.Meta.AdvanceTableCursor(f.def, &b.snapshot))
	}
	columns, err := f.Sink.LakeColumns(ctx, f.def, present)
	if err != nil {
		return err
	}
	if err := checkColumns(f.def.Columns, columns); err != nil {
		return err
	}
	if len(columns) > len(f.def.Columns) {
		return f.commit(ctx, model.AlterStep(WithColumns(f.def, columns)))
	}
	if b.rows >= 0 {
		rows, err := f.Sink.LakeRows(ctx, f.def, b.Reading)
		if err != nil {
			return err
		}
		if rows != b.rows {
			return halted("The files added up to snapshot %d give %d rows, but its manifests list %d. %s",
				b.snapshot, rows, b.rows, seekHint)
		}
	}
	return f.Sink.Append(ctx, f.def, b)
}

// checkColumns stops the following unless every column that the views know is still there, with its type.
func checkColumns(known, present []*storev1.Column) error {
	for _, old := range known {
		if !slices.ContainsFunc(present, func(c *storev1.Column) bool { return c.Name == old.Name && c.Type == old.Type }) {
			return halted("Column %s was dropped, renamed or given another type. "+
				"Adapt the materialized views, and go on with SYSTEM START CONSUME", old.Name)
		}
	}
	return nil
}

func (f *follower) failed(ctx context.Context, failure jobs.Failure) {
	if def := withFailure(f.def, failure); def != nil {
		_ = f.commit(ctx, model.AlterStep(def)) // If this fails, the next failure tries again.
	}
}

// withFailure returns the definition that records a failure, or nil if it is not worth a commit. An error's text may differ
// with each try, so one that is recorded is replaced only once the tries have become rare, or by one that stops the following.
func withFailure(def *storev1.Table, f jobs.Failure) *storev1.Table {
	text, recorded, stops := activity.Text(f.Err.Error()), def.Lake.Following.GetError(), errors.As(f.Err, new(halt))
	if !stops && recorded != "" && (text == recorded || f.Backoff < longestRetry) {
		return nil
	}
	return Edit(def, func(at *storev1.Following) { at.Error, at.Stopped = text, stops })
}

func (f *follower) commit(ctx context.Context, step *storev1.Op) error {
	defer f.Meta.Hold().Release()
	head, err := f.Meta.Current(ctx)
	if err != nil {
		return err
	}
	return f.Meta.Commit(ctx, head, step)
}

// findBatch returns the batch after a snapshot, or nil if there is nothing new, and how to read the whole table as it is now.
func findBatch(ctx context.Context, source lakes.Source, from *int64) (b *Batch, present *clusterv1.LakeReading, err error) {
	var reason halt // It passes around Inspect, which would make an ordinary exception of it.
	err = source.Inspect(ctx, func(t *lake.Table) (err error) {
		b, err = nextBatch(t, from)
		if err == nil && b != nil {
			present, err = lakes.ReadingOf(t, resolve.Travel{}, false)
		}
		errors.As(err, &reason)
		return err
	})
	if reason != "" {
		return nil, nil, reason
	}
	return b, present, err
}

// Edit returns a copy of a table's definition with its following changed.
func Edit(def *storev1.Table, change func(*storev1.Following)) *storev1.Table {
	def = proto.CloneOf(def)
	if def.Lake.Following == nil {
		def.Lake.Following = &storev1.Following{}
	}
	change(def.Lake.Following)
	return def
}

// WithColumns returns a copy of a table's definition with other columns.
func WithColumns(def *storev1.Table, columns []*storev1.Column) *storev1.Table {
	def = proto.CloneOf(def)
	def.Columns, def.Schema.Elements = columns, schema.Elements(columns)
	return def
}
