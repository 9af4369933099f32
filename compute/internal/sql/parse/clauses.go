package parse

import (
	"errors"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// ErrUnknownForm means that a statement has a form that Tidehouse does not know. It may be no SQL at all.
var ErrUnknownForm = errors.New("unknown form of statement")

// SkipCluster passes ON CLUSTER, which adds nothing: every table is the whole cluster's.
func SkipCluster(cur *sqltext.Cursor) {
	if cur.Accept("ON", "CLUSTER") {
		cur.Pos = cur.Skip(cur.Pos)
	}
}

// AtEnd reports whether nothing is left but SETTINGS and FORMAT, which do not matter to a statement without a result.
func AtEnd(cur *sqltext.Cursor) bool {
	for {
		if cur.Accept("FORMAT") && cur.Peek().IsName() {
			cur.Pos++
		} else if settings := SettingsAt(cur.Text, cur.Pos); cur.Peek().Is("SETTINGS") && len(settings) > 0 {
			cur.Pos = settings[len(settings)-1].To
		} else {
			return cur.Pos == cur.Len()
		}
	}
}

// AtEndOfDrop is AtEnd for DROP, DETACH and TRUNCATE, which may also have ON CLUSTER and ask to wait, as they always do.
func AtEndOfDrop(cur *sqltext.Cursor) bool {
	SkipCluster(cur)
	if !cur.Accept("SYNC") {
		cur.Accept("NO", "DELAY")
	}
	return AtEnd(cur)
}
