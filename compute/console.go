package compute

import (
	"context"
	"net"

	"google.golang.org/grpc"

	"github.com/tidehouse/tidehouse/compute/internal/api/console"
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/hostcheck"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// openConsole makes the web console, as a client of the node's own SQL port and of the metads' admin API.
func (n *node) openConsole() (closeAll func(), err error) {
	cfg := console.Config{
		Login: n.rights, SQL: sqlclient.Client{Addr: ownAddr(n.http), TLS: n.tls}, Dir: n.cfg.Dir, ReadOnly: n.cfg.ReadOnly,
		Hosts: n.cfg.hosts(),
		CheckPassword: func(ctx context.Context, user, password string) error {
			_, err := n.Login(ctx, user, password)
			return err
		},
	}
	var conns []*grpc.ClientConn
	closeAll = func() {
		for _, conn := range conns {
			conn.Close()
		}
	}
	for _, addr := range n.cfg.Metad {
		conn, err := rpc.Dial(addr, n.secret, n.tls)
		if err != nil {
			closeAll()
			return nil, err
		}
		conns, cfg.Metads = append(conns, conn), append(cfg.Metads, adminv1.NewAdminServiceClient(conn))
	}
	n.console = console.New(cfg)
	return closeAll, nil
}

// hosts returns the names under which the HTTP port serves a user without a password.
func (c Config) hosts() hostcheck.Names { return hostcheck.FromEnv(c.Advertise, c.HTTP) }

// ownAddr returns where this process reaches one of its listeners.
func ownAddr(ln net.Listener) string {
	host, port, _ := net.SplitHostPort(ln.Addr().String()) // It is a TCP address.
	if net.ParseIP(host).IsUnspecified() {
		host = "127.0.0.1"
	}
	return net.JoinHostPort(host, port)
}

// rights checks a password, and returns what its user may do.
func (n *node) rights(ctx context.Context, user, password string) (auth.Principal, error) {
	head, err := n.meta.Current(ctx) // First, so that the password is not checked against an older version.
	if err != nil {
		return auth.Principal{}, err
	}
	client, err := n.Login(ctx, user, password)
	if err != nil {
		return auth.Principal{}, err
	}
	return auth.UserAt(head, client.User)
}
