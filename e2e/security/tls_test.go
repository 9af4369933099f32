package security

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	sqlPassword   = "sql-password-7f3a"
	clusterSecret = "cluster-secret-91bc"
)

var credentials = []string{"TIDEHOUSE_PASSWORD=" + sqlPassword, "TIDEHOUSE_SECRET=" + clusterSecret}

func newAuthority(t testing.TB) *certtest.Authority {
	t.Helper()
	a, err := certtest.NewAuthority(t.TempDir())
	Check(t, err)
	return a
}

// issue makes a certificate for 127.0.0.1.
func issue(t testing.TB, a *certtest.Authority, name string) *testcluster.TLS {
	t.Helper()
	files, err := a.Issue(name, "127.0.0.1")
	Check(t, err)
	tls, err := testcluster.NewTLS(files)
	Check(t, err)
	return tls
}

func wantException(t testing.TB, what string, err error, words ...string) {
	t.Helper()
	if _, ok := errors.AsType[*clickhouse.Exception](err); !ok {
		t.Fatalf("%s: want the server's exception, got %v", what, err)
	}
	Contains(t, what, err.Error(), words...)
}

func TestUpServesTLS(t *testing.T) {
	t.Parallel()
	tls := issue(t, newAuthority(t), "cluster")
	c := StartCluster(t, testcluster.Options{Nodes: 2, Flags: SplitAll, Password: sqlPassword, Secret: clusterSecret, TLS: tls})
	command := func(args ...string) (string, error) { return Lab.Run(t.Context(), credentials, args...) }
	books := FillLedger(t, c.Endpoint)

	t.Run("queries spread, also after scaling and after an engine's death", func(t *testing.T) {
		books.WantOn(t, NodesOf(t, c.Admin, 2))
		nodes := Scale(t, c, 3)
		books.WantOn(t, nodes)
		Check(t, syscall.Kill(EnginePID(t, nodes[1].PID), syscall.SIGKILL))
		books.WantOn(t, nodes)
		reader := Repeat(t, books.Verifier(c.Endpoint))
		books.WantOn(t, Scale(t, c, 2))
		reader.Stop()
	})
	t.Run("the commands connect", func(t *testing.T) {
		output, err := command("sql", "--http", c.Addr, "--tls-ca", tls.CA, LedgerQuery)
		Check(t, err)
		Equal(t, "the ledger", output, books.Want+"\n")
		output, err = command("status", "--admin", c.Admin.Addr, "--tls-ca", tls.CA)
		Check(t, err)
		Contains(t, "the status", output, "ready")
		Contains(t, "the banner", c.Process.Output(), "https://"+c.Addr, "--tls-ca "+tls.CA)
	})
	t.Run("the native port speaks TLS", func(t *testing.T) {
		options := &clickhouse.Options{Addr: []string{c.Native}, TLS: tls.Trust.Client(c.Native), Auth: clickhouse.Auth{Password: "wrong"}}
		WantCode(t, PingNative(t.Context(), options), CodeAuthentication)
		options.Auth.Password = sqlPassword
		db := clickhouse.OpenDB(options)
		defer db.Close()
		var got [3]string
		Check(t, db.QueryRowContext(t.Context(), LedgerQuery).Scan(&got[0], &got[1], &got[2]))
		Equal(t, "the ledger", strings.Join(got[:], "\t"), books.Want)
	})
	t.Run("plain text is refused with the reason", func(t *testing.T) {
		node := NodesOf(t, c.Admin, 2)[0]
		for _, addr := range []string{c.Addr, node.Addr} {
			reply := Do(t, testcluster.Endpoint{Addr: addr}, testcluster.Request{Method: http.MethodGet, SQL: "SELECT 1"})
			Equal(t, "the status", reply.Status, http.StatusBadRequest)
			Contains(t, "the reply", reply.Body, "HTTPS")
		}
		for _, addr := range []string{c.Native, node.Native} {
			wantException(t, "the native port", PingNative(t.Context(), &clickhouse.Options{Addr: []string{addr}}), "only TLS")
		}
		output, err := command("sql", "--http", c.Addr, "SELECT 1")
		WantFailure(t, output, err, "--tls")
		output, err = command("status", "--admin", c.Admin.Addr)
		WantFailure(t, output, err, "--tls")
	})
	t.Run("a certificate that cannot be trusted is refused with the reason", func(t *testing.T) {
		other := newAuthority(t).File
		for _, args := range [][]string{{"sql", "--http", c.Addr, "SELECT 1"}, {"status", "--admin", c.Admin.Addr}} {
			output, err := command(append(args, "--tls-ca", other)...)
			WantFailure(t, output, err, "unknown authority", "--tls-ca")
			output, err = command(append(args, "--tls-ca", tls.CA, "--tls-server-name", "other.test")...)
			WantFailure(t, output, err, "other.test", "--tls-server-name")
		}
	})
	t.Run("no log or command line holds a secret", func(t *testing.T) {
		texts := map[string]string{"the output of up": c.Process.Output()}
		paths, err := filepath.Glob(filepath.Join(c.Dir, "logs", "*.log"))
		Check(t, err)
		for _, n := range NodesOf(t, c.Admin, 2) {
			if onLinux {
				paths = append(paths, fmt.Sprintf("/proc/%d/cmdline", n.PID), fmt.Sprintf("/proc/%d/cmdline", EnginePID(t, n.PID)))
			}
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			Check(t, err)
			texts[path] = string(text)
		}
		Contains(t, "what was searched", strings.Join(paths, " "), "metad.log")
		for name, text := range texts {
			if strings.Contains(text, sqlPassword) || strings.Contains(text, clusterSecret) {
				t.Errorf("%s holds a secret", name)
			}
		}
	})
}
