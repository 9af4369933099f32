// Package cli is the tidehouse command line.
package cli

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
)

// Service runs a command. One that runs for long returns nil once it has stopped because ctx ended. One that prints its
// own help returns flag.ErrHelp for -h.
type Service func(ctx context.Context, args []string) error

// App is the program and its surroundings.
type App struct {
	In       io.Reader
	Out, Err io.Writer
	// Children are the commands that `up` runs as processes, by name. Help names only metad and computed.
	Children map[string]Service
}

// usageError is a mistake on the command line.
type usageError struct{ error }

// Run returns the exit status: 0, 1 for a failure, or 2 for a mistake on the command line.
func (a App) Run(args []string) int {
	if len(args) == 0 {
		fmt.Fprint(a.Err, a.usage())
		return 2
	}
	name, prefix := args[0], "tidehouse"
	if a.Children[name] != nil {
		prefix = name // `up` looks for this.
	}
	err := a.dispatch(name, args[1:])
	if wanted, ok := errors.AsType[helpWanted](err); ok {
		err = a.printHelp(wanted.flags)
	}
	if err == nil || errors.Is(err, flag.ErrHelp) {
		return 0
	}
	fmt.Fprintf(a.Err, "%s: %v\n", prefix, err)
	if errors.As(err, new(usageError)) {
		return 2
	}
	return 1
}

func (a App) dispatch(name string, args []string) error {
	switch name {
	case "-h", "-help", "--help":
		name = "help"
	case "-version", "--version":
		name = "version"
	case completeCommand:
		return a.complete(args)
	}
	if c, ok := a.command(name); ok {
		// Most commands leave signals alone: dying closes the connection, which cancels the work.
		return c.run(context.Background(), args)
	}
	if child := a.Children[name]; child != nil {
		return untilSignal(child)(context.Background(), args)
	}
	return usageError{fmt.Errorf("unknown command %q%s; see `tidehouse help`", name, a.hint(name))}
}

// untilSignal asks the service to stop at the first SIGINT or SIGTERM, and ends the process at the second.
func untilSignal(service Service) Service {
	return func(ctx context.Context, args []string) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		signals := make(chan os.Signal, 2)
		signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
		defer signal.Stop(signals)
		go func() {
			<-signals
			cancel()
			os.Exit(128 + int((<-signals).(syscall.Signal)))
		}()
		return service(ctx, args)
	}
}
