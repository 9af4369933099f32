// Package nativeapi holds the port of ClickHouse's native protocol. It tells each client to use HTTP.
package nativeapi

import (
	"io"
	"net"
	"time"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
)

// Serve answers connections until ln is closed.
func Serve(ln net.Listener) {
	var reply proto.Buffer
	proto.ServerCodeException.Encode(&reply)
	(&proto.Exception{
		Code: proto.Error(cherr.NotImplemented), Name: "DB::Exception",
		Message: "The native protocol is not supported by Tidehouse yet: connect over HTTP",
	}).EncodeAware(&reply, 0)
	for {
		conn, err := ln.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(2 * time.Second))
			if _, err := conn.Write(reply.Buf); err == nil {
				// Closing with the client's greeting unread would reset the connection before it has the answer.
				_, _ = io.CopyN(io.Discard, conn, 1<<16)
			}
		}()
	}
}
