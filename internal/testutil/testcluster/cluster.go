package testcluster

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// Options are what differs from a bare `tidehouse up`.
type Options struct {
	// Nodes is 1 if zero.
	Nodes int
	// Storage is outside storage. Without it, the cluster runs its own S3 server.
	Storage *Storage
	// Flags and Env are passed on. The environment reaches every child, as in TIDEHOUSE_CHECKPOINT_EVERY=200ms.
	Flags, Env       []string
	Password, Secret string
	TLS              *TLS
}

// Cluster is a `tidehouse up` and its folder. Its Endpoint is the front address.
type Cluster struct {
	Endpoint
	Admin  Admin
	Native string
	Dir    string
	// Options may be changed for the next Start.
	Options Options
	// Process is that of the last Start.
	Process *Process

	lab *Lab
}

// Up starts a cluster in a new folder and returns when it is ready.
func (l *Lab) Up(ctx context.Context, opts Options) (*Cluster, error) {
	c, err := l.NewCluster(opts)
	if err != nil {
		return nil, err
	}
	return c, c.Start(ctx)
}

// NewCluster picks a cluster's folder and addresses, and starts nothing.
func (l *Lab) NewCluster(opts Options) (*Cluster, error) {
	parent, err := l.Folder("cluster")
	if err != nil {
		return nil, err
	}
	c := &Cluster{
		Endpoint: Endpoint{Password: opts.Password, TLS: opts.TLS},
		Admin:    Admin{Secret: opts.Secret, Password: opts.Password, TLS: opts.TLS},
		Dir:      filepath.Join(parent, "state"), Options: opts, lab: l,
	}
	return c, FreeAddrs(&c.Addr, &c.Native, &c.Admin.Addr)
}

// Command returns what Start passes to Lab.Start.
func (c *Cluster) Command() (env, args []string) {
	env = []string{sqlclient.PasswordEnv + "=" + c.Options.Password, rpc.SecretEnv + "=" + c.Options.Secret}
	args = []string{
		"up", "--dir", c.Dir, "--nodes", strconv.Itoa(cmp.Or(c.Options.Nodes, 1)),
		"--http", c.Addr, "--native", c.Native, "--admin", c.Admin.Addr,
	}
	if s := c.Options.Storage; s != nil {
		env, args = append(env, s.Env()...), append(args, "--s3", s.URL())
	}
	return slices.Concat(env, c.Options.Env), slices.Concat(args, c.Options.TLS.Flags(), c.Options.Flags)
}

// Start runs the cluster, always on the same folder and addresses, and returns when /ping answers.
func (c *Cluster) Start(ctx context.Context) (err error) {
	env, args := c.Command()
	if c.Process, err = c.lab.Start(env, args...); err != nil {
		return err
	}
	if err := c.Process.awaitReady(ctx, c.Ping); err != nil {
		return fmt.Errorf("start a cluster: %w%s", err, c.childLogs())
	}
	return nil
}

// Stop ends the cluster as Ctrl-C does, and keeps its folder.
func (c *Cluster) Stop(ctx context.Context) error { return c.Process.Stop(ctx) }

// Close kills the cluster and removes its folder.
func (c *Cluster) Close() error {
	if c.Process != nil {
		c.Process.Kill() // Its children follow it.
	}
	return removeAll(filepath.Dir(c.Dir))
}

// NodeDir is the folder of a node's caches and scratch files.
func (c *Cluster) NodeDir(id string) string { return filepath.Join(c.Dir, "nodes", id) }

// Logs is the end of what `up` and each of its children have printed.
func (c *Cluster) Logs() string {
	if c.Process == nil {
		return c.childLogs()
	}
	return c.Process.Logs() + c.childLogs()
}

func (c *Cluster) childLogs() (text string) {
	paths, _ := filepath.Glob(filepath.Join(c.Dir, "logs", "*.log"))
	for _, path := range paths {
		text += logTail(filepath.Base(path), path)
	}
	return text
}
