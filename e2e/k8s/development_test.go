package k8s

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func TestDevelopmentOverlay(t *testing.T) {
	k := startKubernetes(t)
	overlay := k.overlay(t, "development", spreadAll, "add resource ../../examples/dashboards")
	c := k.deploy(t, overlay, testcluster.Guards{Password: "development", Secret: "development-secret"})
	c.awaitMetrics(t, "dashboards", "default")
	c.steps(t,
		step{"LoadScalesOutAndIdlenessIn", loadScalesOutAndIdlenessIn},
		step{"ScaleMovesTheMinimum", scaleMovesTheMinimum},
		step{"ScaleYieldsToTheAutoscaler", scaleYieldsToTheAutoscaler},
		step{"GroupGoesToZeroAndBack", groupGoesToZeroAndBack},
		step{"MetricsAnswerOnlyTheAPIServer", metricsAnswerOnlyTheAPIServer},
		step{"MetadHasFewRights", metadHasFewRights},
	)
}

func loadScalesOutAndIdlenessIn(t *testing.T, c *cluster) {
	c.awaitDecision(t, "computed", 1)
	stop := c.crowd(t, "sql", 18)
	c.awaitNodes(t, "default", 4)
	c.awaitSettled(t)
	reply := must(c.sql("sql").Do(t.Context(), testcluster.Request{SQL: sumQuery, Header: newConnection}))(t)
	if reply.Nodes() != 4 {
		t.Errorf("%d nodes took part in a query, want 4", reply.Nodes())
	}
	c.awaitDecision(t, "computed-dashboards", 1)
	c.awaitNodes(t, "dashboards", 1)
	_, err := c.admin(t).Scale(t.Context(), &adminv1.ScaleRequest{Nodes: 1})
	wantRefusal(t, err, "the load calls for")
	stop()
	c.awaitNodes(t, "default", 1)
}

func wantRefusal(t *testing.T, err error, text string) {
	t.Helper()
	if status.Code(err) != codes.FailedPrecondition || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want FailedPrecondition with %q", err, text)
	}
}

func (c *cluster) scale(t *testing.T, group string, nodes int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	admin := c.admin(t)
	must(admin.Scale(ctx, &adminv1.ScaleRequest{Group: group, Nodes: uint32(nodes)}))(t)
	if ids, ready, err := c.nodes(ctx, admin, group); err != nil || ready != nodes || len(ids) != nodes {
		t.Fatalf("after Scale to %d, %d of %v are ready (%v)", nodes, ready, ids, err)
	}
}

func scaleMovesTheMinimum(t *testing.T, c *cluster) {
	for _, nodes := range []int{3, 2} {
		c.scale(t, "default", nodes)
		c.awaitDecision(t, "computed", nodes)
	}
	admin := c.admin(t)
	for text, req := range map[string]*adminv1.ScaleRequest{
		"allows at most 4": {Nodes: 5},
		"found 0":          {Nodes: 1, Group: "absent"},
		"--read-only":      {Nodes: 1, ReadOnly: true},
	} {
		_, err := admin.Scale(t.Context(), req)
		wantRefusal(t, err, text)
	}
}

// scaleYieldsToTheAutoscaler raises the minimum again while a Pod is still on its way out.
func scaleYieldsToTheAutoscaler(t *testing.T, c *cluster) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	admin, ended := c.admin(t), make(chan error, 1)
	go func() {
		_, err := admin.Scale(ctx, &adminv1.ScaleRequest{Nodes: 1})
		ended <- err
	}()
	check(t, testcluster.Await(ctx, func(ctx context.Context) error {
		var d struct{ Spec struct{ Replicas int } }
		if err := c.api.Get(ctx, c.api.Path("apps/v1", "deployments", "computed"), &d); err != nil || d.Spec.Replicas == 1 {
			return err
		}
		return fmt.Errorf("it has %d replicas", d.Spec.Replicas)
	}))
	check(t, c.api.Patch(ctx, c.api.Path("autoscaling/v2", "horizontalpodautoscalers", "computed"), kubeapi.Object{"spec": kubeapi.Object{"minReplicas": 2}}))
	if err := <-ended; status.Code(err) != codes.Aborted {
		t.Errorf("got %v, want Aborted", err)
	}
}

func groupGoesToZeroAndBack(t *testing.T, c *cluster) {
	c.scale(t, "dashboards", 0)
	await(t, "the autoscaler to stand aside", func(context.Context) error {
		if text := c.kubectl(t, "get", "hpa", "computed-dashboards", "-o=jsonpath={.status.conditions}"); !strings.Contains(text, "ScalingDisabled") {
			return fmt.Errorf("its conditions are %s", text)
		}
		return nil
	})
	c.scale(t, "dashboards", 1)
	c.awaitDecision(t, "computed-dashboards", 1)
	c.awaitSettled(t)
	dashboards := c.sql("sql-dashboards")
	check(t, expect(dashboards, testcluster.Request{SQL: sumQuery}, sumAnswer+"\n")(t.Context()))
	const readOnly = 164
	if reply := must(dashboards.Do(t.Context(), testcluster.Request{SQL: "INSERT INTO ledger VALUES (1)"}))(t); reply.Code != readOnly {
		t.Errorf("an insert through the read-only group: got %v, want READONLY", reply.Err())
	}
}

func metadHasFewRights(t *testing.T, c *cluster) {
	for _, action := range []string{
		"get secrets/tidehouse", "list secrets", "create secrets", "patch deployments", "create pods", "patch pods", "delete pods",
		"patch deployments --subresource=scale --namespace=default", "patch apiservices/v1.apps", "create apiservices",
	} {
		answer, _ := c.run(t.Context(), c.dir, "kubectl", slices.Concat([]string{"auth", "can-i", "--as=system:serviceaccount:tidehouse:metad"}, strings.Fields(action))...)
		if strings.TrimSpace(answer) != "no" {
			t.Errorf("may metad %s? Got %q, want no", action, answer)
		}
	}
}
