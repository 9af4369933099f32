package frontdoor

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/schema"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/compute/internal/write"
	"github.com/tidehouse/tidehouse/internal/rules"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// As on one server, each table that an insert reaches decides for itself, partition by partition, whether it has had that
// insert. A table behind a materialized view goes by the rows that were inserted, not by those that the view made of them.

// contentID is the same for inserts of the same values into the same columns. It is empty for one that is never a repeat.
type contentID string

func identify(columns string, hashes write.Hashes) contentID {
	if hashes == "" {
		return ""
	}
	return contentID(digest(columns, string(hashes)))
}

func digest(texts ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", texts))
	return string(sum[:rules.ContentHashBytes])
}

// routes identifies, for each of a flow's tables, how rows get there from the table that the insert names. It is
// empty for a table that takes every insert, and the result is nil if all do.
func (f *flow) routes(named *storev1.Table, settings statement.Settings) []string {
	remembers := func(t *meta.Table) bool { return rules.Stores(t.Def) && schema.ContentWindow(t.Def.Schema).Inserts > 0 }
	if f.consuming || !slices.ContainsFunc(f.tables, remembers) || !settings.DeduplicatesByContent() {
		return nil
	}
	routes, behindView := make([]string, len(f.tables)), make([]bool, len(f.tables))
	var trace func(i int) string
	trace = func(i int) string {
		if routes[i] == "" {
			steps := []string{named.Id}
			for _, feed := range f.feeds {
				if feed.to == i {
					steps = append(steps, trace(feed.from), feed.view)
					behindView[i] = behindView[i] || behindView[feed.from] || feed.view != ""
				}
			}
			routes[i] = digest(steps...)
		}
		return routes[i]
	}
	for i := range f.tables {
		trace(i)
	}
	for i, t := range f.tables {
		if !remembers(t) || behindView[i] && !settings.DeduplicatesInViews() {
			routes[i] = ""
		}
	}
	if slices.Max(routes) == "" {
		return nil
	}
	return routes
}

// route is that of one of the production's tables. One that the caller has added to those of the flow has none.
func (p production) route(i int) string {
	if i >= len(p.routes) {
		return ""
	}
	return p.routes[i]
}

// hashIn returns the hash by which one of the tables knows an insert.
func (p production) hashIn(i int, id contentID) string { return digest(p.route(i), string(id)) }

// contentOps returns the step that keeps inserts, which differ from each other, from being committed again.
func (p production) contentOps(ids ...contentID) []*storev1.Op {
	use := &storev1.UseContent{}
	for i, def := range p.defs {
		if p.route(i) == "" || len(p.Parts[i]) == 0 {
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
			use.Tables = append(use.Tables, &storev1.TableContent{TableId: def.Id, Content: content, Window: window.Inserts})
		}
	}
	if len(use.Tables) == 0 {
		return nil
	}
	return []*storev1.Op{{Kind: &storev1.Op_UseContent{UseContent: use}}}
}

// onceOps returns the step that lets a client's insert count only once, by its token or by its rows, if either applies.
func (p production) onceOps(settings statement.Settings) []*storev1.Op {
	return append(tokenOps(settings, p.defs[0], p.Parts[0]), p.contentOps(p.id)...)
}

// commitOnce commits the parts of a client's insert, less those that their tables have had. It reports whether any were left out.
func (c *call) commitOnce(ctx context.Context, ticket *meta.Ticket, made production) (repeated bool, err error) {
	for len(c.addOps(made)) > 0 {
		err = c.commitParts(ctx, ticket, made, made.onceOps(c.Settings)...)
		if !meta.Duplicate(err) {
			return repeated, err
		}
		repeats := meta.RepeatsOf(err)
		if repeated = true; repeats == nil {
			break // A token stands for the whole insert.
		}
		for i, def := range made.defs {
			made.Parts[i] = repeats.NewParts(def.Id, made.Parts[i])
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
	if schema.NeedsContentFormat(s) && c.Meta.Format() < rules.ContentFormat {
		return cherr.New(cherr.NotImplemented, "Settings %s and %s need stored format %d: run `tidehouse upgrade` first",
			schema.ReplicatedSetting, schema.PlainWindowSetting, rules.ContentFormat)
	}
	return nil
}
