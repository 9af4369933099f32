package nativeapi

import (
	"bufio"
	"net"
	"sync"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
)

// output writes whole packets to a client. It is safe for concurrent use. A failure closes the connection, so that
// nothing can follow part of a packet.
type output struct {
	conn net.Conn

	mu sync.Mutex
	w  *bufio.Writer
}

func newOutput(conn net.Conn) *output {
	return &output{conn: conn, w: bufio.NewWriterSize(patientWriter{conn}, bufferBytes)}
}

// patientWriter gives up on a client that stalls.
type patientWriter struct{ conn net.Conn }

func (w patientWriter) Write(p []byte) (int, error) {
	_ = w.conn.SetWriteDeadline(time.Now().Add(stallTimeout)) // Fails only on a connection that has failed.
	return w.conn.Write(p)
}

func (o *output) write(packet func() error) error {
	o.mu.Lock()
	defer o.mu.Unlock()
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

func (o *output) flush() error { return o.write(o.w.Flush) }

// send writes a packet at once. The connection's reader will notice a failure.
func (o *output) send(packet []byte) {
	if o.queue(packet) == nil {
		_ = o.flush()
	}
}

// block queues a packet with one of the engine's blocks: its frames, or else their content.
func (o *output) block(kind uint64, frames []frame, compressed bool) error {
	return o.write(func() error {
		_, err := o.w.Write([]byte{byte(kind), 0})
		var content []byte
		for i := 0; i < len(frames) && err == nil; i++ {
			if compressed {
				_, err = o.w.Write(frames[i])
			} else if content, err = frames[i].appendContent(content[:0]); err == nil {
				_, err = o.w.Write(content)
			}
		}
		return err
	})
}
