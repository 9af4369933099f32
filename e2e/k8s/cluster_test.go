package k8s

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

const metricsPath = "/apis/external.metrics.k8s.io/v1beta1/namespaces/" + namespace + "/"

// cluster is Tidehouse as its users reach it, through Services.
type cluster struct {
	*standIn
	testcluster.Guards
	manifests string
}

// deploy returns when every Deployment has its Pods, and Services have heard of them.
func (k *kubernetes) deploy(t *testing.T, overlay string, g testcluster.Guards) *cluster {
	c := &cluster{standIn: k.startStandIn(t), Guards: g, manifests: overlay}
	c.apply(t)
	t.Cleanup(func() {
		if t.Failed() {
			state, _ := k.run(context.Background(), k.dir, "kubectl", "get", "pods,deployments,hpa,events")
			t.Log(state)
		}
	})
	c.awaitSettled(t)
	return c
}

func (c *cluster) apply(t *testing.T) { c.kubectl(t, "apply", "--kustomize", c.manifests) }

func (c *cluster) address(service string, port int) string {
	return fmt.Sprint(c.services.Get()[service].Spec.ClusterIP, ":", port)
}

func (c *cluster) sql(service string) testcluster.Endpoint {
	return testcluster.Endpoint{Addr: c.address(service, 8123), Password: c.Password, TLS: c.TLS}
}

func (c *cluster) admin(t *testing.T) adminv1.AdminServiceClient {
	conn := must(testcluster.Admin{Addr: c.address("metad", 7070), Secret: c.Secret, TLS: c.TLS}.Dial())(t)
	t.Cleanup(func() { conn.Close() })
	return adminv1.NewAdminServiceClient(conn)
}

// awaitSettled waits until each Deployment has just the Pods that it wants, of its newest kind, behind its Service.
func (c *cluster) awaitSettled(t *testing.T) {
	t.Helper()
	await(t, "all Pods to serve", func(ctx context.Context) error {
		var list struct {
			Items []struct {
				Metadata struct {
					Name       string
					Generation int
				}
				Spec struct {
					Replicas int
					Selector struct{ MatchLabels map[string]string }
				}
				Status struct{ ObservedGeneration, UpdatedReplicas, ReadyReplicas int }
			}
		}
		if err := c.api.Get(ctx, c.api.Path("apps/v1", "deployments"), &list); err != nil {
			return err
		}
		pods, err := c.pods(ctx)
		if err != nil {
			return err
		}
		for _, d := range list.Items {
			want, selector := d.Spec.Replicas, d.Spec.Selector.MatchLabels
			have, routed := names(pods, selector), names(c.backends(selector), selector)
			if s := d.Status; s.ObservedGeneration != d.Metadata.Generation || s.UpdatedReplicas != want || s.ReadyReplicas != want || len(have) != want || !slices.Equal(have, routed) {
				return fmt.Errorf("%s wants %d Pods, has %v and routes to %v: %+v", d.Metadata.Name, want, have, routed, s)
			}
		}
		return nil
	})
}

func names(pods []pod, selector map[string]string) (names []string) {
	for _, p := range pods {
		if p.matches(selector) {
			names = append(names, p.Metadata.Name)
		}
	}
	return names
}

// nodes lists a group's, by metad's account.
func (c *cluster) nodes(ctx context.Context, admin adminv1.AdminServiceClient, group string) (ids []string, ready int, err error) {
	reply, err := admin.Status(ctx, &adminv1.StatusRequest{})
	for _, n := range reply.GetStatus().GetNodes() {
		if n.Group == group {
			ids = append(ids, n.Id)
			if n.State == adminv1.NodeState_NODE_STATE_READY && n.Buckets > 0 {
				ready++
			}
		}
	}
	return ids, ready, err
}

// awaitNodes waits until a group has exactly that many, each with buckets.
func (c *cluster) awaitNodes(t *testing.T, group string, want int) (ids []string) {
	t.Helper()
	admin := c.admin(t)
	await(t, fmt.Sprint(want, " nodes in ", group), func(ctx context.Context) (err error) {
		var ready int
		if ids, ready, err = c.nodes(ctx, admin, group); err == nil && (ready != want || len(ids) != want) {
			err = fmt.Errorf("%d of %v are ready", ready, ids)
		}
		return err
	})
	return ids
}

// metric reads each group's value through the API server.
func (c *cluster) metric(ctx context.Context, name string) (map[string]float64, error) {
	var list struct {
		Items []struct {
			MetricLabels map[string]string
			Value        kubeapi.Quantity
		}
	}
	err := c.api.Get(ctx, metricsPath+name, &list)
	values := map[string]float64{}
	for _, item := range list.Items {
		values[item.MetricLabels["group"]] = float64(item.Value)
	}
	return values, err
}

func (c *cluster) awaitMetrics(t *testing.T, groups ...string) {
	t.Helper()
	await(t, "external metrics", func(ctx context.Context) error {
		values, err := c.metric(ctx, "tidehouse-queries")
		if err == nil && !slices.Equal(slices.Sorted(maps.Keys(values)), groups) {
			err = fmt.Errorf("got %v, want the groups %v", values, groups)
		}
		return err
	})
}

// awaitDecision returns once the autoscaler has looked at its present spec, and the Deployment's present size, and
// has found that size right. It fails if the Deployment is given another meanwhile.
func (c *cluster) awaitDecision(t *testing.T, name string, want int) {
	t.Helper()
	await(t, "the autoscaler to agree", func(context.Context) error {
		if replicas := c.kubectl(t, "get", "deployment", name, "-o=jsonpath={.spec.replicas}"); replicas != fmt.Sprint(want) {
			t.Fatalf("%s has been set to %s replicas, want %d", name, replicas, want)
		}
		var s struct {
			CurrentReplicas, DesiredReplicas int
			Conditions                       []struct{ Type, Status, Reason string }
		}
		text := c.kubectl(t, "get", "hpa", name, "-o=jsonpath={.status}")
		check(t, json.Unmarshal([]byte(text), &s))
		// Until then, it may only be waiting out its stabilization.
		if s.CurrentReplicas != want || s.DesiredReplicas != want || !strings.Contains(text, `"ReadyForNewScale"`) || !strings.Contains(text, `"ValidMetricFound"`) {
			return fmt.Errorf("%+v", s)
		}
		return nil
	})
}
