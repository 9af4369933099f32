package proxy

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// maxReplayBytes is how much of a body is kept so that it can be sent to another node.
const maxReplayBytes = 1 << 20

// request is a client's request, which can be sent again for as long as all that was read of its body is kept.
// Apart from ended, its fields belong to the upload while one runs.
type request struct {
	in       *http.Request
	kept     []byte
	overflow bool        // more was read than is kept
	broken   error       // why the body will never be complete
	ended    atomic.Bool // the body has been read to its proper end
}

// readRequest reads a short body of known length at once. Any other is read only as a node takes it.
func readRequest(in *http.Request) (*request, error) {
	r := &request{in: in}
	if r.whole() {
		r.kept = make([]byte, in.ContentLength)
		if _, err := io.ReadFull(in.Body, r.kept); err != nil {
			return nil, err
		}
		r.ended.Store(true)
	}
	return r, nil
}

// whole reports whether the body was read at once, in which case kept never changes.
func (r *request) whole() bool {
	return r.in.ContentLength >= 0 && r.in.ContentLength <= maxReplayBytes
}

// Read continues the body after kept. It returns io.EOF only at the body's proper end.
func (r *request) Read(p []byte) (int, error) {
	if r.ended.Load() {
		return 0, io.EOF
	}
	n, err := r.in.Body.Read(p)
	r.overflow = r.overflow || len(r.kept)+n > maxReplayBytes
	if !r.overflow {
		r.kept = append(r.kept, p[:n]...)
	}
	if errors.Is(err, io.EOF) {
		r.ended.Store(true)
	} else if err != nil {
		r.broken = err
	}
	return n, err
}

// outbound returns the request for a node, with the body from its start. The caller has checked overflow.
func (r *request) outbound() *http.Request {
	in := r.in
	out := &http.Request{
		Method:           in.Method,
		URL:              &url.URL{Path: in.URL.Path, RawPath: in.URL.RawPath, RawQuery: in.URL.RawQuery, ForceQuery: in.URL.ForceQuery},
		Host:             in.Host,
		Header:           http.Header{"User-Agent": {""}}, // Or net/http adds its own.
		ContentLength:    in.ContentLength,
		TransferEncoding: in.TransferEncoding,
	}
	copyHeaders(out.Header, in.Header)
	out.Header.Del("Expect") // Our own server answers it.
	switch {
	case in.ContentLength == 0:
	case r.whole():
		out.Body = io.NopCloser(bytes.NewReader(r.kept))
	default:
		out.Body = io.NopCloser(io.MultiReader(bytes.NewReader(r.kept), r))
	}
	return out
}

// isRead reports whether running the request twice is known to be harmless.
func (r *request) isRead() bool {
	if r.in.Method == http.MethodGet || r.in.Method == http.MethodHead {
		return true
	}
	// ClickHouse takes a semicolon as an ordinary character.
	params, err := url.ParseQuery(strings.ReplaceAll(r.in.URL.RawQuery, ";", "%3B"))
	if err != nil || len(params["query"]) > 1 {
		return false
	}
	// The statement is the parameter followed by the body, which tells nothing if it is compressed.
	statement := []byte(params.Get("query") + "\n")
	if r.in.Header.Get("Content-Encoding") == "" && !params.Has("decompress") {
		statement = append(statement, r.kept...)
	}
	return sqltext.IsRead(statement)
}

// copyHeaders copies all but the headers that concern one connection.
func copyHeaders(dst, src http.Header) {
	for name, values := range src {
		switch name {
		case "Connection", "Keep-Alive", "Proxy-Connection", "Te", "Trailer", "Transfer-Encoding", "Upgrade":
			continue
		}
		// net/http changes the case of names, and some clients compare them exactly.
		if rest, ok := strings.CutPrefix(name, "X-Clickhouse-"); ok {
			name = "X-ClickHouse-" + rest
		}
		dst[name] = values
	}
}
