package journal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var (
	check   = testbed.Check
	tableID = strings.Repeat("1", 32)
)

// site is one S3 prefix. Each name stands for an etcd of its own.
type site struct {
	*testing.T
	ctx   context.Context
	etcd  *clientv3.Client
	store *testbed.Store
}

func newSite(t *testing.T) *site {
	return &site{t, testbed.Context(t), testbed.Etcd(t), testbed.NewStore()}
}

type leader struct {
	*site
	j *Journal
	c *catalog.Catalog
}

func (s *site) open(etcd string, restore bool) (*leader, error) {
	j, c, err := Open(s.ctx, Fenced{KV: s.etcd, Prefix: etcd + "/", Format: &seal.Format{}, Fence: testbed.Elect(s, s.etcd, etcd+"/")}, s.store, restore)
	return &leader{s, j, c}, err
}

func (s *site) lead(etcd string) *leader {
	s.Helper()
	l, err := s.open(etcd, false)
	check(s, err)
	return l
}

func (s *site) restore(etcd string) *leader {
	s.Helper()
	l, err := s.open(etcd, true)
	check(s, err)
	return l
}

// try commits a part with this many rows, and the table if need be.
func (l *leader) try(rows uint64, partition string) error {
	v := l.c.Publish()
	e := &storev1.Edit{Ticket: &storev1.Ticket{Base: v.Number, Nonce: layout.NewID()}}
	if v.Tables[tableID] == nil {
		e.Ops = append(e.Ops, &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: &storev1.Table{Id: tableID, Database: catalog.DefaultDatabase, Name: "t", Buckets: 2}}})
	}
	p := &storev1.Part{Bucket: uint32(rows % 2), PartitionId: partition, Rows: rows, Location: &storev1.Location{Pack: layout.PackName(e.Ticket, 1)}}
	e.Ops = append(e.Ops, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{TableId: tableID, Parts: []*storev1.Part{p}}}})
	_, entry := l.c.Apply([]*storev1.Edit{e}, time.Now())
	return l.j.Append(l.ctx, entry)
}

func (l *leader) commit(rows uint64) { l.Helper(); check(l, l.try(rows, "all")) }

func (l *leader) commitLarge(rows uint64) {
	l.Helper()
	check(l, l.try(rows, strings.Repeat("x", spillBytes)))
}

func (l *leader) archive(rows uint64) { l.Helper(); l.commit(rows); check(l, l.j.Archive(l.ctx)) }

func (l *leader) checkpoint() error { return l.j.Checkpoint(l.ctx, l.c.Checkpoint(), l.c.Publish()) }

// settle commits, archives, checkpoints and trims.
func (l *leader) settle(rows uint64) {
	l.Helper()
	l.archive(rows)
	check(l, l.checkpoint())
	check(l, l.j.Trim(l.ctx))
}

func (l *leader) rows() (rows []uint64) {
	if v := l.c.Publish(); v.Tables[tableID] != nil {
		for _, p := range v.Tables[tableID].PartsAt(v.Number) {
			rows = append(rows, p.Rows)
		}
	}
	return rows
}

func (l *leader) wantRows(want ...uint64) {
	l.Helper()
	if got := l.rows(); !slices.Equal(got, want) {
		l.Fatalf("the table has parts of %v rows, want %v", got, want)
	}
}

func (s *site) wantErr(err, want error) {
	s.Helper()
	if !errors.Is(err, want) {
		s.Fatalf("got %v, want %v", err, want)
	}
}

func (s *site) wantRefused(etcd string, restore bool, want error) {
	s.Helper()
	_, err := s.open(etcd, restore)
	s.wantErr(err, want)
}

// Each request of a cluster's life fails in turn, and ends its term.
func TestAFaultAtAnyRequestLosesAndDoublesNothing(t *testing.T) {
	etcd := testbed.Etcd(t)
	for name, fault := range map[string]testbed.Fault{"failed": testbed.Fail, "unanswered": testbed.LoseReply} {
		for n, struck := 0, true; struck; n++ {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				s := &site{t, testbed.Context(t), etcd, testbed.NewStore()}
				struck = false
				cancel := s.store.Inject("", n, fault)
				var l *leader
				var acknowledged []uint64
				commit := func(rows uint64, partition string) func() error {
					return func() (err error) {
						if err = l.try(rows, partition); err == nil {
							acknowledged = append(acknowledged, rows)
						}
						return err
					}
				}
				archive, checkpoint, trim := func() error { return l.j.Archive(s.ctx) }, func() error { return l.checkpoint() }, func() error { return l.j.Trim(s.ctx) }
				for _, step := range []func() error{
					func() (err error) { l, err = s.open(t.Name(), false); return err },
					commit(1, "all"), commit(2, strings.Repeat("x", spillBytes)), archive, checkpoint, trim,
					commit(3, "all"), archive, commit(4, "all"), archive, checkpoint, trim,
				} {
					if err := step(); err != nil {
						s.wantErr(err, testbed.ErrInjected)
						break
					}
				}
				struck = cancel()
				l = s.lead(t.Name())
				l.wantRows(acknowledged...)
				l.settle(5)
				if got := s.store.Keys(""); len(got) > 5 { // The identity, a checkpoint, its two manifests and the last segment.
					t.Errorf("left %v", got)
				}
				s.restore(t.Name() + "-new").wantRows(append(acknowledged, 5)...)
			})
		}
	}
}

