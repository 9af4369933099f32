package metasvc

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/pack"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	"github.com/tidehouse/tidehouse/metasvc/internal/roster"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var check = testbed.Check

// rig is a term that commits, and archives at once or else ends. Its test runs the collector's passes.
type rig struct {
	*term
	t      *testing.T
	ctx    context.Context
	client *clientv3.Client
	bucket *testbed.Store
	keys   credential.Supplied
}

func newRig(t *testing.T) *rig {
	return (&rig{t: t, client: testbed.Etcd(t), bucket: testbed.NewStore()}).elect("a/", false)
}

// elect starts a term on the same bucket, and the etcd that a prefix stands for.
func (r *rig) elect(prefix string, restore bool) *rig {
	r.t.Helper()
	cfg := Config{Retention: time.Hour, Restore: restore, Logger: slog.New(slog.DiscardHandler)}
	fenced := journal.Fenced{KV: r.client, Prefix: prefix, Format: &seal.Format{}, Fence: testbed.Elect(r.t, r.client, prefix)}
	fenced.Supplied = r.keys
	term, err := openTerm(testbed.Context(r.t), cfg, newMeter(), r.bucket, fenced)
	check(r.t, err)
	archive := func(ctx context.Context) error {
		for {
			_, committed := term.version.Watch()
			if err := term.journal.Archive(ctx); err != nil || !watched.Receive(ctx, committed) {
				return err
			}
		}
	}
	var wg sync.WaitGroup
	for _, loop := range []func(context.Context) error{term.commitLoop, term.confirmLoop, archive} {
		wg.Go(func() { term.end(loop(term.alive)) })
	}
	r.t.Cleanup(wg.Wait)
	return &rig{term, r.t, term.alive, r.client, r.bucket, r.keys}
}

func (r *rig) ticket() *storev1.Ticket {
	return &storev1.Ticket{Base: r.version.Get().Number, Nonce: layout.NewID()}
}

// must commits ops, and returns their version once it is archived.
func (r *rig) must(ticket *storev1.Ticket, ops ...*storev1.Op) uint64 {
	r.t.Helper()
	outcome, err := r.commit(r.ctx, &storev1.Edit{Ticket: ticket, Ops: ops})
	if err != nil || outcome.GetCommitted() == 0 {
		r.t.Fatalf("got %v, %v", outcome, err)
	}
	check(r.t, r.journal.AwaitArchived(r.ctx, outcome.GetCommitted()))
	return outcome.GetCommitted()
}

func (r *rig) do(ops ...*storev1.Op) uint64 { r.t.Helper(); return r.must(r.ticket(), ops...) }

func (r *rig) create(name string) string {
	r.t.Helper()
	def := &storev1.Table{Id: layout.NewID(), Database: catalog.DefaultDatabase, Name: name, Buckets: 2}
	r.do(&storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: def}})
	return def.Id
}

// upload stores a real pack of these parts, and returns its key. Each part's first byte is column data.
func (r *rig) upload(ticket *storev1.Ticket, parts ...*storev1.Part) string {
	r.t.Helper()
	var dirs []string
	for i := range parts {
		dirs = append(dirs, r.t.TempDir())
		check(r.t, os.WriteFile(filepath.Join(dirs[i], "a.bin"), bytes.Repeat([]byte(layout.NewID()), 3000), 0o600))
	}
	name := layout.PackName(ticket, 1)
	b, packed, err := pack.Build(name, dirs, r.etcd.Format)
	check(r.t, err)
	for i, p := range parts {
		p.PartitionId, p.Location = "all", packed[i].Location
	}
	check(r.t, r.bucket.Stream(r.ctx, layout.Pack(name), io.NewSectionReader(b, 0, b.Size()), b.Size()))
	return layout.Pack(name)
}

// insert commits a pack of these parts, or of one, and returns its key.
func (r *rig) insert(table string, parts ...*storev1.Part) string {
	r.t.Helper()
	if parts == nil {
		parts = []*storev1.Part{{}}
	}
	ticket := r.ticket()
	key := r.upload(ticket, parts...)
	r.must(ticket, addOp(table, parts...))
	return key
}

