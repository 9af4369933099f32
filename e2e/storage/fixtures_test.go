package storage

import (
	"archive/zip"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/minio/minio-go/v7"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	clientv3 "go.etcd.io/etcd/client/v3"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	fixtureEnv       = "TIDEHOUSE_WRITE_FIXTURE"
	etcdPrefix       = "/tidehouse/"
	formatOneFixture = "testdata/formats/1.zip"

	// The fixture's catalog holds the addresses of its broker and of its outside storage, so these are fixed. They lie below
	// the ports that other tests use.
	fixtureBrokerAddr = "127.0.0.1:1998"
	fixtureTopic      = "numbers"
)

// fixtureOutside holds the fixture's Iceberg table and its backup.
var fixtureOutside = testcluster.Storage{
	Addr: "127.0.0.1:1999", Bucket: "tidehouse", Prefix: "outside", AccessKey: "fixture-access-key", SecretKey: "fixture-secret-key",
}

var fixtureBackups = fixtureOutside.URL() + "/backups"

// fixture is all that one release stored, by file name. It is kept as a zip file: see e2e/README.md.
type fixture map[string][]byte

// The folders and files of a fixture.
const (
	s3Folder      = "s3/"
	etcdFolder    = "etcd/"
	outsideFolder = "outside/"
	brokerFolder  = "broker/"
	answersFile   = "answers.json"
)

func readFixture(t *testing.T, path string) fixture {
	archive, err := zip.OpenReader(path)
	Check(t, err)
	defer archive.Close()
	f := fixture{}
	f.addFiles(t, "", archive)
	return f
}

// write makes a new zip file, and refuses to replace one.
func (f fixture) write(t *testing.T, path string) {
	out, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	Check(t, err)
	archive := zip.NewWriter(out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		w, err := archive.Create(name)
		Check(t, err)
		_, err = w.Write(f[name])
		Check(t, err)
	}
	Check(t, archive.Close())
	Check(t, out.Close())
}

// in returns the files of a folder, by their names within it.
func (f fixture) in(folder string) map[string][]byte {
	files := map[string][]byte{}
	for name, data := range f {
		if rest, ok := strings.CutPrefix(name, folder); ok {
			files[rest] = data
		}
	}
	return files
}

func (f fixture) addFiles(t *testing.T, folder string, source fs.FS) {
	Check(t, fs.WalkDir(source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			f[folder+name], err = fs.ReadFile(source, name)
		}
		return err
	}))
}

func (f fixture) addObjects(t *testing.T, folder string, storage testcluster.Storage) {
	s3, err := storage.Client()
	Check(t, err)
	objects, err := storage.List(t.Context(), "")
	Check(t, err)
	for key := range objects {
		object, err := s3.GetObject(t.Context(), storage.Bucket, storage.Key(key), minio.GetObjectOptions{})
		Check(t, err)
		f[folder+key], err = io.ReadAll(object)
		Check(t, err)
		Check(t, object.Close())
	}
}

func (f fixture) addKeys(t *testing.T, etcd *testcluster.Etcd) {
	keys, err := EtcdClient(t, etcd).Get(t.Context(), etcdPrefix, clientv3.WithPrefix())
	Check(t, err)
	for _, kv := range keys.Kvs {
		f[etcdFolder+strings.TrimPrefix(string(kv.Key), etcdPrefix)] = kv.Value
	}
}

// storedFiles returns a cluster's objects and etcd keys.
func storedFiles(t *testing.T, storage testcluster.Storage, etcd *testcluster.Etcd) fixture {
	f := fixture{}
	f.addObjects(t, s3Folder, storage)
	f.addKeys(t, etcd)
	return f
}

func putObjects(t *testing.T, storage testcluster.Storage, objects map[string][]byte) {
	s3, err := storage.Client()
	Check(t, err)
	for key, data := range objects {
		_, err = s3.PutObject(t.Context(), storage.Bucket, storage.Key(key), bytes.NewReader(data), int64(len(data)), minio.PutObjectOptions{})
		Check(t, err)
	}
}

