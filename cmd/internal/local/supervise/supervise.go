// Package supervise keeps child processes running, stops them in good order, and never lets them outlive their parent.
//
// A child owes two things: it calls FollowParent early, and it exits on SIGTERM.
package supervise

import (
	"io"
	"os/exec"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tidehouse/tidehouse/internal/retry"
)

const (
	minBackoff = 100 * time.Millisecond
	maxBackoff = 5 * time.Second
	// A child that has lived this long is not in a crash loop.
	healthyAfter = 10 * time.Second
)

// Spec describes a child.
type Spec struct {
	// Command returns the process to start. Its standard streams and process group are the supervisor's to set.
	Command func(first bool) *exec.Cmd
	// Log receives standard output and error, and is closed after the last exit. Its failures never reach the child.
	Log io.WriteCloser
	// Grace is the time between SIGTERM and SIGKILL.
	Grace time.Duration
	// Died is told of each exit that was not asked for, a failure to start included. It may call Stop.
	Died func(Exit)
}

// Exit describes a death.
type Exit struct {
	Status    string // such as "exit status 1" or "signal: killed"
	Failed    bool   // it exited by itself with a status other than 0
	Output    string // the end of what it wrote
	RestartIn time.Duration
}

// Child is a process that is started again whenever it dies, until Retire or Stop.
type Child struct {
	spec     Spec
	pid      atomic.Int64
	retired  chan struct{}
	stopping chan struct{}
	done     chan struct{}
	retire   func()
	stop     func()
}

// Start runs the child in the background. Whoever calls it must in the end call Stop and wait for Done.
func Start(spec Spec) *Child {
	c := &Child{spec: spec, retired: make(chan struct{}), stopping: make(chan struct{}), done: make(chan struct{})}
	c.retire = sync.OnceFunc(func() { close(c.retired) })
	c.stop = sync.OnceFunc(func() { close(c.stopping) })
	go c.keepRunning()
	return c
}

// PID is 0 while no process runs.
func (c *Child) PID() int { return int(c.pid.Load()) }

// Retire lets the process run on, but makes its next exit the last.
func (c *Child) Retire() { c.retire() }

// Stop begins to end the child. However often it is called, the process gets one SIGTERM: a second would cut its drain short.
func (c *Child) Stop() {
	c.retire()
	c.stop()
}

// Done is closed after the last exit.
func (c *Child) Done() <-chan struct{} { return c.done }

func (c *Child) keepRunning() {
	defer close(c.done)
	defer c.spec.Log.Close()
	delays := retry.Delays(minBackoff, maxBackoff)
	for first := true; ; first = false {
		began := time.Now()
		exit := c.runOnce(first)
		select {
		case <-c.retired:
			return
		default:
		}
		exit.RestartIn = restartDelay(delays, time.Since(began))
		c.spec.Died(exit)
		select {
		case <-c.retired:
			return
		case <-time.After(exit.RestartIn):
		}
	}
}

// restartDelay returns the next of the delays, or the first again for a child that lived long enough.
func restartDelay(delays backoff.BackOff, lived time.Duration) time.Duration {
	if lived >= healthyAfter {
		delays.Reset()
	}
	return delays.NextBackOff()
}

func (c *Child) runOnce(first bool) Exit {
	output := &tail{log: c.spec.Log}
	cmd := c.spec.Command(first)
	cmd.Stdout, cmd.Stderr = output, output
	// In a group of its own, the child does not see the terminal's Ctrl-C, so the order of stopping is ours.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// A grandchild may hold the output open.
	cmd.WaitDelay = time.Second
	if err := startWithLifeline(cmd); err != nil {
		return Exit{Status: err.Error()}
	}
	c.pid.Store(int64(cmd.Process.Pid))
	defer c.pid.Store(0)

	exited := make(chan struct{})
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState tells more.
	}()
	select {
	case <-exited:
	case <-c.stopping:
		// Signalling fails only if the process has ended already.
		_ = cmd.Process.Signal(syscall.SIGTERM)
		kill := time.AfterFunc(c.spec.Grace, func() { _ = cmd.Process.Kill() })
		<-exited
		kill.Stop()
	}
	return Exit{Status: cmd.ProcessState.String(), Failed: cmd.ProcessState.ExitCode() > 0, Output: string(output.last)}
}

// tail passes output to a log and remembers its end.
type tail struct {
	log  io.Writer
	last []byte
}

func (t *tail) Write(p []byte) (int, error) {
	const keep = 8 << 10
	_, _ = t.log.Write(p)
	t.last = append(t.last, p...)
	t.last = t.last[max(0, len(t.last)-keep):]
	return len(p), nil
}
