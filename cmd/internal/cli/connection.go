package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"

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

func (f flags) connection(c *sqlclient.Client) connection {
	defaults := local.Defaults()
	c.Password = defaults.Password
	f.StringVar(&c.User, "user", "default", "the user's `name`")
	f.Func("password", "the user's `password`, which other programs can then see; by default TIDEHOUSE_PASSWORD, or it is asked for", func(value string) error {
		c.Password = value
		return nil
	})
	f.StringVar(&c.Database, "database", "", "the `name` of the current database")
	return connection{c, f.String("http", defaults.HTTP, "the `address` or URL of the HTTP interface"), f.clientTLS()}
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
		return fmt.Errorf("%s does not speak HTTP/1, and may be the admin API: --http wants the SQL address, by default %s", c.client.Addr, local.Defaults().HTTP)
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
