package cli

import (
	"context"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidehouse/tidehouse/cmd/internal/cli/shell"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
)

func (a App) sql(ctx context.Context, args []string) error {
	s := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err}
	f := newFlags("sql", "[QUERY]")
	conn := f.connection(&s.Client)
	f.StringVar(&s.Client.Format, "format", "", "the `name` of the output format (default PrettyCompact on a terminal, else TabSeparated)")
	f.StringVar(&s.History, "history", defaultHistory(), "the `file` of the prompt's history; empty for none")
	f.queryParameters(args, &s.Client)
	operands, err := f.parse(args, 0, math.MaxInt)
	if err != nil {
		return err
	}
	if len(operands) > 1 {
		return usageError{fmt.Errorf("unexpected argument %q: put the query in quotes, as in tidehouse sql 'SELECT 1'", operands[1])}
	}
	if err := conn.apply(); err != nil {
		return err
	}
	return conn.explain(s.Run(ctx, operands...))
}

func defaultHistory() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".tidehouse_history")
}

// queryParameters defines a flag for each --param_NAME in args, which the flag package cannot match by prefix.
func (f flags) queryParameters(args []string, c *sqlclient.Client) {
	define := func(name string) {
		f.Func(name, "the `value` of {NAME:Type} in queries", func(value string) error {
			*c = c.With(name, value)
			return nil
		})
	}
	define("param_NAME") // For the help.
	for _, arg := range args {
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		if strings.HasPrefix(arg, "-") && strings.HasPrefix(name, "param_") && f.Lookup(name) == nil {
			define(name)
		}
	}
}