func TestAFaultAtAnyRequestOfARestoreOnlyMeansStartingOver(t *testing.T) {
	etcd := testbed.Etcd(t)
	for name, fault := range map[string]testbed.Fault{"failed": testbed.Fail, "unanswered": testbed.LoseReply} {
		for n, struck := 0, true; struck; n++ {
			t.Run(fmt.Sprint(name, n), func(t *testing.T) {
				s := &site{t, testbed.Context(t), etcd, testbed.NewStore()}
				struck = false
				old := s.lead(t.Name())
				old.settle(1)
				old.archive(2)
				old.commit(3)
				cancel := s.store.Inject("", n, fault)
				if _, err := s.open(t.Name()+"-new", true); cancel() {
					struck = true
					s.wantErr(err, testbed.ErrInjected)
				}
				l := s.restore(t.Name() + "-new")
				l.wantRows(1, 2)
				if v := l.c.Publish(); v.Number <= 3 || v.Retains(3) || l.j.Identity.Restored != v.Number {
					t.Errorf("restored as version %d, with identity %v", v.Number, l.j.Identity.Restored)
				}
				s.wantErr(old.j.Archive(s.ctx), ErrMismatch)
			})
		}
	}
}

func TestADeposedLeaderCommitsNothingAndHarmsNothing(t *testing.T) {
	s := newSite(t)
	old := s.lead("a")
	old.archive(1)
	old.commit(2)
	next := s.lead("a")
	next.settle(3)
	next.settle(4)
	s.wantErr(old.j.Archive(s.ctx), ErrDeposed) // Its segment's key has been trimmed, and is free.
	s.wantErr(old.try(9, "all"), ErrDeposed)
	next.archive(5)
	s.lead("a").wantRows(1, 2, 3, 4, 5)
	s.restore("b").wantRows(1, 2, 3, 4, 5)
}

func TestALeaderThatIsDeposedWhileItLoadsDoesNotBlameS3(t *testing.T) {
	s := newSite(t)
	s.lead("a").settle(1)
	s.store.Inject("GET "+layout.Manifests, 0, testbed.Before(func() { s.lead("a").settle(3) }))
	s.wantRefused("a", false, ErrDeposed)
}

func TestTheNextLeaderTrimsWhatTheLastDidNot(t *testing.T) {
	s := newSite(t)
	l := s.lead("a")
	l.archive(1)
	check(t, l.checkpoint())
	l = s.lead("a")
	check(t, l.j.Trim(s.ctx))
	if got := s.store.Keys(layout.Checkpoints); !slices.Equal(got, []string{layout.Checkpoint(1)}) {
		t.Errorf("left %v", got)
	}
	s.store.Requests("")
	if check(t, l.j.Trim(s.ctx)); len(s.store.Requests("")) > 0 {
		t.Error("it trimmed twice")
	}
}

func TestCommitsAreHeldBackWhileTheArchiveIsBehind(t *testing.T) {
	s := newSite(t)
	s.lead("a").commit(1)
	l := s.lead("a") // It takes what it finds unarchived to be overdue.
	ended, cancel := context.WithCancel(s.ctx)
	cancel()
	s.wantErr(l.j.AwaitRoom(ended), context.Canceled)
	check(t, l.j.Archive(s.ctx))
	check(t, l.j.AwaitRoom(ended))
}

func TestEtcdAndS3MustBelongTogether(t *testing.T) {
	s := newSite(t)
	s.wantRefused("a", true, ErrMismatch)
	s.lead("a").settle(1)
	s.wantRefused("empty", false, ErrMismatch)
	elsewhere := &site{t, s.ctx, s.etcd, testbed.NewStore()}
	elsewhere.wantRefused("a", false, ErrMismatch)
	elsewhere.lead("b")
	s.wantRefused("b", true, ErrMismatch)
	s.restore("a").wantRows(1) // With etcd whole, the flag does nothing.
}

