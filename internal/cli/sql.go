package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"

	"github.com/tidehouse/tidehouse/internal/cli/shell"
	"github.com/tidehouse/tidehouse/internal/local"
	"github.com/tidehouse/tidehouse/internal/sqlclient"
)

func (a App) sql(ctx context.Context, args []string) error {
	defaults := local.Defaults()
	s := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err, Client: sqlclient.Client{Password: defaults.Password}}
	f := newFlags("sql", "[QUERY]", a.Out)
	addr := f.String("http", defaults.HTTP, "the `address` or URL of the HTTP interface")
	f.StringVar(&s.Client.User, "user", "default", "the user's `name`")
	f.Func("password", "the user's `password`, which other programs can then see; by default TIDEHOUSE_PASSWORD, or it is asked for", func(value string) error {
		s.Client.Password = value
		return nil
	})
	f.StringVar(&s.Client.Database, "database", "", "the `name` of the current database")
	f.StringVar(&s.Client.Format, "format", "", "the `name` of the output format (default PrettyCompact on a terminal, else TabSeparated)")
	f.StringVar(&s.History, "history", defaultHistory(), "the `file` of the prompt's history; empty for none")
	f.queryParameters(args, &s.Client)
	tls := f.clientTLS()
	operands, err := f.parse(args, 0, 1)
	if err != nil {
		return err
	}
	var secure bool
	s.Client.Addr, secure = hostPort(*addr)
	tls.on = tls.on || secure
	if s.Client.TLS, err = tls.load(); err != nil {
		return err
	}
	switch err = s.Run(ctx, operands...); {
	case err == nil:
		return nil
	case errors.Is(err, sqlclient.ErrUnreachable):
		return fmt.Errorf("%w: %s", err, notRunning("--http"))
	case errors.As(err, new(*sqlclient.Error)) && !sqlclient.HasCode(err, 0):
		return err // The server was reached, whatever connections of its own it complains of.
	}
	return fmt.Errorf("%w%s", err, s.Client.TLS.Advice(err.Error(), tlsOn))
}

func hostPort(addr string) (_ string, secure bool) {
	addr, secure = strings.CutPrefix(strings.TrimSuffix(addr, "/"), "https://")
	if _, _, err := net.SplitHostPort(addr); secure && err != nil {
		addr += ":443"
	}
	return strings.TrimPrefix(addr, "http://"), secure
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
