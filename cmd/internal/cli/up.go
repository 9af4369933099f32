package cli

import (
	"context"

	"github.com/tidehouse/tidehouse/cmd/internal/local"
)

func (a App) up(ctx context.Context, args []string) error {
	cfg := local.Defaults()
	f := newFlags("up", "")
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
	f.DurationVar(&cfg.WarmTimeout, "warm-timeout", cfg.WarmTimeout, "how long a node may warm its caches before it takes buckets over; 0 is not at all")
	f.BoolVar(&cfg.Restore, "restore", false, "rebuild a lost etcd from S3")
	f.BoolVar(&cfg.Sample, "sample", false, "load a generated table, default.events")
	cfg.TLS.ServerFlags(f.FlagSet)
	f.StringVar(&cfg.Kafka, "kafka", "", "also run a Kafka broker for development, at this loopback `address`")
	if _, err := f.parse(args, 0, 0); err != nil {
		return err
	}
	return local.Up(ctx, cfg, a.Out)
}
