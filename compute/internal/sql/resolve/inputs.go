package resolve

import (
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Inputs is what a query names itself, and not by way of a view. Each may come more than once.
type Inputs struct {
	// Tables have dictionaries and views among them, and the tables of Iceberg catalogs.
	Tables []*storev1.Reference
	// Lakes are the addresses in Iceberg functions, and Outside other functions with theirs. Neither has a secret.
	Lakes, Outside []string
}

// InputsOf finds a stored query's inputs whatever anyone's grants, and passes over those that do not exist.
func (r *Resolver) InputsOf(ctx context.Context, sql, database string, catalog Catalog) (in Inputs, err error) {
	q := r.newQuery(ctx, &Statement{Statement: parse.New(sql), Caller: auth.DefaultUser(), Database: database},
		flatCatalog{catalog, map[*meta.Table]*meta.Table{}})
	if q.Shape, err = q.shapes.shapeOf(q.Statement.Statement); err != nil {
		return Inputs{}, err
	}
	t := q.text
	*q.budget = t.Len()
	for _, at := range q.Shape.Tables {
		q.lakes.at = at.Token
		if t.At(at.Token+1).Is(".") || !q.isCTE(t.At(at.Token).Value()) {
			_ = q.reference(at)
		}
	}
	for i := range t.Len() {
		if t.At(i).IsName() && t.At(i+1).Is("(") && ReadsDictionary(t.At(i).Value()) {
			_ = q.dictionaryArgument(i+1, false)
		}
	}
	add := func(table *meta.Table) {
		in.Tables = append(in.Tables, &storev1.Reference{Database: table.Def.Database, Name: table.Def.Name})
	}
	for _, table := range q.Tables {
		add(table)
	}
	for _, s := range q.Sources {
		if s.Dictionary != nil {
			add(s.Dictionary)
		} else if s.Database == lakeDatabase {
			in.Lakes = append(in.Lakes, PlainAddress(s.Lake.Settings[LakeURL]))
		}
	}
	for _, at := range q.functions {
		if name := t.At(at).Value(); outsideFunctions[name] != 0 {
			address, _, _ := q.constant(at + 2)
			in.Outside = append(in.Outside, name+"("+sqltext.Quote(PlainAddress(address))+")")
		}
	}
	return in, q.shapes.failure
}

// PlainAddress returns an address, unless it may hold a login or a signature.
func PlainAddress(address string) string {
	if strings.ContainsAny(address, "@?;") {
		return "[HIDDEN]"
	}
	return address
}

// flatCatalog has a stand-in for each table that leads nowhere, so that reading one neither goes further nor fails.
type flatCatalog struct {
	Catalog
	standIns map[*meta.Table]*meta.Table
}

func (c flatCatalog) standIn(t *meta.Table) *meta.Table {
	if t != nil && c.standIns[t] == nil {
		def := &storev1.Table{Id: t.Def.Id, Database: t.Def.Database, Name: t.Def.Name, Columns: t.Def.Columns}
		if model.KindOf(t.Def) == model.Dictionary {
			def.View = &storev1.View{Query: "SELECT 1", Database: def.Database, Dictionary: t.Def.View.Dictionary}
		}
		c.standIns[t] = &meta.Table{Def: def}
	}
	return c.standIns[t]
}

func (c flatCatalog) Table(database, name string) *meta.Table {
	return c.standIn(c.Catalog.Table(database, name))
}

func (c flatCatalog) Tables() (all []*meta.Table) {
	for _, t := range c.Catalog.Tables() {
		all = append(all, c.standIn(t))
	}
	return all
}
