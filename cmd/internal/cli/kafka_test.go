package cli

import (
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidehouse/tidehouse/internal/load/pipeline"
)

func TestKafkaAddLogsInAndPrintsNoSecret(t *testing.T) {
	certified := httptest.NewTLSServer(nil)
	defer certified.Close()
	ca := filepath.Join(t.TempDir(), "ca.pem")
	bundle := append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: []byte("key")}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certified.Certificate().Raw})...)
	if err := os.WriteFile(ca, bundle, 0o600); err != nil {
		t.Fatal(err)
	}
	broker := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "t"), kfake.TLS(&tls.Config{Certificates: certified.TLS.Certificates}),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "ann", "hunter2"))
	defer broker.Close()
	addr := broker.ListenAddrs()[0]
	producer := kafkaClient(t, addr, kgo.DialTLSConfig(certified.Client().Transport.(*http.Transport).TLSClientConfig),
		kgo.SASL(scram.Auth{User: "ann", Pass: "hunter2"}.AsSha512Mechanism()))
	if err := producer.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Value: []byte(`{"n": 1}`)}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	cluster := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "from-the-file" {
			http.Error(w, "Code: 516. DB::Exception: Authentication failed", http.StatusForbidden)
			return
		}
		fmt.Fprintln(w, 0)
	}))
	defer cluster.Close()
	passwords := filepath.Join(t.TempDir(), "password")
	if err := os.WriteFile(passwords, []byte("from-the-file\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("TIDEHOUSE_PASSWORD", "")
	t.Setenv("TIDEHOUSE_PASSWORD_FILE", passwords)
	add := []string{"kafka", "add", "--brokers", addr, "--topic", "t", "--http", cluster.URL, "--apply"}
	login := []string{"--broker-ca", ca, "--sasl-user", "ann", "--sasl-mechanism", "scram-sha-512"}

	t.Setenv(pipeline.PasswordEnv, "hunter2")
	var out strings.Builder
	status := App{Out: &out, Err: &out}.Run(append(add, login...))
	for part, want := range map[string]bool{
		"'sasl_ssl'": true, "'SCRAM-SHA-512'": true, "'ann'": true, "password = '[HIDDEN]'": true, "BEGIN CERTIFICATE": true,
		"hunter2": false, "PRIVATE KEY": false,
	} {
		if status != 0 || strings.Contains(out.String(), part) != want {
			t.Fatalf("status %d; want %q shown: %v\n%s", status, part, want, out.String())
		}
	}

	t.Setenv(pipeline.PasswordEnv, "wrong")
	invocation{args: login, status: 1, err: pipeline.PasswordEnv}.checkAfter(t, add)
	for _, c := range []invocation{
		{status: 1, err: "--broker-tls"},
		{args: []string{"--broker-tls"}, status: 1, err: "certificate"},
		{args: []string{"--sasl-user", "ann", "--sasl-mechanism", "GSSAPI"}, status: 2, err: "not PLAIN"},
		{args: []string{"--sasl-mechanism", "PLAIN"}, status: 2, err: "needs --sasl-user"},
		{args: []string{"--rollup", "1500ms"}, status: 2, err: "whole number of seconds"},
		{args: []string{"--topic", "a,b"}, status: 2, err: "one topic"},
		{args: []string{"--brokers", ""}, status: 2, err: "--brokers is required"},
	} {
		c.checkAfter(t, add)
	}
	broker.Close()
	invocation{status: 1, err: "cannot reach a Kafka broker at " + addr}.checkAfter(t, add)
}

func (c invocation) checkAfter(t *testing.T, command []string) {
	t.Helper()
	flags := c.args
	c.args = command
	c.check(t, flags...)
}
