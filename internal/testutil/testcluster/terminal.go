package testcluster

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"
	"golang.org/x/term"
)

// Terminal is a program on a pseudo-terminal of 120 columns.
type Terminal struct {
	*Process
	keyboard *os.File
	initial  *term.State

	mu     sync.Mutex
	screen []byte
	seen   int // how much of screen Expect has passed
}

// OnTerminal runs tidehouse with args, as Start does, but on a terminal. Its home is the lab's folder.
func (l *Lab) OnTerminal(env []string, args ...string) (*Terminal, error) {
	cmd := exec.Command(l.Binary, args...)
	cmd.Env = append(append(l.environ(), "HOME="+l.Dir, "TERM=xterm"), env...)
	keyboard, device, err := pty.Open()
	if err != nil {
		return nil, err
	}
	defer device.Close()
	t := &Terminal{Process: &Process{name: strings.Join(cmd.Args, " "), cmd: cmd, exited: make(chan struct{})}, keyboard: keyboard}
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true} // It ends if the terminal closes.
	if err = pty.Setsize(keyboard, &pty.Winsize{Rows: 40, Cols: 120}); err == nil {
		t.initial, err = term.GetState(int(device.Fd()))
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		keyboard.Close()
		return nil, err
	}
	go func() {
		defer close(t.exited)
		_, _ = io.Copy(screen{t}, keyboard) // Ends when the process does.
		t.err = cmd.Wait()
	}()
	return t, nil
}

type screen struct{ *Terminal }

func (s screen) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.screen = append(s.screen, p...)
	return len(p), nil
}

// Output is all that the program has shown, with its control characters.
func (t *Terminal) Output() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return string(t.screen)
}

// Type presses keys. Enter is "\r".
func (t *Terminal) Type(keys string) error {
	_, err := io.WriteString(t.keyboard, keys)
	return err
}

// Expect waits for each text in turn, after those of earlier calls.
func (t *Terminal) Expect(ctx context.Context, texts ...string) error {
	return Await(ctx, func(context.Context) error {
		for output := t.Output(); len(texts) > 0; texts = texts[1:] {
			at := strings.Index(output[t.seen:], texts[0])
			if at < 0 {
				return fmt.Errorf("want %q on the terminal, which shows %q", texts[0], output[t.seen:])
			}
			t.seen += at + len(texts[0])
		}
		return nil
	})
}

// Changed reports whether the terminal's modes, such as its echo, are not as they were at the start.
func (t *Terminal) Changed() bool {
	now, err := term.GetState(int(t.keyboard.Fd()))
	return err != nil || *now != *t.initial
}

// Close kills the program, if it still runs, and frees the terminal.
func (t *Terminal) Close() {
	t.Kill()
	t.keyboard.Close()
}
