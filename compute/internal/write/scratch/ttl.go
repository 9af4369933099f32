package scratch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ttlRange is when the first and the last row of a part expire under one rule.
type ttlRange struct {
	Min, Max int64
	Finished int
}

// readTTL reads from a part's folder when its rows expire, so that the part itself need not be read to know.
func readTTL(dir string, def *storev1.Table) (*storev1.PartTTL, error) {
	text, err := os.ReadFile(filepath.Join(dir, "ttl.txt"))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var rules struct {
		Table     ttlRange
		Columns   []ttlRange
		RowsWhere []ttlRange `json:"rows_where"`
		GroupBy   []ttlRange `json:"group_by"`
	}
	body, ok := bytes.CutPrefix(text, []byte("ttl format version: 1\n"))
	if !ok || json.Unmarshal(body, &rules) != nil {
		return nil, fmt.Errorf("%s/ttl.txt has an unknown format", dir)
	}
	ttl := &storev1.PartTTL{All: rules.Table.Max, Clause: schema.TTLClause(def.Schema)}
	for _, r := range slices.Concat(rules.Columns, rules.RowsWhere, rules.GroupBy, []ttlRange{rules.Table}) {
		if r.Min != 0 && r.Finished == 0 && (ttl.First == 0 || r.Min < ttl.First) {
			ttl.First = r.Min
		}
	}
	return ttl, nil
}

// disownStaleTTL takes the clause off a rewritten part's expiry if the engine may only have carried that over
// from a source which was written under another clause.
func disownStaleTTL(ttl *storev1.PartTTL, sources []*storev1.Part) {
	if ttl == nil {
		return
	}
	carried := slices.ContainsFunc(sources, func(p *storev1.Part) bool { return p.Ttl.GetAll() == ttl.All })
	if carried && slices.ContainsFunc(sources, func(p *storev1.Part) bool { return p.Ttl != nil && p.Ttl.Clause != ttl.Clause }) {
		ttl.Clause = 0
	}
}
