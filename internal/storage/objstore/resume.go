package objstore

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tidehouse/tidehouse/internal/retry"
)

// maxBreaks is how often in a row a download that broke off is resumed. minio repeats only requests that get no answer.
const maxBreaks = 10

// resumer paces the attempts at one download. Its zero value is ready for use.
type resumer struct {
	breaks int
	delays backoff.BackOff
}

// wait reports whether a download that broke off with err is worth another request, and waits before it.
func (r *resumer) wait(ctx context.Context, err error) bool {
	if r.breaks == 0 {
		r.delays = retry.Delays(time.Millisecond, time.Second)
	}
	r.breaks++
	return r.breaks <= maxBreaks && !errors.Is(err, errStalled) && retry.Wait(ctx, r.delays)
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
	var resume resumer
	for b.offset < b.end {
		n, err := b.ReadCloser.Read(p)
		b.offset += int64(n)
		if n > 0 {
			return n, nil // The next Read gets the same error again.
		}
		if err == nil || errors.Is(err, io.EOF) || !resume.wait(b.ctx, err) {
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
