package testcluster

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// TLS is a server's files, and a client that trusts their authority. A nil TLS stands for plain text.
type TLS struct {
	certs.Files
	// Trust is that client's.
	Trust *certs.Source
	http  *http.Client
}

// NewTLS reads the authority's file.
func NewTLS(f certs.Files) (*TLS, error) {
	trust, err := certs.Load(certs.Files{CA: f.CA, ServerName: f.ServerName}, slog.Default())
	if err != nil {
		return nil, err
	}
	transport := newTransport()
	transport.DialContext = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return trust.Secure(ctx, conn, addr)
	}
	return &TLS{f, trust, &http.Client{Transport: transport}}, nil
}

// Flags are those of metad, computed and `up`.
func (t *TLS) Flags() []string {
	if t == nil {
		return nil
	}
	return []string{"--tls-cert", t.Cert, "--tls-key", t.Key, "--tls-ca", t.CA, "--tls-server-name", t.ServerName}
}

func (t *TLS) source() *certs.Source {
	if t == nil {
		return nil
	}
	return t.Trust
}

// client takes http:// URLs either way.
func (t *TLS) client() *http.Client {
	if t == nil {
		return client
	}
	return t.http
}
