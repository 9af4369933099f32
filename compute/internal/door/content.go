package door

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/write/scratch"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// As on one server, each table that an insert reaches decides for itself, partition by partition, whether it has had that
// insert. A table behind a materialized view goes by the rows that were inserted, not by those that the view made of them.
// Unlike one server, an insert is atomic with its views: if the table that it names drops all of it, so do they.

// contentID is the same for inserts of the same values into the same columns. It is empty for one that is never a repeat.
type contentID string

func identify(columns []string, hashes scratch.Hashes) contentID {
	if len(columns) == 0 || hashes == "" {
		return ""
	}
	return contentID(digest(append([]string{string(hashes)}, columns...)...))
}

// comparedColumns returns the columns whose values an insert is known by, or none if it is never a repeat. That is so if
// a Distributed table adds a default that varies: on one server, the table behind it compares that value too.
func (c *call) comparedColumns(q *resolve.Query, named *storev1.Table) []string {
	given := q.InsertedColumns(named)
	omitted := func(column *storev1.Column) bool {
		return column.DefaultKind != "MATERIALIZED" && column.DefaultKind != "ALIAS" && !slices.Contains(given, column.Name)
	}
	if schema.EngineName(named) == "Distributed" && c.hasVaryingDefault(named, omitted) {
		return nil
	}
	return given
}

// hasVaryingDefault reports whether one of the chosen columns of a table has an expression that is not deterministic.
func (c *call) hasVaryingDefault(def *storev1.Table, chosen func(*storev1.Column) bool) bool {
	for i, expression := range resolve.Defaults(def) {
		if expression != "" && chosen(def.Columns[i]) && !c.Functions.Deterministic(expression) {
			return true
		}
	}
	return false
}

func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return string(sum[:model.ContentHashBytes])
}

// comparison says how the tables of a flow look for a repeat. In its zero value none does.
type comparison struct {
	// routes identifies, for each table, how rows get there from the table that the insert names. It is empty for a
	// table that does not look. A table that the caller has added to those of the flow has no entry.
	routes []string
	// decisive is the id of the table that the insert names, or that this one stands for, if the views follow its choice.
	decisive string
}

func (p comparison) any() bool {
	return slices.ContainsFunc(p.routes, func(route string) bool { return route != "" })
}

func (p comparison) looks(i int) bool { return i < len(p.routes) && p.routes[i] != "" }

// hashIn returns the hash by which one of the tables that look knows an insert.
func (p comparison) hashIn(i int, id contentID) string { return digest(p.routes[i], string(id)) }

// comparison returns that of an insert which names a table.
func (f *flow) comparison(named *storev1.Table, settings resolve.Settings) (p comparison) {
	remembers := func(t *meta.Table) bool { return model.Stores(t.Def) && schema.ContentWindow(t.Def.Schema).Inserts > 0 }
	if f.consuming || !slices.ContainsFunc(f.tables, remembers) || !settings.DeduplicatesByContent() {
		return p
	}
	// One server gathers the inserts into a Buffer table in larger blocks, so equal ones all stay.
	buffered := f.downstream(f.buffered)
	behindView := f.behind(func(feed feed) bool { return feed.view != nil })
	p.routes = f.routes(named)
	for i, t := range f.tables {
		switch {
		case !remembers(t) || buffered[i] || behindView[i] && !settings.DeduplicatesInViews():
			p.routes[i] = ""
		case !behindView[i] && !settings.ViewsTakeRepeats():
			p.decisive = t.Def.Id
		}
	}
	return p
}

// downstream marks the tables at some places, and all that their rows pass on to.
func (f *flow) downstream(places []int) []bool {
	marked := make([]bool, len(f.tables))
	var mark func(at int)
	mark = func(at int) {
		marked[at] = true
		for _, feed := range f.feeds {
			if feed.from == at && !marked[feed.to] {
				mark(feed.to)
			}
		}
	}
	for _, at := range places {
		mark(at)
	}
	return marked
}

// behind marks the tables that rows reach by way of one of the chosen feeds.
func (f *flow) behind(chosen func(feed) bool) []bool {
	var places []int
	for _, feed := range f.feeds {
		if chosen(feed) {
			places = append(places, feed.to)
		}
	}
	return f.downstream(places)
}

