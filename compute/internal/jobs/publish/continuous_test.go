package publish

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/jobs"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestEachPublicationRunsOnOneNodeUnlessItIsStopped(t *testing.T) {
	var catalog metatest.Catalog
	for _, p := range []*storev1.Publication{{Id: "1", Name: "running"}, {Id: "2", Name: "stopped", Stopped: true}} {
		catalog.Records = append(catalog.Records, &storev1.Record{Key: p.Name, Kind: &storev1.Record_Publication{Publication: p}})
	}
	const ready = storev1.MemberState_MEMBER_STATE_READY
	placement := &storev1.Placement{Members: []*storev1.Member{{Id: "a", State: ready}, {Id: "b", State: ready}}}
	var all []jobs.Job
	for _, m := range placement.Members {
		all = append(all, Publisher{}.wanted(jobs.State{Head: catalog.Head(), Placement: placement, Node: m.Id})...)
	}
	if len(all) != 1 || all[0].ID != "1" {
		t.Errorf("the nodes run %v, want only publication 1", all)
	}
}

func TestWhenAPublicationIsBehind(t *testing.T) {
	for name, c := range map[string]struct {
		source           string
		defined, changed uint64
		want             bool
	}{
		"at rest":         {"t", 2, 5, false},
		"new rows":        {"t", 2, 6, true},
		"a new column":    {"t", 6, 5, true},
		"a dropped table": {"gone", 2, 5, true},
	} {
		def := metatest.Table("t")
		def.SchemaVersion = c.defined
		head := metatest.Head(def)
		head.ByID("t").Buckets[0].Version = c.changed
		publication := &storev1.Publication{Source: metatest.Ref(c.source), Published: &storev1.Published{Version: 5}}
		if got := Behind(head, publication); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
