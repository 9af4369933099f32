package httpapi

import (
	"cmp"
	"errors"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/door/intake"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/codec"
)

const (
	// clientTimeout is how long a client may stall in the middle of a request or a result.
	clientTimeout = 5 * time.Minute
	// maxSessionSeconds is ClickHouse's default for max_session_timeout.
	maxSessionSeconds = 3600
)

// parseParams reads a URL's query. Unlike Go's own parser it takes a semicolon for text, as ClickHouse does.
func parseParams(raw string) (url.Values, error) {
	params, err := url.ParseQuery(strings.ReplaceAll(raw, ";", "%3B"))
	if err != nil {
		return nil, cherr.New(cherr.BadArguments, "The URL's parameters are not properly escaped")
	}
	return params, nil
}

// readRequest reads up to the end of the statement. As in ClickHouse, the text is the query parameter
// followed by the body.
func readRequest(account *admission.Account, r *http.Request, body io.Reader, params url.Values) (req door.Request, err error) {
	req = door.Request{ReadOnly: r.Method != http.MethodPost, Payload: command.Payload{Header: http.Header{}}, Account: account}
	for _, name := range []string{"Accept-Encoding", "User-Agent", "Origin", "Referer", "Traceparent"} {
		if values := r.Header[name]; values != nil {
			req.Header[name] = values
		}
	}
	account.WaitUpTo(params.Get("queue_max_wait_ms"))
	room := func(bytes int64) error { return account.Reserve(admission.Decoding, bytes) }
	if body, err = codec.DecodeWithin(room, body, r.Header.Get("Content-Encoding")); errors.Is(err, io.EOF) && r.ContentLength == 0 {
		body = http.NoBody
	} else if err != nil {
		return req, intake.Unreadable(err)
	}
	if kind, attrs, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		if err := readForm(body, attrs["boundary"], params, &req); err != nil {
			return req, err
		}
		body = http.NoBody
	}
	if params.Get("decompress") == "1" {
		body = codec.UnframeWithin(room, body)
	}
	if text := params.Get("query"); text != "" {
		body = io.MultiReader(strings.NewReader(text+"\n"), body)
	}
	limit := cmp.Or(settings.Uint(params.Get("max_query_size"), resolve.DefaultMaxSize), resolve.MaxSize)
	var sql string
	if sql, req.Data, err = intake.Read(account, body, int(min(limit, resolve.MaxSize))); err != nil {
		return req, err
	}
	if req.External != nil {
		if err := account.ReserveTables(req.External.Len()); err != nil {
			return req, err
		}
	}
	database := cmp.Or(params.Get("database"), r.Header.Get("X-ClickHouse-Database"))
	if format := r.Header.Get("X-ClickHouse-Format"); format != "" && !params.Has("default_format") {
		params.Set("default_format", format)
	}
	if id := r.Header.Get("X-ClickHouse-Query-Id"); id != "" && !params.Has("query_id") {
		params.Set("query_id", id)
	}
	if req.Session, err = readSession(params); err != nil {
		return req, err
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool { return settings.Lookup(name).Is(settings.OfHTTP) })
	req.Input = resolve.Input{SQL: sql, Database: database, Params: params}
	return req, nil
}

func readSession(params url.Values) (door.Session, error) {
	seconds, err := strconv.ParseUint(cmp.Or(params.Get("session_timeout"), "60"), 10, 32)
	if err != nil || seconds > maxSessionSeconds {
		return door.Session{}, cherr.New(cherr.InvalidSessionTimeout, "The session's timeout must be a number of seconds up to %d", maxSessionSeconds)
	}
	id := params.Get("session_id")
	return door.Session{
		ID: id, Timeout: time.Duration(seconds) * time.Second, Check: id != "" && params.Get("session_check") == "1", Close: params.Get("close_session") == "1",
	}, nil
}

// patientBody gives up on a client that stalls, however long the whole body takes. Its first error is final.
type patientBody struct {
	control *http.ResponseController
	stall   *admission.Stall

	mu  sync.Mutex // A failed insert's reader may linger while the rest is discarded.
	r   io.Reader
	err error
}

// Body returns a request's body, which fails if the client stalls.
func Body(w http.ResponseWriter, r *http.Request) io.Reader {
	return timedBody(w, r, &admission.Stall{})
}

func timedBody(w http.ResponseWriter, r *http.Request, stall *admission.Stall) io.Reader {
	return &patientBody{r: r.Body, control: http.NewResponseController(w), stall: stall}
}

func (b *patientBody) Read(p []byte) (n int, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.err == nil {
		// Deadlines fail only on a connection that has failed.
		_ = b.control.SetReadDeadline(time.Now().Add(clientTimeout))
		b.stall.Begin()
		n, b.err = b.r.Read(p)
		b.stall.End()
		_ = b.control.SetReadDeadline(time.Time{})
	}
	return n, b.err
}
