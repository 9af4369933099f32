package testcluster

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// Etcd is a `tidehouse etcd` on its own.
type Etcd struct {
	*Process
	URL string
}

// Etcd starts an empty etcd.
func (l *Lab) Etcd(ctx context.Context) (*Etcd, error) {
	var listen, peer string
	if err := FreeAddrs(&listen, &peer); err != nil {
		return nil, err
	}
	dir, err := l.Folder("etcd")
	if err != nil {
		return nil, err
	}
	p, err := l.Start(nil, "etcd", "--dir", dir, "--listen", listen, "--peer", peer)
	if err != nil {
		return nil, err
	}
	return &Etcd{p, "http://" + listen}, p.awaitReady(ctx, listening(listen))
}

// Metad is a `tidehouse metad` on its own.
type Metad struct {
	*Process
	Admin
}

// Metad starts a metad, and returns when it or the leader answers for the cluster.
func (l *Lab) Metad(ctx context.Context, etcd *Etcd, s Storage, flags ...string) (*Metad, error) {
	return l.GuardedMetad(ctx, Guards{}, etcd, s, flags...)
}

// Guards are what protects a process, and what its clients then need.
type Guards struct {
	Password, Secret string
	TLS              *TLS
	// Env overrides the rest of the process's environment.
	Env []string
}

func (g Guards) env() []string {
	return append([]string{sqlclient.PasswordEnv + "=" + g.Password, rpc.SecretEnv + "=" + g.Secret}, g.Env...)
}

// GuardedMetad is Metad with a secret or TLS.
func (l *Lab) GuardedMetad(ctx context.Context, g Guards, etcd *Etcd, s Storage, flags ...string) (m *Metad, err error) {
	m = &Metad{Admin: Admin{Secret: g.Secret, Password: g.Password, TLS: g.TLS}}
	if err := FreeAddrs(&m.Addr); err != nil {
		return nil, err
	}
	args := []string{"metad", "--listen", m.Addr, "--etcd", etcd.URL, "--s3", s.URL()}
	if m.Process, err = l.Start(append(s.Env(), g.env()...), slices.Concat(args, g.TLS.Flags(), flags)...); err != nil {
		return nil, err
	}
	return m, m.awaitReady(ctx, func(ctx context.Context) error {
		_, err := m.Status(ctx)
		return err
	})
}

// Computed is a `tidehouse computed` on its own.
type Computed struct {
	*Process
	Endpoint
	Dir string
}

// Computed starts a node that knows these metads, separated by commas, and returns when it is ready.
func (l *Lab) Computed(ctx context.Context, id, metads string, s Storage, flags ...string) (*Computed, error) {
	return l.GuardedComputed(ctx, Guards{}, id, metads, s, flags...)
}

// GuardedComputed is Computed with a password, a secret or TLS.
func (l *Lab) GuardedComputed(ctx context.Context, g Guards, id, metads string, s Storage, flags ...string) (c *Computed, err error) {
	c = &Computed{Endpoint: Endpoint{Password: g.Password, TLS: g.TLS}}
	if err := FreeAddrs(&c.Addr); err != nil {
		return nil, err
	}
	if c.Dir, err = l.Folder(id); err != nil {
		return nil, err
	}
	args := []string{"computed", "--id", id, "--dir", c.Dir, "--metad", metads, "--s3", s.URL(), "--http", c.Addr, "--native", "127.0.0.1:0"}
	if c.Process, err = l.Start(append(s.Env(), g.env()...), slices.Concat(args, g.TLS.Flags(), flags)...); err != nil {
		return nil, err
	}
	return c, c.awaitReady(ctx, c.Ping)
}
