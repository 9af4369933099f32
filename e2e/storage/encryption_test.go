package storage

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// secretUses is everything that puts a secret in the catalog, and the servers that demand them.
type secretUses struct {
	t      *testing.T
	topic  *Topic
	lake   *Warehouse
	events *IcebergTable
	// password is that of the broker, of the registry and of a session.
	password, registry string
	// rounds counts the calls of wantWorking. Each adds a row to every source.
	rounds int
}

func newSecretUses(t *testing.T) *secretUses {
	u := &secretUses{t: t, password: rand.Text(), lake: NewWarehouse(t, NewStorage(t))}
	u.topic, u.events = NewTopic(t, "secrets", 1, u.password), u.lake.Create("events")
	u.registry = strings.Replace(NewRegistry(t, u.password).URL, "//", "//reader:"+u.password+"@", 1)
	PutFile(t, u.lake.Proxy.Storage, "numbers.csv", "3\n4\n")
	return u
}

func (u *secretUses) outlet() PublishTarget { return PublishTarget{Warehouse: u.lake, Name: "copy"} }

func (u *secretUses) define(e testcluster.Endpoint) {
	s, events := u.lake.Proxy.Storage, u.lake.Arguments("events")
	file := fmt.Sprintf("s3('%s/numbers.csv', '%s', '%s', 'CSV', 'n Int64')", s.URL(), s.AccessKey, s.SecretKey)
	u.topic.Produce(0, "\x00\x00\x00\x00\x09\x02") // The registry lacks its schema.
	u.topic.Pipeline(e, "n Int64", "AvroConfluent", ", kafka_handle_error_mode = 'dead_letter_queue', "+
		"kafka_security_protocol = 'sasl_plaintext', kafka_sasl_mechanism = 'SCRAM-SHA-256', "+
		"kafka_sasl_username = 'reader', kafka_sasl_password = 'past"+u.password+"', "+
		"format_avro_schema_registry_url = '"+u.registry+"'", "n")
	Run(u.t, e, "CREATE SNAPSHOT past", "ALTER TABLE q MODIFY SETTING kafka_sasl_password = '"+u.password+"'",
		"CREATE TABLE events ENGINE = IcebergS3"+events+" SETTINGS iceberg_follow_interval_ms = 50",
		"CREATE MATERIALIZED VIEW followed ENGINE = MergeTree ORDER BY id AS SELECT id FROM events",
		"CREATE DATABASE lake ENGINE = "+u.lake.Engine(),
		"CREATE VIEW file AS SELECT n, n IN (SELECT n FROM "+file+") FROM "+file,
		"CREATE VIEW page AS SELECT json FROM url('"+u.registry+"/schemas/ids/1', JSONAsString)",
		"CREATE DICTIONARY kinds (id Int32, kind String) PRIMARY KEY id LAYOUT(DIRECT()) SOURCE(CLICKHOUSE(QUERY "+
			"$$SELECT id, kind FROM icebergS3"+events+"$$))",
		"CREATE TABLE source (n Int64) ENGINE = MergeTree ORDER BY n",
		"CREATE MATERIALIZED VIEW signed ENGINE = MergeTree ORDER BY n "+
			"AS SELECT n, HMAC('sha256', toString(n), '"+u.password+"') AS s FROM source",
		"CREATE TABLE changed ENGINE = MergeTree ORDER BY () AS SELECT toInt64(number) AS n, '' AS s FROM numbers(5)",
		"ALTER TABLE changed UPDATE s = hex(HMAC('sha256', 'a', '"+u.password+"')) WHERE n = 1 SETTINGS mutations_sync = 1",
		"CREATE USER signer IDENTIFIED BY 'signer' SETTINGS param_password = '"+u.password+"', max_threads = 2 MAX 4",
		"CREATE PUBLICATION copy FOR TABLE t"+u.outlet().To("publish_interval_ms = 100"))
	// Whether or not they succeed, these leave their texts and errors behind.
	for _, sql := range []string{
		"SET param_password = '" + u.password + "'",
		"DELETE FROM changed WHERE n IN (SELECT n + 9 FROM " + file + ")",
		"DELETE FROM changed WHERE n IN (SELECT id + 9 FROM icebergS3" + events + ")",
		"ALTER TABLE changed UPDATE s = toString(toInt8(decrypt('aes-128-ecb', s, {password:String}))) WHERE 1 SETTINGS mutations_sync = 1",
		"CREATE TABLE own (n Int8) ENGINE = MergeTree ORDER BY n SETTINGS disk = disk(type = s3, secret_access_key = '" + u.password + "')",
	} {
		Do(u.t, e, testcluster.Request{SQL: sql, Params: url.Values{"session_id": {"secrets"}, "session_timeout": {"600"}}})
	}
}

