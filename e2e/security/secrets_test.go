package security

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/clickhouse-go/v2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/net/rpc"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const onLinux = runtime.GOOS == "linux"

// wantSecretDemanded calls each of a service's methods with an empty request.
func wantSecretDemanded(t *testing.T, caller testcluster.Admin, service grpc.ServiceDesc) {
	t.Helper()
	conn, err := caller.Dial()
	Check(t, err)
	defer conn.Close()
	var names []string
	for _, m := range service.Methods {
		names = append(names, m.MethodName)
	}
	for _, s := range service.Streams {
		names = append(names, s.StreamName)
	}
	for _, name := range names {
		err := conn.Invoke(t.Context(), "/"+service.ServiceName+"/"+name, &emptypb.Empty{}, &emptypb.Empty{})
		if status.Code(err) != codes.Unauthenticated || !strings.Contains(err.Error(), rpc.SecretEnv) {
			t.Errorf("%s.%s, with the secret %q: %v", service.ServiceName, name, caller.Secret, err)
		}
	}
}

// askForTunnel returns the status with which a peer port answers.
func askForTunnel(t *testing.T, peer testcluster.Admin) int {
	t.Helper()
	conn, err := net.Dial("tcp", peer.Addr)
	Check(t, err)
	defer conn.Close()
	Check(t, conn.SetDeadline(time.Now().Add(StatementTimeout)))
	conn, err = peer.TLS.Trust.Secure(t.Context(), conn, peer.Addr)
	Check(t, err)
	fmt.Fprintf(conn, "CONNECT former HTTP/1.1\r\nAuthorization: Bearer %s\r\n\r\n", peer.Secret)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	Check(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// listenersOf returns a child's addresses other than the known ones. All must be on loopback.
func listenersOf(t *testing.T, pid int, known ...string) []string {
	t.Helper()
	addrs, err := testcluster.Listeners(pid)
	Check(t, err)
	for _, addr := range addrs {
		if !rpc.IsLoopback(addr) {
			t.Fatalf("process %d listens on %s", pid, addr)
		}
	}
	return slices.DeleteFunc(addrs, func(addr string) bool { return slices.Contains(known, addr) })
}

// Each process has a certificate of its own, and node b knows only the metad that follows.
func TestEveryPortDemandsASecret(t *testing.T) {
	t.Parallel()
	if !onLinux {
		t.Skip("it finds a process's ports in /proc")
	}
	authority, etcd, storage := newAuthority(t), StartEtcd(t), NewStorage(t)
	guards := func(name string) testcluster.Guards {
		return testcluster.Guards{Password: sqlPassword, Secret: clusterSecret, TLS: issue(t, authority, name)}
	}
	var metads [2]*testcluster.Metad
	var nodes [2]*testcluster.Computed
	var peers [2]string
	Check(t, testcluster.FreeAddrs(&peers[0], &peers[1]))
	for i, id := range []string{"a", "b"} {
		var err error
		metads[i], err = Lab.GuardedMetad(t.Context(), guards("metad-"+id), etcd, storage)
		Check(t, err)
		KillAtEnd(t, metads[i].Process)
		nodes[i], err = Lab.GuardedComputed(t.Context(), guards(id), id, metads[i].Addr, storage, "--peer", peers[i], "--split-min-bytes", "0")
		Check(t, err)
		KillAtEnd(t, nodes[i].Process)
	}
	members := NodesOf(t, metads[1].Admin, 2)
	node, tls := nodes[0], nodes[0].TLS
	public := []string{node.Addr, members[0].Native, peers[0]}
	forEngine := listenersOf(t, node.PID(), public...)
	if len(forEngine) != 2 {
		t.Fatalf("beside its public ports, a new node listens on %v; want only the gateway and the relay for lakes", forEngine)
	}
	books := FillLedger(t, node.Endpoint)
	books.WantOn(t, members)
	entrances := listenersOf(t, node.PID(), append(public, forEngine...)...)
	if len(entrances) != 1 {
		t.Fatalf("the node's tunnels begin at %v; want one, to the other node", entrances)
	}

	for _, secret := range []string{"", "wrong"} {
		for _, m := range metads {
			caller := testcluster.Admin{Addr: m.Addr, Secret: secret, TLS: tls}
			wantSecretDemanded(t, caller, adminv1.AdminService_ServiceDesc)
			wantSecretDemanded(t, caller, clusterv1.MetaService_ServiceDesc)
		}
		caller := testcluster.Admin{Addr: peers[0], Secret: secret, TLS: tls}
		wantSecretDemanded(t, caller, clusterv1.PeerService_ServiceDesc)
		Equal(t, "a tunnel without the secret", askForTunnel(t, caller), http.StatusUnauthorized)
		WantError(t, Do(t, testcluster.Endpoint{Addr: node.Addr, Password: secret, TLS: tls}, testcluster.Request{SQL: "SELECT 1"}), CodeAuthentication)
		native := &clickhouse.Options{Addr: []string{members[0].Native}, TLS: tls.Trust.Client(members[0].Native), Auth: clickhouse.Auth{Password: secret}}
		WantCode(t, PingNative(t.Context(), native), CodeAuthentication)
	}
	Equal(t, "a tunnel to a former engine", askForTunnel(t, testcluster.Admin{Addr: peers[0], Secret: clusterSecret, TLS: tls}), http.StatusGone)
	for _, token := range []string{"", clusterSecret} {
		refusals := refusalOfFile(t, forEngine[0], token) + refusalOfFile(t, forEngine[1], token)
		Contains(t, "the gateway's reply", refusals, "only this node's engine")
		Contains(t, "the relay's reply", refusals, "Only the engine may read here")
	}

	engineNative, engineHTTP := EnginePorts(t, node.Dir)
	Equal(t, "the engine's further ports", len(listenersOf(t, EnginePID(t, node.PID()), engineNative, engineHTTP)), 0)
	for _, password := range []string{"", sqlPassword, clusterSecret} {
		if reply := Do(t, testcluster.Endpoint{Addr: engineHTTP, Password: password}, testcluster.Request{SQL: "SELECT 1"}); reply.Code == 0 {
			t.Errorf("the engine answers %d %q to the password %q", reply.Status, reply.Body, password)
		}
		for _, addr := range []string{engineNative, entrances[0]} {
			wantException(t, "the engine", PingNative(t.Context(), &clickhouse.Options{Addr: []string{addr}, Auth: clickhouse.Auth{Password: password}}))
		}
	}
	books.WantOn(t, members)

	stranger, err := Lab.GuardedComputed(t.Context(), testcluster.Guards{Secret: "wrong", TLS: tls}, "c", metads[0].Addr, storage)
	if err == nil {
		t.Fatal("a node has joined with a wrong secret")
	}
	Contains(t, "the node's output", stranger.Output(), rpc.SecretEnv)
}

// refusalOfFile asks one of a node's S3 ports for a file, and returns why it is refused.
func refusalOfFile(t *testing.T, addr, sessionToken string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/gateway/p/"+layout.NewID()+".0.100.0", nil)
	Check(t, err)
	req.Header.Set("X-Amz-Security-Token", sessionToken)
	resp, err := http.DefaultClient.Do(req)
	Check(t, err)
	defer resp.Body.Close()
	refusal, err := io.ReadAll(resp.Body)
	Check(t, err)
	return html.UnescapeString(string(refusal))
}

func TestUpMakesItsOwnSecret(t *testing.T) {
	t.Parallel()
	c := DefaultCluster(t)
	wantSecretDemanded(t, c.Admin, clusterv1.MetaService_ServiceDesc)
	NodesOf(t, c.Admin, 2) // Whoever has set no secret is asked for none.
	info, err := os.Stat(filepath.Join(c.Dir, "secret"))
	Check(t, err)
	Equal(t, "the secret's mode", info.Mode(), 0o600)
}
