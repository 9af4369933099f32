package pack

import (
	"context"
	"io"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// Sink stores an object from a stream. If the stream fails, no object appears.
type Sink interface {
	Stream(ctx context.Context, key string, r io.Reader, size int64) error
}

// Copy writes a pack that has just some parts of another. It arrives complete and checked, or not at all.
func Copy(ctx context.Context, from Source, to Sink, c *clusterv1.PackCopy) (*clusterv1.CopyResponse, error) {
	o, err := OpenObject(ctx, from, c.From, int64(c.Size))
	if err != nil {
		return nil, err
	}
	var body io.ReadCloser
	copied := &clusterv1.CopyResponse{Size: c.Size}
	if c.Whole {
		if body, err = o.Stream(ctx, c.Parts); err != nil {
			return nil, err
		}
	} else {
		format := &seal.Format{}
		format.Raise(c.Format)
		subset, err := o.Subset(ctx, c.Name, c.Parts, format)
		if err != nil {
			return nil, err
		}
		body, copied.Size, copied.Places = subset.Stream(ctx), uint64(subset.Size), subset.Locations
	}
	defer body.Close()
	if err := to.Stream(ctx, c.Folder+c.Name, body, int64(copied.Size)); err != nil {
		return nil, err
	}
	return copied, nil
}
