package k8s

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// standIn does the work of a cluster's machines. It fails the test if a Pod crashes, hangs or does not stop cleanly.
type standIn struct {
	*kubernetes
	t       *testing.T
	workers sync.WaitGroup

	runners  map[string]*runner // by the Pod's UID; only sync uses it
	services watched.Value[map[string]service]
	// routed is the Pods as Services see them.
	routed watched.Value[[]pod]
	delays chan sighting
}

func (k *kubernetes) startStandIn(t *testing.T) *standIn {
	s := &standIn{kubernetes: k, t: t, runners: map[string]*runner{}, delays: make(chan sighting, 1000)}
	s.services.Set(map[string]service{})
	ctx := t.Context()
	s.spawn(ctx, "Services", s.followLate)
	s.spawn(ctx, "the stand-in", func(ctx context.Context) (err error) {
		for err == nil && watched.Receive(ctx, time.After(250*time.Millisecond)) {
			err = s.sync(ctx)
		}
		return err
	})
	t.Cleanup(func() {
		s.workers.Wait()
		for _, r := range s.runners {
			if t.Failed() && r.process != nil {
				t.Log(r.process.Logs())
			}
		}
	})
	return s
}

func (s *standIn) spawn(ctx context.Context, name string, work func(context.Context) error) {
	s.workers.Go(func() {
		if err := work(ctx); err != nil && ctx.Err() == nil {
			s.t.Errorf("%s: %v", name, err)
		}
	})
}

func (k *kubernetes) pods(ctx context.Context) ([]pod, error) {
	var list struct{ Items []pod }
	err := k.api.Get(ctx, k.api.Path("v1", "pods"), &list)
	return list.Items, err
}

func (s *standIn) sync(ctx context.Context) error {
	pods, err := s.pods(ctx)
	if err != nil {
		return err
	}
	s.delays <- sighting{time.Now(), pods}
	if err := s.syncServices(ctx); err != nil {
		return err
	}
	for _, p := range pods {
		r := s.runners[p.Metadata.UID]
		if r == nil {
			n := len(s.runners)
			r = &runner{standIn: s, pod: p, ip: fmt.Sprintf("%s.%d.%d", s.network, 1+n/250, 1+n%250)}
			r.kept, r.release = context.WithCancel(ctx)
			s.runners[p.Metadata.UID] = r
			s.spawn(ctx, p.Metadata.Name, r.run)
		}
		if p.Metadata.DeletionTimestamp != "" {
			r.release()
		}
	}
	return nil
}

func (r *runner) path(subresource ...string) string {
	return r.api.Path("v1", append([]string{"pods", r.pod.Metadata.Name}, subresource...)...)
}

func (r *runner) bind(ctx context.Context) error {
	return r.api.Do(ctx, http.MethodPost, r.path("binding"), kubeapi.Object{
		"apiVersion": "v1", "kind": "Binding", "metadata": kubeapi.Object{"name": r.pod.Metadata.Name}, "target": kubeapi.Object{"name": "stand-in"},
	}, nil)
}

func (r *runner) report(ctx context.Context, ready bool) error {
	condition := kubeapi.Object{"type": "Ready", "status": "False", "lastTransitionTime": time.Now().UTC().Format(time.RFC3339)}
	if ready {
		condition["status"] = "True"
	}
	return r.api.Patch(ctx, r.path("status"), kubeapi.Object{"status": kubeapi.Object{"phase": "Running", "podIP": r.ip, "conditions": []any{condition}}})
}

func (r *runner) remove(ctx context.Context) error {
	return r.api.Do(ctx, http.MethodDelete, r.path()+"?gracePeriodSeconds=0", nil, nil)
}
