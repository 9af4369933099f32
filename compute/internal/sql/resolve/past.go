package resolve

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// An earlier version is read under today's access rules. auth.Principal.AuthorizeRead says which of its tables a caller may read.
// This file has what follows for definitions: a past one lends no definer's grants, so whoever cannot read it without them gets
// today's view or dictionary of that name. Behind that one, names lead where they lead today, and only the rows are the past's.

// past is the catalog of an earlier version.
type past struct {
	Catalog
	then, today *meta.Head
	// behind has, if the names are those behind a definer's view, the tables found so far by their ids.
	behind map[string]*meta.Table
}

// CatalogAt returns the names of a version, with the views of the information schema. Those of an earlier one keep to
// the access rules of its Today.
func (r *Resolver) CatalogAt(head *meta.Head) Catalog {
	names := WithViews{Catalog: head, Views: r.Views}
	if head.Today == nil {
		return names
	}
	return &past{Catalog: names, then: head, today: head.Today}
}

// InPast reports whether the query's own tables are those of an earlier version.
func (q *Query) InPast() bool {
	_, is := q.catalog.(*past)
	return is
}

// seenBy returns the names as they are for a caller.
func seenBy(catalog Catalog, caller auth.Principal) Catalog {
	p, is := catalog.(*past)
	if !is || caller.Authority() != auth.CurrentDefiner || p.behind != nil {
		return catalog
	}
	return &past{Catalog: p.Catalog, then: p.then, today: p.today, behind: map[string]*meta.Table{}}
}

func (p *past) NeedDatabase(name string) error {
	if p.behind != nil && p.today.NeedDatabase(name) == nil {
		return nil
	}
	return p.Catalog.NeedDatabase(name)
}

func (p *past) Table(database, name string) *meta.Table {
	if p.behind == nil || IsBuiltIn(database) {
		return p.Catalog.Table(database, name)
	}
	return p.withPastRows(p.today.Table(database, name))
}

func (p *past) Tables() (all []*meta.Table) {
	if p.behind == nil {
		return p.Catalog.Tables()
	}
	for _, t := range p.today.Tables() {
		if t = p.withPastRows(t); t != nil {
			all = append(all, t)
		}
	}
	return all
}

// withPastRows returns a table of today as it was, under today's name, or nil if it did not exist. One without rows of its own stays.
func (p *past) withPastRows(now *meta.Table) *meta.Table {
	if now == nil || !model.KindOf(now.Def).Stores() {
		return now
	}
	id := now.Def.Id
	if then := p.then.ByID(id); then != nil && p.behind[id] == nil {
		if then.Def.Database != now.Def.Database || then.Def.Name != now.Def.Name {
			then = &meta.Table{Def: proto.CloneOf(then.Def), Buckets: then.Buckets}
			then.Def.Database, then.Def.Name = now.Def.Database, now.Def.Name
		}
		p.behind[id] = then
	}
	return p.behind[id]
}

// reader makes the source for a table that a caller has been authorized to read.
type reader func(*meta.Table, auth.Principal) (Source, error)

// authorizedSource has read make the source for a table, if the caller may read it by a route. All of a query's tables, views and
// dictionaries become sources here.
func (q *Query) authorizedSource(t *meta.Table, caller auth.Principal, route auth.Route, read reader) (Source, error) {
	if p, inPast := q.catalog.(*past); inPast {
		return p.authorizedSource(t, caller, route, read)
	}
	if err := caller.AuthorizeRead(q.catalog.Base(), route, t.Def); err != nil {
		return Source{}, err
	}
	return read(t, caller)
}

func (p *past) authorizedSource(t *meta.Table, caller auth.Principal, route auth.Route, read reader) (Source, error) {
	if caller.Authority() == auth.CurrentDefiner {
		return p.behindCurrentDefiner(t, caller, route, read)
	}
	source, err := p.asItWas(t, caller, route, read)
	now := p.today.Table(t.Def.Database, t.Def.Name)
	if !cherr.Has(err, cherr.AccessDenied) || now == nil || now.Def.View.GetDefiner() == "" || model.KindOf(now.Def).Stores() {
		return source, err
	}
	if err := caller.AuthorizeRead(p.today, route, now.Def); err != nil {
		return Source{}, err
	}
	source, err = read(now, caller.ViaCurrentDefinition())
	if err == nil && p.mayUndoRules(source) {
		return Source{}, caller.ErrPastDenied(p.then, now.Def, "combines tables that have changed since, "+
			"one of which may say who sees what. It's necessary to have the grant on those")
	}
	return source, err
}

// behindCurrentDefiner reads the past rows of a table that a view or dictionary of today names, with its definer's grants.
func (p *past) behindCurrentDefiner(t *meta.Table, definer auth.Principal, route auth.Route, read reader) (Source, error) {
	if err := definer.AuthorizeRead(p.then, route, t.Def); err != nil {
		return Source{}, err
	}
	if now := p.today.ByID(t.Def.Id); now != nil && !sameAliases(t.Def, now.Def) {
		return Source{}, cherr.New(cherr.AccessDenied, "A table behind a definer's view has other ALIAS columns than at version %d",
			p.then.Version)
	}
	return read(t, definer)
}

