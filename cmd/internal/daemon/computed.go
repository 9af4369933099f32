package daemon

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime/debug"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/compute"
	"github.com/tidehouse/tidehouse/internal/bytesize"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/memlimit"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/kafkaconn"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
)

// computedOptions holds computed's flags. Those that need no conversion are set in cfg directly.
type computedOptions struct {
	cfg   compute.Config
	metad string
	tls   certs.Files
	logs  logFlags
}

// Computed returns the command that runs a compute node, until it is stopped or drained.
func Computed() *cobra.Command {
	o := &computedOptions{}
	cmd := newCommand("computed", "Run a compute node", o.run, "id", "dir", "s3")
	o.define(cmd.Flags())
	return cmd
}

func (o *computedOptions) define(fs *pflag.FlagSet) {
	cfg := &o.cfg
	size := func(p *int64, name string, value bytesize.Size, usage string) {
		*p = int64(value)
		fs.Var((*bytesize.Size)(p), name, usage)
	}
	host, _ := os.Hostname() // Without one, --id is required.
	fs.StringVar(&cfg.ID, "id", host, "the node's `name`, unique in the cluster")
	fs.StringVar(&cfg.Group, "group", model.DefaultGroup, "`name` of the node's compute group")
	fs.BoolVar(&cfg.ReadOnly, "read-only", false, "refuse changes, and leave merges and Kafka to another group")
	fs.DurationVar(&cfg.WarmTimeout, "warm-timeout", 15*time.Second,
		"how long the node may warm its caches before it takes buckets over; 0 is not at all")
	fs.DurationVar(&cfg.DrainTimeout, "drain-timeout", 25*time.Second, "how long a leaving node lets its statements run on")
	fs.DurationVar(&cfg.Linger, "linger", 200*time.Millisecond,
		"how long a leaving node goes on taking statements once it is no longer ready")
	fs.StringVar(&cfg.Dir, "dir", "", "`folder` for caches and scratch files")
	fs.StringVar(&o.metad, "metad", "127.0.0.1:7070", "`addresses` of one or more metads, separated by commas")
	fs.StringVar(&cfg.S3, "s3", "", s3Usage)
	fs.StringVar(&cfg.HTTP, "http", "127.0.0.1:8123", "`address` for SQL over HTTP")
	fs.StringVar(&cfg.Native, "native", "127.0.0.1:9000", "`address` for the native protocol")
	fs.StringVar(&cfg.Peer, "peer", "127.0.0.1:0", "`address` for calls from other nodes")
	fs.StringVar(&cfg.Advertise, "advertise", "", "`host` at which others reach this node, if not the one that it listens on")
	fs.StringVar(&cfg.Engine, "engine", "", "`path` of the engine's library, instead of fetching it")
	fs.StringVar(&cfg.EngineConfig, "engine-config", "", "XML `file` of further engine settings, the same on every node")
	size(&cfg.CacheBytes, "cache-bytes", 10*bytesize.GiB, "`size` of the node's caches")
	size(&cfg.SplitMinBytes, "split-min-bytes", 64*bytesize.MiB, "`size` from which a table is scanned on several nodes")
	fs.IntVar(&cfg.MergeThreads, "merge-threads", 2, "`number` of merges and mutations that run at once")
	size(&cfg.MergeScratchBytes, "merge-scratch-bytes", 16*bytesize.GiB, "`size` of the disk space for all merges and mutations")
	size(&cfg.MergeMemoryBytes, "merge-memory-bytes", 4*bytesize.GiB, "`size` of the memory for each merge")
	fs.DurationVar(&cfg.SlowQuery, "slow-query", time.Second, "`time` from which a statement is marked and logged as slow")
	fs.StringVar(&cfg.Metrics, "metrics", "", metricsUsage)
	size(&cfg.MemoryBytes, "memory-bytes", 0, "`size` of the memory for the node and its engine, instead of the container's or the machine's")
	size(&cfg.SpillBytes, "spill-bytes", 16*bytesize.GiB, "`size` of the disk space for queries and requests that outgrow memory")
	fs.IntVar(&cfg.MaxConcurrentQueries, "max-concurrent-queries", 0,
		"`number` of statements that run at once, instead of one for each 64 MiB of memory, up to 100")
	fs.IntVar(&cfg.MaxQueuedQueries, "max-queued-queries", 1000, "`number` of statements that may wait for their turn")
	fs.IntVar(&cfg.MaxConnections, "max-connections", 0,
		"`number` of connections to the SQL ports, instead of two for each MiB of memory, up to 4096")
	o.logs.define(fs)
	cmdline.ServerTLSFlags(fs, &o.tls)
}

func (o *computedOptions) run(ctx context.Context) (err error) {
	cfg := o.cfg
	// Secrets have no flags, since other programs can read a command line.
	cfg.Secret, cfg.SecretFile = os.Getenv(rpc.SecretEnv), os.Getenv(rpc.SecretEnv+secret.FileSuffix)
	cfg.Password, cfg.PasswordFile = os.Getenv(sqlclient.PasswordEnv), os.Getenv(sqlclient.PasswordEnv+secret.FileSuffix)
	cfg.Metad = cmdline.List(o.metad)
	// In a Config, 0 stands for the default, so a flag's 0 is either passed in another form or refused.
	cfg.SlowQuery = cmp.Or(cfg.SlowQuery, time.Nanosecond)
	cfg.WarmTimeout = cmp.Or(cfg.WarmTimeout, -1)
	if cfg.SpillBytes == 0 || cfg.MaxQueuedQueries == 0 {
		return errors.New("--spill-bytes and --max-queued-queries must be at least 1")
	}
	cfg.Logger = o.logs.logger(os.Stderr)
	cfg.TLSCert, cfg.TLSKey, cfg.TLSCA, cfg.TLSServerName = o.tls.Cert, o.tls.Key, o.tls.CA, o.tls.ServerName
	if _, err := kafkaconn.CurrentLogins(); err != nil {
		return err
	}
	if cfg.Engine, err = enginelib.Find(ctx, cfg.Engine, os.Stderr); err != nil {
		return err
	}
	if heap := memlimit.Divide(cmp.Or(cfg.MemoryBytes, memlimit.Detect())).Heap; heap > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heap)
	}
	return compute.Run(ctx, cfg)
}
