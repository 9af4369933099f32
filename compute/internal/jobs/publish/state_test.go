package publish

import (
	"encoding/json"
	"strings"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestStateHoldsNoDefinition(t *testing.T) {
	const sealing = "encrypt('aes-128-ecb', s, 'hush hush hush!!')"
	s, err := newSource(&storev1.Table{Schema: &storev1.Schema{Engine: "ReplacingMergeTree", OrderBy: "sipHash64(s, 'hush')"}, Columns: []*storev1.Column{
		{Name: "s", Type: "String"}, {Name: "sealed", Type: "String", DefaultKind: "MATERIALIZED", DefaultExpression: sealing},
	}}, options{except: []string{"sealed"}})
	if err != nil {
		t.Fatal(err)
	}
	if stored, err := json.Marshal(state{Shape: s.shape}); err != nil || strings.Contains(string(stored), "hush") {
		t.Errorf("the state is %s, %v", stored, err)
	}
	plain := shape{"ReplacingMergeTree[] [sipHash64(s, 'hush')] false", map[string]columnShape{"s": {"String published", true}, "sealed": {"String MATERIALIZED " + sealing, false}}}
	if !plain.digested().leadsTo(s.shape) || !s.shape.digested().leadsTo(s.shape) {
		t.Error("a stored state would have its table written anew")
	}
}
