package security

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// behindTLS puts TLS before a server, with a certificate for a host, and returns the new port.
func behindTLS(t testing.TB, a *certtest.Authority, host, target string) string {
	t.Helper()
	files, err := a.Issue("server", host)
	Check(t, err)
	pair, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	Check(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{Certificates: []tls.Certificate{pair}})
	Check(t, err)
	t.Cleanup(func() { listener.Close() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		to.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			if server, err := net.Dial("tcp", target); err == nil {
				go pass(client, server)
				go pass(server, client)
			}
		}
	}()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}

// outsideServers are S3 with a file and an Iceberg table, its catalog, and a schema registry.
type outsideServers struct {
	*Warehouse
	registry string
}

func newOutsideServers(t *testing.T) outsideServers {
	s := outsideServers{NewWarehouse(t, NewStorage(t)), strings.TrimPrefix(NewRegistry(t, "").URL, "http://")}
	s.Create("events").AddIDs(0, 6, "")
	PutFile(t, s.Proxy.Storage, "numbers.csv", "3\n4\n")
	return s
}

// overTLS returns statements, with their results, that reach each server as host. Its certificates are for certified.
func (s outsideServers) overTLS(a *certtest.Authority, certified, host string) (steps [][2]string) {
	at := func(target string) string { return "https://" + host + ":" + behindTLS(s.T, a, certified, target) }
	storage := s.Proxy.Storage
	catalog := at(strings.TrimSuffix(strings.TrimPrefix(s.Config.URL, "http://"), "/v1"))
	s3, registry := at(storage.Addr), at(s.registry)
	in := func(path string) string {
		return fmt.Sprintf("'%s/%s/%s', '%s', '%s'", s3, storage.Bucket, storage.Key(path), storage.AccessKey, storage.SecretKey)
	}
	inCatalog := fmt.Sprintf("storage_catalog_type = 'rest', storage_catalog_url = '%s', "+
		"storage_catalog_credential = '%s', storage_catalog_table = ",
		catalog, s.Config.Credential)
	copied := "copy" + s3[strings.LastIndex(s3, ":")+1:]
	return [][2]string{
		{"SELECT length(json) > 0 FROM url('" + registry + "/schemas/ids/1', JSONAsString) SETTINGS http_max_tries = 1", "1\n"},
		{"SELECT sum(n) FROM s3(" + in("numbers.csv") + ", 'CSV', 'n UInt8')", "7\n"},
		{"SELECT sum(id) FROM icebergS3(" + in("ns/events") + ")", "15\n"},
		{"SELECT sum(id) FROM icebergS3(" + in("ns/events") + ", SETTINGS " + inCatalog + "'ns.events')", "15\n"},
		{"PUBLISH TABLE source TO IcebergS3(" + in("ns/"+copied) + ") SETTINGS " + inCatalog + "'ns." + copied + "' FORMAT Null", ""},
		{"SELECT sum(n) FROM icebergS3(" + in("ns/"+copied) + ")", "10\n"},
	}
}

// readAvro starts, in a new database, a pipeline of one message whose schema is in the registry.
func (s outsideServers) readAvro(e testcluster.Endpoint, a *certtest.Authority, certified, host string) testcluster.Endpoint {
	e = InNewDatabase(s.T, e)
	k := NewTopic(s.T, e.Database, 1, "")
	k.Produce(0, "\x00\x00\x00\x00\x01\x02")
	registry := "https://" + host + ":" + behindTLS(s.T, a, certified, s.registry)
	k.Pipeline(e, "n Int64", "AvroConfluent", ", format_avro_schema_registry_url = '"+registry+"'", "n")
	return e
}

const createSource = "CREATE TABLE source ENGINE = MergeTree ORDER BY n AS SELECT toInt64(number) AS n FROM numbers(5)"

func wantReached(t *testing.T, e testcluster.Endpoint, steps [][2]string) {
	t.Helper()
	for _, step := range steps {
		if reply := Do(t, e, testcluster.Request{SQL: step[0]}); reply.Code != 0 || reply.Body != step[1] {
			t.Errorf("%s gives %q, want %q", step[0], reply.Body, step[1])
		}
	}
}

