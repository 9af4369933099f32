package schema

import (
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Setting returns the value of a table setting, without quotes, and whether it is set.
func Setting(s *storev1.Schema, name string) (string, bool) {
	for _, setting := range s.GetSettings() {
		if setting.Name != name {
			continue
		}
		if t := sqltext.Parse(setting.Value); t.Len() == 1 {
			return t.At(0).Value(), true
		}
		return setting.Value, true
	}
	return "", false
}

// Number returns a numeric or boolean table setting.
func Number(s *storev1.Schema, name string, otherwise uint64) uint64 {
	value, _ := Setting(s, name)
	if n, err := strconv.ParseUint(value, 10, 63); err == nil {
		return n
	}
	switch value {
	case "true":
		return 1
	case "false":
		return 0
	}
	return otherwise
}

// ttlText is all that the table and its columns say of TTL.
func ttlText(s *storev1.Schema) string {
	text := s.Ttl
	if !strings.Contains(s.Elements, " TTL ") {
		return text
	}
	t := sqltext.Parse(s.Elements)
	for at := t.Find(0, t.Len(), "TTL"); at < t.Len(); at = t.Find(at+1, t.Len(), "TTL") {
		text += "," + t.Slice(at, t.Find(at, t.Len(), ","))
	}
	return text
}

// TTLClause identifies the table's TTL clauses, so that a part's expiry is never judged under others.
func TTLClause(s *storev1.Schema) uint32 { return seal.Checksum([]byte(ttlText(s))) }

// HasTTL reports whether the table or any column has a TTL.
func HasTTL(s *storev1.Schema) bool { return ttlText(s) != "" }

// GroupsByTTL reports whether a TTL aggregates rows.
func GroupsByTTL(s *storev1.Schema) bool {
	t := sqltext.Parse(s.Ttl)
	return t.Find(0, t.Len(), "GROUP", "BY") < t.Len()
}

// Indexes returns the names of the table's skip indexes.
func Indexes(s *storev1.Schema) []string { return elementNames(s, "INDEX") }

// Projections returns the names of the table's projections.
func Projections(s *storev1.Schema) []string { return elementNames(s, "PROJECTION") }

func elementNames(s *storev1.Schema, kind string) []string {
	var names []string
	t := sqltext.Parse(s.Elements)
	for at := 0; at < t.Len(); at = t.Find(at, t.Len(), ",") + 1 {
		if t.At(at).Is(kind) { // A column's name is always quoted.
			names = append(names, t.At(at+1).Value())
		}
	}
	return names
}
