package tunnel

import (
	"context"
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func listen(t *testing.T) net.Listener {
	ln := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { ln.Close() })
	return ln
}

// echo answers once its client has finished sending.
func echo(ln net.Listener, name string) {
	relay.Serve(ln, func(conn net.Conn) {
		defer conn.Close()
		sent, _ := io.ReadAll(conn)
		_, _ = io.WriteString(conn, name+":"+string(sent))
	})
}

func lead(ctx context.Context, t *testing.T, x *Exit, name string) (id string) {
	engine, id := listen(t), NewID(x.Addr().String())
	go echo(engine, name)
	x.SetEngine(ctx, id, engine.Addr().String())
	return id
}

// send returns the answer, which is empty if the connection is turned away.
func send(addr, text string) string {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return ""
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
	_, _ = io.WriteString(conn, text)
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	return string(answer)
}

func TestTunnelLeadsOnlyToTheNamedEngine(t *testing.T) {
	secure := must(certs.Load(must(must(certtest.NewAuthority(t.TempDir())).Issue("node", "127.0.0.1")), quiet))
	for name, tls := range map[string]*certs.Source{"plain": nil, "TLS": secure} {
		t.Run(name, func(t *testing.T) {
			x, es := NewExit(tls.Listen(listen(t)), secret.Fixed("secret")), NewEntrances(t.Context(), secret.Fixed("secret"), tls, quiet)
			want := func(what string, es *Entrances, id, text, answer string) {
				t.Helper()
				if got := send(must(es.Route(id)), text); got != answer {
					t.Errorf("%s: got %.40q, want %.40q", what, got, answer)
				}
			}
			want("before any engine", es, NewID(x.Addr().String()), "hi", "")
			first, much := lead(t.Context(), t, x, "first"), strings.Repeat("0123456789", 300_000)
			want("the engine", es, first, much, "first:"+much)
			want("a wrong secret", NewEntrances(t.Context(), secret.Fixed("wrong"), tls, quiet), first, "hi", "")

			alive, end := context.WithCancel(t.Context())
			second := lead(alive, t, x, "second")
			want("a replaced engine", es, first, "hi", "")
			x.Close()
			want("a draining node", es, second, "hi", "second:hi")
			end()
			want("an ended engine", es, second, "hi", "")
		})
	}
}

func TestOtherConnectionsPassWhole(t *testing.T) {
	x := NewExit(listen(t), secret.Fixed("secret"))
	defer x.Close()
	go echo(x, "calls")
	const preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
	if got := send(x.Addr().String(), preface); got != "calls:"+preface {
		t.Errorf("got %q", got)
	}
	if got := send(x.Addr().String(), "CONNECTION\r\n\r\n"); !strings.HasPrefix(got, "HTTP/1.1 400 ") {
		t.Errorf("a malformed request got %q", got)
	}
}

func TestHeadIsBounded(t *testing.T) {
	if _, err := readHead(strings.NewReader(strings.Repeat("x", maxHeadBytes)+"\r\n\r\n"), ""); err == nil {
		t.Error("an overlong header was read")
	}
}

func TestPortStaysWhileATableNamesIt(t *testing.T) {
	x, es := NewExit(listen(t), secret.Set{}), NewEntrances(t.Context(), secret.Set{}, nil, quiet)
	id := lead(t.Context(), t, x, "engine")
	before := time.Now().Add(-time.Second)
	addr := must(es.Route(id))
	es.sweep(before, "") // Its table may be on its way.
	es.sweep(time.Now().Add(time.Second), "'127.0.0.1:1,"+addr+"',")
	if got := send(addr, "hi"); got != "engine:hi" || must(es.Route(id)) != addr {
		t.Errorf("a port in use answers %q", got)
	}
	if es.sweep(time.Now().Add(time.Second), "'127.0.0.1:1',"); len(es.byEngine) != 0 {
		t.Error("an unused port has stayed")
	}
}

func TestStoppingDoesNotWaitForSilentConnections(t *testing.T) {
	frozen := listen(t) // It never answers.
	x, es := NewExit(listen(t), secret.Set{}), NewEntrances(t.Context(), secret.Set{}, nil, quiet)
	id := lead(t.Context(), t, x, "engine")
	for _, addr := range []string{x.Addr().String(), must(es.Route(id)), must(es.Route(NewID(frozen.Addr().String())))} {
		defer must(net.Dial("tcp", addr)).Close()
	}
	defer must(frozen.Accept()).Close()
	if got := send(must(es.Route(id)), "hi"); got != "engine:hi" { // So the exit has accepted the earlier ones too.
		t.Fatalf("got %q", got)
	}
	began := time.Now()
	x.Stop()
	es.Close()
	if took := time.Since(began); took > openTimeout/2 {
		t.Errorf("stopping took %v", took)
	}
}
