package chaos

import (
	"context"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// member is a process that is started again whenever it ends, unless a fault holds it down.
type member struct {
	name string
	// addr is where clients reach it, past every link. dir is its disk.
	addr, metrics, dir string
	// out are its links to metads or etcd's members, by their number. in is the one by which its fellows reach it.
	out []*link
	in  *link
	// s3 is its own way to S3, behind s3Link.
	s3     *testcluster.Proxy
	s3Link *link

	launch func() (*testcluster.Process, error)
	holds  watched.Value[int]

	mu   sync.Mutex
	runs []*run
}

// run is one of a member's processes.
type run struct {
	*testcluster.Process
	// ended says that a fault ended it.
	ended bool
}

func (m *member) keep(ctx context.Context, fail func(error)) {
	for ctx.Err() == nil {
		if _, err := m.holds.Await(ctx, func(holds int) bool { return holds == 0 }); err != nil {
			return
		}
		p, err := m.launch()
		if err != nil {
			fail(err)
			return
		}
		m.mu.Lock()
		m.runs = append(m.runs, &run{Process: p})
		m.mu.Unlock()
		if !watched.Receive(ctx, p.Exited()) {
			m.signal(syscall.SIGKILL, true)
			<-p.Exited()
		}
		watched.Receive(ctx, time.After(200*time.Millisecond))
	}
}

// signal returns the process that it was sent to, or nil if there has been none.
func (m *member) signal(s syscall.Signal, ends bool) *run {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.runs) == 0 {
		return nil
	}
	r := m.runs[len(m.runs)-1]
	if r.Signal(s) == nil && ends {
		r.ended = true
	}
	return r
}

// hold keeps it from being started until release is called.
func (m *member) hold() (release func()) {
	m.holds.Update(func(n int) int { return n + 1 })
	return sync.OnceFunc(func() { m.holds.Update(func(n int) int { return n - 1 }) })
}

// end sends a signal, and returns the way to let it start again.
func (m *member) end(s syscall.Signal) (revive func()) {
	revive = m.hold()
	m.signal(s, true)
	return revive
}

func (m *member) freeze() (thaw func()) {
	r := m.signal(syscall.SIGSTOP, false)
	return func() { _ = r.Signal(syscall.SIGCONT) }
}

func (m *member) pid() int { return m.signal(0, false).PID() }

// signalEngine sends a signal to a node's engine, if it has one now, and returns the way to send it SIGCONT.
func (m *member) signalEngine(ctx context.Context, s syscall.Signal) (thaw func()) {
	pid, err := testcluster.EnginePID(ctx, m.pid())
	if err != nil {
		return func() {}
	}
	engine, _ := os.FindProcess(pid) // It never fails on Linux, and from here on it names that one process.
	_ = engine.Signal(s)
	return func() { _ = engine.Signal(syscall.SIGCONT) }
}