// wantWorking adds a row to every source, and waits until each has come through, once, with all those before.
func (u *secretUses) wantWorking(e testcluster.Endpoint) {
	u.t.Helper()
	u.rounds++
	u.topic.Produce(0, "\x00\x00\x00\x00\x01"+string(rune(2*u.rounds)))
	u.events.AddIDs(u.rounds, u.rounds+1, "")
	want := fmt.Sprintf("%d\t%d", u.rounds, u.rounds*(u.rounds+1)/2)
	for _, from := range []string{
		"sum(n) FROM t", "sum(id) FROM followed", "sum(id) FROM lake.`ns.events`", "sum(n) FROM " + u.outlet().Function(),
	} {
		Eventually(u.t, Answers(e, "SELECT count(), "+from, want))
	}
	Run(u.t, e, "TRUNCATE signed", "INSERT INTO source VALUES (1)")
	WantResult(u.t, e, "SELECT s = HMAC('sha256', '1', '"+u.password+"') FROM signed", "1")
	WantResult(u.t, e, "SELECT sum(n), (SELECT count() FROM page), dictGet(kinds, 'kind', 1) FROM file", "7\t1\tit\\'s b")
	e.User, e.Password = "signer", "signer"
	WantResult(u.t, e, "SELECT {password:String} AS password, getSetting('max_threads')", u.password+"\t2")
}

// owners are all that lack secrets without the key.
var owners = []string{
	"Iceberg table default.events", "Kafka table default.q", "database lake", "dictionary default.kinds", "materialized view default.signed",
	"publication copy", "view default.file", "view default.page", "user signer",
}

// wantStopped checks that the rows of some rounds are there, and that whatever needs a secret names it.
func (u *secretUses) wantStopped(e testcluster.Endpoint, rounds int) {
	u.t.Helper()
	WantResult(u.t, e, "SELECT count(), (SELECT count() FROM followed), (SELECT count() FROM changed) FROM t",
		fmt.Sprintf("%d\t%[1]d\t5", rounds))
	for sql, owner := range map[string]string{
		"SELECT * FROM events": owners[0], "SYSTEM SEEK CONSUME q TO LATEST": owners[1], "SELECT * FROM lake.`ns.events`": owners[2],
		"SHOW TABLES FROM lake": owners[2], "SELECT dictGet(kinds, 'kind', 1)": owners[3], "INSERT INTO source VALUES (1)": owners[4],
		"SELECT * FROM file": owners[6], "SELECT * FROM page": owners[7], "ALTER TABLE q MODIFY SETTING kafka_num_consumers = 2": owners[1],
	} {
		WantRefusal(u.t, e, sql, CodeBadArguments, "of "+owner+" is missing", credential.KeyEnv)
	}
	e.User, e.Password = "signer", "signer"
	WantRefusal(u.t, e, "SELECT {password:String}", CodeUnknownParameter)
	e.User, e.Password = "", ""
	Run(u.t, e, "ALTER TABLE t MODIFY COMMENT 'something to publish'")
	for table, statement := range map[string]string{
		"kafka_tables": "ALTER TABLE default.q MODIFY SETTING", "iceberg_tables": "ALTER TABLE default.events MODIFY SETTING",
		"publications": "CREATE OR REPLACE PUBLICATION copy",
	} {
		Eventually(u.t, Answers(e, "SELECT max(toString(tuple(*)) LIKE '%is missing%"+statement+"%') FROM system."+table, "1"))
	}
}

