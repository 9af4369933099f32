package local

import (
	"fmt"
	"log/slog"
	"path/filepath"

	"github.com/tidehouse/tidehouse/internal/embedded/s3server"
	"github.com/tidehouse/tidehouse/internal/memlimit"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// leastShare is the memory that a node gets however many there are, if the machine has as much.
const leastShare = 2 << 30

// plan is where each child listens and finds the others. It holds for every restart within one run.
type plan struct {
	cfg            Config
	etcd, etcdPeer string
	localS3        string // empty with outside storage
	s3URL          string
	kafka          string // empty without a broker
	adminListen    string
	adminDial      string
	scaler         string
	secret         secret.Set
}

// plan also gives the children their secrets: the cluster's, etcd's, and the local S3 server's if there is to be one.
func (c *cluster) plan() (p plan, err error) {
	p = plan{
		cfg:         c.cfg,
		s3URL:       c.cfg.S3,
		adminListen: c.reserved.admin.Addr().String(),
		adminDial:   dialable(c.reserved.admin),
	}
	if c.reserved.kafka != nil {
		p.kafka = dialable(c.reserved.kafka)
	}
	value := c.cfg.Secret
	if value+c.cfg.SecretFile == "" {
		if value, err = ownSecret(c.cfg.Dir); err != nil {
			return p, fmt.Errorf("store the cluster secret: %w", err)
		}
	}
	if p.secret, err = secret.Load(rpc.SecretEnv, value, c.cfg.SecretFile, slog.Default()); err != nil {
		return p, err
	}
	c.env = append(localEtcdEnv(c.env), rpc.SecretEnv+"="+value)
	// The nodes share a machine. A variable of the user's own comes later, and wins.
	machine := memlimit.Detect()
	share := max(machine/int64(c.cfg.Nodes), min(machine, leastShare))
	if share >= memlimit.Least {
		c.env = append([]string{fmt.Sprint("TIDEHOUSE_MEMORY_BYTES=", share)}, c.env...)
	}
	if p.etcd, err = stableAddr(loopback); err != nil {
		return p, err
	}
	if p.etcdPeer, err = stableAddr(loopback); err != nil || p.s3URL != "" {
		return p, err
	}
	if p.localS3, err = stableAddr(loopback); err != nil {
		return p, err
	}
	p.s3URL = "http://" + p.localS3 + "/" + s3server.Bucket + "/data"
	keys, err := s3Credentials(c.cfg.Dir)
	if err != nil {
		return p, fmt.Errorf("store the local S3 server's keys: %w", err)
	}
	c.env = localS3Env(c.env, keys)
	return p, nil
}

func (p plan) etcdArgs() []string {
	return []string{"etcd", "--dir", filepath.Join(p.cfg.Dir, "etcd"), "--listen", p.etcd, "--peer", p.etcdPeer}
}

func (p plan) s3Args() []string {
	return []string{"s3", "--dir", filepath.Join(p.cfg.Dir, "s3"), "--listen", p.localS3}
}

func (p plan) kafkaArgs() []string {
	return []string{"kafka-broker", "--dir", filepath.Join(p.cfg.Dir, "kafka"), "--listen", p.kafka}
}

func (p plan) metadArgs() []string {
	return append([]string{
		"metad", "--listen", p.adminListen, "--etcd", "http://" + p.etcd, "--s3", p.s3URL,
		"--scaler", p.scaler, "--retention", p.cfg.Retention.String(), "--open-admin", p.cfg.openAdmin(),
	}, p.tlsArgs()...)
}

func (p plan) computedArgs(id, dir string, g group) []string {
	args := []string{
		"computed", "--id", id, "--dir", dir, "--metad", p.adminDial, "--s3", p.s3URL,
		"--http", loopback + ":0", "--native", loopback + ":0", "--engine", p.cfg.Engine,
		"--cache-bytes", p.cfg.CacheBytes.String(), "--split-min-bytes", p.cfg.SplitMinBytes.String(),
	}
	args = append(args, "--group", g.name, fmt.Sprint("--read-only=", g.readOnly), "--warm-timeout", p.cfg.WarmTimeout.String())
	if p.cfg.EngineConfig != "" {
		args = append(args, "--engine-config", p.cfg.EngineConfig)
	}
	return append(args, p.tlsArgs()...)
}

// tlsArgs are given even when empty, so that the children agree with `up` whatever the environment says.
func (p plan) tlsArgs() []string {
	tls := p.cfg.TLS
	return []string{"--tls-cert", tls.Cert, "--tls-key", tls.Key, "--tls-ca", tls.CA, "--tls-server-name", tls.ServerName}
}
