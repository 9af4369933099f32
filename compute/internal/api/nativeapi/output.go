package nativeapi

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// output writes whole packets to a client. It is safe for concurrent use. A failure closes the connection, so that
// nothing can follow part of a packet.
type output struct {
	conn  net.Conn
	stall *admission.Stall

	mu sync.Mutex
	w  *bufio.Writer
}

// writers are lent to a connection only from a write to the next flush, since most connections are idle.
var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, bufferBytes) }}

func newOutput(conn net.Conn, stall *admission.Stall) *output {
	return &output{conn: conn, stall: stall}
}

// patientWriter gives up on a client that stalls.
type patientWriter struct{ *output }

func (w patientWriter) Write(p []byte) (written int, err error) {
	defer w.stall.End()
	for n := 0; written < len(p) && err == nil; written += n { // In pieces, so that a slow client is seen to move.
		_ = w.conn.SetWriteDeadline(time.Now().Add(stallTimeout)) // Fails only on a connection that has failed.
		w.stall.Begin()
		n, err = w.conn.Write(p[written:min(len(p), written+4*bufferBytes)])
	}
	return written, err
}

func (o *output) write(packet func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.w == nil {
		o.w = writers.Get().(*bufio.Writer)
		o.w.Reset(patientWriter{o})
	}
	if err := packet(); err != nil {
		o.conn.Close()
		return cherr.New(cherr.QueryWasCancelled, "Cannot write to the client: %s", describe(err))
	}
	return nil
}

// queue writes a packet that may wait for the next flush.
func (o *output) queue(packet []byte) error {
	return o.write(func() error {
		_, err := o.w.Write(packet)
		return err
	})
}

func (o *output) flush() error {
	return o.write(func() error {
		if err := o.w.Flush(); err != nil {
			return err
		}
		o.w.Reset(nil)
		writers.Put(o.w)
		o.w = nil
		return nil
	})
}

// send writes a packet at once. The connection's reader will notice a failure.
func (o *output) send(packet []byte) {
	if o.queue(packet) == nil {
		_ = o.flush()
	}
}

// block queues a packet with one of the engine's blocks: its frames, or else their content.
func (o *output) block(kind uint64, b *block, compressed bool) error {
	return o.write(func() error {
		if _, err := o.w.Write([]byte{byte(kind), 0}); err != nil {
			return err
		}
		var content []byte
		return b.each(func(f frame) (err error) {
			if compressed {
				_, err = o.w.Write(f)
			} else if content, err = f.appendContent(content[:0]); err == nil {
				_, err = o.w.Write(content)
			}
			return err
		})
	})
}
