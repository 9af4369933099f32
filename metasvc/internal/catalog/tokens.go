package catalog

import (
	"bytes"
	"slices"

	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxTokens bounds a table's window, all of which is in each checkpoint.
const maxTokens = 100_000

func (s *step) useToken(op *storev1.UseToken) *clusterv1.Refusal {
	t, refusal := s.open(op.TableId)
	if refusal != nil {
		return refusal
	}
	if slices.ContainsFunc(t.tokens, func(used *storev1.Token) bool { return bytes.Equal(used.Hash, op.Token.GetHash()) }) {
		return refuse(clusterv1.Reason_REASON_DUPLICATE, "Table %s.%s has had an insert with this token", t.Def.Database, t.Def.Name)
	}
	// Appending in place is safe: published versions never look past their own length.
	t.tokens = append(t.tokens, op.Token)
	t.tokens = t.tokens[max(0, len(t.tokens)-min(int(op.Window), maxTokens)):]
	return nil
}

// forgetTokens lets go of the tokens whose rows have all left with a partition, or with nil the whole table's,
// so that those rows can be loaded again.
func (t *Table) forgetTokens(partition *string) {
	var kept []*storev1.Token
	for i := 0; partition != nil && i < len(t.tokens); i++ {
		token := t.tokens[i]
		if at := slices.Index(token.Partitions, *partition); at < 0 {
			kept = append(kept, token)
		} else if len(token.Partitions) > 1 {
			kept = append(kept, &storev1.Token{Hash: token.Hash, Partitions: slices.Delete(slices.Clone(token.Partitions), at, at+1)})
		}
	}
	t.tokens = kept
}
