package supervise

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/retry"
)

const roleEnv = "SUPERVISE_TEST_ROLE"

// TestMain lets the test binary play the children.
func TestMain(m *testing.M) {
	role, arg, _ := strings.Cut(os.Getenv(roleEnv), " ")
	if role == "" {
		os.Exit(m.Run())
	}
	FollowParent()
	terms := make(chan os.Signal, 2)
	signal.Notify(terms, syscall.SIGTERM)
	fmt.Println("started", arg)
	switch role {
	case "polite":
		<-terms
		fmt.Println("drained")
	case "stubborn":
		for range terms {
			fmt.Println("term")
		}
	case "failing":
		fmt.Fprintln(os.Stderr, "no storage")
		os.Exit(3)
	case "parent":
		<-Start(Spec{Command: playing("caller " + arg), Log: os.Stderr, Died: func(Exit) {}}).Done()
	case "caller":
		if conn, err := net.Dial("tcp", arg); err == nil {
			_, _ = conn.Read(make([]byte, 1))
		}
	}
}

func playing(role string) func(bool) *exec.Cmd {
	return func(first bool) *exec.Cmd {
		cmd := exec.Command(os.Args[0])
		if !strings.Contains(role, " ") {
			cmd.Env = append(os.Environ(), fmt.Sprint(roleEnv, "=", role, " ", first))
		} else {
			cmd.Env = append(os.Environ(), roleEnv+"="+role)
		}
		return cmd
	}
}

type watched struct {
	*Child
	t      *testing.T
	log    *bufio.Reader
	deaths chan Exit
}

func start(t *testing.T, role string, grace time.Duration) watched {
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	_ = r.SetDeadline(time.Now().Add(30 * time.Second))
	c := watched{t: t, log: bufio.NewReader(r), deaths: make(chan Exit, 100)}
	c.Child = Start(Spec{Command: playing(role), Log: w, Grace: grace, Died: func(e Exit) { c.deaths <- e }})
	t.Cleanup(func() {
		c.Stop()
		<-c.Done()
		r.Close()
	})
	return c
}

// expect reads a line of the log; the empty string stands for its end.
func (c watched) expect(want string) {
	c.t.Helper()
	got, err := c.log.ReadString('\n')
	if strings.TrimSpace(got) != want || os.IsTimeout(err) {
		c.t.Fatalf("the child logged %q (%v), want %q", got, err, want)
	}
}

func (c watched) signal(sig syscall.Signal) {
	c.t.Helper()
	pid := c.PID()
	for ; pid == 0; pid = c.PID() {
		time.Sleep(time.Millisecond)
	}
	if group, _ := syscall.Getpgid(pid); group != pid {
		c.t.Errorf("process %d is in group %d, want its own", pid, group)
	}
	if err := syscall.Kill(pid, sig); err != nil {
		c.t.Fatal(err)
	}
}

func TestKilledChildIsRestartedAndStoppedOneDrains(t *testing.T) {
	c := start(t, "polite", time.Minute)
	c.expect("started true")
	c.signal(syscall.SIGKILL)
	c.expect("started false")
	if exit := <-c.deaths; exit.Status != "signal: killed" || exit.Failed {
		t.Errorf("the death was reported as %+v", exit)
	}
	c.Stop()
	c.expect("drained")
	c.expect("")
	if len(c.deaths) != 0 {
		t.Error("a requested stop was reported as a death")
	}
}

func TestStubbornChildGetsOneTermAndIsKilled(t *testing.T) {
	c := start(t, "stubborn", time.Second)
	c.expect("started true")
	c.Stop()
	c.expect("term")
	c.Stop()
	c.expect("")
}

func TestRetiredChildIsNotRestarted(t *testing.T) {
	c := start(t, "polite", time.Minute)
	c.expect("started true")
	c.Retire()
	c.signal(syscall.SIGTERM)
	c.expect("drained")
	c.expect("")
}

func TestCrashLoopBacksOffAndTellsWhy(t *testing.T) {
	c := start(t, "failing", time.Minute)
	first, second := <-c.deaths, <-c.deaths
	if !first.Failed || !strings.HasSuffix(first.Output, "no storage\n") || second.RestartIn <= first.RestartIn {
		t.Errorf("got %+v, then %+v", first, second)
	}
	delays := retry.Delays(minBackoff, maxBackoff)
	for range 20 {
		restartDelay(delays, 0)
	}
	if looping, healthy := restartDelay(delays, 0), restartDelay(delays, time.Hour); looping != maxBackoff || healthy != minBackoff {
		t.Errorf("the delay is %v in a long loop and %v after a long life", looping, healthy)
	}
}

func TestChildDiesWithAKilledSupervisor(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	deadline := time.Now().Add(30 * time.Second)
	_ = l.SetDeadline(deadline)
	parent := start(t, "parent "+l.Addr().String(), 0)
	conn, err := l.Accept()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	parent.Stop() // With no grace, this is SIGKILL.
	_ = conn.SetDeadline(deadline)
	if _, err := io.ReadAll(conn); err != nil {
		t.Errorf("the orphan lives on: %v", err)
	}
}
