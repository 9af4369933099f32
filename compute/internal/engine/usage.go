package engine

import (
	"context"
)

// Usage is what an engine has used since it started, and uses now.
type Usage struct {
	CPUMicroseconds               uint64
	CacheHitBytes, CacheMissBytes uint64
	CacheBytes, CacheLimitBytes   uint64
	MemoryBytes, MemoryLimitBytes uint64
}

type counter struct {
	Name  string `ch:"name"`
	Value uint64 `ch:"value"`
}

// Usage asks the engine.
func (e *Engine) Usage(ctx context.Context) (u Usage, err error) {
	rows, err := Select[counter](ctx, e, "SELECT event AS name, value FROM system.events "+
		"UNION ALL SELECT metric, toUInt64(value) FROM system.metrics WHERE value > 0 "+
		"UNION ALL SELECT 'MemoryLimit', toUInt64(getServerSetting('max_server_memory_usage'))")
	fields := map[string]*uint64{
		"UserTimeMicroseconds": &u.CPUMicroseconds, "SystemTimeMicroseconds": &u.CPUMicroseconds,
		"CachedReadBufferReadFromCacheBytes": &u.CacheHitBytes, "CachedReadBufferReadFromSourceBytes": &u.CacheMissBytes,
		"FilesystemCacheSize": &u.CacheBytes, "FilesystemCacheSizeLimit": &u.CacheLimitBytes,
		"MemoryTracking": &u.MemoryBytes, "MemoryLimit": &u.MemoryLimitBytes,
	}
	for _, row := range rows {
		if field := fields[row.Name]; field != nil {
			*field += row.Value
		}
	}
	return u, err
}
