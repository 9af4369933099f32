package certs

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"strings"
)

// Listen puts TLS on a listener. protocols are what it offers by ALPN.
func (s *Source) Listen(ln net.Listener, protocols ...string) net.Listener {
	if s == nil {
		return ln
	}
	return tls.NewListener(ln, &tls.Config{
		NextProtos:     protocols,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return s.now().own, nil },
	})
}

// Secure puts TLS on a connection that was made to addr. If that fails, it closes conn.
func (s *Source) Secure(ctx context.Context, conn net.Conn, addr string) (net.Conn, error) {
	if s == nil {
		return conn, nil
	}
	secured := tls.Client(conn, s.Client(addr))
	if err := secured.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, err
	}
	return secured, nil
}

// Client returns the settings for one connection to host:port.
func (s *Source) Client(addr string) *tls.Config {
	host, _, err := net.SplitHostPort(addr)
	if err != nil {
		host = addr
	}
	m, name := s.now(), cmp.Or(s.files.ServerName, host)
	config := &tls.Config{ServerName: name, RootCAs: m.roots}
	if m.own != nil {
		config.Certificates = []tls.Certificate{*m.own}
		// The usual check is not skipped but replaced: it runs before any other, and would refuse what verify allows.
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return m.verify(state.PeerCertificates, name) }
	}
	return config
}

// verify is the usual check, except that a server with this process's own certificate, and so its key, is trusted at
// any address. A cluster on one machine can then use a certificate that names only its public host.
func (m material) verify(chain []*x509.Certificate, name string) error {
	if bytes.Equal(chain[0].Raw, m.own.Certificate[0]) {
		return nil
	}
	opts := x509.VerifyOptions{DNSName: name, Roots: m.roots, Intermediates: x509.NewCertPool()}
	for _, c := range chain[1:] {
		opts.Intermediates.AddCert(c)
	}
	_, err := chain[0].Verify(opts)
	return err
}

// Advice returns what to try, after a semicolon, if a connection's failure shows that its ends disagree about TLS.
// It goes by the text, since gRPC keeps no more. turnOn is the flag that would turn TLS on.
func (s *Source) Advice(failure, turnOn string) string {
	has := func(text string) bool { return strings.Contains(failure, text) }
	switch {
	case s == nil && (has("server preface") || has("connection reset") || has("broken pipe") || has("to an HTTPS server")):
		return "; if it serves TLS, pass " + turnOn
	case has("does not look like a TLS handshake"):
		return "; it does not serve TLS"
	case has("unknown authority"):
		return "; pass the authority that signed its certificate with --tls-ca"
	case has("certificate is valid for"), has("IP SANs"), has("not valid for any names"):
		return "; connect by a name in its certificate, or pass one with --tls-server-name"
	}
	return ""
}

// DialContext connects to addr, with TLS unless s is nil. It fits an http.Transport whose URLs begin with http://.
func (s *Source) DialContext(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return s.Secure(ctx, conn, addr)
}
