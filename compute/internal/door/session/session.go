// Package session keeps the catalog's sessions alive while they are in use, and deletes those that have expired.
package session

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/watched"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	tendEvery = time.Second
	// margin is what a session is given beyond its timeout, so that it is renewed before any node would delete it.
	margin = 5 * time.Second
	// abandonedFor is how long a session that has expired within a transaction is kept. Its next statements then
	// fail, where in a new session each would commit by itself.
	abandonedFor = time.Hour
)

// Keeper is safe for concurrent use.
type Keeper struct {
	Meta *meta.Client
	Node string

	mu   sync.Mutex
	uses map[string]use // by key
}

// use is what this node knows of a session that the catalog may not.
type use struct {
	active  int
	timeout time.Duration
	last    time.Time
}

// Expiry returns when a session that is in use now may be deleted. The slack spares most statements a commit.
func Expiry(now time.Time, timeout time.Duration) int64 {
	return now.Add(timeout + timeout/2 + 2*margin).UnixMilli()
}

// Use keeps a session, if the catalog has it or comes to, until timeout after done is called.
func (k *Keeper) Use(key string, timeout time.Duration) (done func()) {
	note := func(change int) {
		k.mu.Lock()
		defer k.mu.Unlock()
		if k.uses == nil {
			k.uses = map[string]use{}
		}
		k.uses[key] = use{active: k.uses[key].active + change, timeout: timeout, last: time.Now()}
	}
	note(1)
	return func() { note(-1) }
}

// Close deletes a session, with its temporary tables.
func (k *Keeper) Close(ctx context.Context, key string) error {
	hold := k.Meta.Hold()
	defer hold.Release()
	for {
		head, err := k.Meta.Current(ctx)
		if err != nil || head.Records.Sessions[key] == nil {
			return err
		}
		if err := k.Meta.Commit(ctx, head, deletion(head.Records, key)...); !meta.Outdated(err) {
			return err
		}
	}
}

func deletion(records *meta.Records, key string) []*storev1.Op {
	ops := []*storev1.Op{records.PutSession(key, nil)}
	if database := records.Sessions[key].Temporary; database != "" {
		ops = append(ops, &storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: &storev1.DropDatabase{Name: database}}})
	}
	return ops
}

// Run tends the sessions until ctx ends.
func (k *Keeper) Run(ctx context.Context) {
	for watched.Receive(ctx, time.After(tendEvery)) {
		hold := k.Meta.Hold()
		head, members := k.Meta.Known(), k.Meta.Placement.Get().Members
		first := slices.IndexFunc(members, func(m *storev1.Member) bool { return m.State == storev1.MemberState_MEMBER_STATE_READY })
		k.mu.Lock()
		edits := chores(head.Records, k.uses, time.Now(), first >= 0 && members[first].Id == k.Node)
		k.mu.Unlock()
		for _, ops := range edits {
			_ = k.Meta.Commit(ctx, head, ops...) // What fails is still to be done next time.
		}
		hold.Release()
	}
}

// chores returns the edits that renew sessions and, for the one node that sweeps, delete expired ones.
// It removes the uses that the records already allow for.
func chores(records *meta.Records, uses map[string]use, now time.Time, sweep bool) (edits [][]*storev1.Op) {
	for key, u := range uses {
		if u.active > 0 {
			u.last = now
		}
		if s := records.Sessions[key]; s != nil && s.ExpiresUnixMillis < u.last.Add(u.timeout+margin).UnixMilli() {
			s = proto.CloneOf(s)
			s.ExpiresUnixMillis = Expiry(u.last, u.timeout)
			edits = append(edits, []*storev1.Op{records.PutSession(key, s)})
		} else if u.active == 0 && (s != nil || now.Sub(u.last) > margin) {
			delete(uses, key)
		}
	}
	for key, s := range records.Sessions {
		end := s.ExpiresUnixMillis
		if s.Transaction != nil {
			end += abandonedFor.Milliseconds()
		}
		if _, used := uses[key]; sweep && !used && end < now.UnixMilli() {
			edits = append(edits, deletion(records, key))
		}
	}
	return edits
}
