package kubemetrics

import (
	"encoding/json"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/net/kubeapi"
)

func TestOnlyOurOwnAPIServiceIsChanged(t *testing.T) {
	const ours, owned = `"service": {"namespace": "ns", "name": "metad"}`, `"ownerReferences": [{"uid": "x"}, {"uid": "role"}]`
	for _, c := range []struct{ metadata, spec, want string }{
		{owned, ours + `, "caBundle": "Y2E="`, `null`},
		{owned, ours, `{"metadata":{"resourceVersion":""},"spec":{"caBundle":"Y2E="}}`},
		{`"resourceVersion": "7"`, ours,
			`{"metadata":{"ownerReferences":[{"uid":"role"}],"resourceVersion":"7"},"spec":{"caBundle":"Y2E="}}`},
		{"", `"service": {"namespace": "other", "name": "metad"}`, `null`},
		{"", `"service": {"namespace": "ns", "name": "adapter"}`, `null`},
		{"", "", `null`},
		{owned, `"service": {"namespace": "keda", "name": "keda"}`, `{"metadata":{"ownerReferences":[{"uid":"x"}],"resourceVersion":""}}`},
	} {
		var found apiService
		if err := json.Unmarshal([]byte(`{"metadata": {`+c.metadata+`}, "spec": {`+c.spec+`}}`), &found); err != nil {
			t.Fatal(err)
		}
		if got, _ := json.Marshal(found.patch("ns", []byte("ca"), kubeapi.Object{"uid": "role"})); string(got) != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestNoManifestHoldsAnAPIService(t *testing.T) {
	manifests := os.DirFS("../../../deploy/k8s")
	if err := fs.WalkDir(manifests, ".", func(path string, _ fs.DirEntry, err error) error {
		if text, _ := fs.ReadFile(manifests, path); strings.Contains(string(text), "kind: APIService") {
			t.Errorf("applying %s would replace another's APIService", path)
		}
		return err
	}); err != nil {
		t.Fatal(err)
	}
}
