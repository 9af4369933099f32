package sqlclient

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
)

func TestNothingIsReadBeforeTheRequest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		conn, heard := newWriteFirstConn(near), make(chan string, 1)
		defer conn.Close()
		go func() { _, _ = io.WriteString(far, "hello") }()
		go func() { _, _ = io.Copy(io.Discard, far) }()
		go func() {
			got, _ := io.ReadAll(io.LimitReader(conn, 5))
			heard <- string(got)
		}()
		if synctest.Wait(); len(heard) > 0 {
			t.Fatal("it has read before asking")
		}
		if _, err := io.WriteString(conn, "request"); err != nil || <-heard != "hello" {
			t.Errorf("what the server said was lost (%v)", err)
		}
	})
}
