// Package cmdline holds what the command lines of tidehouse, metad and computed share on top of cobra: exit statuses,
// the wording of mistakes, flags from the environment, and signals.
package cmdline

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/internal/buildid"
)

// RunFunc is the body of a command.
type RunFunc = func(cmd *cobra.Command, args []string) error

// Run runs the command of root that args name, and prints its error. It returns the exit status: 0, 1 after a failure,
// or 2 after a mistake on the command line.
func Run(root *cobra.Command, args []string) int {
	root.SilenceErrors, root.SilenceUsage = true, true
	root.SetFlagErrorFunc(explainFlagError)
	// Whatever cobra refuses before a command starts is a mistake on the command line.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	if cmd, _, err := root.Find(args); err == nil {
		args = protectOperands(cmd.Flags(), args)
	}
	root.SetArgs(append([]string{}, args...)) // For nil, cobra would read os.Args.

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	program := root.Name()
	if cmd.Annotations[serviceAnnotation] != "" {
		program = cmd.Name()
	}
	fmt.Fprintf(root.ErrOrStderr(), "%s: %v\n", program, err)
	if !started || errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

const serviceAnnotation = "service"

// Service makes cmd a server that runs until a signal stops it. Its errors begin with its own name, also when it is a
// subcommand, since that is how `tidehouse up` finds the reason for a child's exit in the child's output.
func Service(cmd *cobra.Command, run func(context.Context) error) *cobra.Command {
	cmd.Annotations = map[string]string{serviceAnnotation: "true"}
	cmd.Args = Operands(0, 0)
	cmd.RunE = UntilSignal(func(cmd *cobra.Command, _ []string) error { return run(cmd.Context()) })
	return cmd
}

// UntilSignal cancels the command's context at the first SIGINT or SIGTERM, and ends the process at the second.
// A command that has nothing to clean up does not need it: when the process dies, the server cancels its work.
func UntilSignal(run RunFunc) RunFunc {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		cmd.SetContext(ctx)

		signals, watcherDone := make(chan os.Signal, 2), make(chan struct{})
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		go func() {
			defer close(watcherDone)
			<-signals
			cancel()
			if second, ok := <-signals; ok {
				os.Exit(128 + int(second.(syscall.Signal)))
			}
		}()
		defer func() {
			signal.Stop(signals)
			close(signals)
			<-watcherDone
		}()
		return run(cmd, args)
	}
}

// AddVersionFlag gives cmd a --version, which prints the build instead of running the command.
// Cobra's own flag needs the text in advance, and finding a build's name can take reading the executable.
func AddVersionFlag(cmd *cobra.Command) {
	wanted := cmd.Flags().Bool("version", false, "print the versions of this build, its engine and its stored format")
	run := cmd.RunE
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if !*wanted {
			return run(cmd, args)
		}
		_, err := fmt.Fprint(cmd.OutOrStdout(), buildid.Describe(cmd.Name()))
		return err
	}
}
