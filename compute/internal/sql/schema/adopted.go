package schema

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// shardingFunctions are those that a sharding key may be made of. Each gives equal results for equal arguments, and keeps
// different ones about as far apart as our own hash does. They are in lower case.
var shardingFunctions = []string{
	"cityhash64", "farmhash64", "farmfingerprint64", "halfmd5", "inthash32", "inthash64", "metrohash64", "siphash64", "wyhash64",
	"murmurhash2_32", "murmurhash2_64", "murmurhash3_32", "murmurhash3_64", "gccmurmurhash", "kafkamurmurhash",
	"xxhash32", "xxhash64", "xxh3", "crc32", "crc64", "javahash", "hivehash", "jumpconsistenthash", "kostikconsistenthash",
	"modulo", "positivemodulo", "abs", "tuple", "tostring", "touint32", "touint64", "toint32", "toint64",
}

// ShardingColumns returns the columns that a Distributed table's sharding key hashes, such as k for cityHash64(k) % 4.
// It returns nil for any other table, and for a key that is anything more, such as rand() or toYYYYMM(day).
func ShardingColumns(def *storev1.Table) []string {
	engine := sqltext.Parse(def.Schema.GetDeclaredEngine())
	if !engine.Has(0, "Distributed", "(") {
		return nil
	}
	arguments := engine.List(2, engine.Len()-1)
	if len(arguments) < 4 {
		return nil
	}
	var names []string
	key := sqltext.Parse(arguments[3])
	for i := range key.Len() {
		switch t := key.At(i); {
		case t.Kind == sqltext.Number || t.Is("(", ")", ",", "%"):
		case !t.IsName():
			return nil
		case key.At(i + 1).Is("("):
			if !slices.Contains(shardingFunctions, strings.ToLower(t.Value())) {
				return nil
			}
		case !slices.Contains(names, t.Value()):
			names = append(names, t.Value())
		}
	}
	return names
}

// HasAdoptedKey reports whether a table is hashed by a key that follows neither from its settings nor from its engine.
// That is the sharding key of a Distributed table, or what a merging table's sorting key was before it got longer.
//
// Nobody has asked for such a key, so it must not make a statement fail that would work without it.
func HasAdoptedKey(def *storev1.Table) bool {
	if _, chosen := Setting(def.Schema, BucketBySetting); chosen || len(def.BucketKey) == 0 {
		return false
	}
	return !Merging(def.Schema) || !slices.Equal(def.BucketKey, KeyColumns(def))
}

// AdoptedColumns returns the names of the columns of a table's adopted key, or nil if it has none.
func AdoptedColumns(def *storev1.Table) []string {
	if !HasAdoptedKey(def) {
		return nil
	}
	names := make([]string, len(def.BucketKey))
	for i, element := range def.BucketKey {
		names[i] = sqltext.NewLexer(element).Next().Value()
	}
	return names
}

// CanAdopt reports whether a table without rows may be hashed by these columns. One whose user has set buckets or bucket_by
// stays as it is, and so does one that has adopted a key already.
func CanAdopt(def *storev1.Table, names []string) bool {
	_, counted := Setting(def.Schema, BucketsSetting)
	_, chosen := Setting(def.Schema, BucketBySetting)
	if counted || chosen || def.Buckets == 1 || model.KindOf(def) != model.StoredTable || HasAdoptedKey(def) {
		return false
	}
	return FitsAsKey(def, names) && slices.ContainsFunc(names, func(name string) bool { return hasManyValues(columnNamed(def, name).Type) })
}

// FitsAsKey reports whether rows that a merge may combine are always equal in these columns, no merge changes the columns, and
// queries can bear to have them in the engine's partition key.
func FitsAsKey(def *storev1.Table, names []string) bool {
	if len(names) == 0 || !Merging(def.Schema) && (GroupsByTTL(def.Schema) || !unnoticedInPartitionKey(def, names)) {
		return false
	}
	allowed := KeyColumns(def)
	for _, name := range names {
		c := columnNamed(def, name)
		if c == nil || !Hashable(c.Type) || hasType(c.Type, "Nullable", "Array", "Map", "Tuple", "AggregateFunction") || hasTTL(def, name) {
			return false
		}
		// An UPDATE of another column may compute a MATERIALIZED one anew, unless that is in a key.
		stored := c.DefaultKind == "" || c.DefaultKind == "DEFAULT" || c.InSortingKey
		inKey := slices.ContainsFunc(allowed, func(element string) bool { return sqltext.NewLexer(element).Next().Value() == name })
		if !stored || Merging(def.Schema) && !inKey {
			return false
		}
	}
	return true
}

// prunedSoundly are the types for which the engine, when it skips parts by their least and greatest values, compares as it does for
// rows. For others it loses rows or fails: a String that equals a FixedString or an Enum, or an Enum that lacks the element.
var prunedSoundly = []string{
	"UInt8", "UInt16", "UInt32", "UInt64", "UInt128", "UInt256", "Int8", "Int16", "Int32", "Int64", "Int128", "Int256", "UUID",
}

// unnoticedInPartitionKey reports whether a table that is not hashed would answer queries alike if it were hashed by these columns.
func unnoticedInPartitionKey(def *storev1.Table, names []string) bool {
	if _, limited := Setting(def.Schema, "max_partitions_to_read"); limited { // Each bucket would count as a partition.
		return false
	}
	return !slices.ContainsFunc(names, func(name string) bool { return !slices.Contains(prunedSoundly, columnNamed(def, name).GetType()) })
}

// SameTypes reports whether two definitions both have these columns, with the same types.
func SameTypes(a, b *storev1.Table, names []string) bool {
	return !slices.ContainsFunc(names, func(name string) bool {
		return columnNamed(a, name) == nil || columnNamed(a, name).Type != columnNamed(b, name).GetType()
	})
}

// hasManyValues reports whether a type is likely to fill all buckets. With a date, all new rows would go to one.
func hasManyValues(typeName string) bool {
	return !hasType(typeName, "Bool", "Int8", "UInt8", "Enum8", "Enum16", "Date", "Date32")
}

// hasType reports whether a type is, or is made of, one of these.
func hasType(typeName string, names ...string) bool {
	return slices.ContainsFunc(sqltext.Lex(typeName), func(t sqltext.Token) bool { return t.Is(names...) })
}

// hasTTL reports whether a column has a TTL of its own.
func hasTTL(def *storev1.Table, name string) bool {
	t := sqltext.Parse(def.Schema.Elements)
	for at := 0; at < t.Len(); at = t.Find(at, t.Len(), ",") + 1 {
		if end := t.Find(at, t.Len(), ","); t.At(at).Value() == name && t.Find(at+1, end, "TTL") < end {
			return true
		}
	}
	return false
}

func columnNamed(def *storev1.Table, name string) *storev1.Column {
	if i := slices.IndexFunc(def.Columns, func(c *storev1.Column) bool { return c.Name == name }); i >= 0 {
		return def.Columns[i]
	}
	return nil
}
