package metasvc

import (
	"errors"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestFormatRisesOnlyToWhatAllRead(t *testing.T) {
	for _, c := range []struct {
		agreed, wanted, standby, node, want uint32
		refusal                             string
	}{
		{agreed: 1, standby: 3, node: 3, want: 3},
		{agreed: 3, standby: 3, node: 3, want: 3},
		{agreed: 1, wanted: 2, standby: 3, node: 2, want: 2},
		{agreed: 1, wanted: 1, standby: 1, node: 1, want: 1},
		{agreed: 1, standby: 2, node: 3, refusal: "format 3: metad standby (build b, up to format 2)"},
		{agreed: 1, standby: 3, node: 1, refusal: "format 3: node n (build c, up to format 1)"},
		{agreed: 1, standby: 3, node: 4, refusal: "format 4: metad leader (build a, up to format 3), metad standby (build b, up to format 3)"},
		{agreed: 2, wanted: 1, standby: 3, node: 3, refusal: "cannot go back to 1"},
	} {
		metads := []*storev1.Metad{{Address: "leader", Build: "a", NewestFormat: 3}, {Address: "standby", Build: "b", NewestFormat: c.standby}}
		got, err := chooseFormat(c.agreed, c.wanted, metads, []*storev1.Member{{Id: "n", Build: "c", NewestFormat: c.node}})
		if got != c.want || (err == nil) != (c.refusal == "") || !strings.HasSuffix(status.Convert(err).Message(), c.refusal) {
			t.Errorf("%+v: got %d, %v", c, got, err)
		}
	}
}

const nextFormat = seal.Newest + 1

func (r *rig) enlist(newest uint32) error {
	lease, err := r.client.Grant(r.ctx, 60)
	check(r.t, err)
	return r.etcd.Enlist(r.ctx, lease.ID, &storev1.Metad{NewestFormat: newest})
}

func TestMetadThatStartsDuringARaiseStopsIt(t *testing.T) {
	r := newRig(t)
	_, revision, err := r.etcd.Metads(r.ctx)
	check(t, err)
	check(t, r.enlist(seal.Newest))
	if err := r.journal.Agree(r.ctx, nextFormat, revision); !errors.Is(err, journal.ErrEnlisted) {
		t.Errorf("got %v", err)
	}
	check(t, r.enlist(seal.Newest))
}

func TestRaiseRefusesOlderBuildsEvenWithoutEtcd(t *testing.T) {
	r := newRig(t)
	check(t, r.enlist(nextFormat))
	check(t, r.upgrade(r.ctx, 0))
	id := &storev1.Identity{}
	check(t, r.bucket.Read(r.ctx, layout.Identity, id))
	if id.Format != nextFormat || r.etcd.Format.Get() != nextFormat || r.status().Format != nextFormat {
		t.Errorf("S3 has format %d, writers %d and the status %d", id.Format, r.etcd.Format.Get(), r.status().Format)
	}
	open := func(prefix string) error {
		fenced := journal.Fenced{KV: r.client, Prefix: prefix, Format: &seal.Format{}, Fence: testbed.Elect(t, r.client, prefix)}
		_, _, err := journal.Open(t.Context(), fenced, r.bucket, true)
		return err
	}
	node := r.change(func(r *roster.Roster) error {
		return r.Heartbeat(&clusterv1.HeartbeatRequest{Member: &storev1.Member{Id: "n", NewestFormat: seal.Newest}})
	})
	for i, err := range []error{node, r.enlist(seal.Newest), open("a/"), open("empty/")} {
		if !errors.Is(err, seal.ErrNewer) || !strings.Contains(err.Error(), "has been upgraded") {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestBackupOfANewerFormatIsNotRestored(t *testing.T) {
	newer, vault := newRig(t), testbed.NewStore()
	newer.insert(newer.create("t"), &storev1.Part{Rows: 1})
	newer.etcd.Format.Raise(nextFormat)
	newer.mustBackUp(vault, "")
	r := newRig(t)
	for _, table := range []string{"", "t"} {
		_, err := r.restore(r.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{Table: table})
		if status.Code(err) != codes.FailedPrecondition {
			t.Errorf("table %q: %v", table, err)
		}
	}
}
