package metasvc

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/backup"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// manyPacks is enough of the rig's packs for nodes to be asked.
const manyPacks = 50

// copiersNamed returns nodes that copy in this process. Each behaves as its name says, or else well.
func copiersNamed(names string, from, to *testbed.Store) backup.Nodes {
	nodes := backup.Nodes{Log: slog.New(slog.DiscardHandler)}
	for name := range strings.FieldsSeq(names) {
		nodes.Members = append(nodes.Members, &storev1.Member{Id: name})
	}
	nodes.Connect = func(ctx context.Context, m *storev1.Member) (backup.CopyFunc, error) {
		if m.Id == "unreachable" {
			return nil, testbed.ErrInjected
		}
		return func(c *clusterv1.PackCopy) (*clusterv1.CopyResponse, error) {
			switch m.Id {
			case "misdirected":
				return pack.Copy(ctx, from, testbed.NewStore(), c)
			case "unheard":
				_, err := pack.Copy(ctx, from, to, c)
				return nil, errors.Join(err, testbed.ErrInjected)
			}
			return pack.Copy(ctx, from, to, c)
		}, nil
	}
	return nodes
}

func TestNodesCopyPacksAndMetadMakesUpForThoseThatFail(t *testing.T) {
	r := newRig(t)
	table := r.create("t")
	for range manyPacks {
		r.insert(table)
	}
	r.insert(table, &storev1.Part{Rows: 1}, &storev1.Part{Rows: 2})
	dropped := &storev1.MoveParts{TableId: table, SchemaVersion: 1, PartId: new(uint64(manyPacks + 1))}
	r.do(&storev1.Op{Kind: &storev1.Op_MoveParts{MoveParts: dropped}}) // The last pack is copied only in part.
	for names, want := range map[string]uint32{"a b c": 3, "a": 0, "a unreachable unheard": 1, "unreachable unheard": 0, "a misdirected": 1} {
		vault := testbed.NewStore()
		taken, err := r.backup(r.ctx, vault, copiersNamed(names, r.bucket, vault), "")
		if err != nil || taken.Nodes != want || taken.CopiedPacks != manyPacks+1 {
			t.Fatalf("the backup by %s: %v, %v", names, taken, err)
		}
		other, names := newRig(t), strings.Replace(names, "misdirected", "unheard", 1) // All nodes have the cluster's own store.
		restored, err := other.restore(other.ctx, vault, copiersNamed(names, vault, other.bucket), &adminv1.RestoreRequest{})
		if err != nil || restored.Nodes != want || len(other.bucket.Keys(layout.Packs)) != manyPacks+1 {
			t.Fatalf("the restore by %s: %v, %v", names, restored, err)
		}
		got := other.partsOf("default.t")
		for i, p := range r.partsOf("default.t") {
			if !bytes.Equal(other.content(got[i]), r.content(p)) {
				t.Errorf("%s: part %d differs", names, i)
			}
		}
	}
}

func TestSmallBackupsAndFailuresAreMetadsOwn(t *testing.T) {
	r, vault := newRig(t), testbed.NewStore()
	table, nodes := r.create("t"), copiersNamed("a b", r.bucket, vault)
	r.insert(table)
	r.insert(table)
	if taken, err := r.backup(r.ctx, vault, nodes, ""); err != nil || taken.Nodes != 0 || taken.CopiedPacks != 2 {
		t.Errorf("a small backup: %v, %v", taken, err)
	}
	var key string
	for range manyPacks {
		key = r.insert(table)
	}
	r.bucket.Flip(key, 70_000)
	if _, err := r.backup(r.ctx, vault, nodes, ""); !errors.Is(err, seal.ErrCorrupt) || len(vault.Keys("backups/")) != 1 {
		t.Errorf("a damaged pack: got %v, and the backups %v", err, vault.Keys("backups/"))
	}
}
