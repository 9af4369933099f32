package schema

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/internal/layout"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Setting returns the value of a table setting, without quotes, and whether it is set.
func Setting(s *storev1.Schema, name string) (string, bool) {
	for _, setting := range s.Settings {
		if t := sqltext.Parse(setting.Value); setting.Name == name && t.Len() == 1 {
			return t.At(0).Value(), true
		} else if setting.Name == name {
			return setting.Value, true
		}
	}
	return "", false
}

// Merging reports whether the table's engine combines rows with equal sorting keys.
func Merging(s *storev1.Schema) bool { return s.Engine != "MergeTree" }

// BucketCount returns the number of buckets that the table asks for.
func BucketCount(s *storev1.Schema) (uint32, error) {
	value, set := Setting(s, BucketsSetting)
	if !set {
		return layout.DefaultBuckets, nil
	}
	n, err := strconv.ParseUint(value, 10, 32)
	if err != nil || n < 1 || n > layout.MaxBuckets {
		return 0, cherr.New(cherr.BadArguments, "Setting buckets must be from 1 to %d", layout.MaxBuckets)
	}
	return uint32(n), nil
}

// StableKey returns the leading expressions of the sorting key that no merge changes: all of them, unless
// a TTL groups by fewer or Graphite rounds the time.
func StableKey(s *storev1.Schema) []string {
	if s.Engine == "GraphiteMergeTree" {
		return nil
	}
	key := KeyElements(s.OrderBy)
	if s.OrderBy == "" {
		key = KeyElements(s.PrimaryKey)
	}
	for i, element := range key {
		key[i] = strings.TrimSuffix(strings.TrimSuffix(element, " DESC"), " ASC")
	}
	t := sqltext.Parse(s.Ttl)
	for at := t.Find(0, t.Len(), "GROUP", "BY"); at < t.Len(); at = t.Find(at+1, t.Len(), "GROUP", "BY") {
		grouped, n := t.List(at+2, t.Find(at, t.Len(), "SET")), 0
		for n < min(len(key), len(grouped)) && key[n] == grouped[n] {
			n++
		}
		key = key[:n]
	}
	return key
}

// Hashable reports whether equal values of a type have equal hashes. Floats do not: 0 equals -0.
func Hashable(typeName string) bool {
	return !slices.ContainsFunc(sqltext.Lex(typeName), func(t sqltext.Token) bool {
		return t.Is("Float32", "Float64", "BFloat16", "Point", "Dynamic", "Variant", "JSON", "Nothing")
	})
}
