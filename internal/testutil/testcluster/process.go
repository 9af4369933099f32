package testcluster

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

// Process is one child process, whose output goes to a file.
type Process struct {
	name    string
	logPath string
	cmd     *exec.Cmd
	exited  chan struct{}
	err     error // set before exited is closed
}

// Start runs tidehouse with args, in the lab's folder. env adds to a clean environment, or overrides it.
func (l *Lab) Start(env []string, args ...string) (*Process, error) {
	return l.start(l.Binary, env, args...)
}

// StartProgram is Start for any other program.
func (l *Lab) StartProgram(program string, env []string, args ...string) (*Process, error) {
	return l.start(program, env, args...)
}

// Run runs tidehouse to its end, and returns its output. A status other than 0 is an *exec.ExitError.
func (l *Lab) Run(ctx context.Context, env []string, args ...string) (output string, err error) {
	p, err := l.Start(env, args...)
	if err != nil {
		return "", err
	}
	err = p.Wait(ctx)
	return p.Output(), err
}

func (l *Lab) start(program string, env []string, args ...string) (*Process, error) {
	log, err := os.CreateTemp(l.Dir, "output-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = l.Dir, append(l.environ(), env...), log, log, noOrphans
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{name: filepath.Base(program) + " " + strings.Join(args, " "), logPath: log.Name(), cmd: cmd, exited: make(chan struct{})}
	go func() {
		p.err = cmd.Wait()
		close(p.exited)
	}()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.processes = append(l.processes, p)
	return p, nil
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed when the process is gone.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal to the process alone.
func (p *Process) Signal(s syscall.Signal) error { return p.cmd.Process.Signal(s) }

// Wait returns once the process has exited, with an *exec.ExitError unless its status is 0. It kills one
// that outlasts ctx.
func (p *Process) Wait(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	select {
	case <-p.exited:
		return p.err
	case <-ctx.Done():
		p.Kill()
		return fmt.Errorf("%s did not exit: %w", p.name, ctx.Err())
	}
}

// Stop asks the process to finish, and waits for it.
func (p *Process) Stop(ctx context.Context) error {
	_ = p.Signal(syscall.SIGTERM) // It may have exited; Wait says how.
	return p.Wait(ctx)
}

// Kill is kill -9. It returns once the process is gone.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

// Output is all that the process has printed.
func (p *Process) Output() string {
	text, _ := os.ReadFile(p.logPath)
	return string(text)
}

// Logs is the end of the process's output, under a heading.
func (p *Process) Logs() string { return logTail(p.name, p.logPath) }

func logTail(heading, path string) string {
	const keep = 4 << 10
	text, _ := os.ReadFile(path)
	return fmt.Sprintf("--- %s\n%s", heading, text[max(0, len(text)-keep):])
}

// awaitReady waits for check to pass while the process lives. If it never does, the process is killed.
func (p *Process) awaitReady(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		select {
		case <-p.exited:
			cancel(errors.Join(errors.New("it exited"), p.err))
		case <-ctx.Done():
		}
	}()
	if err := Await(ctx, check); err != nil {
		p.Kill()
		return fmt.Errorf("%w\n%s", err, p.Logs())
	}
	return nil
}

func listening(addr string) func(context.Context) error {
	return func(context.Context) error {
		conn, err := net.DialTimeout("tcp", addr, time.Second)
		if err != nil {
			return err
		}
		return conn.Close()
	}
}
