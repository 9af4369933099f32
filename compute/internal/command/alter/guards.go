package alter

import (
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
)

// CheckDropSize keeps DROP and TRUNCATE from a table that is larger than max_table_size_to_drop, if that is set.
func CheckDropSize(sc scope.Scope, t *meta.Table) error {
	limit := sc.Settings.Uint("max_table_size_to_drop", 0)
	if _, _, bytes := t.Totals(); limit > 0 && bytes > limit {
		return cherr.New(cherr.TooLargeToDrop, "Table %s.%s was not dropped: its %d bytes are more than max_table_size_to_drop",
			t.Def.Database, t.Def.Name, bytes)
	}
	return nil
}

// CheckTemporary keeps a DROP or TRUNCATE that says TEMPORARY from a lasting table of the same name.
func CheckTemporary(saysTemporary bool, database, name string) error {
	if saysTemporary && !model.IsTemporary(database) {
		return cherr.New(cherr.UnknownTable, "Temporary table %s doesn't exist", name)
	}
	return nil
}
