package frontdoor

import (
	"crypto/sha256"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// duplicateHeader is set on the reply to an insert that changed nothing because its token had been used.
const duplicateHeader = "X-Tidehouse-Duplicate"

// tokenOps returns the step that lets an insert commit only once, if it has a token. def is the table that it
// names, and parts are that one's.
func tokenOps(settings statement.Settings, def *storev1.Table, parts []*storev1.Part) []*storev1.Op {
	text := settings["insert_deduplication_token"]
	if text == "" || settings.Off("insert_deduplicate") || settings["deduplicate_insert"] == "disable" {
		return nil
	}
	hash := sha256.Sum256([]byte(text))
	token := &storev1.Token{Hash: hash[:16]}
	for _, p := range parts {
		token.Partitions = append(token.Partitions, p.UserPartitionId)
	}
	slices.Sort(token.Partitions)
	token.Partitions = slices.Compact(token.Partitions)
	window := min(schema.Number(def.Schema, "replicated_deduplication_window", 10_000), 1<<31)
	return []*storev1.Op{{Kind: &storev1.Op_UseToken{UseToken: &storev1.UseToken{TableId: def.Id, Token: token, Window: uint32(window)}}}}
}
