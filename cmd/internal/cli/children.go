package cli

import (
	"context"
	"errors"
	"os"

	"github.com/tidehouse/tidehouse/internal/embedded/etcdserver"
	"github.com/tidehouse/tidehouse/internal/embedded/kafkaserver"
	"github.com/tidehouse/tidehouse/internal/embedded/s3server"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

const exposedUsage = "allow an address that is not loopback, in plain text: for development only"

// Etcd is the child that runs a local cluster's etcd.
func Etcd(ctx context.Context, args []string) error {
	cfg := etcdserver.Config{Token: os.Getenv(rpc.EtcdTokenEnv)}
	f := newFlags("etcd", "")
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the data")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	f.BoolVar(&cfg.Exposed, "exposed", false, exposedUsage)
	f.StringVar(&cfg.Peer, "peer", "", "a second loopback `address`, for etcd's own use")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	if cfg.Dir == "" || cfg.Listen == "" || cfg.Peer == "" {
		return usageError{errors.New("--dir, --listen and --peer are required")}
	}
	return etcdserver.Run(ctx, cfg)
}

// S3 is the child that runs a local cluster's S3 server.
func S3(ctx context.Context, args []string) error {
	cfg := s3server.Config{AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"), SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY")}
	f := newFlags("s3", "")
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the objects")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	f.BoolVar(&cfg.Exposed, "exposed", false, exposedUsage)
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	if cfg.Dir == "" || cfg.Listen == "" {
		return usageError{errors.New("--dir and --listen are required")}
	}
	return s3server.Run(ctx, cfg)
}

// KafkaBroker is the child that runs a local cluster's development broker.
func KafkaBroker(ctx context.Context, args []string) error {
	var cfg kafkaserver.Config
	f := newFlags("kafka-broker", "")
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the topics")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	if cfg.Dir == "" || cfg.Listen == "" {
		return usageError{errors.New("--dir and --listen are required")}
	}
	return kafkaserver.Run(ctx, cfg)
}
