package scope

import (
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
)

// MaxForwards is how many tables that forward to another are followed. It ends a cycle of them.
const MaxForwards = 32

// StorageOf returns the table that holds the rows of t: t itself, or the one that it forwards to. The user needs the privileges on
// each table after t on the way.
func (s Scope) StorageOf(t *meta.Table, p auth.Privilege) (*meta.Table, error) {
	for hops := 0; model.KindOf(t.Def).Forwards() && hops < MaxForwards; hops++ {
		var err error
		if t, err = s.Table(p, t.Def.Target.Database, t.Def.Target.Name); err != nil {
			return nil, err
		}
	}
	if !model.KindOf(t.Def).Stores() {
		return nil, cherr.New(cherr.NotImplemented, "Table engine %s holds no rows that could be changed", schema.EngineName(t.Def))
	}
	return t, nil
}