// giveAgain runs the statements that the cluster names, with the secrets in their places.
func (u *secretUses) giveAgain(e testcluster.Endpoint, missing []missingSecret) {
	s, hidden := u.lake.Proxy.Storage, credential.Placeholder
	for _, m := range missing {
		secrets := []string{s.AccessKey, s.SecretKey, s.AccessKey, s.SecretKey}
		switch m.Owner {
		case owners[1], owners[7]:
			secrets = []string{"reader:" + u.password, u.password}
		case owners[2]:
			secrets = []string{u.lake.Config.Credential}
		case owners[4], owners[8]:
			secrets = []string{u.password}
		}
		if m.Owner != owners[2] && m.Owner != owners[8] {
			WantRefusal(u.t, e, m.Statement, CodeBadArguments, hidden)
		}
		for _, secret := range secrets {
			m.Statement = strings.Replace(m.Statement, hidden, secret, 1)
		}
		Run(u.t, e, strings.Split(m.Statement, "; ")...)
	}
}

// leaked returns the name of a file that holds a secret, or "".
func (u *secretUses) leaked(files map[string][]byte, more ...string) string {
	s := u.lake.Proxy.Storage
	for name, content := range files {
		for _, secret := range append(more, u.password, s.AccessKey, s.SecretKey, strings.TrimPrefix(u.lake.Config.Credential, "client:")) {
			if bytes.Contains(content, []byte(secret)) {
				return name
			}
		}
	}
	return ""
}

func (u *secretUses) wantNoLeak(files map[string][]byte, more ...string) {
	u.t.Helper()
	if name := u.leaked(files, more...); name != "" || len(files) == 0 {
		u.t.Fatalf("of %d files, %q holds a secret in the clear: %q", len(files), name, files[name])
	}
}

type missingSecret struct {
	Owner, Statement string
	Names            []string
}

type secretsState struct {
	Encrypted, Supplied, Settled bool
	Missing                      []missingSecret
}

func awaitSettledSecrets(t *testing.T, admin testcluster.Admin) {
	t.Helper()
	Eventually(t, func(context.Context) error {
		if s := RunAdminJSON[secretsState](t, admin, nil, "secrets"); !s.Settled || len(s.Missing) > 0 {
			return fmt.Errorf("the secrets are %+v", s)
		}
		return nil
	})
}

// bareCluster is a metad and a node on an etcd that the test can read.
type bareCluster struct {
	etcd  *testcluster.Etcd
	metad *testcluster.Metad
	node  *testcluster.Computed
}

func startBare(t *testing.T, storage testcluster.Storage, env string, flags ...string) (c bareCluster) {
	t.Helper()
	var err error
	c.etcd = StartEtcd(t)
	c.metad, err = Lab.GuardedMetad(t.Context(), testcluster.Guards{Env: strings.Fields(env)}, c.etcd, storage, flags...)
	Check(t, err)
	KillAtEnd(t, c.metad.Process)
	c.node = StartComputed(t, "node", c.metad.Addr, storage)
	return c
}

// stop returns all that the cluster has stored and logged.
func (c bareCluster) stop(t *testing.T, storage testcluster.Storage) map[string][]byte {
	t.Helper()
	c.node.Kill()
	Check(t, c.metad.Stop(t.Context()))
	files := storedFiles(t, storage, c.etcd)
	files["metad's log"], files["the node's log"] = []byte(c.metad.Output()), []byte(c.node.Output())
	return files
}

func mustRunAdmin(t *testing.T, admin testcluster.Admin, env []string, args ...string) string {
	t.Helper()
	output, err := RunAdmin(t, admin, env, args...)
	if err != nil {
		t.Fatalf("tidehouse %v: %v\n%s", args, err, output)
	}
	return output
}

