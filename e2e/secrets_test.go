package e2e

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
	check(t, err)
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
	check(t, err)
	defer conn.Close()
	check(t, conn.SetDeadline(time.Now().Add(statementTimeout)))
	conn, err = peer.TLS.Trust.Secure(t.Context(), conn, peer.Addr)
	check(t, err)
	fmt.Fprintf(conn, "CONNECT former HTTP/1.1\r\nAuthorization: Bearer %s\r\n\r\n", peer.Secret)
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	check(t, err)
	defer resp.Body.Close()
	return resp.StatusCode
}

// listenersOf returns a child's addresses other than the known ones. All must be on loopback.
func listenersOf(t *testing.T, pid int, known ...string) []string {
	t.Helper()
	addrs, err := testcluster.Listeners(pid)
	check(t, err)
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
	authority, etcd, storage := newAuthority(t), startEtcd(t), newStorage(t)
	guards := func(name string) testcluster.Guards {
		return testcluster.Guards{Password: sqlPassword, Secret: clusterSecret, TLS: issue(t, authority, name)}
	}
	var metads [2]*testcluster.Metad
	var nodes [2]*testcluster.Computed
	var peers [2]string
	check(t, testcluster.FreeAddrs(&peers[0], &peers[1]))
	for i, id := range []string{"a", "b"} {
		var err error
		metads[i], err = lab.GuardedMetad(t.Context(), guards("metad-"+id), etcd, storage)
		check(t, err)
		own(t, metads[i].Process)
		nodes[i], err = lab.GuardedComputed(t.Context(), guards(id), id, metads[i].Addr, storage, "--peer", peers[i], "--split-min-bytes", "0")
		check(t, err)
		own(t, nodes[i].Process)
	}
	members := nodesOf(t, metads[1].Admin, 2)
	node, tls := nodes[0], nodes[0].TLS
	public := []string{node.Addr, members[0].Native, peers[0]}
	forEngine := listenersOf(t, node.PID(), public...)
	if len(forEngine) != 2 {
		t.Fatalf("beside its public ports, a new node listens on %v; want only the gateway and the relay for lakes", forEngine)
	}
	books := fillLedger(t, node.Endpoint)
	books.wantOn(t, members)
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
		equal(t, "a tunnel without the secret", askForTunnel(t, caller), http.StatusUnauthorized)
		wantError(t, do(t, testcluster.Endpoint{Addr: node.Addr, Password: secret, TLS: tls}, testcluster.Request{SQL: "SELECT 1"}), codeAuthentication)
		native := &clickhouse.Options{Addr: []string{members[0].Native}, TLS: tls.Trust.Client(members[0].Native), Auth: clickhouse.Auth{Password: secret}}
		wantCode(t, pingNative(t.Context(), native), codeAuthentication)
	}
	equal(t, "a tunnel to a former engine", askForTunnel(t, testcluster.Admin{Addr: peers[0], Secret: clusterSecret, TLS: tls}), http.StatusGone)
	for _, token := range []string{"", clusterSecret} {
		refusals := refusalOfFile(t, forEngine[0], token) + refusalOfFile(t, forEngine[1], token)
		contains(t, "the gateway's reply", refusals, "only this node's engine")
		contains(t, "the relay's reply", refusals, "Only the engine may read here")
	}

	engineNative, engineHTTP := enginePorts(t, node.Dir)
	equal(t, "the engine's further ports", len(listenersOf(t, engineOf(t, node.PID()), engineNative, engineHTTP)), 0)
	for _, password := range []string{"", sqlPassword, clusterSecret} {
		if reply := do(t, testcluster.Endpoint{Addr: engineHTTP, Password: password}, testcluster.Request{SQL: "SELECT 1"}); reply.Code == 0 {
			t.Errorf("the engine answers %d %q to the password %q", reply.Status, reply.Body, password)
		}
		for _, addr := range []string{engineNative, entrances[0]} {
			wantException(t, "the engine", pingNative(t.Context(), &clickhouse.Options{Addr: []string{addr}, Auth: clickhouse.Auth{Password: password}}))
		}
	}
	books.wantOn(t, members)

	stranger, err := lab.GuardedComputed(t.Context(), testcluster.Guards{Secret: "wrong", TLS: tls}, "c", metads[0].Addr, storage)
	if err == nil {
		t.Fatal("a node has joined with a wrong secret")
	}
	contains(t, "the node's output", stranger.Output(), rpc.SecretEnv)
}

// refusalOfFile asks one of a node's S3 ports for a file, and returns why it is refused.
func refusalOfFile(t *testing.T, addr, sessionToken string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+addr+"/gateway/p/"+layout.NewID()+".0.100.0", nil)
	check(t, err)
	req.Header.Set("X-Amz-Security-Token", sessionToken)
	resp, err := http.DefaultClient.Do(req)
	check(t, err)
	defer resp.Body.Close()
	refusal, err := io.ReadAll(resp.Body)
	check(t, err)
	return html.UnescapeString(string(refusal))
}

func enginePorts(t *testing.T, nodeDir string) (native, web string) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(nodeDir, "*", "engine", "ports"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the files of the engine's ports are %v (%v)", paths, err)
	}
	text, err := os.ReadFile(paths[0])
	check(t, err)
	_, err = fmt.Sscan(string(text), &native, &web)
	check(t, err)
	return "127.0.0.1:" + native, "127.0.0.1:" + web
}

func TestUpMakesItsOwnSecret(t *testing.T) {
	t.Parallel()
	c := stockCluster(t)
	wantSecretDemanded(t, c.Admin, clusterv1.MetaService_ServiceDesc)
	nodesOf(t, c.Admin, 2) // Whoever has set no secret is asked for none.
	info, err := os.Stat(filepath.Join(c.Dir, "secret"))
	check(t, err)
	equal(t, "the secret's mode", info.Mode(), 0o600)
}
