package publish

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// idlePause is how often a publication that is up to date is compared with the newest version that the node knows.
	idlePause                = 100 * time.Millisecond
	firstRetry, longestRetry = time.Second, time.Minute
	// tidyEvery is the longest time between expiries, while there are snapshots to expire.
	tidyEvery = 10 * time.Minute
)

// Node returns the id of the node that runs a publication, or "" if none does.
func Node(p *storev1.Placement, def *storev1.Publication) string {
	if def.Stopped {
		return ""
	}
	return jobs.Owner(p, def.Id)
}

// Behind reports whether a publication's table has changed since it was last published.
func Behind(head *meta.Head, def *storev1.Publication) bool {
	t, version := head.Table(def.Source.GetDatabase(), def.Source.GetName()), def.Published.GetVersion()
	if t == nil || t.Def.SchemaVersion > version {
		return true
	}
	return slices.ContainsFunc(t.Buckets, func(b *clusterv1.BucketSummary) bool { return b.Version > version })
}

// Kind has a job for each publication that is not stopped, on its Node. A publication that is replaced has a new id.
func (p Publisher) Kind() jobs.Kind {
	return jobs.Kind{Wanted: p.wanted, FirstRetry: firstRetry, LongestRetry: longestRetry}
}

func (p Publisher) wanted(s jobs.State) (wanted []jobs.Job) {
	for _, def := range s.Head.Records.Publications {
		if Node(s.Placement, def) == s.Node {
			j := &job{publisher: p, id: def.Id, name: def.Name}
			wanted = append(wanted, jobs.Job{ID: def.Id, Pass: j.pass, Failed: j.failed})
		}
	}
	return wanted
}

// job keeps one publication up to date. While its table is at rest and has one snapshot, it makes no request.
type job struct {
	publisher Publisher
	id, name  string
	// options are read by the first pass, which sets started.
	options options
	started bool

	// tidied is when snapshots were last expired, and tidy says that the last pass left at most one.
	tidied time.Time
	tidy   bool
	// unfinished says that the last pass did not end well, and published is how far it got, if it published its rows.
	unfinished bool
	published  *storev1.Published
}

func (j *job) pass(ctx context.Context) (time.Duration, error) {
	head, began := j.publisher.Meta.Known(), time.Now()
	def := head.Records.Publications[j.name]
	if def.GetId() != j.id {
		return idlePause, nil
	}
	if !j.started {
		j.options, _ = readOptions(def) // Each round reports a failure.
		j.started = true
	}
	tidyDue := began.Sub(j.tidied) >= min(j.options.retention, tidyEvery)
	if !j.unfinished && def.Error == "" && !Behind(head, def) && (j.tidy || !tidyDue) {
		return idlePause, nil
	}
	var report Report
	err := j.publisher.inRounds(ctx, def, func(r *round) error { return r.run(ctx, tidyDue, &report) })
	if err == nil {
		err = j.record(ctx, report.Published, "")
	}
	j.unfinished, j.published = err != nil, report.Published
	if report.Published == nil {
		return 0, err // No snapshot was made, so the interval between snapshots does not apply.
	}
	if err == nil {
		j.tidy = report.Snapshots <= 1
		if tidyDue {
			j.tidied = began
		}
	}
	return max(j.options.interval-time.Since(began), idlePause), err
}

func (j *job) failed(ctx context.Context, f jobs.Failure) {
	_ = j.record(ctx, j.published, activity.Text(f.Err.Error())) // If this fails, the next pass records how it ends.
}

// record notes in the catalog how a pass has ended. That is for people to read: no row depends on it.
func (j *job) record(ctx context.Context, published *storev1.Published, failure string) error {
	client := j.publisher.Meta
	defer client.Hold().Release()
	head, err := client.Current(ctx)
	if err != nil {
		return err
	}
	old := head.Records.Publications[j.name]
	if old.GetId() != j.id {
		return nil
	}
	next := proto.CloneOf(old)
	next.Error = failure
	if published != nil && (published.SnapshotId != old.Published.GetSnapshotId() || Behind(head, old)) {
		next.Published = published
	}
	if proto.Equal(old, next) {
		return nil
	}
	if err := client.Commit(ctx, head, head.Records.PutPublication(j.name, next)); err != nil {
		return err
	}
	_, err = client.Current(ctx)
	return err
}
