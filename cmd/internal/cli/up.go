package cli

import (
	"github.com/spf13/cobra"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/cmd/internal/local"
)

func (a App) upCommand() *cobra.Command {
	cfg := local.Defaults()
	cmd := &cobra.Command{
		Use:        "up",
		Short:      "Run a local cluster and its web console, until Ctrl-C",
		Example:    examples("up --sample", "up --nodes 3 --kafka 127.0.0.1:9092"),
		SuggestFor: []string{"start", "server", "console"},
		Args:       cmdline.Operands(0, 0),
		RunE: cmdline.UntilSignal(func(cmd *cobra.Command, _ []string) error {
			if err := cmdline.SetFromEnv(cmd.Flags(), "tls"); err != nil {
				return err
			}
			return local.Up(cmd.Context(), cfg, a.Out)
		}),
	}
	f := cmd.Flags()
	f.StringVar(&cfg.Dir, "dir", cfg.Dir, "the `folder` of the cluster's state")
	f.IntVar(&cfg.Nodes, "nodes", cfg.Nodes, "the `number` of compute nodes at the start")
	f.StringVar(&cfg.HTTP, "http", cfg.HTTP, "the `address` for SQL over HTTP; beyond loopback it needs TIDEHOUSE_PASSWORD")
	f.StringVar(&cfg.Native, "native", cfg.Native, "the `address` for SQL over the native protocol")
	f.StringVar(&cfg.Admin, "admin", cfg.Admin, "the `address` of the admin API; beyond loopback it needs TIDEHOUSE_SECRET")
	f.StringVar(&cfg.Metrics, "metrics", "", "an `address` for the Prometheus metrics and profiles of metad and all nodes")
	f.StringVar(&cfg.S3, "s3", "", "the `URL` of outside storage: s3://bucket/prefix or http(s)://host:port/bucket/prefix")
	f.StringVar(&cfg.Engine, "engine", "", "the `path` of a libchdb.so to use instead of fetching one; also TIDEHOUSE_ENGINE")
	f.StringVar(&cfg.EngineConfig, "engine-config", "", "an XML `file` of extra engine settings")
	f.Var(&cfg.SplitMinBytes, "split-min-bytes", "a table below this `size` is read whole on one node")
	f.Var(&cfg.CacheBytes, "cache-bytes", "the `size` of each node's cache")
	f.DurationVar(&cfg.Retention, "retention", cfg.Retention, "how long old versions and abandoned uploads stay")
	f.DurationVar(&cfg.WarmTimeout, "warm-timeout", cfg.WarmTimeout,
		"how long a node may warm its caches before it takes buckets over; 0 is not at all")
	f.BoolVar(&cfg.Restore, "restore", false, "rebuild a lost etcd from S3")
	f.BoolVar(&cfg.Sample, "sample", false, "load a generated table, default.events")
	cmdline.ServerTLSFlags(f, &cfg.TLS)
	f.StringVar(&cfg.Kafka, "kafka", "", "also run a Kafka broker for development, at this loopback `address`")
	return cmd
}

// stopHint answers those who look for the opposite of `up`.
func stopHint() *cobra.Command {
	return &cobra.Command{
		Use: "down", Aliases: []string{"stop"}, Hidden: true, DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return cmdline.Usagef("unknown command %q (Ctrl-C or SIGTERM stops `tidehouse up`)", cmd.CalledAs())
		},
	}
}
