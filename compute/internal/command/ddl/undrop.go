package ddl

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Undrop handles UNDROP TABLE, which clones a table from the last version that had it.
type Undrop struct{ Meta *meta.Client }

// Handle is a command.Handler.
func (h Undrop) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	n, err := readUndrop(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	moment := &clusterv1.PastRequest_BeforeDrop{BeforeDrop: &clusterv1.TableName{Database: n.database, Name: n.name}}
	past, err := req.Hold.Past(ctx, &clusterv1.PastRequest{Moment: moment})
	if cherr.Has(err, cherr.BadArguments) {
		err = errNotDropped(n)
	}
	if err != nil {
		return command.Result{}, err
	}
	steps, err := planUndrop(req.Scope, n, past)
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, steps...)
}

// readUndrop returns the name in the statement, if the user may take it.
func readUndrop(sc scope.Scope) (n tableName, err error) {
	cur := sc.Cursor()
	if !cur.Accept("UNDROP", "TABLE") {
		return n, parse.ErrUnknownForm
	}
	var ok bool
	n.database, n.name, ok = cur.TableName(sc.Database)
	parse.SkipCluster(cur)
	if !ok || !parse.AtEnd(cur) {
		return n, parse.ErrUnknownForm
	}
	if err := checkNewName(sc, auth.Undrop, n); err != nil {
		return n, err
	}
	if sc.Head.Table(n.database, n.name) != nil {
		return n, cherr.New(cherr.TableExists, "Cannot undrop table: %s already exists", n)
	}
	return n, nil
}

func errNotDropped(n tableName) error {
	return cherr.New(cherr.UnknownTable, "No table %s was dropped within the retention", n)
}

// planUndrop returns the steps that bring a table back from a past version.
func planUndrop(sc scope.Scope, n tableName, past *meta.Head) ([]*storev1.Op, error) {
	t := past.Table(n.database, n.name)
	if t == nil {
		return nil, errNotDropped(n)
	}
	past.Today = sc.Head
	if err := cmp.Or(sc.Caller.AuthorizeRead(past, auth.RouteUndrop, t.Def), checkReach(sc, t.Def)); err != nil {
		return nil, err
	}
	return cloneSteps(t.Def, past.Version, n, true), nil
}

// checkReach refuses a dropped definition that leads to users, servers or tables which the user could not make one lead to today.
func checkReach(sc scope.Scope, def *storev1.Table) error {
	switch kind, definer := model.KindOf(def), def.View.GetDefiner(); {
	case definer != "" && definer != sc.Caller.User():
		return checkDefiner(sc, definer)
	case kind.IsKafka():
		return sc.Caller.Need(auth.Kafka, "", "")
	case kind == model.IcebergTable:
		return sc.Caller.Need(auth.S3, "", "")
	}
	return checkTarget(sc.Caller, def)
}
