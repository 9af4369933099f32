package httpapi

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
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

	begun bool
	// reported says that the result ends with the engine's own account of an exception.
	reported bool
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
	if engine != nil {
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
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	control := http.NewResponseController(r.w)
	var last []byte
	for {
		n, err := body.Read(buf[:])
		_ = control.SetWriteDeadline(time.Now().Add(clientTimeout)) // Fails only on a connection that has failed.
		if _, err := r.w.Write(buf[:n]); err != nil {
			return err
		}
		last = append(last, buf[max(0, n-len(exceptionMark)):n]...)
		last = append(last[:0], last[max(0, len(last)-len(exceptionMark)):]...)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			r.reported = bytes.HasSuffix(last, []byte(exceptionMark[1:]))
			return err
		}
		_ = control.Flush() // The next write reports a broken connection.
	}
}

// fail reports an error. After the start of a result it breaks the connection, so that no client can take
// what it has for the whole.
func (r *reply) fail(err error) {
	e := cherr.From(err)
	if errors.Is(err, ErrUnavailable) {
		e = cherr.New(cherr.NetworkError, "Node %s is starting or stopping", r.node)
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
	if h := r.w.Header(); !r.reported && h.Get("Content-Encoding") == "" {
		tag := h.Get("X-ClickHouse-Exception-Tag")
		fmt.Fprintf(r.w, "%s%s\r\n%s\n%d %s%s", exceptionMark, tag, e.Text, len(e.Text)+1, tag, exceptionMark)
	}
	_ = http.NewResponseController(r.w).Flush()
	panic(http.ErrAbortHandler)
}
