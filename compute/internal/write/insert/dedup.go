package insert

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// An insert is known again by the token that its client gives it, or else by its rows.
//
// As on one server, each table that an insert reaches decides for itself, partition by partition, whether it has had those rows.
// A table behind a materialized view goes by the rows that were inserted, not by those that the view made of them.
// Unlike on one server, an insert is atomic with its views: if the table that it names drops all of it, so do they.

// contentID is the same for inserts of the same values into the same columns. It is empty for one that is never a duplicate.
type contentID string

func newContentID(columns []string, hashes scratch.Hashes) contentID {
	if len(columns) == 0 || hashes == "" {
		return ""
	}
	return contentID(digest(append([]string{string(hashes)}, columns...)...))
}

// digest is part of the stored format, since tables keep the digests of their recent inserts.
func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return string(sum[:model.ContentHashBytes])
}

// determinism reports whether SQL calls only functions that give the same result every time.
type determinism func(sql string) bool

// comparedColumns returns the columns whose values an insert is known by, or none if it is never a duplicate. That is so if
// a Distributed table adds a default that varies: on one server, the table behind it compares that value too.
func comparedColumns(q *resolve.Query, named *storev1.Table, deterministic determinism) []string {
	given := q.InsertedColumns(named)
	omitted := func(column *storev1.Column) bool {
		return column.DefaultKind != "MATERIALIZED" && column.DefaultKind != "ALIAS" && !slices.Contains(given, column.Name)
	}
	if schema.EngineName(named) == "Distributed" && hasVaryingDefault(named, omitted, deterministic) {
		return nil
	}
	return given
}

// hasVaryingDefault reports whether one of the chosen columns of a table has an expression that is not deterministic.
func hasVaryingDefault(def *storev1.Table, chosen func(*storev1.Column) bool, deterministic determinism) bool {
	for i, expression := range resolve.Defaults(def) {
		if expression != "" && chosen(def.Columns[i]) && !deterministic(expression) {
			return true
		}
	}
	return false
}

// dedupPlan says which tables of a view graph compare an insert's rows with those of earlier inserts. In its zero value none does.
type dedupPlan struct {
	// routes identifies, for each table, how rows get there from the table that the insert names. It is empty for a
	// table that does not compare. A table that came by Upload.Add has no entry.
	routes []string
	// decisive is the id of the table whose verdict the views follow, if they follow any: the table that the insert names, or the
	// one that this stands for.
	decisive string
}

// planDedup returns the plan for an insert that names a table.
func planDedup(g *viewGraph, named *storev1.Table, asked settings.Values) (plan dedupPlan) {
	remembers := func(t *meta.Table) bool {
		return model.KindOf(t.Def).Stores() && schema.ContentWindow(t.Def.Schema).Inserts > 0
	}
	if !slices.ContainsFunc(g.tables, remembers) || !asked.DeduplicatesByContent() {
		return plan
	}
	// One server gathers the inserts into a Buffer table in larger blocks, so equal ones all stay.
	buffered := g.downstream(g.buffered)
	behindView := g.behind(func(e edge) bool { return e.view != nil })
	plan.routes = routesFrom(g, named)
	for i, t := range g.tables {
		switch {
		case !remembers(t) || buffered[i] || behindView[i] && !asked.DeduplicatesInViews():
			plan.routes[i] = ""
		case !behindView[i] && !asked.ViewsTakeRepeats():
			plan.decisive = t.Def.Id
		}
	}
	return plan
}

// routesFrom returns for each table a digest of the views through which rows get there from the named one.
func routesFrom(g *viewGraph, named *storev1.Table) []string {
	routes := make([]string, len(g.tables))
	var trace func(i int) string
	trace = func(i int) string {
		if routes[i] != "" {
			return routes[i]
		}
		steps := []string{named.Id}
		for _, e := range g.edges {
			if e.to != i {
				continue
			}
			steps = append(steps, trace(e.from), e.view.GetId())
			// A table remembers all inserts of a batch, even one whose rows a filter held back. A changed filter may pass them.
			if e.view != nil && e.query.Filters() {
				steps = append(steps, e.view.View.Query)
			}
		}
		routes[i] = digest(steps...)
		return routes[i]
	}
	for i := range g.tables {
		trace(i)
	}
	return routes
}

// any reports whether any table compares.
func (p dedupPlan) any() bool {
	return slices.ContainsFunc(p.routes, func(route string) bool { return route != "" })
}

// compares reports whether the table with an index does.
func (p dedupPlan) compares(i int) bool { return i < len(p.routes) && p.routes[i] != "" }

// hashIn returns the hash by which a table that compares knows an insert.
func (p dedupPlan) hashIn(i int, id contentID) string { return digest(p.routes[i], string(id)) }

// deduplicationSteps returns the step that lets an insert count only once, by its token or by its rows, if either applies.
func (u *Upload) deduplicationSteps(asked settings.Values) []*storev1.Op {
	return append(u.tokenSteps(asked), u.contentSteps(u.id)...)
}

// tokenSteps returns the step that has the first table remember the insert's token, if it has one.
func (u *Upload) tokenSteps(asked settings.Values) []*storev1.Op {
	text := asked[settings.DeduplicationToken]
	if text == "" || !asked.Deduplicates() {
		return nil
	}
	hash := sha256.Sum256([]byte(text))
	token := &storev1.Token{Hash: hash[:16], Partitions: meta.UserPartitions(u.parts[0])}
	use := &storev1.UseToken{TableId: u.defs[0].Id, Token: token, Window: schema.TokenWindow(u.defs[0].Schema)}
	return []*storev1.Op{{Kind: &storev1.Op_UseToken{UseToken: use}}}
}

// contentSteps returns the step that has the tables remember the inserts whose rows are in the upload. The ids all differ.
func (u *Upload) contentSteps(ids ...contentID) []*storev1.Op {
	use := &storev1.UseContent{}
	for i, def := range u.defs {
		if !u.dedup.compares(i) || len(u.parts[i]) == 0 {
			continue
		}
		window := schema.ContentWindow(def.Schema)
		content := &storev1.Content{Partitions: meta.UserPartitions(u.parts[i]), Seconds: window.Seconds}
		for _, id := range ids {
			if id != "" {
				content.Hashes = append(content.Hashes, u.dedup.hashIn(i, id)...)
			}
		}
		if len(content.Hashes) > 0 {
			use.Tables = append(use.Tables, &storev1.TableContent{
				TableId: def.Id, Content: content, Window: window.Inserts, Decisive: def.Id == u.dedup.decisive,
			})
		}
	}
	if len(use.Tables) == 0 {
		return nil
	}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}
