package e2e

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/ClickHouse/clickhouse-go/v2"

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
	check(t, err)
	return a
}

// issue makes a certificate for 127.0.0.1.
func issue(t testing.TB, a *certtest.Authority, name string) *testcluster.TLS {
	t.Helper()
	files, err := a.Issue(name, "127.0.0.1")
	check(t, err)
	tls, err := testcluster.NewTLS(files)
	check(t, err)
	return tls
}

func pingNative(ctx context.Context, options *clickhouse.Options) error {
	conn, err := clickhouse.Open(options)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Ping(ctx)
}

func wantException(t testing.TB, what string, err error, words ...string) {
	t.Helper()
	if _, ok := errors.AsType[*clickhouse.Exception](err); !ok {
		t.Fatalf("%s: want the server's exception, got %v", what, err)
	}
	contains(t, what, err.Error(), words...)
}

func TestUpServesTLS(t *testing.T) {
	t.Parallel()
	tls := issue(t, newAuthority(t), "cluster")
	c := up(t, testcluster.Options{Nodes: 2, Flags: splitAll, Password: sqlPassword, Secret: clusterSecret, TLS: tls})
	command := func(args ...string) (string, error) { return lab.Run(t.Context(), credentials, args...) }
	books := fillLedger(t, c.Endpoint)

	t.Run("queries spread, also after scaling and after an engine's death", func(t *testing.T) {
		books.wantOn(t, nodesOf(t, c.Admin, 2))
		nodes := scale(t, c, 3)
		books.wantOn(t, nodes)
		check(t, syscall.Kill(engineOf(t, nodes[1].PID), syscall.SIGKILL))
		books.wantOn(t, nodes)
		reader := repeat(t, books.holds(c.Endpoint))
		books.wantOn(t, scale(t, c, 2))
		reader.stop()
	})
	t.Run("the commands connect", func(t *testing.T) {
		output, err := command("sql", "--http", c.Addr, "--tls-ca", tls.CA, ledgerQuery)
		check(t, err)
		equal(t, "the ledger", output, books.want+"\n")
		output, err = command("status", "--admin", c.Admin.Addr, "--tls-ca", tls.CA)
		check(t, err)
		contains(t, "the status", output, "ready")
		contains(t, "the banner", c.Process.Output(), "https://"+c.Addr, "--tls-ca "+tls.CA)
	})
	t.Run("the native port speaks TLS", func(t *testing.T) {
		options := &clickhouse.Options{Addr: []string{c.Native}, TLS: tls.Trust.Client(c.Native), Auth: clickhouse.Auth{Password: "wrong"}}
		wantCode(t, pingNative(t.Context(), options), codeAuthentication)
		options.Auth.Password = sqlPassword
		db := clickhouse.OpenDB(options)
		defer db.Close()
		var got [3]string
		check(t, db.QueryRowContext(t.Context(), ledgerQuery).Scan(&got[0], &got[1], &got[2]))
		equal(t, "the ledger", strings.Join(got[:], "\t"), books.want)
	})
	t.Run("plain text is refused with the reason", func(t *testing.T) {
		node := nodesOf(t, c.Admin, 2)[0]
		for _, addr := range []string{c.Addr, node.Addr} {
			reply := do(t, testcluster.Endpoint{Addr: addr}, testcluster.Request{Method: http.MethodGet, SQL: "SELECT 1"})
			equal(t, "the status", reply.Status, http.StatusBadRequest)
			contains(t, "the reply", reply.Body, "HTTPS")
		}
		for _, addr := range []string{c.Native, node.Native} {
			wantException(t, "the native port", pingNative(t.Context(), &clickhouse.Options{Addr: []string{addr}}), "only TLS")
		}
		output, err := command("sql", "--http", c.Addr, "SELECT 1")
		wantFailure(t, output, err, "--tls")
		output, err = command("status", "--admin", c.Admin.Addr)
		wantFailure(t, output, err, "--tls")
	})
	t.Run("a certificate that cannot be trusted is refused with the reason", func(t *testing.T) {
		other := newAuthority(t).File
		for _, args := range [][]string{{"sql", "--http", c.Addr, "SELECT 1"}, {"status", "--admin", c.Admin.Addr}} {
			output, err := command(append(args, "--tls-ca", other)...)
			wantFailure(t, output, err, "unknown authority", "--tls-ca")
			output, err = command(append(args, "--tls-ca", tls.CA, "--tls-server-name", "other.test")...)
			wantFailure(t, output, err, "other.test", "--tls-server-name")
		}
	})
	t.Run("no log or command line holds a secret", func(t *testing.T) {
		texts := map[string]string{"the output of up": c.Process.Output()}
		paths, err := filepath.Glob(filepath.Join(c.Dir, "logs", "*.log"))
		check(t, err)
		for _, n := range nodesOf(t, c.Admin, 2) {
			if onLinux {
				paths = append(paths, fmt.Sprintf("/proc/%d/cmdline", n.PID), fmt.Sprintf("/proc/%d/cmdline", engineOf(t, n.PID)))
			}
		}
		for _, path := range paths {
			text, err := os.ReadFile(path)
			check(t, err)
			texts[path] = string(text)
		}
		contains(t, "what was searched", strings.Join(paths, " "), "metad.log")
		for name, text := range texts {
			if strings.Contains(text, sqlPassword) || strings.Contains(text, clusterSecret) {
				t.Errorf("%s holds a secret", name)
			}
		}
	})
}