// asItWas reads a past definition with the caller's own grants.
func (p *past) asItWas(t *meta.Table, caller auth.Principal, route auth.Route, read reader) (Source, error) {
	if err := caller.AuthorizeRead(p.then, route, t.Def); err != nil {
		return Source{}, err
	}
	now := p.today.ByID(t.Def.Id)
	if now != nil && model.KindOf(now.Def) == model.IcebergTable { // An Iceberg table has no past here, and its keys may have changed.
		return read(now, caller)
	}
	source, err := read(t, caller)
	if err != nil || now != nil || t.Def.Id == "" {
		return source, err
	}
	if name := p.today.Records.ChangedFunction(t.Def.View, p.then.Version); name != "" {
		return Source{}, cherr.Unsupported("Reading %s.%s of version %d, whose function %s has been replaced since,",
			t.Def.Database, t.Def.Name, p.then.Version, name)
	}
	if !caller.IsDefault() && (source.Lake != nil || source.Inner != nil && source.Inner.holdsKeys()) {
		return Source{}, caller.ErrPastDenied(p.then, t.Def,
			"has been dropped or replaced, and only the user default can read its outside source")
	}
	return source, nil
}

// holdsKeys reports whether the query's own text may hold the keys to an outside source.
func (q *Query) holdsKeys() bool {
	return slices.ContainsFunc(q.functions, func(at int) bool {
		name := q.text.At(at).Value()
		return outsideFunctions[name] != 0 || slices.Contains(lakeFunctions, name)
	})
}

// sameAliases reports whether no ALIAS column of either definition means something else in the other. A view may mask or filter by one.
func sameAliases(then, now *storev1.Table) bool {
	before := aliasesOf(then)
	for name, expression := range aliasesOf(now) {
		if was, existed := before[name]; existed && was != expression {
			return false
		}
	}
	return true
}

// aliasesOf returns each column's expression by its name. It is empty for a column that is no ALIAS.
func aliasesOf(def *storev1.Table) map[string]string {
	aliases := make(map[string]string, len(def.Columns))
	for i, expression := range Defaults(def) {
		if def.Columns[i].DefaultKind != "ALIAS" {
			expression = ""
		}
		aliases[def.Columns[i].Name] = expression
	}
	return aliases
}

// mayUndoRules reports whether the past rows of one table may decide which rows of another a source gives, as a list of
// users and their tenants does. Nothing tells such a table from one of data.
func (p *past) mayUndoRules(s Source) bool {
	if s.Inner == nil {
		return false
	}
	tables := map[string]*meta.Table{}
	s.Inner.eachSource(func(s Source) {
		if s.Table != nil {
			tables[s.Table.Def.Id] = s.Table
		}
	})
	if len(tables) > 1 && !s.Inner.readsInTurn() {
		for id, then := range tables {
			if now := p.today.ByID(id); now != nil && !sameRows(then, now) {
				return true
			}
		}
	}
	return slices.ContainsFunc(s.Inner.Sources, p.mayUndoRules)
}

func sameRows(a, b *meta.Table) bool {
	return slices.EqualFunc(a.Buckets, b.Buckets, func(x, y *clusterv1.BucketSummary) bool { return x.Version == y.Version })
}

func (q *Query) eachSource(visit func(Source)) {
	for _, s := range q.Sources {
		if visit(s); s.Inner != nil {
			s.Inner.eachSource(visit)
		}
	}
}

// readsInTurn reports whether the query's sources meet in nothing but a UNION or a Merge. For that, each arm of each query in
// brackets may have one input: a table, or brackets with tables in them.
func (q *Query) readsInTurn() bool {
	if len(q.Sources) == 1 {
		return true
	}
	if slices.ContainsFunc(q.Sources, func(s Source) bool { return s.Dictionary != nil }) {
		return false
	}
	type brackets struct {
		// inputs counts those of the present arm, and shared those of a WITH that all arms can use.
		inputs, shared  int
		selected, reads bool
	}
	t, tables, open := q.text, q.tableMentions(), []brackets{{}}
	for i := range t.Len() {
		input := tables[i]
		switch in := &open[len(open)-1]; {
		case t.At(i).Is("("):
			open = append(open, brackets{})
		case t.At(i).Is(")") && len(open) > 1:
			input, open = in.reads, open[:len(open)-1]
		case t.At(i).Is("SELECT") && !in.selected:
			in.selected, in.shared = true, in.inputs
		case joinsQueries(t, i) && !t.At(i).Is("UNION"):
			return false
		case joinsQueries(t, i):
			in.selected, in.inputs = true, in.shared
		}
		if in := &open[len(open)-1]; input {
			in.inputs, in.reads = in.inputs+1, true
			if in.inputs > 1 {
				return false
			}
		}
	}
	return true
}
