package supervise

import (
	"io"
	"os"
	"os/exec"
)

// lifelineEnv tells a child that its standard input is a pipe which closes only when its parent is gone.
// Unlike a parent-death signal, that works on every Unix.
const lifelineEnv = "TIDEHOUSE_LIFELINE"

func startWithLifeline(cmd *exec.Cmd) error {
	cmd.Env = append(cmd.Environ(), lifelineEnv+"=1")
	// cmd holds the writing end until Wait returns. No other child inherits it.
	if _, err := cmd.StdinPipe(); err != nil {
		return err
	}
	return cmd.Start()
}

// FollowParent makes a supervised process exit at once when its supervisor dies, even by SIGKILL.
// It does nothing in any other process, this one's own children included.
func FollowParent() {
	if os.Getenv(lifelineEnv) == "" {
		return
	}
	_ = os.Unsetenv(lifelineEnv)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
}