// routes returns for each table a digest of the views through which rows get there from the named one.
func (f *flow) routes(named *storev1.Table) []string {
	routes := make([]string, len(f.tables))
	var trace func(i int) string
	trace = func(i int) string {
		if routes[i] != "" {
			return routes[i]
		}
		steps := []string{named.Id}
		for _, feed := range f.feeds {
			if feed.to != i {
				continue
			}
			steps = append(steps, trace(feed.from), feed.view.GetId())
			// A table remembers all inserts of a shared commit, even one whose rows a filter held back. A changed filter may pass them.
			if feed.view != nil && feed.query.Filters() {
				steps = append(steps, feed.view.View.Query)
			}
		}
		routes[i] = digest(steps...)
		return routes[i]
	}
	for i := range f.tables {
		trace(i)
	}
	return routes
}

// contentOps returns the step that keeps inserts, which differ from each other, from being committed again.
func (p production) contentOps(ids ...contentID) []*storev1.Op {
	use := &storev1.UseContent{}
	for i, def := range p.defs {
		if !p.looks(i) || len(p.Parts[i]) == 0 {
			continue
		}
		window := schema.ContentWindow(def.Schema)
		content := &storev1.Content{Partitions: meta.UserPartitions(p.Parts[i]), Seconds: window.Seconds}
		for _, id := range ids {
			if id != "" {
				content.Hashes = append(content.Hashes, p.hashIn(i, id)...)
			}
		}
		if len(content.Hashes) > 0 {
			use.Tables = append(use.Tables, &storev1.TableContent{
				TableId: def.Id, Content: content, Window: window.Inserts, Decisive: def.Id == p.decisive,
			})
		}
	}
	if len(use.Tables) == 0 {
		return nil
	}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}

// onceOps returns the step that lets a client's insert count only once, by its token or by its rows, if either applies.
func (p production) onceOps(settings resolve.Settings) []*storev1.Op {
	return append(tokenOps(settings, p.defs[0], p.Parts[0]), p.contentOps(p.id)...)
}

// commitOnce commits the parts of a client's insert, less those that their tables have had. It reports whether any were left out.
func (c *call) commitOnce(ctx context.Context, ticket *meta.Ticket, made production) (repeated bool, err error) {
	for len(c.addOps(made)) > 0 {
		once := made.onceOps(c.Settings)
		err = c.commitParts(ctx, ticket, made, once...)
		if !meta.Duplicate(err) {
			return repeated, err
		}
		repeated = true
		repeats := meta.RepeatsOf(err)
		if repeats == nil {
			break // A token stands for the whole insert.
		}
		for i, def := range made.defs {
			made.Parts[i] = repeats.NewParts(once[0].GetUseContent(), def.Id, made.Parts[i])
		}
	}
	return repeated, nil
}

// versionWithRepeats returns a version that has the rows which an insert was found to repeat. They may be newer than it is.
func (c *call) versionWithRepeats(ctx context.Context) (uint64, error) {
	head, err := c.Meta.Current(ctx)
	if err != nil {
		return 0, err
	}
	return head.Version, nil
}

// windowOps returns the step that makes a table forget, at once, the inserts that its new definition has no room for.
func windowOps(old, next *storev1.Table) []*storev1.Op {
	window := schema.ContentWindow(next.Schema).Inserts
	if window >= schema.ContentWindow(old.Schema).Inserts {
		return nil
	}
	use := &storev1.UseContent{Tables: []*storev1.TableContent{{TableId: old.Id, Window: window}}}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}

// checkContentFormat refuses the settings of deduplication by content while older builds may be in the cluster.
func (c *call) checkContentFormat(s *storev1.Schema) error {
	if schema.NeedsContentFormat(s) && c.Meta.Format() < model.ContentFormat {
		return cherr.New(cherr.NotImplemented, "Settings %s and %s need stored format %d: run `tidehouse upgrade` first",
			schema.ReplicatedSetting, schema.PlainWindowSetting, model.ContentFormat)
	}
	return nil
}
