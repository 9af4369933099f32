package journal

import (
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/metasvc/internal/catalog"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (s *site) leadWith(keys ...string) *leader {
	s.Helper()
	etcd := Fenced{KV: s.etcd, Prefix: "a/", Format: &seal.Format{}, Fence: testbed.Elect(s, s.etcd, "a/")}
	etcd.Supplied = func() []string { return keys }
	j, c, err := Open(s.ctx, etcd, s.store, false)
	check(s, err)
	return &leader{s, j, c}
}

func (l *leader) createQueue() {
	l.Helper()
	def := &storev1.Table{Id: tableID, Database: catalog.DefaultDatabase, Name: "q", Buckets: 2}
	def.Kafka = &storev1.Kafka{Settings: map[string]string{"kafka_sasl_password": "word"}}
	_, entry := l.c.Apply([]*storev1.Edit{{Ops: []*storev1.Op{{Kind: &storev1.Op_CreateTable{CreateTable: def}}}}}, time.Now())
	check(l, l.j.Append(l.ctx, entry))
}

func (l *leader) wantPassword(want string) {
	l.Helper()
	if got := l.c.Publish().Tables[tableID].Def.Kafka.Settings["kafka_sasl_password"]; got != want {
		l.Fatalf("the password is %q, want %q", got, want)
	}
}

func TestALeaderWithoutTheKeyLosesNoSecret(t *testing.T) {
	s := newSite(t)
	s.leadWith("key").createQueue()
	without := s.leadWith()
	without.wantPassword(credential.Placeholder)
	without.settle(1)
	back := s.leadWith("key")
	back.wantPassword("word")
	if back.j.Keyring().Settled() {
		t.Error("the keys count as settled, so nodes would never get the password")
	}
}

func TestTheGeneratedKeyLeavesEtcdOnlyOnceItIsSupplied(t *testing.T) {
	s := newSite(t)
	first := s.leadWith()
	first.createQueue()
	generated := first.j.Keyring().Record.Generated
	s.leadWith("own").wantPassword("word")
	s.leadWith("own", generated).wantPassword("word")
	if kept := s.leadWith("own").j.Keyring().Record.Generated; kept != "" {
		t.Errorf("etcd still has the key %s", kept)
	}
}
