package iceberg

import (
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestEachTableWithViewsIsFollowedByOneNodeUnlessItIsStopped(t *testing.T) {
	stopped, detached := metatest.Iceberg("stopped"), metatest.Iceberg("detached")
	stopped.Lake.Following, detached.Detached = &storev1.Following{Stopped: true}, true
	defs := []*storev1.Table{metatest.Iceberg("unread")}
	for _, def := range []*storev1.Table{metatest.Iceberg("x"), metatest.Iceberg("y"), stopped, detached, metatest.Table("plain")} {
		defs = append(defs, def, metatest.MaterializedView(def.Name+"_view", def.Name, ""))
	}
	const ready = storev1.MemberState_MEMBER_STATE_READY
	placement := &storev1.Placement{Members: []*storev1.Member{{Id: "a", State: ready}, {Id: "b", State: ready}, {Id: "joining"}}}
	var followed []string
	for _, m := range placement.Members {
		for _, job := range (Source{}).wanted(jobs.State{Head: metatest.Head(defs...), Placement: placement, Node: m.Id}) {
			followed = append(followed, job.ID)
		}
	}
	slices.Sort(followed)
	if !slices.Equal(followed, []string{"x", "y"}) {
		t.Errorf("the nodes follow %v, want x and y once each", followed)
	}
}

func TestWhichFailuresAreRecorded(t *testing.T) {
	away := errors.New("away")
	for name, c := range map[string]struct {
		recorded string
		failure  jobs.Failure
		want     *storev1.Following
	}{
		"the first":               {"", jobs.Failure{Err: away, Backoff: firstRetry}, &storev1.Following{Error: "away"}},
		"the same again":          {"away", jobs.Failure{Err: away, Backoff: longestRetry}, nil},
		"another, soon after":     {"other", jobs.Failure{Err: away, Backoff: firstRetry}, nil},
		"another, long after":     {"other", jobs.Failure{Err: away, Backoff: longestRetry}, &storev1.Following{Error: "away"}},
		"one that no retry cures": {"other", jobs.Failure{Err: halted("gone"), Backoff: firstRetry}, &storev1.Following{Error: "gone", Stopped: true}},
	} {
		def := metatest.Iceberg("t")
		def.Lake.Following = &storev1.Following{Error: c.recorded}
		if got := withFailure(def, c.failure).GetLake().GetFollowing(); !proto.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}

func TestOnlyAddedColumnsLetFollowingGoOn(t *testing.T) {
	columns := func(list ...string) []*storev1.Column { return metatest.Table("t", list...).Columns }
	for name, c := range map[string]struct {
		present []*storev1.Column
		stops   bool
	}{
		"reordered": {columns("b String", "a Int32"), false},
		"added":     {columns("a Int32", "b String", "c Date"), false},
		"dropped":   {columns("a Int32"), true},
		"renamed":   {columns("a Int32", "c String"), true},
		"widened":   {columns("a Int64", "b String"), true},
	} {
		if err := checkColumns(columns("a Int32", "b String"), c.present); errors.As(err, new(halt)) != c.stops {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
