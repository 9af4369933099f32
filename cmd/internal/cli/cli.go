// Package cli is the tidehouse command line.
package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/buildid"
)

// App is the program and its surroundings.
type App struct {
	In       io.Reader
	Out, Err io.Writer
	// Daemons are the commands metad and computed, which `up` also runs as its children.
	Daemons []*cobra.Command
}

func init() { cobra.EnableCommandSorting = false } // Help lists the commands in the order of their use.

// Run returns the exit status: 0, 1 for a failure, or 2 for a mistake on the command line.
func (a App) Run(args []string) int { return cmdline.Run(a.root(args), args) }

// root returns the tree of commands. It needs the arguments only because `sql` has flags that the user names.
func (a App) root(args []string) *cobra.Command {
	root := &cobra.Command{
		Use: "tidehouse",
		Long: "Tidehouse runs ClickHouse as a stateless, elastic cluster over S3.\n\n" +
			"Begin with `tidehouse up --sample`. On several machines, run `tidehouse metad` and `tidehouse computed`.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cmdline.Usagef("missing command\n\n%s", strings.TrimSpace(cmd.UsageString()))
		},
	}
	root.SetOut(a.Out)
	root.SetErr(a.Err)
	cmdline.AddVersionFlag(root)

	addGroup(root, "Start", a.upCommand(), a.sqlCommand(args))
	addGroup(root, "Move data", a.loadCommand(), a.kafkaCommand(), a.importCommand(), a.exportCommand())
	addGroup(root, "Operate", statusCommand(), a.doctorCommand(), scaleCommand(), drainCommand(), a.fsckCommand(),
		a.backupCommand(), a.restoreCommand(), a.secretsCommand(), upgradeCommand())
	addGroup(root, "Run on several machines", a.Daemons...)
	root.AddCommand(etcdCommand(), s3Command(), kafkaBrokerCommand(), stopHint(), a.versionCommand())
	addHelpAndCompletion(root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
	for _, cmd := range commands {
		cmd.GroupID = title
		root.AddCommand(cmd)
	}
}

// addHelpAndCompletion adds cobra's own commands. Left as they are, they would report success for an unknown command or shell.
func addHelpAndCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	for _, cmd := range root.Commands() {
		switch cmd.Name() {
		case "completion":
			cmdline.RequireSubcommand(cmd)
		case "help":
			cmd.Args = func(_ *cobra.Command, topic []string) error {
				_, _, err := root.Find(topic)
				return err
			}
		}
	}
}

// examples returns a command's Example, with a line for each list of arguments.
func examples(lines ...string) string { return "  tidehouse " + strings.Join(lines, "\n  tidehouse ") }

func (a App) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this build, its engine and its stored format",
		Args:  cmdline.Operands(0, 0),
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(a.Out, buildid.Describe("tidehouse"))
			return err
		},
	}
}
