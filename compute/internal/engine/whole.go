package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// The engine must never be the one to wait for a query's end. It keeps the result in a temporary file meanwhile, and if it
// cannot write that, as on a full disk, it answers 200 with nothing or with the result's start. A result that it streams
// breaks off on any failure. So it always streams, and the waiting is done here.
//
// summedBytes of an awaited result stay in the engine's memory, so that the header's summary counts all of the query.
const summedBytes = 16 << 20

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
	account := e.cfg.Budget.Open(ctx, nil)
	whole := account.NewBuffer()
	_, err := whole.ReadFrom(result)
	if err == nil {
		resp.Body = heldResult{whole.From(0), account}
		return nil
	}
	account.Close()
	if result.err != nil {
		return brokenOff(ctx, result.err)
	}
	if refusal, ok := errors.AsType[*cherr.Error](err); ok {
		refusal.Text = strings.Replace(refusal.Text, "DB::Exception: ",
			"DB::Exception: Cannot keep the result until the end of the query, as wait_end_of_query asks. ", 1)
	}
	return err
}

// heldResult is a body that counts in the node's budget until it is closed.
type heldResult struct {
	io.Reader
	account *admission.Account
}

func (r heldResult) Close() error {
	r.account.Close()
	return nil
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
