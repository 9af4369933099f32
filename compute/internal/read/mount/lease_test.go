package mount

import (
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"testing"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// version is a table after so many inserts. A mount of one version can be advanced to any later one.
func version(inserts int) wanted {
	var list []*storev1.Part
	for i := range uint64(inserts) {
		list = append(list, part(0, i, i, 0, 0))
	}
	return wanted{def: &storev1.Table{}, lineage: "t", content: fmt.Sprint(inserts), parts: newPartSet(list)}
}

// leaseOf returns a pinned lease of a version, and its mount. Claiming does no I/O, so it needs no engine.
func leaseOf(m *Manager, inserts int) (*Lease, *mount) {
	l := m.NewLease()
	m.mu.Lock()
	defer m.mu.Unlock()
	mt, _ := m.claim(l, version(inserts))
	return l, mt
}

func TestOnlyAnIdleMountIsAdvanced(t *testing.T) {
	for name, c := range map[string]struct {
		before   func(*Lease)
		advanced bool
	}{
		"pinned":       {func(*Lease) {}, false},
		"idle":         {(*Lease).Unpin, true},
		"pinned again": {func(l *Lease) { l.Unpin(); l.Pin() }, false},
		"one pin left": {func(l *Lease) { l.Pin(); l.Unpin() }, false},
		"frozen":       {func(l *Lease) { l.Freeze(); l.Unpin() }, false},
	} {
		m := &Manager{loader: &loader{}}
		old, first := leaseOf(m, 1)
		c.before(old)
		_, second := leaseOf(m, 2)
		if advanced := first == second; advanced != c.advanced || old.Usage().Ended != c.advanced || old.Pin() == c.advanced {
			t.Errorf("%s: advanced is %t, and the old lease is %+v", name, advanced, old.Usage())
		}
	}
}

func TestAClosedLeaseEndsWithItsLastPin(t *testing.T) {
	m := &Manager{loader: &loader{}}
	l, mt := leaseOf(m, 1)
	l.Close()
	l.EndIfIdle()
	if l.Pin() || l.Usage().Ended {
		t.Fatalf("a closed lease took a pin, or ended under one: %+v", l.Usage())
	}
	l.Unpin()
	<-l.Ended()
	if _, again := leaseOf(m, 1); again != mt || len(mt.leases) != 1 {
		t.Errorf("its mount was not left to the next lease alone: %d leases", len(mt.leases))
	}
}

func FuzzALeaseThatCanBePinnedHasItsParts(f *testing.F) {
	for seed := range uint64(50) {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, seed uint64) {
		type holder struct {
			lease   *Lease
			mount   *mount
			content string
			pins    int
		}
		r, m := rand.New(rand.NewPCG(seed, 0)), &Manager{loader: &loader{}}
		var holders []*holder
		for step := range 300 {
			if len(holders) == 0 || r.IntN(4) == 0 {
				inserts := 1 + step/10 + r.IntN(3)
				l, mt := leaseOf(m, inserts)
				holders = append(holders, &holder{l, mt, fmt.Sprint(inserts), 1})
			}
			switch h := holders[max(0, len(holders)-1-r.IntN(4))]; {
			case r.IntN(8) == 0:
				h.lease.EndIfIdle()
			case h.pins > 0 && r.IntN(4) > 0:
				h.lease.Unpin()
				h.pins--
			case h.lease.Pin():
				h.pins++
			}
			pinned := map[*mount]int{}
			for _, h := range holders {
				pinned[h.mount] += min(h.pins, 1)
				if ended := h.lease.Usage().Ended; ended && h.pins > 0 || !ended && h.mount.content != h.content {
					t.Fatalf("seed %d: a lease of version %s has %d pins, ended is %t, and its mount has %s",
						seed, h.content, h.pins, ended, h.mount.content)
				}
			}
			for mt, n := range pinned {
				if mt.pinnedLeases != n {
					t.Fatalf("seed %d: a mount counts %d pinned leases of %d", seed, mt.pinnedLeases, n)
				}
			}
		}
	})
}

// Nodes of different builds name each other's snapshots by it.
func TestContentIDNeverChanges(t *testing.T) {
	after := uint64(4)
	buckets := []*clusterv1.BucketSummary{{Index: 0, Version: 7, Moved: 9}, {Index: 3, Version: 8, InsertedAfter: &after}}
	sum := sha256.Sum256([]byte(`id 2 "t" 0 3>4: 7@9 8`))
	if got, want := ContentID(&storev1.Table{Id: "id", SchemaVersion: 2, Name: "t"}, buckets), fmt.Sprintf("%x", sum[:16]); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
