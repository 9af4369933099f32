package httpapi

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/door"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/codec"
)

// exceptionMark opens and closes an exception that comes after the start of a result.
const exceptionMark = "\r\n__exception__\r\n"

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// reply is the response to one statement.
type reply struct {
	w       http.ResponseWriter
	node    string
	queryID string
	started time.Time
	// stall times the waits for the client to take more of a result.
	stall *admission.Stall

	// encoding and framed are how a result is compressed here. Left to the engine, it would hide an exception
	// in mid-stream from the door.
	encoding string
	framed   bool

	begun bool
	// body takes the result. It is nil if the engine has compressed that.
	body     io.Writer
	encoders []io.Closer // the outermost first
}

// negotiate takes the compression of the result out of a request, if it can be done here.
func (r *reply) negotiate(req *door.Request) {
	params := req.Input.Params
	r.framed = params.Get("compress") == "1"
	params.Del("compress")
	if settings.IsOff(params.Get("enable_http_compression")) {
		return
	}
	if r.encoding = codec.Choose(strings.Join(req.Header.Values("Accept-Encoding"), ",")); r.encoding != "" || r.framed {
		req.Header.Del("Accept-Encoding")
	}
}

func (r *reply) encode(name string) {
	e := codec.NewEncoder(r.body, name)
	r.body, r.encoders = e, slices.Insert(r.encoders, 0, io.Closer(e))
}

func (r *reply) finish() (err error) {
	for _, e := range r.encoders {
		err = errors.Join(err, e.Close())
	}
	r.body, r.encoders = nil, nil
	return err
}

// head sets the response's header to the engine's, or makes up for it.
func (r *reply) head(engine http.Header) {
	h := r.w.Header()
	for name, values := range engine {
		switch name {
		case "Connection", "Keep-Alive", "Transfer-Encoding", "Content-Length", "Date":
		default:
			h[name] = values
		}
	}
	h.Set("X-ClickHouse-Server-Display-Name", r.node)
	// A browser must neither run nor frame the result, which shares the console's origin.
	h.Set("Content-Security-Policy", "sandbox allow-downloads; default-src 'none'; frame-ancestors 'none'")
	h.Set("X-Content-Type-Options", "nosniff")
	if engine.Get("X-ClickHouse-Query-Id") != "" {
		return
	}
	h.Set("Content-Type", "text/plain; charset=UTF-8")
	h.Set("X-ClickHouse-Query-Id", cmp.Or(r.queryID, uuid.NewString()))
	h.Set("X-ClickHouse-Timezone", "UTC")
	h.Set("X-ClickHouse-Summary", fmt.Sprintf(`{"read_rows":"0","read_bytes":"0","written_rows":"0","written_bytes":"0",`+
		`"total_rows_to_read":"0","result_rows":"0","result_bytes":"0","elapsed_ns":"%d"}`, time.Since(r.started)))
}

// result streams a result, passing each piece on as it comes.
func (r *reply) result(header http.Header, body io.Reader) error {
	r.begun = true
	r.head(header)
	if body == nil {
		return nil
	}
	to := io.Writer(r.w)
	if header.Get("Content-Encoding") == "" {
		if r.body = r.w; r.encoding != "" {
			r.w.Header().Set("Content-Encoding", r.encoding)
			r.encode(r.encoding)
		}
		if r.framed {
			r.encode(codec.Frames)
		}
		to = r.body
	}
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	control := http.NewResponseController(r.w)
	defer r.stall.End()
	for {
		r.stall.End()
		n, err := body.Read(buf[:])
		r.stall.Begin()
		_ = control.SetWriteDeadline(time.Now().Add(clientTimeout)) // Fails only on a connection that has failed.
		if _, err := to.Write(buf[:n]); err != nil {
			return err
		}
		if errors.Is(err, io.EOF) {
			return r.finish()
		} else if err != nil {
			return err
		}
		_ = control.Flush() // The next write reports a broken connection.
	}
}

// Fail answers a request that is no statement with an error in a statement's form.
func Fail(w http.ResponseWriter, err error) {
	(&reply{w: w, started: time.Now()}).fail(err)
}

// fail reports an error. After the start of a result it breaks the connection, so that no client can take
// what it has for the whole.
func (r *reply) fail(err error) {
	e := cherr.From(err)
	if errors.Is(err, door.ErrUnavailable) {
		e = door.Unavailable(err, r.node)
		r.w.Header().Set("X-Tidehouse-Retry", "1")
	}
	if !r.begun {
		r.head(e.Header)
		r.w.Header().Set("X-ClickHouse-Exception-Code", strconv.Itoa(int(e.Code)))
		if e.Status == http.StatusOK { // The engine had to send that early, with its progress.
			e.Status = http.StatusInternalServerError
		}
		r.w.WriteHeader(e.Status)
		fmt.Fprintln(r.w, e.Text)
		return
	}
	// The compressed stream is left without its end, as one more sign.
	if tag := r.w.Header().Get("X-ClickHouse-Exception-Tag"); r.body != nil {
		fmt.Fprintf(r.body, "%s%s\r\n%s\n%d %s%s", exceptionMark, tag, e.Text, len(e.Text)+1, tag, exceptionMark)
	}
	_ = http.NewResponseController(r.w).Flush()
	panic(http.ErrAbortHandler)
}
