package security

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// volume is a process's folder of secrets. As in a Pod, its files all change at once, by a link.
type volume struct {
	dir   string
	files map[string]string
}

func (v *volume) path(name string) string { return filepath.Join(v.dir, "data", name) }

func (v *volume) update(t testing.TB, changed map[string]string) {
	t.Helper()
	maps.Copy(v.files, changed)
	next, err := os.MkdirTemp(v.dir, "")
	Check(t, err)
	for name, text := range v.files {
		Check(t, os.WriteFile(filepath.Join(next, name), []byte(text), 0o600))
	}
	Check(t, errors.Join(os.Symlink(next, next+".link"), os.Rename(next+".link", filepath.Join(v.dir, "data"))))
}

func fileText(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	Check(t, err)
	return string(text)
}

// twoKeys is a bucket with an old and a new key. The local S3 server has only one, so two of them serve the same folder.
type twoKeys struct {
	old, next testcluster.Storage
	revoked   atomic.Bool
	// usesOfOld counts the requests with the old key.
	usesOfOld atomic.Int64
}

func newTwoKeys(t *testing.T) *twoKeys {
	dir, err := Lab.Folder("s3")
	Check(t, err)
	k := &twoKeys{}
	var oldAddr, nextAddr string
	Check(t, testcluster.FreeAddrs(&oldAddr, &nextAddr))
	front := httptest.NewServer(&httputil.ReverseProxy{ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", nextAddr
			if strings.Contains(r.In.Header.Get("Authorization"), "Credential=old/") {
				if k.usesOfOld.Add(1); !k.revoked.Load() {
					r.Out.URL.Host = oldAddr
				}
			}
		}})
	t.Cleanup(front.Close)
	serve := func(key, addr string) testcluster.Storage {
		s := testcluster.Storage{Addr: front.Listener.Addr().String(), Bucket: "tidehouse", Prefix: "data", AccessKey: key, SecretKey: rand.Text()}
		p, err := Lab.Start(s.Env(), "s3", "--dir", dir, "--listen", addr)
		Check(t, err)
		KillAtEnd(t, p)
		Eventually(t, func(context.Context) error {
			conn, err := net.Dial("tcp", addr)
			if err == nil {
				conn.Close()
			}
			return err
		})
		return s
	}
	k.old, k.next = serve("old", oldAddr), serve("next", nextAddr)
	return k
}

func awsFile(s testcluster.Storage) string {
	return "[default]\naws_access_key_id = " + s.AccessKey + "\naws_secret_access_key = " + s.SecretKey + "\n"
}

// twoLogins is a topic that the users old and next may read. Each one's password is its name twice.
type twoLogins struct {
	*Topic
	mu sync.Mutex
	// conns has all that the broker has accepted.
	conns []*watchedConn
}

// watchedConn notes whether its client has logged in as the user old.
type watchedConn struct {
	net.Conn
	old, closed atomic.Bool
}

func (c *watchedConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if strings.Contains(string(p[:n]), "n,,n=old,") {
		c.old.Store(true)
	}
	if err != nil {
		c.closed.Store(true)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.closed.Store(true)
	return c.Conn.Close()
}

type watchingListener struct {
	net.Listener
	k *twoLogins
}

func (l watchingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.k.mu.Lock()
	defer l.k.mu.Unlock()
	l.k.conns = append(l.k.conns, &watchedConn{Conn: conn})
	return l.k.conns[len(l.k.conns)-1], nil
}

func kafkaLogin(user string) kgo.Opt {
	return kgo.SASL(scram.Auth{User: user, Pass: user + user}.AsSha256Mechanism())
}

func newTwoLogins(t *testing.T) *twoLogins {
	k := &twoLogins{Topic: &Topic{TB: t, TopicName: "rotated", Options: []kgo.Opt{kafkaLogin("writer")}}}
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(2, k.TopicName), kfake.EnableSASL(), kfake.ListenFn(func(network, addr string) (net.Listener, error) {
		ln, err := net.Listen(network, addr)
		return watchingListener{ln, k}, err
	})}
	for _, user := range []string{"writer", "old", "next"} {
		options = append(options, kfake.Superuser("SCRAM-SHA-256", user, user+user))
	}
	broker, err := kfake.NewCluster(options...)
	Check(t, err)
	t.Cleanup(broker.Close)
	k.Brokers = broker.ListenAddrs()[0]
	k.Client = k.Connect()
	k.Admin = kadm.NewClient(k.Client)
	return k
}

// revokeOld deletes the user. A broker leaves its open connections alone, so it first waits until they have come and gone.
func (k *twoLogins) revokeOld() {
	k.Helper()
	Eventually(k, func(context.Context) error {
		k.mu.Lock()
		defer k.mu.Unlock()
		err := errors.New("nobody has logged in as old")
		for _, c := range k.conns {
			if c.old.Load() && !c.closed.Load() {
				return errors.New("the user old is still connected")
			} else if c.old.Load() {
				err = nil
			}
		}
		return err
	})
	deleted, err := k.Admin.AlterUserSCRAMs(k.Context(), []kadm.DeleteSCRAM{{User: "old", Mechanism: kadm.ScramSha256}}, nil)
	Check(k, errors.Join(err, deleted.Error()))
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Brokers), kafkaLogin("old"))
	Check(k, err)
	defer client.Close()
	if client.Ping(k.Context()) == nil {
		k.Error("the broker still admits the user old")
	}
}
