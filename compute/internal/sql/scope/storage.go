package scope

import (
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
)

// MaxForwards is how many tables that forward to another are followed. It ends a cycle of them.
const MaxForwards = 32

// StorageOf returns the table that holds the rows of t: t itself, or the one that it forwards to. The user needs the privileges on
// each table after t on the way.
func (s Scope) StorageOf(t *meta.Table, p auth.Privilege) (*meta.Table, error) {
	return followForwards(t, func(database, name string) (*meta.Table, error) { return s.Table(p, database, name) })
}

// StorageToRead returns the table of the current version that holds the rows behind a name. The user must be allowed to read each
// table on the way by the route.
func (s Scope) StorageToRead(route auth.Route, database, name string) (*meta.Table, error) {
	find := func(database, name string) (*meta.Table, error) {
		return resolve.TableToRead(s.Head, s.Caller, route, database, name)
	}
	t, err := find(database, name)
	if err != nil {
		return nil, err
	}
	return followForwards(t, find)
}

func followForwards(t *meta.Table, find func(database, name string) (*meta.Table, error)) (*meta.Table, error) {
	for hops := 0; model.KindOf(t.Def).Forwards() && hops < MaxForwards; hops++ {
		var err error
		if t, err = find(t.Def.Target.Database, t.Def.Target.Name); err != nil {
			return nil, err
		}
	}
	if !model.KindOf(t.Def).Stores() {
		return nil, cherr.New(cherr.NotImplemented, "Table engine %s holds no rows that could be changed", schema.EngineName(t.Def))
	}
	return t, nil
}
