package metasvc

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (r *rig) mustBackUp(to *testbed.Store, asOf string) *adminv1.BackupResponse {
	r.t.Helper()
	resp, err := r.backup(r.ctx, to, backup.Nodes{}, asOf)
	check(r.t, err)
	return resp
}

func (r *rig) partsOf(name string) []*storev1.Part {
	v := r.version.Get()
	for _, t := range v.Tables {
		if t.Def != nil && t.Def.Database+"."+t.Def.Name == name {
			return t.PartsAt(v.Number)
		}
	}
	return nil
}

func TestARestoredTableHasTheSamePartsInTheSameOrder(t *testing.T) {
	r, vault := newRig(t), testbed.NewStore()
	table := r.create("t")
	r.insert(table, &storev1.Part{Rows: 1}, &storev1.Part{Rows: 2, Bucket: 1, Ttl: &storev1.PartTTL{First: 5, All: 6}, Unindexed: true})
	r.insert(table, &storev1.Part{Rows: 3}, &storev1.Part{Rows: 4, Detached: true})
	ticket, rewritten := r.ticket(), &storev1.Part{Rows: 5, MinSequence: 1, MaxSequence: 1, Level: 3} // The highest id, and the first in order.
	r.upload(ticket, rewritten)
	r.must(ticket, &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: &storev1.SwapParts{TableId: table, SchemaVersion: 1, Removed: []uint64{1}, Added: []*storev1.Part{rewritten}}}})
	r.mustBackUp(vault, "")
	_, err := r.restore(r.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{Table: "t", As: "other.u"})
	check(t, err)
	want, got := r.partsOf("default.t"), r.partsOf("other.u")
	if len(got) != 4 {
		t.Fatalf("restored %v", got)
	}
	for i, p := range got {
		from, to := layout.Pack(want[i].Location.Pack), layout.Pack(p.Location.Pack)
		if from == to || !bytes.Equal(r.content(p), r.content(want[i])) {
			t.Errorf("%s has no new copy of the part in %s", to, from)
		}
		if p.AddedBy != storev1.Cause_CAUSE_INSERT {
			t.Errorf("part %d was added by %s, so the new table's change feed would lack it", i, p.AddedBy)
		}
		p = proto.CloneOf(p)
		p.AddedBy = want[i].AddedBy
		p.Id, p.Added, p.SchemaVersion, p.Location = want[i].Id, want[i].Added, want[i].SchemaVersion, want[i].Location
		if !proto.Equal(p, want[i]) {
			t.Errorf("part %d is %v, want %v", i, p, want[i])
		}
	}
	r.do(dropOp(table))
	r.collect()
	r.wantFindings(false)
}

func TestAnInterruptedBackupIsNoneAndARepeatResumes(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	for range 3 {
		r.insert(table)
	}
	for skip := range 5 { // Three packs, the contents and the index.
		vault := testbed.NewStore()
		vault.Inject("PUT ", skip, testbed.Fail)
		if _, err := r.backup(r.ctx, vault, backup.Nodes{}, ""); !errors.Is(err, testbed.ErrInjected) {
			t.Fatalf("got %v", err)
		}
		if _, err := r.restore(r.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{}); !errors.Is(err, backup.ErrNotFound) {
			t.Errorf("restoring what was interrupted at write %d: %v", skip, err)
		}
		arrived := len(vault.Keys("backup-packs/"))
		if resp := r.mustBackUp(vault, ""); resp.CopiedPacks != uint64(3-arrived) || resp.Backup.Packs != 3 {
			t.Errorf("with %d packs there, got %v", arrived, resp)
		}
	}
}

func TestABackupTakesAnyRetainedVersionAndHoldsIt(t *testing.T) {
	r, vault := newRig(t), testbed.NewStore()
	table := r.create("t")
	r.insert(table)
	r.insert(table)
	r.do(snapshotOp(), dropOp(table))
	vault.Inject("LIST ", 0, testbed.Before(r.collect))
	if got := r.mustBackUp(vault, "3").Backup; got.Version != 3 || got.Packs != 2 {
		t.Errorf("version 3: %v", got)
	}
	r.collect()
	if got := r.mustBackUp(vault, "s"); got.Backup.Version != 2 || got.Backup.Packs != 1 || got.CopiedPacks != 0 {
		t.Errorf("the snapshot: %v", got)
	}
	for asOf, want := range map[string]codes.Code{"3": codes.OutOfRange, "99": codes.OutOfRange, "x": codes.NotFound} {
		if _, err := r.backup(r.ctx, vault, backup.Nodes{}, asOf); status.Code(err) != want {
			t.Errorf("as of %s: %v", asOf, err)
		}
	}
}

func TestDamageIsNotBackedUp(t *testing.T) {
	r, vault := newRig(t), testbed.NewStore()
	key := r.insert(r.create("t"))
	r.bucket.Flip(key, 70_000)
	_, err := r.backup(r.ctx, vault, backup.Nodes{}, "")
	if !errors.Is(err, seal.ErrCorrupt) || !strings.Contains(err.Error(), key) || len(vault.Keys("")) > 0 {
		t.Errorf("got %v, and %v", err, vault.Keys(""))
	}
}

