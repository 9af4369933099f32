package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/cmd/internal/cmdline"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/net/secret"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// invocation is a command and what it must do. out is all of standard output, err a part of standard error.
type invocation struct {
	args     []string
	in       string
	status   int
	out, err string
}

func (c invocation) check(t *testing.T, flags ...string) {
	t.Helper()
	var out, errOut strings.Builder
	metad := cmdline.Service(&cobra.Command{Use: "metad"}, func(context.Context) error { return errors.New("no storage") })
	app := App{In: strings.NewReader(c.in), Out: &out, Err: &errOut, Daemons: []*cobra.Command{metad}}
	got := app.Run(append(c.args, flags...))
	if got != c.status || out.String() != c.out || !strings.Contains(errOut.String(), c.err) {
		t.Errorf("%q: got status %d, output %q, errors %q; want %d, %q, %q", c.args, got, out.String(), errOut.String(), c.status, c.out, c.err)
	}
}

// sqlServer shows each request as [database format|query parameter|body].
func sqlServer(t *testing.T) string {
	t.Setenv(sqlclient.PasswordEnv, "open")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if user, password, _ := r.BasicAuth(); user != "default" || password != "open" || string(body) == "FAIL" {
			http.Error(w, "Code: 62. DB::Exception: refused", http.StatusBadRequest)
			return
		}
		q := r.URL.Query()
		fmt.Fprintf(w, "[%s %s|%s|%s]", q.Get("database"), q.Get("default_format"), q.Get("query"), body)
		if string(body) == "BREAK" {
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func TestSQL(t *testing.T) {
	addr := sqlServer(t)
	for _, c := range []invocation{
		{args: []string{"sql", "SELECT 1"}, in: "unread", out: "[ TabSeparated||SELECT 1]"},
		{args: []string{"sql", "--database", "d", "-- why\nSELECT 1", "--format=CSV"}, out: "[d CSV||-- why\nSELECT 1]"},
		{args: []string{"sql", "insert into t format CSV;"}, in: "1,2\n", out: "[ TabSeparated|insert into t format CSV|1,2\n]"},
		{args: []string{"sql", "INSERT INTO t FORMAT CSV 1"}, in: "unread", out: "[ TabSeparated||INSERT INTO t FORMAT CSV 1]"},
		{args: []string{"sql", "INSERT INTO t SELECT 1 FORMAT CSV"}, in: "unread", out: "[ TabSeparated||INSERT INTO t SELECT 1 FORMAT CSV]"},
		{args: []string{"sql", `SELECT 1\G`}, out: "[ Vertical||SELECT 1]"},
		{args: []string{"sql", "--user", "other", "SELECT 1"}, status: 1, err: "refused"},
		{args: []string{"sql", "--password", "wrong", "SELECT 1"}, status: 1, err: "refused"},
		{args: []string{"sql", "FAIL"}, status: 1, err: "Code: 62."},
		{args: []string{"sql", "BREAK"}, status: 1, out: "[ TabSeparated||BREAK]", err: "incomplete"},
		{args: []string{"sql"}, in: "SELECT ';';\nSELECT 2", out: "[ TabSeparated||SELECT ';'][ TabSeparated||SELECT 2]"},
		{args: []string{"sql"}, in: "A; FAIL; B; -- end", status: 1, out: "[ TabSeparated||A]", err: "statement 2 of 3: Code: 62."},
	} {
		c.check(t, "--http", addr)
	}
}

func TestAMissingPasswordIsNamed(t *testing.T) {
	t.Setenv(sqlclient.PasswordEnv, "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("X-ClickHouse-Exception-Code", "516")
		http.Error(w, "Code: 516. DB::Exception: Authentication failed", http.StatusForbidden)
	}))
	defer server.Close()
	for _, args := range [][]string{{"sql", "SELECT 1"}, {"doctor"}, {"load", "--table", "t"}} {
		invocation{args: args, in: "n\n1\n", status: 1, err: "set " + sqlclient.PasswordEnv}.check(t, "--http", server.URL)
	}
}

func TestHelpShowsNoPassword(t *testing.T) {
	t.Setenv(sqlclient.PasswordEnv, "hunter2")
	var out strings.Builder
	App{Out: &out, Err: &out}.Run([]string{"sql", "--password", "hunter2", "-h"})
	if !strings.Contains(out.String(), "--password") || strings.Contains(out.String(), "hunter2") {
		t.Errorf("got %s", out.String())
	}
}

