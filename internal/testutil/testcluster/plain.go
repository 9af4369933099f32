package testcluster

import (
	"context"

	"github.com/tidehouse/tidehouse/internal/clickhouse/engineproc"
	"github.com/tidehouse/tidehouse/internal/clickhouse/plainengine"
)

// Plain is one stock ClickHouse server on a local disk.
type Plain struct {
	*engineproc.Process
	Endpoint
}

// Plain starts the reference engine, with extra XML for its configuration.
func (l *Lab) Plain(ctx context.Context, extra string) (*Plain, error) {
	dir, err := l.Folder("plain")
	if err != nil {
		return nil, err
	}
	p, err := plainengine.Start(ctx, l.Library, dir, extra)
	if err != nil {
		return nil, err
	}
	return &Plain{p, Endpoint{Addr: p.HTTP}}, nil
}
