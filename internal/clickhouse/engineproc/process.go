// Package engineproc runs unmodified ClickHouse, from its library, as a server in a child process.
package engineproc

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/creack/pty"
)

const (
	startTimeout = time.Minute
	// The terminal's output is not SQL's, so the ports come back in a file.
	startSQL = "SYSTEM START LISTEN TCP; SYSTEM START LISTEN HTTP; " +
		"SELECT getServerPort('tcp_port'), getServerPort('http_port') INTO OUTFILE 'ports' FORMAT TSV"
)

// Process is a running engine.
type Process struct {
	// Native and HTTP are the host:port of its interfaces.
	Native, HTTP string

	process *os.Process
	exited  chan struct{}
	output  tail
}

// Start runs an engine in this program's own binary. The engine is confined
// to dir, an absolute path. There a config.xml must have it listen on host, with both ports 0; the file is
// deleted once read, since it holds passwords.
func Start(ctx context.Context, library, dir, host string) (*Process, error) {
	self, err := executable()
	if err != nil {
		return nil, err
	}
	e := &Process{exited: make(chan struct{})}
	// Only in interactive mode, on a terminal, does the engine survive an error on a native connection.
	// It also exits when the terminal closes, so it cannot outlive this process. Its log is off: every
	// failed query would print its text and a stack trace.
	cmd := exec.Command(self, "engine", "--config-file=config.xml", "--log-level=fatal", "--interactive", "--query", startSQL)
	cmd.Dir = dir
	cmd.Env = []string{childEnv + "=" + library, "HOME=" + dir, "TMPDIR=" + dir, "TZ=UTC", "AWS_EC2_METADATA_DISABLED=true"}
	terminal, err := pty.Start(cmd)
	if err != nil {
		return nil, fmt.Errorf("start the engine: %w", err)
	}
	e.process = cmd.Process
	go func() {
		defer close(e.exited)
		_, _ = io.Copy(&e.output, terminal) // Ends when the process does.
		_ = cmd.Wait()
		terminal.Close()
	}()
	if err := e.awaitPorts(ctx, dir, host); err != nil {
		e.Stop()
		return nil, fmt.Errorf("start the engine: %w", err)
	}
	return e, nil
}

// executable prefers a path that still leads to this very binary after an upgrade has replaced its file.
func executable() (string, error) {
	own := fmt.Sprintf("/proc/%d/exe", os.Getpid())
	if path, err := os.Readlink(own); err == nil && strings.HasSuffix(path, " (deleted)") {
		return own, nil
	}
	return os.Executable()
}

func (e *Process) awaitPorts(ctx context.Context, dir, host string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		text, _ := os.ReadFile(filepath.Join(dir, "ports"))
		if ports := strings.Fields(string(text)); len(ports) == 2 && text[len(text)-1] == '\n' {
			e.Native, e.HTTP = net.JoinHostPort(host, ports[0]), net.JoinHostPort(host, ports[1])
			return os.Remove(filepath.Join(dir, "config.xml"))
		}
		if strings.Contains(e.output.String(), "DB::Exception") { // An interactive engine reports, and waits for more.
			return errors.New(e.output.String())
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-e.exited:
			return fmt.Errorf("it exited: %s", e.output.String())
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// PID is the id of the process.
func (e *Process) PID() int { return e.process.Pid }

// Exited is closed once the process is gone.
func (e *Process) Exited() <-chan struct{} { return e.exited }

// Stop ends the process at once; it holds nothing worth saving.
func (e *Process) Stop() {
	_ = e.process.Kill()
	<-e.exited
}

// tail keeps the last of the engine's output.
type tail struct {
	mu   sync.Mutex
	text []byte
}

var terminalNoise = regexp.MustCompile(`\x1b\[[0-9;?]*[a-zA-Z]|\s+`)

func (t *tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, p...)
	t.text = t.text[max(0, len(t.text)-2048):]
	return len(p), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.Join(strings.Fields(terminalNoise.ReplaceAllString(string(t.text), " ")), " ")
}
