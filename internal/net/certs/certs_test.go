package certs_test

import (
	"context"
	"crypto/tls"
	"io"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func serve(t *testing.T, f certs.Files) (addr string) {
	ln := must(certs.LoadServer(f, quiet)).Listen(must(net.Listen("tcp", "127.0.0.1:0")))
	t.Cleanup(func() { ln.Close() })
	go relay.Serve(ln, func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.Copy(io.Discard, conn)
	})
	return ln.Addr().String()
}

// shake returns the subject of the server's certificate.
func shake(t *testing.T, client certs.Files, addr string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	conn, err := must(certs.Load(client, quiet)).Secure(ctx, must(net.Dial("tcp", addr)), addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	return conn.(*tls.Conn).ConnectionState().PeerCertificates[0].Subject.CommonName, nil
}

func TestWhomAClientTrusts(t *testing.T) {
	ours, theirs := must(certtest.NewAuthority(t.TempDir())), must(certtest.NewAuthority(t.TempDir()))
	local, named, foreign := must(ours.Issue("local", "127.0.0.1")), must(ours.Issue("named", "db.test")), must(theirs.Issue("foreign", "127.0.0.1"))
	for name, c := range map[string]struct {
		client, server certs.Files
		advice         string // empty if it connects
	}{
		"the authority's":                      {certs.Files{CA: ours.File}, local, ""},
		"the very certificate":                 {certs.Files{CA: local.Cert}, local, ""},
		"another authority's":                  {certs.Files{CA: ours.File}, foreign, "--tls-ca"},
		"another host's":                       {certs.Files{CA: ours.File}, named, "--tls-server-name"},
		"the expected name":                    {certs.Files{CA: ours.File, ServerName: "db.test"}, named, ""},
		"a peer, the authority's":              {named, local, ""},
		"a peer, another authority's":          {local, foreign, "--tls-ca"},
		"a peer, another host's":               {local, named, "--tls-server-name"},
		"a peer, its own under any other name": {named, named, ""},
	} {
		_, err := shake(t, c.client, serve(t, c.server))
		if (err == nil) != (c.advice == "") || err != nil && !strings.Contains(new(certs.Source).Advice(err.Error(), ""), c.advice) {
			t.Errorf("%s: got %v, want the advice %q", name, err, c.advice)
		}
	}
}

func TestReplacedFilesAreUsedOnceTheyFit(t *testing.T) {
	a := must(certtest.NewAuthority(t.TempDir()))
	live, next, client := must(a.Issue("live", "127.0.0.1")), must(a.Issue("next", "127.0.0.1")), certs.Files{CA: a.File}
	addr := serve(t, live)
	first := must(shake(t, client, addr))
	for _, step := range []struct {
		name    string
		err     func() error
		renewed bool
	}{
		{"a missing certificate", func() error { return os.Remove(live.Cert) }, false},
		{"a new certificate", func() error { return os.Rename(next.Cert, live.Cert) }, false},
		{"its key", func() error { return os.Rename(next.Key, live.Key) }, true},
	} {
		if err := step.err(); err != nil {
			t.Fatal(err)
		}
		if got, err := shake(t, client, addr); err != nil || (got != first) != step.renewed {
			t.Errorf("after %s: got %q, %v; the first was %q", step.name, got, err, first)
		}
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	a := must(certtest.NewAuthority(t.TempDir()))
	one, other := must(a.Issue("one", "127.0.0.1")), must(a.Issue("other", "127.0.0.1"))
	for want, f := range map[string]certs.Files{
		"both --tls-cert and --tls-key": {CA: a.File},
		"no such file":                  {Cert: one.Cert + ".gone", Key: one.Key},
		"not a certificate and its key": {Cert: one.Cert, Key: other.Key},
		"holds no certificate in PEM":   {Cert: one.Cert, Key: one.Key, CA: one.Key},
	} {
		if _, err := certs.LoadServer(f, quiet); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// Processes take each step at different moments, so any two that are a step apart must agree.
func TestAnAuthorityIsReplacedInThreeSteps(t *testing.T) {
	old, next := must(certtest.NewAuthority(t.TempDir())), must(certtest.NewAuthority(t.TempDir()))
	both := filepath.Join(t.TempDir(), "both.pem")
	if err := os.WriteFile(both, append(must(os.ReadFile(old.File)), must(os.ReadFile(next.File))...), 0o600); err != nil {
		t.Fatal(err)
	}
	steps := func(name string) []certs.Files {
		a, b := must(old.Issue(name, "127.0.0.1")), must(next.Issue(name, "127.0.0.1"))
		return []certs.Files{a, {Cert: a.Cert, Key: a.Key, CA: both}, {Cert: b.Cert, Key: b.Key, CA: both}, b}
	}
	clients := steps("client")
	for s, server := range steps("server") {
		addr := serve(t, server)
		for c, client := range clients {
			refused := c == 0 && s >= 2 || c == 3 && s <= 1
			if _, err := shake(t, client, addr); (err != nil) != refused {
				t.Errorf("a client at step %d and a server at step %d: %v", c, s, err)
			}
		}
	}
}