func TestSecretsAreStoredEncryptedAndNamedWhenTheKeyIsLost(t *testing.T) {
	t.Parallel()
	u, storage, backups := newSecretUses(t), NewStorage(t), NewStorage(t)
	first := startBare(t, storage, "", "--checkpoint-every", "1h")
	u.define(first.node.Endpoint)
	u.wantWorking(first.node.Endpoint)
	mustRunAdmin(t, first.metad.Admin, backups.Env(), "backup", "--to", backups.URL())
	u.wantNoLeak(storedFiles(t, backups, first.etcd))
	refused := InNewDatabase(t, first.node.Endpoint)
	other := NewTopic(t, refused.Database, 1, "")
	other.Produce(0, "\x00\x00\x00\x00\x01\x02")
	wrongLogin := strings.Replace(u.registry, "reader:", "reader:not", 1)
	other.Pipeline(refused, "n Int64", "AvroConfluent", ", format_avro_schema_registry_url = '"+wrongLogin+"'", "n")
	Eventually(t, Answers(refused, "SELECT max(exception LIKE '%401%') FROM system.kafka_log", "1"))
	for _, table := range []string{"tables", "databases", "mutations", "query_log", "kafka_log", "dead_letter_queue", "publications"} {
		u.wantNoLeak(map[string][]byte{table: []byte(Run(t, first.node.Endpoint, "SELECT * FROM system."+table))})
	}
	Run(t, first.node.Endpoint, "DROP DATABASE "+refused.Database)
	made := strings.TrimSpace(mustRunAdmin(t, first.metad.Admin, nil, "secrets", "--print-key"))
	files := first.stop(t, storage)
	delete(files, "etcd/secret-keys")
	u.wantNoLeak(files, made)
	u.wantNoLeak(storedFiles(t, u.lake.Proxy.Storage, first.etcd))

	// etcd is lost, and the key with it.
	second := StartCluster(t, testcluster.Options{Storage: &storage, Flags: []string{"--restore"}})
	u.wantStopped(second.Endpoint, 1)
	Contains(t, "the output of up", second.Process.Output(), append(owners, "kafka_sasl_password = '[ENCRYPTED]'")...)
	u.giveAgain(second.Endpoint, RunAdminJSON[secretsState](t, second.Admin, nil, "secrets").Missing)
	u.wantWorking(second.Endpoint)
	awaitSettledSecrets(t, second.Admin)
	u.wantNoLeak(map[string][]byte{"the logs": []byte(second.Logs())})
	Check(t, second.Close())

	// The backup goes to a cluster with another key. That is then given the right one, and rotates it away.
	keyFile, next, storage := filepath.Join(t.TempDir(), "keys"), credential.NewKey(), NewStorage(t)
	supply := func(keys ...string) {
		Check(t, os.WriteFile(keyFile+".new", []byte(strings.Join(keys, "\n")), 0o600))
		Check(t, os.Rename(keyFile+".new", keyFile))
	}
	wrong := credential.NewKey()
	supply(wrong)
	third := startBare(t, storage, credential.KeyEnv+"_FILE="+keyFile, "--checkpoint-every", "200ms")
	Contains(t, "the output of restore", mustRunAdmin(t, third.metad.Admin, backups.Env(), "restore", "--from", backups.URL()), owners...)
	u.wantStopped(third.node.Endpoint, 1)
	supply(next, wrong, made)
	Run(t, third.node.Endpoint, "PUBLISH TABLE t"+u.outlet().To("take_over = 1"))
	awaitSettledSecrets(t, third.metad.Admin)
	u.wantWorking(third.node.Endpoint)
	u.wantNoLeak(third.stop(t, storage), next, wrong, made)

	last := startBare(t, storage, credential.KeyEnv+"="+next, "--restore")
	u.wantWorking(last.node.Endpoint)
}

func TestAnUpgradeEncryptsTheSecretsOfFormatOne(t *testing.T) {
	t.Parallel()
	f := readFixture(t, formatOneFixture)
	f.startOutside(t)
	storage, backups := NewStorage(t), NewStorage(t)
	putObjects(t, storage, f.in(s3Folder))
	u, c := newSecretUses(t), startBare(t, storage, "", "--restore", "--checkpoint-every", "200ms")
	Run(t, c.node.Endpoint, "SYSTEM START COLLECTION") // The fixture has it stopped, which keeps the old log.
	u.define(c.node.Endpoint)
	u.wantWorking(c.node.Endpoint)
	mustRunAdmin(t, c.metad.Admin, backups.Env(), "backup", "--to", backups.URL())
	for name, content := range storedFiles(t, backups, c.etcd) {
		if bytes.Contains(content, []byte(credential.Placeholder)) {
			t.Errorf("in format 1, %s has a secret that an older build could not read", name)
		}
	}

	mustRunAdmin(t, c.metad.Admin, nil, "upgrade")
	awaitSettledSecrets(t, c.metad.Admin)
	u.wantWorking(c.node.Endpoint)
	u.wantNoLeak(c.stop(t, storage))

	storage = NewStorage(t)
	c = startBare(t, storage, "")
	mustRunAdmin(t, c.metad.Admin, backups.Env(), "restore", "--from", backups.URL())
	Run(t, c.node.Endpoint, "PUBLISH TABLE t"+u.outlet().To("take_over = 1"))
	u.wantWorking(c.node.Endpoint)
	u.wantNoLeak(c.stop(t, storage))
}
