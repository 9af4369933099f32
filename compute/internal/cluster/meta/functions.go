package meta

import (
	"slices"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Called returns the SQL functions that a text may call, directly or not, in the order of their names.
func (r *Records) Called(sql string) (names []string) {
	if len(r.Functions) == 0 {
		return nil
	}
	found := map[string]bool{}
	for texts := []string{sql}; len(texts) > 0; texts = texts[1:] {
		for token := range sqltext.Tokens(texts[0]) {
			// No bracket need follow, as in APPLY f.
			if name := token.Value(); token.IsName() && r.Functions[name] != nil && !found[name] {
				found[name] = true
				names = append(names, name)
				texts = append(texts, r.Functions[name].Lambda)
			}
		}
	}
	slices.Sort(names)
	return names
}

// FunctionVersion returns the version that gave a function its body.
func (r *Records) FunctionVersion(name string) uint64 { return r.versions["function/"+name] }

// ChangedFunction returns a function that a view or dictionary may call and that was defined after a version, or "".
func (r *Records) ChangedFunction(view *storev1.View, since uint64) string {
	for _, name := range r.Called(view.GetQuery() + "\n" + view.GetDictionary().GetClauses()) {
		if r.FunctionVersion(name) > since {
			return name
		}
	}
	return ""
}
