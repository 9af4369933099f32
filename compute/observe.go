package compute

import (
	"cmp"
	"context"
	"runtime"
	"syscall"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/observe/monitor"
	"github.com/tidehouse/tidehouse/internal/net/metrics"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// observe makes the node's monitor, and serves its metrics until stop is called.
func (n *node) observe() (stop func(), err error) {
	n.monitor = monitor.New(n.cfg.ID, n.cfg.Group, n.measure, n.log)
	n.activity.SlowAfter, n.activity.Ended = cmp.Or(n.cfg.SlowQuery, time.Second), n.monitor.Ended
	return metrics.Port{Addr: n.cfg.Metrics, Secret: n.secret, TLS: n.tls}.Serve(append(n.monitor.Collectors(), n.store.Meter)...)
}

// History tells another node what this one has been doing.
func (n *node) History(ctx context.Context, req *clusterv1.HistoryRequest) (*clusterv1.HistoryResponse, error) {
	return &clusterv1.HistoryResponse{Samples: n.monitor.History(ctx, req)}, nil
}

// measure gathers the figures that the node's parts keep.
func (n *node) measure(ctx context.Context) monitor.Reading {
	s3, load := n.store.Meter.Traffic(), n.load()
	counts := &clusterv1.Counts{
		S3Reads: s3.Reads, S3Writes: s3.Writes, S3Deletes: s3.Deletes, S3Errors: s3.Errors, S3ReadBytes: s3.ReadBytes, S3WrittenBytes: s3.WrittenBytes,
		EngineStarts: n.engineStarts.Load(),
	}
	levels := &clusterv1.Levels{RunningStatements: uint64(load.Running), QueuedStatements: uint64(load.Queued), Cores: uint64(runtime.GOMAXPROCS(0))}
	n.consumers.Measure(counts, levels)
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) == nil {
		counts.CpuMicroseconds = uint64(usage.Utime.Nano()+usage.Stime.Nano()) / 1000
	}
	var disk syscall.Statfs_t
	if syscall.Statfs(n.cfg.Dir, &disk) == nil {
		levels.DiskBytes, levels.DiskFreeBytes = disk.Blocks*uint64(disk.Bsize), disk.Bavail*uint64(disk.Bsize)
	}
	r := monitor.Reading{Process: counts, Levels: levels}
	if b := n.backend.Get(); b != nil && b.alive.Err() == nil {
		r.Run, r.Engine = b.witness, b.measure(ctx, levels)
	}
	return r
}

// measure returns the backend's counts and fills in its levels, unless the engine does not answer.
func (b *backend) measure(ctx context.Context, levels *clusterv1.Levels) *clusterv1.Counts {
	u, err := b.engine.Usage(ctx)
	if err != nil {
		return nil
	}
	levels.CacheBytes, levels.CacheLimitBytes, levels.MemoryBytes, levels.MemoryLimitBytes = u.CacheBytes, u.CacheLimitBytes, u.MemoryBytes, u.MemoryLimitBytes
	levels.RunningMerges = uint64(len(b.rewriter.Running()))
	indexHits, indexMisses := b.gateway.IndexLookups()
	return &clusterv1.Counts{
		CpuMicroseconds: u.CPUMicroseconds, CacheHitBytes: u.CacheHitBytes, CacheMissBytes: u.CacheMissBytes,
		IndexHits: indexHits, IndexMisses: indexMisses,
		Merges: b.merges.Committed.Load(), FailedMerges: b.merges.Failed.Load(), MergedBytes: b.merges.Bytes.Load(),
	}
}
