package cli

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cli/shell"
	"github.com/tidehouse/tidehouse/cmd/internal/local"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// connection holds the flags of a command that speaks SQL.
type connection struct {
	client *sqlclient.Client
	addr   *string
	tls    *clientTLS
}

// addConnectionFlags defines the flags that say how c reaches the cluster.
func addConnectionFlags(cmd *cobra.Command, c *sqlclient.Client) connection {
	f, defaults := cmd.Flags(), local.Defaults()
	f.StringVar(&c.User, "user", "default", "the user's `name`")
	f.StringVar(&c.Password, "password", "",
		"the user's `password`, which other programs can then see; by default TIDEHOUSE_PASSWORD, or it is asked for")
	c.Password = defaults.Password // As the flag's default, it would be shown in help.
	f.StringVar(&c.Database, "database", "", "the `name` of the current database")
	return connection{c, f.String("http", defaults.HTTP, "the `address` or URL of the HTTP interface"), addTLSFlags(cmd)}
}

// logIn completes the client like apply. If the server refuses its password, a terminal is asked for another.
func (a App) logIn(ctx context.Context, c connection) error {
	if err := c.apply(); err != nil {
		return err
	}
	s := &shell.Shell{In: a.In, Out: a.Out, Err: a.Err, Client: *c.client}
	if err := s.Login(ctx); err != nil {
		return err
	}
	*c.client = s.Client
	return nil
}

// apply completes the client, once the flags are parsed.
func (c connection) apply() (err error) {
	if c.client.Password == "" {
		password, err := secret.Load(sqlclient.PasswordEnv, "", local.Defaults().PasswordFile, slog.Default())
		if err != nil {
			return err
		}
		c.client.Password = password.First()
	}
	var secure bool
	c.client.Addr, secure = hostPort(*c.addr)
	c.tls.on = c.tls.on || secure
	c.client.TLS, err = c.tls.load()
	return err
}

// explain adds advice to a failure to reach the server.
func (c connection) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, sqlclient.ErrUnreachable) && !strings.Contains(c.client.Addr, ":"):
		return fmt.Errorf("%w: --http has no port, so 80 was tried, and Tidehouse's is usually 8123", err)
	case errors.Is(err, sqlclient.ErrUnreachable):
		return fmt.Errorf("%w: %s", err, notRunning("--http"))
	case shell.LoginRefused(err) && c.client.Password == "":
		return fmt.Errorf("%w\nNo password was given: set %s", err, sqlclient.PasswordEnv)
	case errors.As(err, new(*sqlclient.Error)) && !sqlclient.HasCode(err, 0):
		return err // The server was reached, whatever connections of its own it complains of.
	case strings.Contains(err.Error(), `malformed HTTP response "\x00`): // An HTTP/2 server speaks first.
		return fmt.Errorf("%s does not speak HTTP/1, and may be the admin API: --http wants the SQL address, by default %s",
			c.client.Addr, local.Defaults().HTTP)
	}
	return fmt.Errorf("%w%s", err, c.client.TLS.Advice(err.Error(), tlsOn))
}

func hostPort(addr string) (_ string, secure bool) {
	addr, secure = strings.CutPrefix(strings.TrimSuffix(addr, "/"), "https://")
	if _, _, err := net.SplitHostPort(addr); secure && err != nil {
		addr += ":443"
	}
	return strings.TrimPrefix(addr, "http://"), secure
}
