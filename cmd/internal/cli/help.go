package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/flaghelp"
	"github.com/tidehouse/tidehouse/internal/buildid"
)

func (a App) usage() string {
	var b strings.Builder
	b.WriteString("Tidehouse runs ClickHouse as a stateless, elastic cluster over S3.\n\nUsage: tidehouse COMMAND [flags]\n")
	for _, c := range a.commands() {
		if c.heading != "" {
			fmt.Fprintf(&b, "\n%s:\n", c.heading)
		}
		fmt.Fprintf(&b, "  %-17s %s\n", c.name+" "+c.operands, c.summary)
	}
	b.WriteString("\nBegin with `tidehouse up --sample`. On several machines, run `tidehouse metad` and `tidehouse computed`.\n")
	return b.String()
}

func (a App) help(_ context.Context, args []string) error {
	if len(args) > 0 && args[0] != "help" && !strings.HasPrefix(args[0], "-") {
		return a.dispatch(args[0], []string{"-h"})
	}
	_, err := fmt.Fprint(a.Out, a.usage())
	return err
}

func (a App) printHelp(f flags) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Usage: %s\n", f.synopsis())
	c, listed := a.command(f.Name())
	if listed {
		fmt.Fprintf(&b, "\n%s.\n", c.summary)
	}
	if len(c.examples) > 0 {
		b.WriteString("\nExamples:\n")
	}
	for _, example := range c.examples {
		fmt.Fprintf(&b, "  tidehouse %s %s\n", c.name, example)
	}
	if list := flaghelp.List(f.FlagSet); list != "" {
		fmt.Fprintf(&b, "\nFlags:\n%s", list)
	}
	_, err := fmt.Fprint(a.Out, b.String())
	return err
}

// hint guesses what an unknown command was meant to be.
func (a App) hint(name string) string {
	switch name {
	case "down", "stop":
		return " (Ctrl-C or SIGTERM stops `tidehouse up`)"
	case "start", "server", "console":
		return " (`tidehouse up` runs a cluster, and prints its console's address)"
	case "client", "query", "shell":
		name = "sql"
	}
	return flaghelp.Suggest(name, a.commandNames())
}

func (a App) version(_ context.Context, args []string) error {
	if _, err := newFlags("version", "").parse(args, 0, 0); err != nil {
		return err
	}
	_, err := fmt.Fprint(a.Out, buildid.Describe("tidehouse"))
	return err
}
