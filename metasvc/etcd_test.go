package metasvc

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/relay"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
	"github.com/tidehouse/tidehouse/metasvc/internal/testbed"
)

func wantEtcd(ctx context.Context, t *testing.T, cfg Config, refusal string) {
	t.Helper()
	cfg.EtcdPrefix, cfg.Logger = "/tidehouse", slog.Default()
	client, err := dialEtcd(ctx, cfg)
	if err == nil {
		client.Close()
	}
	if (err == nil) != (refusal == "") || err != nil && !strings.Contains(err.Error(), refusal) {
		t.Errorf("got %v, want %q", err, refusal)
	}
}

func TestEtcdThatDemandsAUser(t *testing.T) {
	ctx, etcd := testbed.Context(t), testbed.Etcd(t)
	_, err := etcd.UserAdd(ctx, "root", "right")
	testbed.Check(t, err)
	_, err = etcd.UserGrantRole(ctx, "root", "root")
	testbed.Check(t, err)
	_, err = etcd.AuthEnable(ctx)
	testbed.Check(t, err)
	wantEtcd(ctx, t, Config{Etcd: etcd.Endpoints(), EtcdUser: "root", EtcdPassword: "right"}, "")
	wantEtcd(ctx, t, Config{Etcd: etcd.Endpoints(), EtcdUser: "root", EtcdPassword: "wrong"}, "authentication failed")
	wantEtcd(ctx, t, Config{Etcd: etcd.Endpoints()}, "user name is empty")
	wantEtcd(ctx, t, Config{Etcd: etcd.Endpoints(), EtcdUser: "root"}, "given together")
}

func TestEtcdThatDemandsACertificate(t *testing.T) {
	ctx, etcd := testbed.Context(t), testbed.Etcd(t)
	authority, err := certtest.NewAuthority(t.TempDir())
	testbed.Check(t, err)
	server, err := authority.Issue("etcd", "127.0.0.1")
	testbed.Check(t, err)
	client, err := authority.Issue("metad", "metad.test")
	testbed.Check(t, err)
	pair, err := tls.LoadX509KeyPair(server.Cert, server.Key)
	testbed.Check(t, err)
	pem, err := os.ReadFile(authority.File)
	testbed.Check(t, err)
	config := &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2"}, ClientAuth: tls.RequireAndVerifyClientCert, ClientCAs: x509.NewCertPool()}
	config.ClientCAs.AppendCertsFromPEM(pem)
	front, err := tls.Listen("tcp", "127.0.0.1:0", config)
	testbed.Check(t, err)
	defer front.Close()
	go relay.Serve(front, func(conn net.Conn) {
		defer conn.Close()
		if back, err := net.Dial("tcp", etcd.Endpoints()[0]); err == nil {
			relay.Join(ctx, conn, back)
		}
	})

	urls := []string{"https://" + front.Addr().String()}
	wantEtcd(ctx, t, Config{Etcd: urls, EtcdCA: client.CA, EtcdCert: client.Cert, EtcdKey: client.Key}, "")
	wantEtcd(ctx, t, Config{Etcd: []string{"http://" + front.Addr().String()}, EtcdCA: client.CA}, "https://")
	brief, cancel := context.WithTimeout(ctx, 300*time.Millisecond) // The client tries until it ends.
	defer cancel()
	wantEtcd(brief, t, Config{Etcd: urls, EtcdCA: client.CA}, "cannot reach etcd")
}
