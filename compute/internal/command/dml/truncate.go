package dml

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Truncate handles TRUNCATE TABLE.
type Truncate struct{ Meta *meta.Client }

// Handle is a command.Handler.
func (h Truncate) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	move, err := planTruncate(req.Scope)
	if move == nil {
		return command.Result{}, err
	}
	return command.Result{}, alter.CommitMoves(ctx, h.Meta, req, move)
}

// planTruncate returns the move that empties the table, or nil if there is nothing to do.
func planTruncate(sc scope.Scope) (*storev1.MoveParts, error) {
	cur := sc.Cursor()
	cur.Accept("TRUNCATE")
	temporary := cur.Accept("TEMPORARY")
	cur.Accept("TABLE")
	ifExists := cur.Accept("IF", "EXISTS")
	database, name, ok := sc.TableName(cur)
	if !ok || !parse.AtEndOfDrop(cur) {
		return nil, parse.ErrUnknownForm
	}
	t, err := sc.Table(auth.Truncate, database, name)
	if err = cmp.Or(alter.CheckTemporary(temporary, database, name), err); err != nil {
		return nil, command.IgnoreIf(ifExists, err, cherr.UnknownTable, cherr.UnknownDatabase)
	}
	switch model.KindOf(t.Def) {
	// One server leaves a Distributed table's rows alone, which nobody could tell from the statement's success.
	case model.AliasTable, model.MergeTable, model.PlainView, model.Dictionary, model.IcebergTable:
		return nil, cherr.New(cherr.NotImplemented, "Truncate is not supported by storage %s: name the table that holds the rows",
			schema.EngineName(t.Def))
	}
	if err := alter.CheckDropSize(sc, t); err != nil {
		return nil, err
	}
	return alter.PartsOf(t.Def, nil), nil
}
