package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// HostedCluster is a cluster whose every process has a host of its own. Processes of one kind all have the same ports.
type HostedCluster struct {
	Admin testcluster.Admin
	// Processes has S3, etcd, metad and the nodes, by the names of their hosts. A node's name is its id.
	Processes map[string]HostedProcess

	t       testing.TB
	network *Network
	storage testcluster.Storage
	env     []string
}

// HostedProcess is a process, its host, and an address at which it takes connections.
type HostedProcess struct {
	*testcluster.Process
	Host *Host
	Addr string
}

// StartHostedCluster starts S3, etcd and metad, and no node.
func StartHostedCluster(t testing.TB, network *Network) *HostedCluster {
	t.Helper()
	s3, etcd, metad := network.AddHost("s3"), network.AddHost("etcd"), network.AddHost("metad")
	c := &HostedCluster{
		Admin:     testcluster.Admin{Addr: metad.Addr(7070), Secret: rand.Text(), Password: rand.Text()},
		Processes: map[string]HostedProcess{}, t: t, network: network,
		storage: testcluster.Storage{Addr: s3.Addr(9900), Bucket: "tidehouse", Prefix: "hosted",
			AccessKey: rand.Text()[:20], SecretKey: rand.Text()},
	}
	c.env = append(c.storage.Env(), rpc.SecretEnv+"="+c.Admin.Secret, sqlclient.PasswordEnv+"="+c.Admin.Password,
		rpc.EtcdTokenEnv+"="+rand.Text())
	c.start(s3, c.storage.Addr, "s3", "--dir", c.folder(s3), "--listen", c.storage.Addr, "--exposed")
	c.start(etcd, etcd.Addr(2379), "etcd", "--dir", c.folder(etcd), "--listen", etcd.Addr(2379), "--peer", "127.0.0.1:2380", "--exposed")
	c.start(metad, c.Admin.Addr, "metad", "--listen", c.Admin.Addr, "--etcd", "http://"+etcd.Addr(2379), "--s3", c.storage.URL())
	return c
}

// StartNode starts a node with an empty folder, on the host that it had before or on a new one.
// Nodes on hosts with an even address listen at that address. The others listen at all, and advertise it.
func (c *HostedCluster) StartNode(id string, flags ...string) HostedProcess {
	c.t.Helper()
	host := c.Processes[id].Host
	if host == nil {
		host = c.network.AddHost(id)
	}
	listen := host.IP.String()
	if host.IP.As4()[3]%2 == 1 {
		listen, flags = "0.0.0.0", slices.Concat(flags, []string{"--advertise", listen})
	}
	return c.start(host, host.Addr(8123), append([]string{
		"computed", "--id", id, "--dir", c.folder(host), "--metad", c.Admin.Addr, "--s3", c.storage.URL(),
		"--http", listen + ":8123", "--native", listen + ":9000", "--peer", listen + ":7071",
	}, flags...)...)
}

func (c *HostedCluster) folder(h *Host) string {
	dir, err := Lab.Folder(h.Name)
	Check(c.t, err)
	return dir
}

// start runs tidehouse on a host, and returns when the test can connect to addr.
func (c *HostedCluster) start(h *Host, addr string, args ...string) HostedProcess {
	c.t.Helper()
	p := HostedProcess{Host: h, Addr: addr}
	Check(c.t, h.Do(func() (err error) {
		p.Process, err = Lab.Start(c.env, args...)
		return err
	}))
	KillAtEnd(c.t, p.Process)
	c.Processes[h.Name] = p
	Eventually(c.t, func(ctx context.Context) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
		if err != nil {
			return fmt.Errorf("%s: %w", h.Name, err)
		}
		return conn.Close()
	})
	return p
}
