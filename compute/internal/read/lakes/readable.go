package lakes

import (
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
)

// importedAdvice ends the refusals that concern only files without field ids. A table that has any has a name mapping.
const importedAdvice = "if its files all have field ids and all its columns, remove the property " + table.DefaultNameMappingKey

// checkReadable refuses a table in which the engine would give NULL for a value, without an error.
func checkReadable(t *lake.Table, v view) error {
	fields, err := iceberg.IndexByID(v.schema)
	if err != nil {
		return err
	}
	for _, f := range fields {
		if f.InitialDefault != nil {
			return cherr.Unsupported("An Iceberg column with an initial default, such as %s,", f.Name)
		}
	}
	if t.NameMapping() == nil || v.snapshot == nil {
		return nil
	}
	if schemas := t.Metadata().Schemas(); renames(schemas) || reusesName(schemas) {
		return cherr.Unsupported("A renamed or replaced column in an Iceberg table with imported files (%s)", importedAdvice)
	}
	return checkPartitionColumns(t, v)
}

// reusesName reports whether a name has stood for two fields.
func reusesName(schemas []*iceberg.Schema) bool { return disagree(schemas, iceberg.IndexByName) }

// renames reports whether a field has had two names.
func renames(schemas []*iceberg.Schema) bool { return disagree(schemas, iceberg.IndexNameByID) }

// disagree reports whether the indexes of two schemas give one key different values.
func disagree[K, V comparable](schemas []*iceberg.Schema, index func(*iceberg.Schema) (map[K]V, error)) bool {
	seen := map[K]V{}
	for _, schema := range schemas {
		entries, err := index(schema)
		if err != nil {
			return true
		}
		for key, value := range entries {
			if old, known := seen[key]; known && old != value {
				return true
			}
			seen[key] = value
		}
	}
	return false
}

// checkedManifests has the manifests and their lists that have passed checkPartitionColumns. New fails only for a size below one.
var checkedManifests, _ = lru.New[[2]string, bool](1 << 15)

// checkPartitionColumns refuses files that may leave a column to their partition, as those from Hive do.
func checkPartitionColumns(t *lake.Table, v view) error {
	identities := map[int]int{} // the columns' ids, by those of the partition fields
	for _, spec := range t.Metadata().PartitionSpecs() {
		for _, f := range spec.Fields() {
			if _, same := f.Transform.(iceberg.IdentityTransform); same {
				identities[f.FieldID] = f.SourceID()
			}
		}
	}
	key := func(file string) [2]string { return [2]string{t.Metadata().TableUUID().String(), file} }
	if len(identities) == 0 || checkedManifests.Contains(key(v.snapshot.ManifestList)) {
		return nil
	}
	manifests, err := v.snapshot.Manifests(t.Files)
	for _, manifest := range slices.DeleteFunc(manifests, func(m iceberg.ManifestFile) bool {
		return m.ManifestContent() != iceberg.ManifestContentData || checkedManifests.Contains(key(m.FilePath()))
	}) {
		for entry, err := range manifest.Entries(t.Files, true) {
			if err != nil {
				return err
			}
			file := entry.DataFile()
			for field, value := range file.Partition() {
				if column, same := identities[field]; same && value != nil && file.ColumnSizes()[column]+file.ValueCounts()[column] == 0 {
					return cherr.Unsupported("An Iceberg data file that may lack its partition's column, such as %s (%s),",
						file.FilePath(), importedAdvice)
				}
			}
		}
		checkedManifests.Add(key(manifest.FilePath()), true)
	}
	if err == nil && v.snapshot.ManifestList != "" {
		checkedManifests.Add(key(v.snapshot.ManifestList), true)
	}
	return err
}
