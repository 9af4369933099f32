package door

import (
	"crypto/sha256"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// duplicateHeader is set on the reply to an insert whose rows were left out, or some of them, because it repeats an earlier one.
const duplicateHeader = "X-Tidehouse-Duplicate"

// tokenOps returns the step that lets an insert commit only once, if it has a token. def is the table that it
// names, and parts are that one's.
func tokenOps(settings resolve.Settings, def *storev1.Table, parts []*storev1.Part) []*storev1.Op {
	text := settings[resolve.TokenSetting]
	if text == "" || !settings.Deduplicates() {
		return nil
	}
	hash := sha256.Sum256([]byte(text))
	token := &storev1.Token{Hash: hash[:16], Partitions: meta.UserPartitions(parts)}
	use := &storev1.UseToken{TableId: def.Id, Token: token, Window: schema.TokenWindow(def.Schema)}
	return []*storev1.Op{{Kind: &storev1.Op_UseToken{UseToken: use}}}
}
