package daemon

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"os"
	"runtime/debug"
	"time"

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

// Computed runs a compute node until ctx ends or it is drained.
func Computed(ctx context.Context, args []string) (err error) {
	cfg := compute.Config{Secret: os.Getenv(rpc.SecretEnv), Password: os.Getenv(sqlclient.PasswordEnv)}
	cfg.SecretFile, cfg.PasswordFile = os.Getenv(rpc.SecretEnv+secret.FileSuffix), os.Getenv(sqlclient.PasswordEnv+secret.FileSuffix)
	host, _ := os.Hostname()
	cache, splitMin, scratch, memory := 10*bytesize.GiB, 64*bytesize.MiB, 16*bytesize.GiB, 4*bytesize.GiB
	fs := flag.NewFlagSet("computed", flag.ContinueOnError)
	fs.StringVar(&cfg.ID, "id", host, "the node's `name`, unique in the cluster")
	fs.StringVar(&cfg.Group, "group", model.DefaultGroup, "`name` of the node's compute group")
	fs.BoolVar(&cfg.ReadOnly, "read-only", false, "refuse changes, and leave merges and Kafka to another group")
	fs.DurationVar(&cfg.WarmTimeout, "warm-timeout", 15*time.Second, "how long the node may warm its caches before it takes buckets over; 0 is not at all")
	fs.DurationVar(&cfg.DrainTimeout, "drain-timeout", 25*time.Second, "how long a leaving node lets its statements run on")
	fs.DurationVar(&cfg.Linger, "linger", 200*time.Millisecond, "how long a leaving node goes on taking statements once it is no longer ready")
	fs.StringVar(&cfg.Dir, "dir", "", "`folder` for caches and scratch files")
	metad := fs.String("metad", "127.0.0.1:7070", "`addresses` of one or more metads, separated by commas")
	fs.StringVar(&cfg.S3, "s3", "", s3Usage)
	fs.StringVar(&cfg.HTTP, "http", "127.0.0.1:8123", "`address` for SQL over HTTP")
	fs.StringVar(&cfg.Native, "native", "127.0.0.1:9000", "`address` for the native protocol")
	fs.StringVar(&cfg.Peer, "peer", "127.0.0.1:0", "`address` for calls from other nodes")
	fs.StringVar(&cfg.Advertise, "advertise", "", "`host` at which others reach this node, if not the one that it listens on")
	fs.StringVar(&cfg.Engine, "engine", "", "`path` of the engine's library, instead of fetching it")
	fs.StringVar(&cfg.EngineConfig, "engine-config", "", "XML `file` of further engine settings, the same on every node")
	fs.Var(&cache, "cache-bytes", "`size` of the node's caches")
	fs.Var(&splitMin, "split-min-bytes", "`size` from which a table is scanned on several nodes")
	fs.IntVar(&cfg.MergeThreads, "merge-threads", 2, "`number` of merges and mutations that run at once")
	fs.Var(&scratch, "merge-scratch-bytes", "`size` of the disk space for all merges and mutations")
	fs.Var(&memory, "merge-memory-bytes", "`size` of the memory for each merge")
	fs.DurationVar(&cfg.SlowQuery, "slow-query", time.Second, "`time` from which a statement is marked and logged as slow")
	fs.StringVar(&cfg.Metrics, "metrics", "", metricsUsage)
	logs := newLogFlags(fs)
	fs.Var((*bytesize.Size)(&cfg.MemoryBytes), "memory-bytes", "`size` of the memory for the node and its engine, instead of the container's or the machine's")
	cfg.SpillBytes = int64(16 * bytesize.GiB)
	fs.Var((*bytesize.Size)(&cfg.SpillBytes), "spill-bytes", "`size` of the disk space for queries and requests that outgrow memory")
	fs.IntVar(&cfg.MaxConcurrentQueries, "max-concurrent-queries", 0, "`number` of statements that run at once, instead of one for each 64 MiB of memory, up to 100")
	fs.IntVar(&cfg.MaxQueuedQueries, "max-queued-queries", 1000, "`number` of statements that may wait for their turn")
	fs.IntVar(&cfg.MaxConnections, "max-connections", 0,
		"`number` of connections to the SQL ports, instead of two for each MiB of memory, up to 4096")
	var tls certs.Files
	tls.ServerFlags(fs)
	if err := parse(fs, args, "id", "dir", "s3"); err != nil {
		return err
	}
	cfg.Metad, cfg.CacheBytes, cfg.SplitMinBytes = list(*metad), int64(cache), int64(splitMin)
	cfg.SlowQuery = cmp.Or(cfg.SlowQuery, time.Nanosecond) // In a Config, 0 stands for the default.
	cfg.Logger = logs.logger(os.Stderr)
	cfg.WarmTimeout = cmp.Or(cfg.WarmTimeout, -1)
	cfg.TLSCert, cfg.TLSKey, cfg.TLSCA, cfg.TLSServerName = tls.Cert, tls.Key, tls.CA, tls.ServerName
	cfg.MergeScratchBytes, cfg.MergeMemoryBytes = int64(scratch), int64(memory)
	if _, err := kafkaconn.CurrentLogins(); err != nil {
		return err
	}
	if cfg.Engine, err = enginelib.Find(ctx, cfg.Engine, os.Stderr); err != nil {
		return err
	}
	if cfg.SpillBytes == 0 || cfg.MaxQueuedQueries == 0 { // In a Config, 0 stands for the default.
		return errors.New("--spill-bytes and --max-queued-queries must be at least 1")
	}
	if heap := memlimit.Divide(cmp.Or(cfg.MemoryBytes, memlimit.Detect())).Heap; heap > 0 && os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(heap)
	}
	return compute.Run(ctx, cfg)
}