// outsideInUse is held by the test that serves the fixed addresses.
var outsideInUse sync.Mutex

// startOutside serves the fixture's topic and outside storage until the test ends. It waits while another test has their addresses.
func (f fixture) startOutside(t *testing.T) (broker *kfake.Cluster, brokerDir string) {
	outsideInUse.Lock()
	t.Cleanup(outsideInUse.Unlock)
	var listener net.Listener
	Eventually(t, func(context.Context) (err error) {
		listener, err = net.Listen("tcp", fixtureBrokerAddr)
		return err
	})
	brokerDir = t.TempDir()
	options := []kfake.Opt{
		kfake.NumBrokers(1), kfake.DataDir(brokerDir), kfake.ListenFn(func(string, string) (net.Listener, error) { return listener, nil }),
	}
	files := f.in(brokerFolder)
	if len(files) == 0 {
		options = append(options, kfake.SeedTopics(1, fixtureTopic))
	}
	for name, data := range files {
		path := filepath.Join(brokerDir, name)
		Check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		Check(t, os.WriteFile(path, data, 0o600))
	}
	broker, err := kfake.NewCluster(options...)
	Check(t, err)
	t.Cleanup(broker.Close)

	s3, err := Lab.S3At(t.Context(), fixtureOutside)
	Check(t, err)
	t.Cleanup(s3.Kill)
	putObjects(t, fixtureOutside, f.in(outsideFolder))
	return broker, brokerDir
}

// fixtureCluster is one metad and one node, which can be started again on the same etcd and storage.
type fixtureCluster struct {
	etcd    *testcluster.Etcd
	storage testcluster.Storage
	metad   *testcluster.Metad
	node    *testcluster.Computed
}

func newFixtureCluster(t *testing.T) *fixtureCluster {
	return &fixtureCluster{etcd: StartEtcd(t), storage: NewStorage(t)}
}

func (c *fixtureCluster) start(t *testing.T, metadFlags ...string) {
	c.metad = StartMetad(t, c.etcd, c.storage, metadFlags...)
	c.node = StartComputed(t, "node", c.metad.Addr, c.storage)
}

func (c *fixtureCluster) stop(t *testing.T) {
	Check(t, c.node.Stop(t.Context()))
	Check(t, c.metad.Stop(t.Context()))
}

// open starts a cluster on the fixture's objects and etcd keys.
func (f fixture) open(t *testing.T, metadFlags ...string) *fixtureCluster {
	c := newFixtureCluster(t)
	putObjects(t, c.storage, f.in(s3Folder))
	client := EtcdClient(t, c.etcd)
	for key, value := range f.in(etcdFolder) {
		_, err := client.Put(t.Context(), etcdPrefix+key, string(value))
		Check(t, err)
	}
	c.start(t, metadFlags...)
	return c
}

// ask returns a statement's result, which is empty if it has failed as expected.
func (c *fixtureCluster) ask(t *testing.T, q question) string {
	t.Helper()
	e := c.node.Endpoint
	e.User, e.Password = q.User, q.Password
	switch {
	case q.Awaited:
		Eventually(t, Answers(e, q.SQL, q.Want))
		return q.Want
	case q.Code != 0:
		WantError(t, Do(t, e, testcluster.Request{SQL: q.SQL}), q.Code)
		return ""
	}
	return Run(t, e, q.SQL)
}

func (c *fixtureCluster) wantAnswers(t *testing.T, questions []question) {
	t.Helper()
	if len(questions) == 0 {
		t.Fatal("there is nothing to ask")
	}
	for _, q := range questions {
		Equal(t, q.SQL, c.ask(t, q), q.Want)
	}
	CleanFsck(t, c.metad.Admin)
}