func wantCertificateRefused(t *testing.T, e testcluster.Endpoint, steps [][2]string) {
	t.Helper()
	for _, step := range steps {
		reply := Do(t, e, testcluster.Request{SQL: step[0]})
		if reply.Code == 0 || !strings.Contains(strings.ToLower(reply.Body), "certificate") {
			t.Errorf("%s gives %q, want a refusal of the certificate", step[0], reply.Body)
		}
	}
}

func TestHTTPSWithAnOperatorsAuthorities(t *testing.T) {
	t.Parallel()
	if !onLinux {
		t.Skip("Go takes its authorities from the keychain")
	}
	inFile, inFolder, folder := newAuthority(t), newAuthority(t), t.TempDir()
	Check(t, os.Symlink(inFolder.File, filepath.Join(folder, "ours.pem")))
	e := StartCluster(t, testcluster.Options{Env: []string{"SSL_CERT_FILE=" + inFile.File, "SSL_CERT_DIR=" + folder}}).Endpoint
	servers := newOutsideServers(t)
	Run(t, e, createSource)
	wantReached(t, e, servers.overTLS(inFile, "127.0.0.1", "127.0.0.1"))
	wantReached(t, e, servers.overTLS(inFolder, "localhost", "localhost"))
	wantCertificateRefused(t, e, servers.overTLS(newAuthority(t), "127.0.0.1", "127.0.0.1"))
	wantCertificateRefused(t, e, servers.overTLS(inFile, "other.test", "localhost"))
	wantCertificateRefused(t, e, servers.overTLS(inFile, "127.0.0.2", "127.0.0.1"))

	Eventually(t, Answers(servers.readAvro(e, inFile, "localhost", "localhost"), AllNumbers, "[1]"))
	const refused = "SELECT max(exception ILIKE '%certificate%') FROM system.kafka_log WHERE database = currentDatabase()"
	Eventually(t, Answers(servers.readAvro(e, newAuthority(t), "localhost", "localhost"), refused, "1"))
	Eventually(t, Answers(servers.readAvro(e, inFile, "other.test", "localhost"), refused, "1"))
}

// The cluster runs in a mount namespace of its own, where the test's files stand for the system's.
func TestHTTPSWithTheSystemsAuthoritiesAndHosts(t *testing.T) {
	t.Parallel()
	authority, store, hosts := newAuthority(t), t.TempDir(), filepath.Join(t.TempDir(), "hosts")
	Check(t, os.Symlink(authority.File, filepath.Join(store, "ca-certificates.crt")))
	Check(t, os.WriteFile(hosts, []byte("127.0.0.1 localhost lake.test\n"), 0o600))
	const mounts = `mount --bind "$1" /etc/ssl/certs && mount --bind "$2" /etc/hosts && shift 2 && exec "$@"`
	private := []string{"--map-root-user", "--mount", "--propagation", "private", "sh", "-c", mounts, "sh", store, hosts}
	if out, err := exec.Command("unshare", append(private, "true")...).CombinedOutput(); err != nil {
		t.Skipf("there are no private mounts here: %v: %s", err, out)
	}
	c := NewCluster(t, testcluster.Options{Env: []string{"SSL_CERT_FILE=", "SSL_CERT_DIR="}})
	env, args := c.Command()
	var err error
	c.Process, err = Lab.StartProgram("unshare", env, append(append(private, Lab.Binary), args...)...)
	Check(t, err)
	Eventually(t, c.Ping)
	servers := newOutsideServers(t)
	Run(t, c.Endpoint, createSource)
	wantReached(t, c.Endpoint, servers.overTLS(authority, "lake.test", "lake.test"))
	wantCertificateRefused(t, c.Endpoint, servers.overTLS(authority, "other.test", "lake.test"))
	Eventually(t, Answers(servers.readAvro(c.Endpoint, authority, "lake.test", "lake.test"), AllNumbers, "[1]"))
}
