package local

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"github.com/tidehouse/tidehouse/cmd/internal/local/supervise"
)

const logMegabytes = 10 // of a log, and again of the one before it

// launcher starts children and decides what a death means: during start-up the end of the cluster, later a restart.
type launcher struct {
	self    string
	env     []string
	logDir  string
	console *log.Logger
	started atomic.Bool
	fail    context.CancelCauseFunc
}

// launch runs our own binary with args, whose first is the subcommand, and on the first start also with firstOnly.
func (l *launcher) launch(name string, grace time.Duration, args []string, firstOnly ...string) *supervise.Child {
	logPath := filepath.Join(l.logDir, name+".log")
	return supervise.Start(supervise.Spec{
		Command: func(first bool) *exec.Cmd {
			cmd := exec.Command(l.self, args...)
			if first {
				cmd.Args = append(cmd.Args, firstOnly...)
			}
			cmd.Env = l.env
			return cmd
		},
		Log:   &lumberjack.Logger{Filename: logPath, MaxSize: logMegabytes, MaxBackups: 1},
		Grace: grace,
		Died: func(exit supervise.Exit) {
			if !l.started.Load() {
				l.fail(fmt.Errorf("%s could not start: %s (see %s)", name, exitReason(args[0], exit), logPath))
				return
			}
			l.console.Printf("%s died: %s; restarting it in %v (see %s)", name, exitReason(args[0], exit), exit.RestartIn, logPath)
		},
	})
}

// exitReason returns the error that a command printed as it gave up, or else how it ended.
func exitReason(command string, exit supervise.Exit) string {
	output, prefix := "\n"+exit.Output, "\n"+command+": "
	if i := strings.LastIndex(output, prefix); i >= 0 && exit.Failed {
		return strings.TrimSpace(output[i+len(prefix):])
	}
	return exit.Status
}

// stopAll stops children side by side and waits for them. It skips those that were never started.
func stopAll(children ...*supervise.Child) {
	for _, c := range children {
		if c != nil {
			c.Stop()
			defer func() { <-c.Done() }()
		}
	}
}
