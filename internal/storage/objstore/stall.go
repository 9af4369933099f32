package objstore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
)

const (
	stallTimeout = time.Minute
	// replyTimeout is when a request of at most smallBytes is given up and sent again, if its reply has not begun.
	replyTimeout = 10 * time.Second
	smallBytes   = 1 << 20
)

var errStalled = errors.New("S3 has stalled")

// replyDeadline fails a small request for one object that gets no reply within replyTimeout, so that minio repeats it.
// Other requests may rightly take longer.
type replyDeadline struct{ next http.RoundTripper }

func (t replyDeadline) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.RawQuery != "" || r.ContentLength < 0 || r.ContentLength > smallBytes {
		return t.next.RoundTrip(r)
	}
	ctx, cancel := context.WithCancel(r.Context())
	timer := time.AfterFunc(replyTimeout, cancel)
	resp, err := t.next.RoundTrip(r.WithContext(ctx))
	inTime := timer.Stop()
	if err == nil {
		resp.Body = readCloser{resp.Body, cancelOnClose{resp.Body, cancel}}
		return resp, nil
	}
	cancel()
	if !inTime {
		err = fmt.Errorf("no reply within %v", replyTimeout)
	}
	return nil, err
}

type cancelOnClose struct {
	io.Closer
	cancel func()
}

func (c cancelOnClose) Close() error {
	defer c.cancel()
	return c.Closer.Close()
}

// watchdog cancels a transfer of any length once it stops moving.
type watchdog struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	timer  *time.Timer
}

type watchdogKey struct{}

func watch(ctx context.Context) *watchdog {
	w := &watchdog{}
	w.ctx, w.cancel = context.WithCancelCause(context.WithValue(ctx, watchdogKey{}, w))
	w.timer = time.AfterFunc(stallTimeout, func() { w.cancel(errStalled) })
	return w
}

func (w *watchdog) stop() {
	w.timer.Stop()
	w.cancel(nil)
}

// explain returns errStalled for an error that the watchdog caused, which would otherwise look like a cancellation by the caller.
func (w *watchdog) explain(err error) error {
	if err != nil && errors.Is(context.Cause(w.ctx), errStalled) {
		return fmt.Errorf("%w: %s", errStalled, err.Error())
	}
	return err
}

// watchedSource counts an upload as moving while it is being read.
type watchedSource struct {
	io.ReaderAt
	w *watchdog
}

func (s watchedSource) ReadAt(p []byte, offset int64) (int, error) {
	s.w.timer.Reset(stallTimeout)
	return s.ReaderAt.ReadAt(p, offset)
}

// watchedStream is watchedSource for a reader.
type watchedStream struct {
	r io.Reader
	w *watchdog
}

func (s watchedStream) Read(p []byte) (int, error) {
	s.w.timer.Reset(stallTimeout)
	return s.r.Read(p)
}

// watchedReplies counts a call as moving while replies come that the client keeps to itself: the pages of a
// listing, and the blanks that S3 sends for minutes while it completes an upload.
type watchedReplies struct{ next http.RoundTripper }

func (t watchedReplies) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.next.RoundTrip(r)
	if w, ok := r.Context().Value(watchdogKey{}).(*watchdog); ok && err == nil && r.URL.RawQuery != "" {
		resp.Body = readCloser{watchedStream{resp.Body, w}, resp.Body}
	}
	return resp, err
}

type readCloser struct {
	io.Reader
	io.Closer
}

// watchedBody bounds each read of a download; between them, its reader may take its time.
type watchedBody struct {
	io.ReadCloser
	w *watchdog
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.w.timer.Reset(stallTimeout)
	defer b.w.timer.Stop()
	n, err := b.ReadCloser.Read(p)
	return n, b.w.explain(err)
}

func (b watchedBody) Close() error {
	defer b.w.stop()
	return b.ReadCloser.Close()
}