type fakeAdmin struct {
	adminv1.UnimplementedAdminServiceServer
}

func (fakeAdmin) Status(context.Context, *adminv1.StatusRequest) (*adminv1.StatusResponse, error) {
	return &adminv1.StatusResponse{}, nil
}

func (fakeAdmin) Scale(_ context.Context, req *adminv1.ScaleRequest) (*adminv1.ScaleResponse, error) {
	return &adminv1.ScaleResponse{Status: &adminv1.ClusterStatus{Version: 7, Epoch: uint64(req.GetNodes()), Nodes: []*adminv1.Node{
		{Id: "node-1", State: adminv1.NodeState_NODE_STATE_JOINING, Pid: 42, Http: "h:1", Native: "h:2"},
	}}}, nil
}

func (fakeAdmin) Drain(_ context.Context, req *adminv1.DrainRequest) (*adminv1.DrainResponse, error) {
	return nil, status.Error(codes.NotFound, "no node "+req.GetNodeId())
}

func (fakeAdmin) Upgrade(_ context.Context, req *adminv1.UpgradeRequest) (*adminv1.UpgradeResponse, error) {
	metad := &adminv1.Metad{Address: "h:3", Leader: true, Build: "v2", NewestFormat: 3}
	return &adminv1.UpgradeResponse{Status: &adminv1.ClusterStatus{Format: req.Format, Metads: []*adminv1.Metad{metad}}}, nil
}

func (fakeAdmin) Fsck(_ context.Context, req *adminv1.FsckRequest) (*adminv1.FsckResponse, error) {
	if req.Quick {
		return &adminv1.FsckResponse{Version: 7, Pending: 1, Findings: []*adminv1.Finding{{Problem: adminv1.Problem_PROBLEM_PENDING, Key: "k", Detail: "why"}}}, nil
	}
	return &adminv1.FsckResponse{Missing: 1, Findings: []*adminv1.Finding{{Problem: adminv1.Problem_PROBLEM_MISSING, Key: "k", Database: "d", Table: "t", Part: "p"}}}, nil
}

