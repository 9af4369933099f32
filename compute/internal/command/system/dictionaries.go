package system

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// reloadDictionaries gives one dictionary or all a new version. Only those whose query is not deterministic are loaded anew for that.
func (r Router) reloadDictionaries(ctx context.Context, s scope.Scope) error {
	cur, err := command.Formatted(ctx, r.Engine, s.SQL, "RELOAD")
	if err != nil {
		return err
	}
	ops, err := reloadSteps(s, cur)
	if err != nil || len(ops) == 0 {
		return err
	}
	return r.Meta.Commit(ctx, s.Head, ops...)
}

// reloadSteps reads the statement from after the keyword RELOAD.
func reloadSteps(s scope.Scope, cur *sqltext.Cursor) (ops []*storev1.Op, err error) {
	all := cur.Accept("DICTIONARIES")
	cur.Accept("DICTIONARY")
	parse.SkipCluster(cur)
	database, name, _ := cur.TableName(s.Database)
	for _, t := range s.Head.Tables() {
		// Within quotes, the database and the dictionary are one name.
		named := t.Def.Database == database && t.Def.Name == name || t.Def.Database+"."+t.Def.Name == name
		if model.KindOf(t.Def) == model.Dictionary && (all || named) {
			ops = append(ops, model.AlterStep(t.Def))
		}
	}
	if len(ops) == 0 && !all {
		return nil, cherr.New(cherr.BadArguments, "Dictionary (%s) not found", sqltext.Name(name))
	}
	return ops, nil
}
