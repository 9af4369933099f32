package k8s

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// runner takes one Pod through its life, as a kubelet would.
type runner struct {
	*standIn
	pod pod
	ip  string
	// kept ends when the Pod is being deleted.
	kept    context.Context
	release context.CancelFunc
	process *testcluster.Process
}

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

func (r *runner) container() container { return r.pod.Spec.Containers[0] }

func (r *runner) run(ctx context.Context) error {
	if len(r.pod.Spec.Containers) != 1 || len(r.pod.Spec.InitContainers) > 0 {
		return errors.New("the stand-in runs only Pods of one container")
	}
	if err := r.bind(ctx); kubeapi.Code(err) == http.StatusNotFound {
		return nil // It was deleted at once, as a Pod without a machine is.
	} else if err != nil {
		return err
	}
	if err := errors.Join(r.report(ctx, false), r.mount(ctx)); err != nil {
		return err
	}
	env, args, err := r.command(ctx)
	if err != nil {
		return err
	}
	for r.kept.Err() == nil {
		if r.process, err = r.lab.Start(env, args...); err != nil {
			return err
		}
		if err := r.attend(ctx); err != nil {
			return err
		}
		watched.Receive(r.kept, time.After(time.Second))
	}
	return r.remove(ctx)
}

// attend returns when the process has ended. It may fail before it has been ready, since Pods start in any order.
func (r *runner) attend(ctx context.Context) error {
	var loops sync.WaitGroup
	defer loops.Wait()
	running, stop := context.WithCancel(r.kept)
	defer stop()
	ready, alive := make(chan bool), make(chan bool)
	loops.Go(func() { r.probe(running, r.container().ReadinessProbe, false, ready) })
	loops.Go(func() { r.probe(running, r.container().LivenessProbe, true, alive) })
	refresh := time.NewTicker(2 * time.Second)
	defer refresh.Stop()
	for wasReady := false; ; {
		var err error
		select {
		case now := <-ready:
			wasReady, err = true, errors.Join(r.checkPorts(), r.report(ctx, now))
		case <-alive:
			err = errors.New("its liveness probe has failed")
		case <-refresh.C:
			err = r.writeSecrets(ctx)
		case <-r.process.Exited():
			if !wasReady {
				return nil
			}
			err = errors.Join(errors.New("it exited by itself"), r.process.Wait(ctx))
		case <-running.Done():
			return r.terminate(ctx, wasReady)
		}
		if err != nil {
			return err
		}
	}
}

// checkPorts makes sure that others can reach each port that the Pod declares.
func (r *runner) checkPorts() error {
	listening, err := testcluster.Listeners(r.process.PID())
	for _, p := range r.container().Ports {
		if addr := fmt.Sprint(r.ip, ":", p.ContainerPort); !strings.Contains(strings.Join(listening, " ")+" ", addr+" ") {
			err = errors.Join(err, fmt.Errorf("it listens on %v, and not on %s", listening, addr))
		}
	}
	return err
}

func (r *runner) terminate(ctx context.Context, wasReady bool) error {
	grace, cancel := context.WithTimeout(ctx, seconds(r.pod.Spec.TerminationGracePeriodSeconds))
	defer cancel()
	watched.Receive(grace, time.After(seconds(r.container().Lifecycle.PreStop.Sleep.Seconds)))
	_ = r.process.Signal(syscall.SIGTERM) // It may have exited; Wait says how.
	if err := r.process.Wait(grace); err != nil && wasReady {
		return fmt.Errorf("it did not stop cleanly: %w", err)
	}
	return nil
}

// probe sends each change from the state that is assumed at the start.
func (r *runner) probe(ctx context.Context, p *probe, state bool, changes chan<- bool) {
	if p == nil {
		return
	}
	failures := 0
	for pause := p.InitialDelaySeconds; watched.Receive(ctx, time.After(seconds(pause))); pause = p.PeriodSeconds {
		if failures++; r.passes(ctx, p) {
			failures = 0
		}
		if state && failures >= p.FailureThreshold || !state && failures == 0 {
			state = !state
			select {
			case changes <- state:
			case <-ctx.Done():
			}
		}
	}
}

// prober is like a kubelet's, which checks no certificate.
var prober = &http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

func (r *runner) passes(ctx context.Context, p *probe) bool {
	ctx, cancel := context.WithTimeout(ctx, seconds(p.TimeoutSeconds))
	defer cancel()
	if p.TCPSocket != nil {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", net.JoinHostPort(r.ip, r.container().port(p.TCPSocket.Port)))
		return err == nil && conn.Close() == nil
	}
	url := strings.ToLower(p.HTTPGet.Scheme) + "://" + net.JoinHostPort(r.ip, r.container().port(p.HTTPGet.Port)) + p.HTTPGet.Path
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return false
	}
	resp, err := prober.Do(req)
	if err != nil {
		return false
	}
	defer resp.Body.Close()
	return resp.StatusCode < http.StatusBadRequest
}
