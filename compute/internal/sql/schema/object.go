package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ReadObject reads TABLE, VIEW, MATERIALIZED VIEW or DICTIONARY. It returns "" if none of them comes next.
func ReadObject(cur *sqltext.Cursor) model.Object {
	for _, object := range []model.Object{model.ObjectTable, model.ObjectView, model.ObjectMaterializedView, model.ObjectDictionary} {
		if cur.Accept(strings.Fields(string(object))...) {
			return object
		}
	}
	return ""
}

// CheckObject refuses a definition that is not what a statement calls it.
func CheckObject(def *storev1.Table, named model.Object) error {
	if model.KindOf(def).Is(named) {
		return nil
	}
	return cherr.New(cherr.IncorrectQuery, "Table %s.%s is not a %s", def.Database, def.Name, strings.ToLower(string(named)))
}