func TestWhatEarlierBuildsStoredStillOpens(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob("testdata/formats/*.zip")
	Check(t, err)
	if len(paths) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, path := range paths {
		f, name := readFixture(t, path), filepath.Base(path)
		var questions []question
		Check(t, json.Unmarshal(f[answersFile], &questions))

		t.Run(name+" with etcd", func(t *testing.T) {
			f.startOutside(t)
			c := f.open(t)
			c.wantAnswers(t, questions)
			if path == formatOneFixture { // A node of that release would not enforce the constraint.
				WantError(t, Attempt(t, c.node.Endpoint, "CREATE ROLE present_only SETTINGS as_of CONST"), CodeNotImplemented, "tidehouse upgrade")
			}
		})
		t.Run(name+" from S3 alone", func(t *testing.T) {
			f.startOutside(t)
			c := newFixtureCluster(t)
			putObjects(t, c.storage, f.in(s3Folder))
			c.start(t, "--restore")
			c.wantAnswers(t, questions)
		})
		t.Run(name+" after an upgrade", func(t *testing.T) {
			f.startOutside(t)
			c := f.open(t, "--checkpoint-every", "200ms")
			Equal(t, "the format", RunAdminJSON[struct{ Format int }](t, c.metad.Admin, nil, "upgrade").Format, seal.Newest)
			Run(t, c.node.Endpoint, "CREATE DATABASE upgraded")
			AwaitCheckpoint(t, c.metad.Admin, c.storage)
			c.stop(t)
			c.start(t) // All is now read from a checkpoint of the new format.
			c.wantAnswers(t, questions)
		})
		t.Run(name+" from its backup", func(t *testing.T) {
			f.startOutside(t)
			c := newFixtureCluster(t)
			c.start(t)
			RunAdminJSON[struct{}](t, c.metad.Admin, fixtureOutside.Env(), "restore", "--from", fixtureBackups)
			c.wantAnswers(t, slices.DeleteFunc(slices.Clone(questions), func(q question) bool { return !q.InBackup }))
		})
	}
}

func TestWriteFixture(t *testing.T) {
	path := os.Getenv(fixtureEnv)
	if path == "" {
		t.Skip("set " + fixtureEnv + " to the path of a new fixture")
	}
	f := fixture{}
	if t.Run("store", f.store) && t.Run("record the answers", f.recordAnswers) {
		f.write(t, path)
	}
}

// store runs the scripts on a new cluster, and adds all that they leave behind.
func (f fixture) store(t *testing.T) {
	broker, brokerDir := f.startOutside(t)
	client, err := kgo.NewClient(kgo.SeedBrokers(fixtureBrokerAddr), kgo.DefaultProduceTopic(fixtureTopic))
	Check(t, err)
	defer client.Close()
	produce := func(messages []string) {
		for _, m := range messages {
			Check(t, client.ProduceSync(t.Context(), kgo.StringRecord(m)).FirstErr())
		}
	}

	c := newFixtureCluster(t)
	produce(fixtureMessages[0])
	c.start(t, "--checkpoint-every", "200ms")
	for _, q := range checkpointedScript {
		c.ask(t, q)
	}
	AwaitCheckpoint(t, c.metad.Admin, c.storage)
	c.stop(t)

	produce(fixtureMessages[1])
	c.start(t, "--checkpoint-every", "1h")
	for _, q := range loggedScript {
		c.ask(t, q)
	}
	RunAdminJSON[struct{}](t, c.metad.Admin, fixtureOutside.Env(), "backup", "--to", fixtureBackups)
	c.stop(t)

	produce(fixtureMessages[2])
	// The groups mirror the catalog's offsets, and would hide their loss.
	_, err = kadm.NewClient(client).DeleteGroups(t.Context(), "reading", "resting")
	Check(t, err)
	broker.Close()
	f.addFiles(t, brokerFolder, os.DirFS(brokerDir))
	f.addObjects(t, outsideFolder, fixtureOutside)
	maps.Copy(f, storedFiles(t, c.storage, c.etcd))
}

func (f fixture) recordAnswers(t *testing.T) {
	f.startOutside(t)
	c := f.open(t)
	questions := slices.Clone(fixtureQuestions)
	for i, q := range questions {
		questions[i].Want = c.ask(t, q)
	}
	var err error
	f[answersFile], err = json.MarshalIndent(questions, "", "  ")
	Check(t, err)
}
