package k8s

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// TestProductionOverlay does what docs/kubernetes.md tells an operator to.
func TestProductionOverlay(t *testing.T) {
	k := startKubernetes(t)
	etcd, storage := must(k.lab.Etcd(t.Context()))(t), must(k.lab.S3(t.Context()))(t).NewStorage()
	files := must(k.authority(t).Issue("sql", "sql.tidehouse.svc"))(t)
	files.ServerName = "sql.tidehouse.svc"
	g := testcluster.Guards{Password: rand.Text(), Secret: rand.Text(), TLS: must(testcluster.NewTLS(files))(t)}
	keys := k.write(t, "credentials", fmt.Sprintf("[default]\naws_access_key_id = %s\naws_secret_access_key = %s\n", storage.AccessKey, storage.SecretKey))

	overlay := k.overlay(t, "production", spreadAll, "set configmap tidehouse --from-literal=TIDEHOUSE_ETCD="+etcd.URL+" --from-literal=TIDEHOUSE_S3="+storage.URL())
	k.kubectl(t, "apply", "--filename", k.file("manifests/base/namespace.yaml"))
	k.kubectl(t, "create", "secret", "generic", "tidehouse", "--from-literal=password="+g.Password, "--from-literal=secret="+g.Secret)
	k.kubectl(t, "create", "secret", "generic", "tidehouse-s3", "--from-file=credentials="+keys)
	k.kubectl(t, "create", "secret", "generic", "tidehouse-tls", "--from-file=tls.crt="+files.Cert, "--from-file=tls.key="+files.Key, "--from-file=ca.crt="+files.CA)
	c := k.deploy(t, overlay, g)
	c.awaitMetrics(t, "default")
	c.awaitNodes(t, "default", 2)
	c.awaitSettled(t)
	c.steps(t,
		step{"RollingRestart", rollingRestart},
		step{"DrainReplacesAPod", drainReplacesAPod},
		step{"AuthorityIsReplaced", authorityIsReplaced},
		step{"PasswordNeedsNoRestart", passwordNeedsNoRestart},
	)
}

func rollingRestart(t *testing.T, c *cluster) {
	ours := map[string]string{"app.kubernetes.io/name": "tidehouse"}
	before := names(must(c.pods(t.Context()))(t), ours)
	stop := c.crowd(t, "sql", 4)
	c.kubectl(t, "rollout", "restart", "deployment/computed", "deployment/metad")
	c.awaitSettled(t)
	stop()
	for _, name := range names(must(c.pods(t.Context()))(t), ours) {
		if slices.Contains(before, name) {
			t.Errorf("%s has not been replaced", name)
		}
	}
	c.awaitDecision(t, "computed", 2)
}

func drainReplacesAPod(t *testing.T, c *cluster) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	admin, ids := c.admin(t), c.awaitNodes(t, "default", 2)

	c.setBudget(t, 0)
	_, err := admin.Drain(ctx, &adminv1.DrainRequest{NodeId: ids[0]})
	wantRefusal(t, err, "disruption budget")
	c.setBudget(t, 1)

	stop := c.crowd(t, "sql", 4)
	reply := must(admin.Drain(ctx, &adminv1.DrainRequest{NodeId: ids[0]}))(t)
	if slices.ContainsFunc(reply.Status.Nodes, func(n *adminv1.Node) bool { return n.Id == ids[0] }) {
		t.Errorf("%s is still there after Drain", ids[0])
	}
	if now := c.awaitNodes(t, "default", 2); slices.Contains(now, ids[0]) || !slices.Contains(now, ids[1]) {
		t.Errorf("after draining the first of %v, the nodes are %v", ids, now)
	}
	stop()
}

func passwordNeedsNoRestart(t *testing.T, c *cluster) {
	fresh := rand.Text()
	check(t, c.api.Patch(t.Context(), c.api.Path("v1", "secrets", "tidehouse"), kubeapi.Object{"stringData": kubeapi.Object{"password": fresh + "\n" + c.Password}}))
	for _, p := range c.backends(c.services.Get()["sql"].Spec.Selector) {
		e := testcluster.Endpoint{Addr: p.Status.PodIP + ":8123", Password: fresh, TLS: c.TLS}
		await(t, p.Metadata.Name+" to take it", expect(e, testcluster.Request{SQL: "SELECT 1"}, "1\n"))
	}
}

func (c *cluster) setBudget(t *testing.T, pods int) {
	c.kubectl(t, "patch", "pdb", "computed", fmt.Sprintf(`--patch={"spec": {"maxUnavailable": %d}}`, pods))
	c.kubectl(t, "wait", "pdb/computed", fmt.Sprint("--for=jsonpath={.status.disruptionsAllowed}=", pods), "--timeout=2m")
}
