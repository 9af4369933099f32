package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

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

// stableKey returns the leading expressions of the sorting key that no merge changes: all of them, unless
// a TTL groups by fewer or Graphite rounds the time.
func stableKey(s *storev1.Schema) []string {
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

// KeyColumns returns the columns of the stable key that can be hashed. Expressions are left out: in a partition
// key they would give parts a min-max index on columns outside the sorting key, by which FINAL must not prune.
func KeyColumns(def *storev1.Table) []string {
	return slices.DeleteFunc(stableKey(def.Schema), func(element string) bool {
		name := ColumnName(element)
		i := slices.IndexFunc(def.Columns, func(c *storev1.Column) bool { return c.Name == name })
		return i < 0 || !Hashable(def.Columns[i].Type)
	})
}

// ColumnName returns the name of the column that an element of a key is, if it is one.
func ColumnName(element string) (name string) {
	for _, t := range sqltext.Lex(element) {
		name += t.Value()
	}
	return name
}

// BucketOf returns the expression for the bucket of a key with these values, among so many.
func BucketOf(values []string, buckets uint32) string {
	// The hash of a NULL is NULL. Equal keys still meet, in bucket 0.
	return fmt.Sprintf("ifNull(cityHash64(%s) %% %d, 0)", strings.Join(values, ", "), buckets)
}

// Hashable reports whether equal values of a type have equal hashes. Floats do not: 0 equals -0.
func Hashable(typeName string) bool {
	return !slices.ContainsFunc(sqltext.Lex(typeName), func(t sqltext.Token) bool {
		return t.Is("Float32", "Float64", "BFloat16", "Point", "Ring", "LineString", "MultiLineString", "Polygon", "MultiPolygon",
			"Geometry", "QBit", "Dynamic", "Variant", "JSON", "Nothing")
	})
}