func addOp(table string, parts ...*storev1.Part) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{TableId: table, Parts: parts}}}
}

func dropOp(table string) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_DropTable{DropTable: &storev1.DropTable{TableId: table}}}
}

func cloneOp(from string, at uint64, to string, schema uint64) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_MoveParts{MoveParts: &storev1.MoveParts{TableId: from, At: &at, Keep: true, TargetId: to, TargetSchemaVersion: schema}}}
}

// snapshotOp makes snapshot "s" of version 2: a first table with its first insert.
func snapshotOp() *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_CreateSnapshot{CreateSnapshot: &storev1.NamedSnapshot{Name: "s", Version: 2}}}
}

func (r *rig) heartbeat(started int64, needs uint64) {
	r.t.Helper()
	check(r.t, r.change(func(roster *roster.Roster) error {
		return roster.Heartbeat(&clusterv1.HeartbeatRequest{Member: &storev1.Member{Id: "node", Started: started, NewestFormat: seal.Newest}, OldestNeeded: needs})
	}))
}

// later is when all that has been committed is past retention.
func later() time.Time { return time.Now().Add(2 * time.Hour) }

// collect runs as many passes as it takes to settle, later.
func (r *rig) collect() {
	r.t.Helper()
	for range 4 {
		check(r.t, r.collector.pass(r.ctx, later()))
	}
}

func (r *rig) wantPacks(want ...string) {
	r.t.Helper()
	if got := r.bucket.Keys(layout.Packs); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		r.t.Fatalf("the bucket has %v, want %v", got, want)
	}
}

func TestAPlacementTooLargeForEtcdEndsNoTerm(t *testing.T) {
	r := newRig(t)
	var ops []*storev1.Op
	for buckets := uint32(layout.MaxBuckets); len(ops) < 50; buckets-- {
		def := &storev1.Table{Id: layout.NewID(), Database: catalog.DefaultDatabase, Name: layout.NewID(), Buckets: buckets}
		ops = append(ops, &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: def}})
	}
	r.do(ops...)
	node := &storev1.Member{Id: layout.NewID(), Engine: "engine", State: storev1.MemberState_MEMBER_STATE_READY, NewestFormat: seal.Newest}
	check(t, r.change(func(roster *roster.Roster) error {
		return roster.Heartbeat(&clusterv1.HeartbeatRequest{Member: node, LoadedEpoch: 100})
	}))
	before, after := r.view.Get().placement, r.elect("a/", false).view.Get().placement
	if proto.Size(before) < 3<<19 || after.Epoch <= before.Epoch || len(after.Maps) != 51 || len(after.Members) != 1 {
		t.Errorf("epoch %d had %d bytes; the next leader has %d maps in epoch %d", before.Epoch, proto.Size(before), len(after.Maps), after.Epoch)
	}
}

func TestATableComesWithOwnersForItsBuckets(t *testing.T) {
	r := newRig(t)
	r.heartbeat(1, 0)
	known := r.view.Get().placement.Epoch
	r.create("t") // The rig does not tick.
	resp, err := metaServer{}.Current(context.WithValue(r.ctx, termKey{}, r.term), &clusterv1.CurrentRequest{KnownEpoch: known})
	check(t, err)
	if !slices.ContainsFunc(resp.GetPlacement().GetMaps(), func(m *storev1.Owners) bool { return len(m.Owners) == 2 }) {
		t.Errorf("a table of 2 buckets came with the placement %v", resp.GetPlacement())
	}
}

func TestEtcdIsCompactedWithoutAnyCommit(t *testing.T) {
	r := newRig(t)
	r.heartbeat(1, 0)
	first, err := r.client.Get(r.ctx, "a/placement")
	check(t, err)
	r.heartbeat(2, 0)
	r.cfg.CheckpointEvery = time.Millisecond
	var wg sync.WaitGroup
	wg.Go(func() { r.end(r.checkpointLoop(r.ctx)) })
	t.Cleanup(wg.Wait)
	testbed.Await(t, "the first placement to go", func() bool {
		_, err := r.client.Get(r.ctx, "a/placement", clientv3.WithRev(first.Header.Revision))
		return errors.Is(err, rpctypes.ErrCompacted)
	})
}
