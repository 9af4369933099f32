package k8s

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	apiServiceName = "v1beta1.external.metrics.k8s.io"
	kedasService   = `{"apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": {"name": "` + apiServiceName + `"},
		"spec": {"group": "external.metrics.k8s.io", "version": "v1beta1", "groupPriorityMinimum": 100, "versionPriority": 100,
		"service": {"namespace": "keda", "name": "keda-metrics-apiserver", "port": 443}}}`
)

func (k *kubernetes) apiService(t *testing.T, template string) string {
	return k.kubectl(t, "get", "apiservice", apiServiceName, "-o=jsonpath="+template)
}

func TestAnotherSourceOfMetricsIsLeftAlone(t *testing.T) {
	const state = "{.metadata.uid} {.metadata.labels} {.metadata.ownerReferences} {.spec}"
	k := startKubernetes(t)
	keda := k.write(t, "keda.json", kedasService)
	k.kubectl(t, "apply", "--filename", keda)
	theirs, overlay := k.apiService(t, state), k.overlay(t, "development")
	for _, dir := range []string{filepath.Join(overlay, "../production"), overlay} {
		if text := k.kubectl(t, "kustomize", dir); strings.Contains(text, "kind: APIService") {
			t.Fatalf("applying or deleting %s would change the cluster's APIService", dir)
		}
	}
	c := k.deploy(t, overlay, testcluster.Guards{Password: "development", Secret: "development-secret"})
	await(t, "metad to say why it serves no metrics", func(context.Context) error {
		logs, _ := filepath.Glob(filepath.Join(k.lab.Dir, "*.log"))
		for _, log := range logs {
			if text, _ := os.ReadFile(log); strings.Contains(string(text), "here it is keda/keda-metrics-apiserver") {
				return nil
			}
		}
		return errors.New("no log has it")
	})
	if got := k.apiService(t, state); got != theirs {
		t.Fatalf("the APIService was %s, and is %s", theirs, got)
	}

	// Once the place is free, metad takes it, and a second Tidehouse comes and goes without a trace.
	k.kubectl(t, "delete", "--filename", keda)
	c.awaitMetrics(t, "default")
	shared := func() string {
		const ours = "-o=jsonpath={.items[?(@.subjects[0].namespace=='tidehouse')]}"
		return k.apiService(t, state) + k.kubectl(t, "get", "clusterrolebindings", ours)
	}
	before, second := shared(), k.file("manifests/overlays/second")
	check(t, os.Mkdir(second, 0o700))
	k.write(t, "manifests/overlays/second/kustomization.yaml",
		"namespace: second\nresources: [../production]\ntransformers: [../../external-metrics/names]\n")
	for _, verb := range []string{"apply", "delete"} {
		if k.kubectl(t, verb, "--kustomize", second, "--wait=false"); shared() != before {
			t.Fatalf("after a second Tidehouse's %s, got %s, want %s", verb, shared(), before)
		}
	}

	// What takes the APIService over keeps it when Tidehouse goes.
	k.kubectl(t, "apply", "--server-side", "--force-conflicts", "--filename", keda)
	await(t, "metad to give the APIService up", func(context.Context) error {
		if owners := k.apiService(t, "{.metadata.ownerReferences}"); owners != "" {
			return fmt.Errorf("its owners are %s", owners)
		}
		return nil
	})
	k.kubectl(t, "delete", "--filename", keda)
	c.awaitMetrics(t, "default")

	// Its own goes with the overlay's ClusterRole.
	k.kubectl(t, "delete", "clusterrole", "tidehouse-external-metrics:tidehouse")
	await(t, "the APIService to be collected", func(ctx context.Context) error {
		err := k.api.Get(ctx, "/apis/apiregistration.k8s.io/v1/apiservices/"+apiServiceName, nil)
		if kubeapi.Code(err) != http.StatusNotFound {
			return fmt.Errorf("it is still there (%v)", err) //nolint:errorlint // It may be nil.
		}
		return nil
	})
}
