package security

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// pod is a metad or a node, with secrets of its own.
type pod struct {
	*volume
	*testcluster.Process
	name  string
	admin testcluster.Admin    // a metad's
	sql   testcluster.Endpoint // a node's
	peer  string
}

// admits reports whether the process takes a cluster secret.
func (p *pod) admits(t *testing.T, secret string, tls *testcluster.TLS) bool {
	t.Helper()
	if p.peer != "" {
		return askForTunnel(t, testcluster.Admin{Addr: p.peer, Secret: secret, TLS: tls}) != http.StatusUnauthorized
	}
	_, err := testcluster.Admin{Addr: p.admin.Addr, Secret: secret, TLS: tls}.Status(t.Context())
	if status.Code(err) != codes.Unauthenticated {
		Check(t, err)
	}
	return err == nil
}

func certificateFiles(t *testing.T, a *certtest.Authority, name string) map[string]string {
	files := issue(t, a, name)
	return map[string]string{"cert": fileText(t, files.Cert), "key": fileText(t, files.Key)}
}

func TestLongAllCredentialsRotateUnderLoad(t *testing.T) {
	SkipUnlessLong(t)
	t.Parallel()
	etcd, s3, broker, oldCA, nextCA := StartEtcd(t), newTwoKeys(t), newTwoLogins(t), newAuthority(t), newAuthority(t)
	logins := func(user string) string {
		return broker.Brokers + " sasl_plaintext SCRAM-SHA-256 " + user + " " + user + user
	}
	bothCAs := fileText(t, oldCA.File) + fileText(t, nextCA.File)
	clients := &volume{t.TempDir(), map[string]string{}}
	clients.update(t, map[string]string{"ca": bothCAs})
	trust, err := testcluster.NewTLS(certs.Files{CA: clients.path("ca")})
	Check(t, err)

	// Each process starts with these, and with a certificate from authority.
	shared := map[string]string{"secret": "old-secret", "password": "old-password", "aws": awsFile(s3.old), "kafka": logins("old"), "ca": fileText(t, oldCA.File)}
	var pods []*pod
	start := func(name string, authority *certtest.Authority) *pod {
		p := &pod{volume: &volume{t.TempDir(), certificateFiles(t, authority, name)}, name: name}
		p.update(t, shared)
		tls, err := testcluster.NewTLS(certs.Files{Cert: p.path("cert"), Key: p.path("key"), CA: p.path("ca")})
		Check(t, err)
		g := testcluster.Guards{Secret: shared["secret"], TLS: tls, Env: []string{
			"TIDEHOUSE_SECRET=", "AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY=", "TIDEHOUSE_SECRET_FILE=" + p.path("secret"), "TIDEHOUSE_PASSWORD_FILE=" + p.path("password"),
			"AWS_SHARED_CREDENTIALS_FILE=" + p.path("aws"), "TIDEHOUSE_KAFKA_LOGINS_FILE=" + p.path("kafka"),
		}}
		if strings.HasPrefix(name, "metad") {
			m, err := Lab.GuardedMetad(t.Context(), g, etcd, s3.old)
			Check(t, err)
			p.Process, p.admin = m.Process, m.Admin
		} else { // It knows only the follower, whose calls to the leader need the secret too.
			Check(t, testcluster.FreeAddrs(&p.peer))
			n, err := Lab.GuardedComputed(t.Context(), g, name, pods[1].admin.Addr, s3.old, "--peer", p.peer, "--split-min-bytes", "0")
			Check(t, err)
			p.Process, p.sql = n.Process, testcluster.Endpoint{Addr: n.Addr, Password: shared["password"], TLS: trust}
		}
		KillAtEnd(t, p.Process)
		pods = append(pods, p)
		return p
	}
	leader := start("metad-1", oldCA)
	start("metad-2", oldCA)
	a, b := start("a", oldCA), start("b", oldCA)
	NodesOf(t, leader.admin, 2)
	books := FillLedger(t, a.sql)
	vault := strings.TrimSuffix(s3.old.URL(), "data") + "vault"
	operator := func(p *pod) []string {
		return []string{"TIDEHOUSE_SECRET_FILE=" + p.path("secret"), "TIDEHOUSE_TLS_CA=" + p.path("ca")}
	}
	RunAdminJSON[BackupResult](t, leader.admin, operator(leader), "backup", "--to", vault)

	// One Kafka table takes its login from the file, and another has its own.
	const sasl = ", kafka_security_protocol = 'sasl_plaintext', kafka_sasl_mechanism = 'SCRAM-SHA-256'"
	broker.Pipeline(a.sql, "n UInt32", "CSV", sasl, "n")
	Run(t, a.sql, "CREATE TABLE written (n UInt32) ENGINE = MergeTree ORDER BY n",
		fmt.Sprintf("CREATE TABLE q2 (n UInt32) ENGINE = Kafka('%s', '%s', 'second', 'CSV') SETTINGS kafka_sasl_username = 'old', kafka_sasl_password = 'oldold'%s", broker.Brokers, broker.TopicName, sasl),
		"CREATE MATERIALIZED VIEW t2 ENGINE = MergeTree ORDER BY n AS SELECT n FROM q2")
	var password atomic.Value
	password.Store("old-password")
	client := func(p *pod) testcluster.Endpoint {
		return testcluster.Endpoint{Addr: p.sql.Addr, Password: password.Load().(string), TLS: trust}
	}
	// A query that met a refusal on another node would still be answered, by one node alone.
	readsOn := func(p *pod, nodes int) func(context.Context) error {
		return func(ctx context.Context) error {
			reply, err := client(p).Do(ctx, testcluster.Request{SQL: LedgerQuery, Header: http.Header{"Connection": {"close"}}})
			if err = errors.Join(err, reply.Err()); err == nil && (reply.Body != books.Want+"\n" || reply.Nodes() < nodes) {
				err = fmt.Errorf("%s answers %q, from %d nodes", p.name, reply.Body, reply.Nodes())
			}
			return err
		}
	}
	Eventually(t, readsOn(a, 2))
	Eventually(t, readsOn(b, 2))
	written := 0
	loops := []*Loop{Repeat(t, readsOn(a, 2)), Repeat(t, readsOn(b, 2)), Repeat(t, func(ctx context.Context) error {
		written++
		_, err := client([]*pod{a, b}[written%2]).Query(ctx, fmt.Sprintf("INSERT INTO written VALUES (%d)", written))
		return errors.Join(err, broker.Client.ProduceSync(ctx, &kgo.Record{Partition: int32(written % 2), Value: fmt.Append(nil, written)}).FirstErr())
	})}
	advance := func() {
		for _, l := range loops {
			l.Advance(1)
		}
	}
	// step gives the processes new files, first one metad and one node, and lets the load run while they differ from the others.
	step := func(files func(*pod) map[string]string, taken func(*pod) bool) {
		for _, half := range [][]*pod{{pods[0], pods[3]}, {pods[1], pods[2]}} {
			for _, p := range half {
				p.update(t, files(p))
			}
			Eventually(t, func(context.Context) error {
				if !taken(half[0]) || !taken(half[1]) {
					return errors.New("the new files are not in use")
				}
				return nil
			})
			advance()
		}
	}
	Eventually(t, Answers(a.sql, "SELECT (SELECT count() FROM t) > 0 AND count() > 0 FROM t2", "1"))

	step(func(*pod) map[string]string {
		return map[string]string{"secret": "old-secret\nnext-secret", "password": "old-password\nnext-password", "aws": awsFile(s3.next), "kafka": logins("next"), "ca": bothCAs}
	}, func(p *pod) bool {
		return p.admits(t, "next-secret", trust) && (p.peer == "" || strings.Contains(p.Output(), p.path("password")))
	})
	password.Store("next-password")
	Run(t, client(a), "ALTER TABLE q2 MODIFY SETTING kafka_sasl_username = 'next', kafka_sasl_password = 'nextnext'")
	step(func(p *pod) map[string]string { return certificateFiles(t, nextCA, p.name) }, func(*pod) bool { return true })
	clients.update(t, map[string]string{"ca": fileText(t, nextCA.File)})
	s3.revoked.Store(true)
	s3.usesOfOld.Store(0)
	broker.revokeOld()
	shared = map[string]string{"secret": "next-secret", "password": "next-password", "aws": awsFile(s3.next), "kafka": logins("next"), "ca": fileText(t, nextCA.File)}
	step(func(*pod) map[string]string { return shared }, func(p *pod) bool { return !p.admits(t, "old-secret", trust) })

	// A node that never had the old ones makes and gets new connections of every kind.
	late := start("c", nextCA)
	for _, p := range []*pod{a, b, late} {
		Eventually(t, readsOn(p, 3))
	}
	advance()
	for _, l := range loops {
		l.Stop()
	}
	t.Logf("%d reads and %d writes", loops[0].Rounds.Load()+loops[1].Rounds.Load(), written)
	for _, table := range []string{"written", "t", "t2"} {
		Eventually(t, Answers(late.sql, "SELECT count(), uniqExact(n), max(n) FROM "+table, fmt.Sprintf("%d\t%[1]d\t%[1]d", written)))
	}
	RunAdminJSON[RestoreResult](t, leader.admin, operator(late), "restore", "--from", vault, "--table", "default.entries", "--as", "attic.entries")
	WantResult(t, late.sql, "SELECT count() FROM attic.entries", "20000")

	Equal(t, "requests with the revoked S3 key", s3.usesOfOld.Load(), 0)
	if _, err := s3.old.List(t.Context(), ""); err == nil {
		t.Error("S3 still takes the old key")
	}
	for _, p := range []*pod{a, b} {
		WantError(t, Do(t, p.sql, testcluster.Request{SQL: "SELECT 1"}), CodeAuthentication)
		if distrusting := (testcluster.Endpoint{Addr: p.sql.Addr, TLS: issue(t, oldCA, "client")}); distrusting.Ping(t.Context()) == nil {
			t.Errorf("%s still has a certificate of the old authority", p.name)
		}
	}
	for _, p := range pods {
		for _, text := range []string{"-secret", "-password", "nextnext", s3.next.SecretKey, "cannot open a tunnel", "wrong or missing"} {
			if strings.Contains(p.Output(), text) {
				t.Errorf("the log of %s has %q", p.name, text)
			}
		}
	}
}
