package k8s

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"log/slog"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/net/certs"
	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/certtest"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
)

const (
	toolsEnv  = "TIDEHOUSE_K8S_TOOLS"
	namespace = "tidehouse"
	patience  = 4 * time.Minute
)

// kubernetes is a control plane of one test's own.
type kubernetes struct {
	lab        *testcluster.Lab
	tools, dir string
	addr       string
	// network is the first two numbers of every Service's and Pod's address, so that two tests can run at once.
	network string
	// api has every right.
	api *kubeapi.Client
	// proxy is the certificate with which the API server calls metad.
	proxy certs.Files
}

func must[T any](v T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return v
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await is slower to ask and to give up than testcluster.Await, since controllers take their time.
func await(t *testing.T, what string, done func(context.Context) error) {
	t.Helper()
	started := time.Now()
	for err := done(t.Context()); err != nil; err = done(t.Context()) {
		if t.Failed() || time.Since(started) > patience || !watched.Receive(t.Context(), time.After(250*time.Millisecond)) {
			t.Fatalf("gave up waiting for %s: %v", what, err)
		}
	}
	t.Logf("%s: %.0f s", what, time.Since(started).Seconds())
}

func startKubernetes(t *testing.T) *kubernetes {
	k := &kubernetes{tools: os.Getenv(toolsEnv), network: fmt.Sprint("127.", 64+mathrand.IntN(128))}
	if k.tools == "" {
		t.Skip("run `make test-k8s`")
	}
	k.lab = must(testcluster.NewLab(t.Context()))(t)
	t.Cleanup(func() { check(t, k.lab.Close()) })
	k.dir = must(k.lab.Folder("kubernetes"))(t)
	check(t, testcluster.FreeAddrs(&k.addr))
	_, port, _ := net.SplitHostPort(k.addr)

	authority, proxyAuthority := k.authority(t), k.authority(t)
	serving, accounts := must(authority.Issue("server", "127.0.0.1"))(t), must(authority.Issue("accounts", "accounts"))(t)
	k.proxy = must(proxyAuthority.Issue("proxy", "proxy"))(t)
	token := rand.Text()
	k.write(t, "token", token)
	k.write(t, "namespace", namespace)
	k.write(t, "ca.crt", string(must(os.ReadFile(authority.File))(t)))
	k.write(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "test", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": %q}}]}`, "https://"+k.addr, authority.File, token, namespace))
	k.api = must(kubeapi.New(k.addr, k.dir, slog.Default()))(t)

	k.start(t, "kube-apiserver", "--etcd-servers="+must(k.lab.Etcd(t.Context()))(t).URL,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port, "--endpoint-reconciler-type=none",
		"--service-cluster-ip-range="+k.network+".0.0/24", "--tls-cert-file="+serving.Cert, "--tls-private-key-file="+serving.Key,
		"--token-auth-file="+k.write(t, "tokens", token+",admin,admin,system:masters\n"), "--authorization-mode=RBAC",
		"--service-account-issuer=https://"+k.addr, "--service-account-key-file="+accounts.Cert, "--service-account-signing-key-file="+accounts.Key,
		"--proxy-client-cert-file="+k.proxy.Cert, "--proxy-client-key-file="+k.proxy.Key, "--requestheader-client-ca-file="+proxyAuthority.File,
		"--requestheader-allowed-names="+must(tls.LoadX509KeyPair(k.proxy.Cert, k.proxy.Key))(t).Leaf.Subject.CommonName,
		"--requestheader-username-headers=X-Remote-User", "--requestheader-group-headers=X-Remote-Group", "--requestheader-extra-headers-prefix=X-Remote-Extra-")
	await(t, "the API server", func(ctx context.Context) error { return k.api.Get(ctx, "/readyz", nil) })
	k.start(t, "kube-controller-manager", "--kubeconfig="+k.file("kubeconfig"), "--secure-port=0", "--leader-elect=false",
		"--use-service-account-credentials", "--root-ca-file="+authority.File, "--flex-volume-plugin-dir="+k.file("plugins"),
		"--controllers=deployment,replicaset,horizontalpodautoscaling,garbagecollector,disruption,serviceaccount,root-ca-cert-publisher",
		"--horizontal-pod-autoscaler-sync-period=2s", "--horizontal-pod-autoscaler-downscale-stabilization=5s")
	return k
}

func (k *kubernetes) authority(t *testing.T) *certtest.Authority {
	return must(certtest.NewAuthority(must(k.lab.Folder("authority"))(t)))(t)
}

func (k *kubernetes) file(name string) string { return filepath.Join(k.dir, name) }

func (k *kubernetes) write(t *testing.T, name, text string) string {
	check(t, os.WriteFile(k.file(name), []byte(text), 0o600))
	return k.file(name)
}

func (k *kubernetes) start(t *testing.T, tool string, args ...string) {
	p := must(k.lab.StartProgram(filepath.Join(k.tools, tool), nil, args...))(t)
	var watch sync.WaitGroup
	watch.Go(func() {
		if watched.Receive(t.Context(), p.Exited()) {
			t.Errorf("%s has exited", tool)
		}
	})
	t.Cleanup(func() {
		if watch.Wait(); t.Failed() {
			t.Log(p.Logs())
		}
	})
}

// run gives a tool nothing of the user's environment, so it knows of no other cluster.
func (k *kubernetes) run(ctx context.Context, dir, tool string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, filepath.Join(k.tools, tool), args...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, []string{"HOME=" + k.dir, "KUBECONFIG=" + k.file("kubeconfig")}, &stderr
	out, err := cmd.Output()
	if err != nil || strings.Contains(stderr.String(), "Warning") {
		return string(out), fmt.Errorf("%s %s: %s: %s%s", tool, strings.Join(args, " "), cmd.ProcessState, out, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

func (k *kubernetes) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	return must(k.run(t.Context(), k.dir, "kubectl", args...))(t)
}

// overlay copies the manifests and returns an overlay's folder, after `kustomize edit` with each of edits.
func (k *kubernetes) overlay(t *testing.T, name string, edits ...string) string {
	check(t, os.CopyFS(k.file("manifests"), os.DirFS("../../deploy/k8s")))
	dir := k.file("manifests/overlays/" + name)
	for _, edit := range edits {
		must(k.run(t.Context(), dir, "kustomize", strings.Fields("edit "+edit)...))(t)
	}
	return dir
}
