// Package local runs a whole cluster on one machine, as real processes: etcd, an S3 server, metad and compute nodes.
//
// The children are the running binary itself, so it must offer the subcommands etcd, s3, kafka-broker, metad and computed,
// and call supervise.FollowParent. A cluster's folder holds:
//
//	etcd/           the catalog's recent history
//	s3/             the local S3 server's objects
//	s3-credentials  its keys
//	kafka/          the development broker's topics, if there is one
//	secret          the cluster secret, if none is given
//	nodes/          the compute nodes' caches, which may be deleted at any time
//	logs/           each child's output
//	lock            held while the cluster runs
package local

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"time"

	"github.com/tidehouse/tidehouse/internal/bytesize"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

const (
	maxNodes      = 1024
	minCacheBytes = 16 * bytesize.MiB
)

// Config holds the flags of `tidehouse up`, whose names its errors use.
type Config struct {
	Dir   string
	Nodes int

	HTTP, Native, Admin string
	Metrics             string // empty for none
	Kafka               string // empty for no development broker

	S3           string // empty for a local S3 server
	Engine       string
	EngineConfig string

	SplitMinBytes          bytesize.Size
	CacheBytes             bytesize.Size
	Retention, WarmTimeout time.Duration
	Restore                bool
	Sample                 bool

	TLS certs.Files

	// The children inherit these from the environment, so they must be its values.
	Password, Secret, PasswordFile, SecretFile string
}

// Defaults returns the configuration of a bare `tidehouse up`.
func Defaults() Config {
	return Config{
		Dir:           ".tidehouse",
		Nodes:         2,
		HTTP:          "127.0.0.1:8123",
		Native:        "127.0.0.1:9000",
		Admin:         "127.0.0.1:7070",
		SplitMinBytes: 64 * bytesize.MiB,
		CacheBytes:    10 * bytesize.GiB,
		Retention:     time.Hour,
		WarmTimeout:   15 * time.Second,
		Password:      os.Getenv(sqlclient.PasswordEnv),
		Secret:        os.Getenv(rpc.SecretEnv),
		PasswordFile:  os.Getenv(sqlclient.PasswordEnv + secret.FileSuffix),
		SecretFile:    os.Getenv(rpc.SecretEnv + secret.FileSuffix),
	}
}

func (c Config) validate() error {
	switch {
	case c.Dir == "":
		return errors.New("--dir must name a folder")
	case c.Nodes < 1 || c.Nodes > maxNodes:
		return fmt.Errorf("--nodes must be from 1 to %d", maxNodes)
	case c.CacheBytes < minCacheBytes:
		return fmt.Errorf("--cache-bytes must be at least %v", minCacheBytes)
	case c.Retention < 0:
		return errors.New("--retention must not be negative")
	}
	return errors.Join(
		checkExposure("--http", c.HTTP, sqlclient.PasswordEnv, c.Password+c.PasswordFile),
		checkExposure("--native", c.Native, sqlclient.PasswordEnv, c.Password+c.PasswordFile),
		checkExposure("--admin", c.Admin, rpc.SecretEnv, c.Secret+c.SecretFile),
		checkKafka(c.Kafka),
		checkS3(c.S3),
	)
}

func checkExposure(flag, addr, env, credential string) error {
	if _, _, err := net.SplitHostPort(addr); err != nil {
		return fmt.Errorf("%s %q: want host:port", flag, addr)
	}
	if credential == "" && !rpc.IsLoopback(addr) {
		return fmt.Errorf("%s %s is not a loopback address, so other machines could connect: set %s first", flag, addr, env)
	}
	return nil
}

func checkKafka(addr string) error {
	if addr != "" && !rpc.IsLoopback(addr) {
		return fmt.Errorf("--kafka %q: want a loopback host:port such as 127.0.0.1:9092, since the development broker has no login", addr)
	}
	return nil
}

// checkS3 refuses a URL that may hold credentials, since it is passed on the children's command lines. metad checks the rest.
func checkS3(location string) error {
	if location == "" {
		return nil
	}
	u, err := url.Parse(location)
	if err != nil || u.Host == "" || (u.Scheme != "s3" && u.Scheme != "http" && u.Scheme != "https") {
		return errors.New("--s3: want s3://bucket/prefix or http(s)://host:port/bucket/prefix")
	}
	if u.User != nil {
		return errors.New("--s3: give credentials in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, not in the URL")
	}
	return nil
}

// resolve makes paths absolute, since children may change their working directory.
func (c *Config) resolve() (err error) {
	if c.EngineConfig != "" {
		if _, err := os.ReadFile(c.EngineConfig); err != nil {
			return fmt.Errorf("--engine-config: %w", err)
		}
		if c.EngineConfig, err = filepath.Abs(c.EngineConfig); err != nil {
			return err
		}
	}
	for _, path := range []*string{&c.Dir, &c.TLS.Cert, &c.TLS.Key, &c.TLS.CA} {
		if *path != "" && err == nil {
			*path, err = filepath.Abs(*path)
		}
	}
	return err
}