func TestAFailedRestoreLeavesNothing(t *testing.T) {
	source, vault := newRig(t), testbed.NewStore()
	source.insert(source.create("t"))
	source.insert(source.create("u"))
	source.mustBackUp(vault, "")
	last := vault.Keys("backup-packs/")[1]
	for name, c := range map[string]struct {
		spoil func(r *rig)
		want  string
	}{
		"a name exists":  {func(r *rig) { r.create("u") }, "default.u already exists"},
		"a name appears": {func(r *rig) { r.bucket.Inject("PUT "+layout.Packs, 0, testbed.Before(func() { r.create("u") })) }, "default.u already exists"},
		"a lost reply":   {func(r *rig) { r.bucket.Inject("PUT "+layout.Packs, 1, testbed.LoseReply) }, "injected"},
		"a failed tidying": {func(r *rig) {
			r.bucket.Inject("PUT "+layout.Packs, 1, testbed.LoseReply)
			r.bucket.Inject("DELETE ", 0, testbed.Fail)
		}, "injected"},
		"damage": {func(r *rig) { vault.Flip(last, 0); r.t.Cleanup(func() { vault.Flip(last, 0) }) }, last},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.collect()
			c.spoil(r)
			if _, err := r.restore(r.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{}); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Errorf("got %v, want %s", err, c.want)
			}
			if name == "a failed tidying" {
				r.collect()
			}
			if r.wantPacks(); r.partsOf("default.t") != nil {
				t.Error("one table was restored")
			}
		})
	}
}

func TestARestoreOutlastsRetention(t *testing.T) {
	r, vault := newRig(t), testbed.NewStore()
	table := r.create("t")
	r.insert(table)
	r.mustBackUp(vault, "")
	r.do(dropOp(table))
	r.bucket.Inject("PUT "+layout.Packs, 0, func(do func() error) error {
		defer r.collect()
		defer r.create("busy")
		return do()
	})
	_, err := r.restore(r.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{})
	check(t, err)
	r.collect()
	r.wantPacks(layout.Pack(r.partsOf("default.t")[0].Location.Pack))
}

// content returns the first bytes of a part that rig.upload has made, which no other has.
func (r *rig) content(p *storev1.Part) []byte {
	r.t.Helper()
	packed, err := pack.Fetch(r.ctx, r.bucket, p.Location)
	check(r.t, err)
	var b bytes.Buffer
	check(r.t, packed.Copy(r.ctx, &b, r.bucket, 0, 0, 32))
	return b.Bytes()
}

func stores(s *testbed.Store, content []byte) bool {
	return slices.ContainsFunc(s.Keys(""), func(key string) bool { return bytes.Contains(s.Get(key), content) })
}

// share commits one pack with a part for each table, and returns the parts' contents. counted is whether their
// locations say how many they are, which those that the release of format 1 wrote do not.
func (r *rig) share(counted bool, tables ...string) (contents [][]byte) {
	r.t.Helper()
	ticket, parts := r.ticket(), make([]*storev1.Part, len(tables))
	var ops []*storev1.Op
	for i, table := range tables {
		parts[i] = &storev1.Part{Rows: 1, Bytes: 96_000}
		ops = append(ops, addOp(table, parts[i]))
	}
	r.upload(ticket, parts...)
	for _, p := range parts {
		if contents = append(contents, r.content(p)); !counted {
			p.Location.PackParts, p.Location.PackBytes = 0, 0
		}
	}
	r.must(ticket, ops...)
	return contents
}

func TestABackupAndARestoreCopyOnlyTheirOwnParts(t *testing.T) {
	for _, counted := range []bool{true, false} {
		r, vault := newRig(t), testbed.NewStore()
		dropped := r.create("dropped")
		contents := r.share(counted, r.create("t"), dropped, r.create("u"))
		r.do(dropOp(dropped))
		first := r.mustBackUp(vault, "")
		if !stores(vault, contents[0]) || stores(vault, contents[1]) || first.CopiedBytes > 200_000 {
			t.Errorf("the backup has the dropped part, or lacks another: %v", first)
		}
		if again := r.mustBackUp(vault, ""); again.CopiedPacks != 0 || again.Backup.Bytes != first.Backup.Bytes {
			t.Errorf("the same parts again: %v", again)
		}
		other := newRig(t)
		_, err := other.restore(other.ctx, vault, backup.Nodes{}, &adminv1.RestoreRequest{Table: "u"})
		check(t, err)
		if other.wantFindings(false); !bytes.Equal(other.content(other.partsOf("default.u")[0]), contents[2]) || stores(other.bucket, contents[0]) {
			t.Error("the restored table has another part, or has brought one with it")
		}
	}
}
