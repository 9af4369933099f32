package metasvc

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/tidehouse/tidehouse/internal/buildid"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/storage/objstore"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/watched"
	"github.com/tidehouse/tidehouse/metasvc/internal/journal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// leaseSeconds is how long a dead leader blocks the next one.
	leaseSeconds = 3
	retryAfter   = 250 * time.Millisecond
)

func (s *service) electionPrefix() string { return s.cfg.EtcdPrefix + "leader" }

// campaign leads whenever it is elected. Any trouble ends the term, and the next one starts from what etcd holds.
func (s *service) campaign(ctx context.Context) error {
	for {
		err := s.lead(ctx)
		if fatal(err) {
			return err
		}
		if !watched.Receive(ctx, time.After(retryAfter)) {
			return nil
		}
		s.log.Warn("standing for election again", "error", err)
	}
}

func fatal(err error) bool {
	for _, kind := range []error{journal.ErrMismatch, journal.ErrUnfit, seal.ErrNewer, seal.ErrCorrupt, objstore.ErrNotFound, objstore.ErrDenied} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

func (s *service) lead(ctx context.Context) error {
	lease, err := s.etcd.Grant(ctx, leaseSeconds)
	if err != nil {
		return err
	}
	// The session outlives ctx, so that closing it can give the lease back for a quick handover.
	session, err := concurrency.NewSession(s.etcd, concurrency.WithLease(lease.ID), concurrency.WithTTL(leaseSeconds))
	if err != nil {
		return err
	}
	defer session.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		if watched.Receive(ctx, session.Done()) {
			cancel(journal.ErrDeposed)
		}
	}()
	etcd := journal.Fenced{KV: s.etcd, Prefix: s.cfg.EtcdPrefix, Format: s.store.Format, Supplied: s.keys}
	if err := etcd.Enlist(ctx, lease.ID, &storev1.Metad{Address: s.addr, Build: buildid.Name(), NewestFormat: seal.Newest}); err != nil {
		return err
	}
	election := concurrency.NewElection(session, s.electionPrefix())
	if err := s.await(ctx, election); err != nil {
		return err
	}
	etcd.Fence = clientv3.Compare(clientv3.CreateRevision(election.Key()), "=", election.Rev())
	t, err := openTerm(ctx, s.cfg, s.meter, s.store, etcd)
	if err != nil {
		return err
	}
	s.log.Info("leading", "version", t.version.Get().Number)
	s.route.Update(func(r route) route { r.term = t; return r })
	defer s.route.Update(func(r route) route { r.term = nil; return r })
	return t.run(ctx)
}

// await campaigns until elected. A cancelled Campaign resigns without a deadline, which hangs while etcd
// is away, so it is left to finish by itself; closing the client ends it.
func (s *service) await(ctx context.Context, election *concurrency.Election) error {
	elected := make(chan error, 1)
	go func() { elected <- election.Campaign(ctx, s.addr) }()
	select {
	case err := <-elected:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// followLeader keeps the route pointing at the leader while that is another metad.
func (s *service) followLeader(ctx context.Context) {
	defer s.pointAt("")
	for ctx.Err() == nil {
		resp, err := backoff.Retry(ctx, func() (*clientv3.GetResponse, error) {
			return s.etcd.Get(ctx, s.electionPrefix()+"/", clientv3.WithFirstCreate()...)
		}, backoff.WithBackOff(backoff.NewConstantBackOff(retryAfter)), backoff.WithMaxElapsedTime(0))
		if err != nil {
			return // Only the end of ctx ends the attempts.
		}
		leader := ""
		if len(resp.Kvs) > 0 && string(resp.Kvs[0].Value) != s.addr {
			leader = string(resp.Kvs[0].Value)
		}
		s.pointAt(leader)
		watch, stop := context.WithCancel(clientv3.WithRequireLeader(ctx))
		watched.Receive(ctx, s.etcd.Watch(watch, s.electionPrefix()+"/", clientv3.WithPrefix(), clientv3.WithRev(resp.Header.Revision+1)))
		stop()
	}
}

func (s *service) pointAt(addr string) {
	s.route.Update(func(r route) route {
		if r.addr == addr {
			return r
		}
		if r.leader != nil {
			r.leader.Close() // This also fails the calls that wait on a frozen leader.
		}
		r.addr, r.leader = addr, nil
		if addr != "" {
			var err error
			if r.leader, err = rpc.Dial(addr, s.secret, s.tls); err != nil {
				s.log.Error("cannot follow the leader", "error", err)
			}
		}
		return r
	})
}
