package cli

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/cmd/internal/cli/shell"
	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

// sqlCommand takes the program's arguments, to define a flag for each query parameter in them.
func (a App) sqlCommand(args []string) *cobra.Command {
	s := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err}
	cmd := &cobra.Command{
		Use:        "sql [QUERY]",
		Short:      "Run one statement, those of standard input, or a prompt",
		Example:    examples("sql 'SELECT count() FROM events'", "sql 'INSERT INTO t FORMAT CSV' < rows.csv", "sql < script.sql"),
		SuggestFor: []string{"client", "query", "shell"},
	}
	conn, f := addConnectionFlags(cmd, &s.Client), cmd.Flags()
	f.StringVar(&s.Client.Format, "format", "", "the `name` of the output format (default PrettyCompact on a terminal, else TabSeparated)")
	f.StringVar(&s.History, "history", defaultHistory(), "the `file` of the prompt's history; empty for none")
	addParameterFlags(f, args, &s.Client)
	cmd.RunE = func(cmd *cobra.Command, query []string) error {
		if len(query) > 1 {
			return cmdline.Usagef("unexpected argument %q: put the query in quotes, as in tidehouse sql 'SELECT 1'", query[1])
		}
		if err := conn.apply(); err != nil {
			return err
		}
		return conn.explain(s.Run(cmd.Context(), query...))
	}
	return cmd
}

func defaultHistory() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".tidehouse_history")
}

// addParameterFlags defines a flag for each --param_NAME in args, since pflag cannot match flags by a prefix.
func addParameterFlags(f *pflag.FlagSet, args []string, c *sqlclient.Client) {
	define := func(name string) {
		f.Func(name, "the `value` of {NAME:Type} in queries", func(value string) error {
			*c = c.With(name, value)
			return nil
		})
	}
	define("param_NAME") // For the help.
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimPrefix(arg, "--"), "=")
		if strings.HasPrefix(arg, "--param_") && f.Lookup(name) == nil {
			define(name)
		}
	}
}
