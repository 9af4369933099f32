package ddl

import (
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// planClone returns the steps of CREATE TABLE … CLONE AS. cur is after those words.
func planClone(sc scope.Scope, cur *sqltext.Cursor, n tableName) ([]*storev1.Op, error) {
	database, name, ok := sc.TableName(cur)
	clause := parse.SettingsAt(cur.Text, cur.Pos)
	if !ok || !parse.AtEnd(cur) || len(clause) > 1 || len(clause) == 1 && clause[0].Name != settings.Placeholder {
		return nil, cherr.Unsupported("CLONE AS with an engine or settings other than as_of")
	}
	t, err := sc.TableToRead(auth.RouteCopy, database, name)
	if err != nil {
		return nil, err
	}
	if kind := model.KindOf(t.Def); kind != model.StoredTable && kind != model.NullTable {
		return nil, cherr.Unsupported("CLONE AS a table of engine %s", schema.EngineName(t.Def))
	}
	return cloneSteps(t.Def, sc.Source.Version, n, false), nil
}

// cloneSteps returns the steps that make a new table of one as it was at a version. The two share their packs.
func cloneSteps(source *storev1.Table, version uint64, n tableName, detachedToo bool) []*storev1.Op {
	def := proto.CloneOf(source)
	def.Id, def.Database, def.Name = layout.NewID(), n.database, n.name
	copyParts := func(detached bool) *storev1.Op {
		return model.MoveStep(&storev1.MoveParts{
			TableId: source.Id, At: &version, Keep: true, TargetId: def.Id, FromDetached: detached, ToDetached: detached,
		})
	}
	steps := []*storev1.Op{model.CreateStep(def), copyParts(false)}
	if detachedToo {
		steps = append(steps, copyParts(true))
	}
	return steps
}
