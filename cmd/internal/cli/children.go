package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/embedded/etcdserver"
	"github.com/tidehouse/tidehouse/internal/embedded/kafkaserver"
	"github.com/tidehouse/tidehouse/internal/embedded/s3server"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

const exposedUsage = "allow an address that is not loopback, in plain text: for development only"

// childCommand returns a hidden command that `up` runs as a process. All of its flags but --exposed are required.
func childCommand(name, summary string, run func(context.Context) error) *cobra.Command {
	cmd := &cobra.Command{Use: name, Short: summary, Hidden: true}
	return cmdline.Service(cmd, func(ctx context.Context) error {
		for _, name := range []string{"dir", "listen", "peer"} {
			if flag := cmd.Flag(name); flag != nil && flag.Value.String() == "" {
				return cmdline.Usagef("--%s is required", name)
			}
		}
		return run(ctx)
	})
}

func etcdCommand() *cobra.Command {
	cfg := etcdserver.Config{Token: os.Getenv(rpc.EtcdTokenEnv)}
	cmd := childCommand("etcd", "Run a local cluster's etcd", func(ctx context.Context) error { return etcdserver.Run(ctx, cfg) })
	f := cmd.Flags()
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the data")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	f.BoolVar(&cfg.Exposed, "exposed", false, exposedUsage)
	f.StringVar(&cfg.Peer, "peer", "", "a second loopback `address`, for etcd's own use")
	return cmd
}

func s3Command() *cobra.Command {
	cfg := s3server.Config{AccessKey: os.Getenv("AWS_ACCESS_KEY_ID"), SecretKey: os.Getenv("AWS_SECRET_ACCESS_KEY")}
	cmd := childCommand("s3", "Run a local cluster's S3 server", func(ctx context.Context) error { return s3server.Run(ctx, cfg) })
	f := cmd.Flags()
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the objects")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	f.BoolVar(&cfg.Exposed, "exposed", false, exposedUsage)
	return cmd
}

func kafkaBrokerCommand() *cobra.Command {
	var cfg kafkaserver.Config
	run := func(ctx context.Context) error { return kafkaserver.Run(ctx, cfg) }
	cmd := childCommand("kafka-broker", "Run a local cluster's development broker", run)
	f := cmd.Flags()
	f.StringVar(&cfg.Dir, "dir", "", "the `folder` of the topics")
	f.StringVar(&cfg.Listen, "listen", "", "the loopback `address` for clients")
	return cmd
}