func TestAdminCommands(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	addr := l.Addr().String()
	server := rpc.NewServer(secret.Fixed("secret"))
	adminv1.RegisterAdminServiceServer(server, fakeAdmin{})
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	t.Setenv(rpc.SecretEnv, "secret")
	for _, c := range []invocation{
		{args: []string{"status", "--json"}, out: `{"version":0,"epoch":0,"nodes":[],"format":0}` + "\n"},
		{args: []string{"scale", "--json", "3"}, out: `{"version":7,"epoch":3,"nodes":[{"id":"node-1","state":"joining","pid":42,"http":"h:1","native":"h:2","buckets":0,"group":"default","read_only":false,"benched":false,"build":"","newest_format":0}],"format":0}` + "\n"},
		{args: []string{"scale", "3"}, out: "NODE    STATE    BUCKETS  PID  HTTP  NATIVE  GROUP    BUILD  NEWEST FORMAT\n" +
			"node-1  joining  0        42   h:1   h:2     default         0\n\nCatalog version 7, placement epoch 3, stored format 0\n"},
		{args: []string{"upgrade", "--json", "2"}, out: `{"version":0,"epoch":0,"nodes":[],"format":2,"metads":[{"address":"h:3","leader":true,"build":"v2","newest_format":3}]}` + "\n"},
		{args: []string{"upgrade", "2"}, out: "NODE  STATE  BUCKETS  PID  HTTP  NATIVE  GROUP  BUILD  NEWEST FORMAT\n\n" +
			"METAD  ROLE    BUILD  NEWEST FORMAT\nh:3    leader  v2     3\n\nCatalog version 0, placement epoch 0, stored format 2\n"},
		{args: []string{"upgrade", "0"}, status: 2, err: "a format's number"},
		{args: []string{"scale", "-1"}, status: 2, err: "at least 1"},
		{args: []string{"scale"}, status: 2, err: "usage: tidehouse scale"},
		{args: []string{"fsck", "--quick"}, out: "pending   k  (why)\nVersion 7: 0 parts in 0 packs (0 B), 0 catalog records; 1 pending, 0 outside the layout\nNo faults, but the packs were not read\n"},
		{args: []string{"fsck", "--json"}, status: 1, err: "1 missing", out: `{"ok":false,"version":0,"parts":0,"packs":0,"bytes":0,"records":0,"missing":1,"corrupt":0,"orphaned":0,` +
			`"pending":0,"foreign":0,"findings":[{"problem":"missing","key":"k","database":"d","table":"t","part":"p"}],"omitted":0}` + "\n"},
		{args: []string{"backup"}, status: 2, err: "--to is required"},
		{args: []string{"backup", "--to", "u", "--list", "--as-of", "1"}, status: 2, err: "do not go together"},
		{args: []string{"restore"}, status: 2, err: "up --restore"},
		{args: []string{"restore", "--from", "u", "--as", "d.t"}, status: 2, err: "--as needs --table"},
		{args: []string{"drain", "node-9"}, status: 1, err: "tidehouse: no node node-9\n"},
	} {
		c.check(t, "--admin", addr)
	}
	t.Setenv(rpc.SecretEnv, "wrong")
	invocation{args: []string{"status", "--admin", addr}, status: 1, err: rpc.SecretEnv}.check(t)

	invocation{args: []string{"status", "--admin", "http://" + addr}, status: 2, err: "want host:port"}.check(t)
	invocation{args: []string{"status", "--admin", sqlServer(t)}, status: 1, err: "may be the SQL address"}.check(t)
	invocation{args: []string{"sql", "--http", addr, "SELECT 1"}, status: 1, err: "may be the admin API"}.check(t)

	server.Stop()
	invocation{args: []string{"status", "--admin", addr}, status: 1, err: "tidehouse up"}.check(t)
	invocation{args: []string{"sql", "--http", addr, "SELECT 1"}, status: 1, err: "tidehouse up"}.check(t)
	invocation{args: []string{"load", "--http", addr, "--table", "t"}, status: 1, err: "tidehouse up"}.check(t)
}

func TestMistakesAndMissingFeaturesAreExplained(t *testing.T) {
	for _, c := range []invocation{
		{status: 2, err: "Usage:"},
		{args: []string{"down"}, status: 2, err: `unknown command "down"`},
		{args: []string{"stauts"}, status: 2, err: "Did you mean this?\n\tstatus\n"},
		{args: []string{"stop"}, status: 2, err: "Ctrl-C"},
		{args: []string{"help", "nothing"}, status: 2, err: `unknown command "nothing"`},
		{args: []string{"up", "--node", "3"}, status: 2, err: "unknown flag --node (did you mean --nodes?)"},
		{args: []string{"up", "--nodes"}, status: 2, err: "--nodes needs a value"},
		{args: []string{"up", "--nodes", "two"}, status: 2, err: `invalid value "two" for --nodes: want a whole number`},
		{args: []string{"up", "--retention", "1d"}, status: 2, err: `invalid value "1d" for --retention: want a time such as`},
		{args: []string{"sql", "SELECT", "1"}, status: 2, err: "in quotes"},
		{args: []string{"completion", "csh"}, status: 2, err: "bash|zsh|fish"},
		{args: []string{"kafka", "--topic", "t"}, status: 2, err: "usage: tidehouse kafka add"},
		{args: []string{"client", "--user", "ann"}, status: 2, err: "Did you mean this?\n\tsql\n"},
		{args: []string{"etcd", "--dir", "d"}, status: 2, err: "etcd: --listen is required"},
		{args: []string{"up", "--cache-bytes", "lots"}, status: 2, err: "512MiB"},
		{args: []string{"up", "3"}, status: 2, err: `unexpected argument "3"`},
		{args: []string{"up", "--kafka", "9092"}, status: 1, err: "want a loopback host:port"},
		{args: []string{"load", "f.csv"}, status: 2, err: "missing --table"},
		{args: []string{"load", "-", "-", "--table", "t"}, status: 2, err: "only once"},
		{args: []string{"load", "f.csv", "--table", "t", "--date-order", "us"}, status: 2, err: "dmy, mdy, ymd"},
		{args: []string{"metad"}, status: 1, err: "metad: no storage\n"},
	} {
		c.check(t)
	}
}
