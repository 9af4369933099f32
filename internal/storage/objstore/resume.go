package objstore

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/tidehouse/tidehouse/internal/watched"
)

// The client repeats a request that fails, but not one whose answer breaks off. That is tried again this often in a row.
const maxBreaks = 10

// goOn reports whether a download that broke off is worth another request, and waits before it.
func goOn(ctx context.Context, err error, breaks int) bool {
	return breaks < maxBreaks && !errors.Is(err, errStalled) && ctx.Err() == nil && watched.Receive(ctx, time.After(time.Millisecond<<breaks))
}

// Range streams length bytes, at least one, from offset, of an object that does not change. That is one GET, unless it breaks off.
func (s *Store) Range(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	body, err := s.rangeOnce(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	return &resumingBody{ReadCloser: body, ctx: ctx, store: s, key: key, offset: offset, end: offset + length}, nil
}

type resumingBody struct {
	io.ReadCloser
	ctx         context.Context
	store       *Store
	key         string
	offset, end int64
}

func (b *resumingBody) Read(p []byte) (int, error) {
	for breaks := 0; b.offset < b.end; breaks++ {
		n, err := b.ReadCloser.Read(p)
		if b.offset += int64(n); n > 0 {
			return n, nil // An error comes again.
		}
		if err == nil || errors.Is(err, io.EOF) || !goOn(b.ctx, err, breaks) {
			return 0, err
		}
		rest, err := b.store.rangeOnce(b.ctx, b.key, b.offset, b.end-b.offset)
		if err != nil {
			return 0, err
		}
		b.Close()
		b.ReadCloser = rest
	}
	return 0, io.EOF
}
