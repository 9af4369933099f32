package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"
)

// smallBody fits a socket's buffer, so writing it cannot wait for a node that is itself waiting to write.
const smallBody = 8 << 10

var buffers = sync.Pool{New: func() any { return new([64 << 10]byte) }}

// exchange is one attempt to have one node answer a request. It must be ended by finish or abandon.
type exchange struct {
	req      *request
	node     *node
	conn     *upstream
	uploaded chan error
	detach   func() bool // false if the client has left and conn was closed for it
}

// begin starts to send req. After an error, nothing has been sent.
func begin(req *request, n *node) (*exchange, error) {
	ctx := req.in.Context()
	conn, err := n.connect(ctx)
	if err != nil {
		return nil, err
	}
	x := &exchange{req: req, node: n, conn: conn, uploaded: make(chan error, 1)}
	x.detach = context.AfterFunc(ctx, func() { conn.Close() })
	if req.whole() && len(req.kept) <= smallBody {
		x.upload()
	} else {
		go x.upload()
	}
	return x, nil
}

func (x *exchange) upload() {
	err := x.req.outbound().Write(x.conn.w)
	if err == nil {
		err = x.conn.w.Flush()
	}
	// The node sees a body that lacks its last bytes or its last chunk. After a mere failure to write, the
	// connection stays open: the node may have answered early.
	if x.req.broken != nil {
		x.conn.Close()
	}
	x.uploaded <- err
}

// response waits for the final response's headers.
func (x *exchange) response() (*http.Response, error) {
	// A frozen node breaks no connection. Once the cluster has given up on it, a read is better off elsewhere.
	stop := context.AfterFunc(x.node.gone, func() {
		if x.req.whole() && x.req.isRead() {
			x.conn.Close()
		}
	})
	for {
		resp, err := http.ReadResponse(x.conn.r, x.req.in)
		if err == nil && resp.StatusCode < http.StatusOK {
			continue
		}
		if !stop() && err == nil {
			resp.Close = true
		}
		return resp, err
	}
}

// relay streams resp to the client. After an error the client's connection must be aborted.
func (x *exchange) relay(w http.ResponseWriter, resp *http.Response) error {
	w.Header()["Content-Type"] = nil // Or net/http guesses one.
	copyHeaders(w.Header(), resp.Header)
	writeHeader(w, x.req, resp.StatusCode)

	client := http.NewResponseController(w)
	if x.conn.r.Buffered() == 0 && resp.Body != http.NoBody {
		if err := client.Flush(); err != nil {
			return err
		}
	}
	buf := buffers.Get().(*[64 << 10]byte)
	defer buffers.Put(buf)
	for {
		n, readErr := resp.Body.Read(buf[:])
		if n > 0 {
			if _, err := w.Write(buf[:n]); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			break
		}
		// What came before a break goes out too: it may hold the error's text.
		if err := errors.Join(client.Flush(), readErr); err != nil {
			return err
		}
	}
	for name, values := range resp.Trailer {
		w.Header()[http.TrailerPrefix+name] = values
	}
	return nil
}

// finish ends an exchange whose response was read to its end, and keeps the connection if it is clean.
func (x *exchange) finish(reusable bool) {
	if !reusable || !x.req.ended.Load() {
		x.abandon()
		return
	}
	// The upload is over or nearly so, unless the node answered without reading it all.
	_ = x.conn.SetWriteDeadline(time.Now().Add(100 * time.Millisecond))
	err := <-x.uploaded
	if x.detach() && err == nil && x.conn.SetWriteDeadline(time.Time{}) == nil {
		x.node.idle.put(x.conn)
	} else {
		x.conn.Close()
	}
}

// abandon closes the connection and waits for the upload, which may be waiting for the client's next bytes.
func (x *exchange) abandon() {
	x.detach()
	x.conn.Close()
	<-x.uploaded
}