func TestAPrefixWithoutItsIdentityIsStillTaken(t *testing.T) {
	s := newSite(t)
	l := s.lead("a")
	l.settle(1)
	l.settle(2)
	s.store.Set(layout.Identity, nil)
	s.wantRefused("empty", false, ErrMismatch)
	s.store.Set(layout.Identity, nil)
	s.restore("b").wantRows(1, 2)
}

func TestAServerThatIgnoresConditionsIsRefused(t *testing.T) {
	s := newSite(t)
	s.lead("a")
	s.store.Inject("PUT "+layout.Identity, 0, func(func() error) error { return nil })
	s.wantRefused("a", false, ErrUnfit)
}

func TestAnEtcdThatWasRolledBackIsRefused(t *testing.T) {
	s := newSite(t)
	l := s.lead("a")
	l.archive(1)
	saved, err := s.etcd.Get(s.ctx, "a/", clientv3.WithPrefix())
	check(t, err)
	for _, kv := range saved.Kvs {
		_, err := s.etcd.Put(s.ctx, "copy-of-"+string(kv.Key), string(kv.Value))
		check(t, err)
	}
	l.archive(2)
	s.wantRefused("copy-of-a", false, ErrMismatch)
	l.settle(3)
	s.wantRefused("copy-of-a", false, ErrMismatch)
}

func TestARestoreRefusesALogWithAGap(t *testing.T) {
	s := newSite(t)
	l := s.lead("a")
	l.archive(1)
	l.archive(2)
	l.archive(3)
	s.store.Set(layout.Segment(2), nil)
	s.wantRefused("b", true, seal.ErrCorrupt)
}

func TestADisplacedClusterCannotRegainThePrefixByACheckpoint(t *testing.T) {
	s := newSite(t)
	old := s.lead("a")
	old.archive(1)
	next := s.restore("b")
	next.settle(2) // This trims the segment and the checkpoint that would have stopped the old one.
	s.wantErr(old.checkpoint(), ErrMismatch)
	old.commit(9)
	s.wantErr(old.j.Archive(s.ctx), ErrMismatch)
	s.wantRefused("a", false, ErrMismatch)
	next.archive(3)
	s.restore("c").wantRows(1, 2, 3)
}

func TestARestoreThatALiveClusterOvertakesStartsOver(t *testing.T) {
	for _, frozenAt := range []string{"GET " + layout.Manifests, "LIST " + layout.Segments, "PUT " + layout.Segments} {
		t.Run(frozenAt, func(t *testing.T) {
			s := newSite(t)
			live := s.lead("a")
			live.settle(1)
			s.store.Inject(frozenAt, 0, testbed.Before(func() { live.archive(2); live.settle(3) }))
			s.wantRefused("b", true, errLogMoved)
			live.archive(4)
			s.restore("b").wantRows(1, 2, 3, 4)
		})
	}
}

func TestOfTwoRestoresOneWins(t *testing.T) {
	s := newSite(t)
	s.lead("a").settle(1)
	s.store.Inject("PUT "+layout.Checkpoints, 0, testbed.Before(func() { s.restore("c").settle(2) }))
	s.wantRefused("b", true, ErrMismatch)
	s.lead("c").wantRows(1, 2)
}

func TestAuditNamesEachRecordThatIsMissingOrDamaged(t *testing.T) {
	s := newSite(t)
	l := s.lead("a")
	l.archive(1)
	l.settle(2)
	l.commitLarge(3)
	l.archive(4)
	l.archive(5)
	needed := slices.DeleteFunc(s.store.Keys(""), func(key string) bool { return key == layout.Segment(2) })
	if len(needed) != 7 {
		t.Fatalf("want an identity, a checkpoint, two manifests, two segments and a spill: %v", needed)
	}
	wantOnly := func(key string, want error) {
		t.Helper()
		audit, err := l.j.Audit(s.ctx)
		check(t, err)
		s.wantErr(audit.Records[key], want)
		for other, err := range audit.Records {
			if other != key && err != nil {
				t.Errorf("with %s damaged, %s: %v", key, other, err)
			}
		}
	}
	for _, key := range needed {
		whole := s.store.Get(key)
		wantOnly(key, nil)
		s.store.Flip(key, uint64(len(whole)-1))
		wantOnly(key, seal.ErrCorrupt)
		s.store.Set(key, nil)
		wantOnly(key, objstore.ErrNotFound)
		s.store.Set(key, whole)
	}
	s.store.Inject("GET "+layout.Manifests, 0, testbed.Fail)
	_, err := l.j.Audit(s.ctx)
	s.wantErr(err, testbed.ErrInjected)
}
