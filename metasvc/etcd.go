package metasvc

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

const etcdPatience = 8 * time.Second

func dialEtcd(ctx context.Context, cfg Config) (*clientv3.Client, error) {
	config, err := etcdConfig(cfg)
	if err != nil {
		return nil, err
	}
	client, err := clientv3.New(config)
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, etcdPatience)
		defer cancel()
		if _, err = client.Get(ctx, cfg.EtcdPrefix); err == nil {
			return client, nil
		}
		client.Close()
	}
	return nil, fmt.Errorf("cannot reach etcd at %s: %w", strings.Join(cfg.Etcd, ", "), err)
}

func etcdConfig(cfg Config) (clientv3.Config, error) {
	config := clientv3.Config{
		Endpoints: cfg.Etcd, Logger: zap.NewNop(), DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 3 * time.Second,
		Username: cfg.EtcdUser, Password: cfg.EtcdPassword, Token: cfg.EtcdToken, DialOptions: slices.Clone(rpc.ClientWindows),
	}
	files := certs.Files{Cert: cfg.EtcdCert, Key: cfg.EtcdKey, CA: cfg.EtcdCA}
	has := func(scheme string) bool {
		return slices.ContainsFunc(cfg.Etcd, func(url string) bool { return strings.HasPrefix(url, scheme) })
	}
	secure := files != certs.Files{} || has("https://")
	switch {
	case len(cfg.Etcd) == 0:
		return config, errors.New("no etcd address is given")
	case (cfg.EtcdUser == "") != (cfg.EtcdPassword == ""):
		return config, errors.New("etcd's user and password must be given together")
	case secure && has("http://"):
		return config, errors.New("with TLS for etcd, all of its URLs must begin with https://")
	case cfg.EtcdUser != "":
		config.DialTimeout = etcdPatience // The client logs in as it is made.
	}
	if secure {
		source, err := certs.Load(files, cfg.Logger)
		if err != nil {
			return config, fmt.Errorf("TLS for etcd: %w", err)
		}
		config.DialOptions = append(config.DialOptions, rpc.Transport(source))
	}
	return config, nil
}
