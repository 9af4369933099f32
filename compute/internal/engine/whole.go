package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
)

// The engine must never be the one to wait for a query's end. It keeps the result in a temporary file meanwhile, and if it
// cannot write that, as on a full disk, it answers 200 with nothing or with the result's start. A result that it streams
// breaks off on any failure. So it always streams, and the waiting is done here.
const (
	// summedBytes of an awaited result stay in the engine's memory, so that the header's summary counts all of the query.
	summedBytes = 16 << 20
	// heldBytes of it stay in this process's memory. A larger result goes to a file.
	heldBytes = 256 << 10
)

// These are the two ways to ask for it. The setting wins.
const waitParam, waitSetting = "wait_end_of_query", "http_wait_end_of_query"

// awaitsEnd reports whether a request asks for no result until the query has succeeded.
func awaitsEnd(params url.Values) bool {
	value := params.Get(waitParam)
	if values := params[waitSetting]; len(values) > 0 {
		value = values[len(values)-1]
	}
	return value != "" && value != "0" && !strings.EqualFold(value, "false")
}

// streamed returns the parameters with which the engine keeps no result on disk.
func streamed(params url.Values) url.Values {
	own := url.Values{}
	maps.Copy(own, params)
	if awaitsEnd(params) {
		own.Set("buffer_size", strconv.Itoa(summedBytes))
		own.Set("http_write_exception_in_output_format", "0") // A late one would end the stream in good order.
	}
	own.Del(waitSetting)
	own.Set(waitParam, "0")
	return own
}

// awaitEnd replaces a response's body with a copy of all of it.
func (e *Engine) awaitEnd(ctx context.Context, resp *http.Response) error {
	defer resp.Body.Close()
	result := &firstError{r: Result(resp)}
	start, _ := io.ReadAll(io.LimitReader(result, heldBytes))
	if result.err != nil {
		return brokenOff(ctx, result.err)
	}
	if len(start) < heldBytes {
		resp.Body = io.NopCloser(bytes.NewReader(start))
		return nil
	}
	f, err := spool(e.Dir(), io.MultiReader(bytes.NewReader(start), result), cmp.Or(e.cfg.SpillBytes, math.MaxInt64-1))
	if result.err != nil {
		return brokenOff(ctx, result.err)
	}
	if err != nil {
		return cherr.New(cherr.NotEnoughSpace, "Cannot keep the result until the end of the query, as wait_end_of_query asks: %v", err)
	}
	resp.Body = f
	return nil
}

// spool copies r to a file without a name, and returns that at its start.
func spool(dir string, r io.Reader, limit int64) (*os.File, error) {
	f, err := os.CreateTemp(dir, "result")
	if err != nil {
		return nil, err
	}
	_ = os.Remove(f.Name()) // If it stays, it goes with the engine's folder.
	size, err := io.Copy(f, io.LimitReader(r, limit+1))
	if err == nil && size > limit {
		err = fmt.Errorf("it has more than the %d bytes of --spill-bytes", limit)
	}
	if err == nil {
		_, err = f.Seek(0, io.SeekStart)
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

// firstError remembers why reading failed, to tell that from a failure of the writing.
type firstError struct {
	r   io.Reader
	err error
}

func (f *firstError) Read(p []byte) (int, error) {
	n, err := f.r.Read(p)
	if err != io.EOF { // An error that wraps EOF is a result that ended early.
		f.err = cmp.Or(f.err, err)
	}
	return n, err
}

// brokenOff returns why a result has ended early.
func brokenOff(ctx context.Context, err error) error {
	var exception *cherr.Error
	switch {
	case errors.As(err, &exception):
		return err
	case ctx.Err() != nil:
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w: %w", ErrUnreachable, err)
}
