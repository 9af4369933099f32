package scratch

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"sync"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/watched"
)

// Send runs an INSERT just as it is, into a table function or a table of the engine's own, and returns the engine's reply.
// It makes no scratch table and uploads nothing. wire may be nil.
func (w *Writer) Send(ctx context.Context, wire engine.Wire, req engine.Request) (http.Header, error) {
	return send(ctx, w.engine, wire, req, &watched.Value[bool]{})
}

// send runs an INSERT, and reads none of the client's data while it is paused. It succeeds only if the data arrived whole.
func send(ctx context.Context, e *engine.Engine, wire engine.Wire, req engine.Request, paused *watched.Value[bool]) (http.Header, error) {
	awaitResume := func() error {
		_, err := paused.Await(ctx, func(paused bool) bool { return !paused })
		return err
	}
	if req.Data == nil && wire != nil {
		summary, err := wire.Insert(ctx, e, req, awaitResume)
		return summary.Header(), err
	}
	if req.Data == nil {
		return post(ctx, e, req)
	}
	data := &clientData{r: req.Data, awaitResume: awaitResume}
	req.Data = data
	header, err := post(ctx, e, req)
	if err == nil { // The engine may have been content with the start of data that then breaks off.
		_, _ = io.Copy(io.Discard, data)
	}
	if err := cmp.Or(data.failure.Get(), err); err != nil {
		return nil, err
	}
	return header, nil
}

// post runs a request over HTTP, and reads the reply to its end.
func post(ctx context.Context, e *engine.Engine, req engine.Request) (http.Header, error) {
	resp, err := e.Do(ctx, req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if _, err := io.Copy(io.Discard, resp.Body); err != nil { // A reply that breaks off hides an exception.
		return nil, errors.Join(engine.ErrUnreachable, err)
	}
	return resp.Header, nil
}

// clientData is an insert's data. It remembers why it broke off, and waits while the insert is paused.
type clientData struct {
	awaitResume func() error
	failure     watched.Value[error]

	mu sync.Mutex // The HTTP client may still be reading when the engine has replied.
	r  io.Reader
}

func (s *clientData) Read(p []byte) (int, error) {
	if err := s.awaitResume(); err != nil {
		return 0, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.r.Read(p)
	if err != nil && err != io.EOF { // An error that wraps EOF is a stream that ended early.
		var exception *cherr.Error
		if !errors.As(err, &exception) {
			exception = cherr.New(cherr.CannotReadAllData, "Cannot read all of the insert's data: %v", err)
		}
		s.failure.Set(exception)
	}
	return n, err
}
