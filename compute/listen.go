package compute

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"time"

	"github.com/ClickHouse/ch-go/proto"
	"golang.org/x/sys/unix"

	"github.com/tidehouse/tidehouse/compute/internal/api/httpapi"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/tunnel"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
)

// wrapListeners puts TLS on the node's ports, if it has a certificate, and takes tunnels out of the peer port's traffic.
func (n *node) wrapListeners() {
	limitUnsent(n.http)
	limitUnsent(n.native)
	n.http = n.tls.Listen(httpapi.CountHeaders(n.http, n.budget))
	if n.tls != nil {
		n.native = nativeTLS{n.tls.Listen(n.native)}
	}
	n.exit = tunnel.NewExit(rpc.Listen(n.peer, n.tls), n.secret)
	n.peer = n.exit
}

// limitUnsent keeps the kernel from queueing megabytes for each client of a listener. Beside that memory, a slow client
// would look stalled until it had read a good part of them.
func limitUnsent(ln net.Listener) {
	const unsentBytes = 256 << 10
	if raw, err := ln.(*net.TCPListener).SyscallConn(); err == nil { // Without it, everything still works.
		_ = raw.Control(func(fd uintptr) {
			_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, unsentBytes)
		})
	}
}

// nativeTLS tells a client that speaks plain text why it is turned away, as net/http does on the HTTP port.
type nativeTLS struct{ net.Listener }

func (l nativeTLS) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return nativeTLSConn{conn.(*tls.Conn)}, nil
}

type nativeTLSConn struct{ *tls.Conn }

func (c nativeTLSConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	return n, explainTLS(err)
}

func (c nativeTLSConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	return n, explainTLS(err)
}

func explainTLS(err error) error {
	plain, ok := errors.AsType[tls.RecordHeaderError](err)
	if !ok || plain.Conn == nil {
		return err
	}
	defer plain.Conn.Close()
	var reply proto.Buffer
	proto.ServerCodeException.Encode(&reply)
	(&proto.Exception{
		Code: proto.Error(cherr.NetworkError), Name: "DB::Exception",
		Message: "This port serves only TLS: turn on the client's secure option",
	}).EncodeAware(&reply, 0)
	_ = plain.Conn.SetDeadline(time.Now().Add(time.Second))
	if _, err := plain.Conn.Write(reply.Buf); err == nil {
		// Closing with some of the greeting unread would reset the connection before the client has the answer.
		_, _ = io.CopyN(io.Discard, plain.Conn, 1<<16)
	}
	return err
}
