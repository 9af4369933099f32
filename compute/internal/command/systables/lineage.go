package systables

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const lineageColumns = "source_kind String, source_database String, source String, relation String, target_kind String, target_database String, target String"

// end is one end of an edge. A publication, and what lies outside the cluster, has no database. The zero value is one that the caller cannot see.
type end struct{ kind, database, name string }

// An edge either carries new rows as they come, or is followed when its target is used.
const feeds, readBy = "feeds", "read_by"

type edge struct {
	from     end
	relation string
	to       end
}

func lineage(_ context.Context, c request, add func(...any)) error {
	show := func(edges ...edge) {
		seen := map[[2]end]bool{}
		for _, e := range edges {
			if pair := [2]end{e.from, e.to}; e.from.kind != "" && e.to.kind != "" && e.from != e.to && !seen[pair] {
				seen[pair] = true
				add(e.from.kind, e.from.database, e.from.name, e.relation, e.to.kind, e.to.database, e.to.name)
			}
		}
	}
	for _, t := range c.tables(auth.RouteDefinition) {
		if !model.IsTemporary(t.Def.Database) && !resolve.IsBuiltIn(t.Def.Database) {
			show(c.edgesOf(t.Def)...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Head.Records.Publications)) {
		p, self := c.Head.Records.Publications[name], end{kind: "publication", name: name}
		if c.Caller.AuthorizeName(auth.RouteStatistics, p.Source.GetDatabase(), p.Source.GetName()) == nil { // As in system.publications.
			show(edge{c.named(p.Source), feeds, self}, edge{self, feeds, lakeEnd(p.Settings)})
		}
	}
	return nil
}

// edgesOf returns the edges that a definition makes, those that feed first.
func (c request) edgesOf(def *storev1.Table) (edges []edge) {
	self, sql, database := endOf(def), def.View.GetQuery(), def.View.GetDatabase()
	switch kind := model.KindOf(def); {
	case kind.IsKafka():
		for topic := range strings.SplitSeq(def.Kafka.Settings["kafka_topic_list"], ",") {
			if topic = strings.TrimSpace(topic); topic != "" {
				edges = append(edges, edge{end{kind: "topic", name: topic}, feeds, self})
			}
		}
	case kind == model.IcebergTable:
		relation := readBy
		if len(c.Head.ViewsOf(def)) > 0 {
			relation = feeds
		}
		edges = append(edges, edge{lakeEnd(def.Lake.Settings), relation, self})
	case kind.IsMaterialized():
		edges = append(edges, edge{c.named(def.View.Source), feeds, self}, edge{self, feeds, c.named(def.Target)})
	case kind == model.MergeTable:
		sql, database = "SELECT * FROM merge("+sqltext.Quote(def.Target.Name)+")", def.Target.Database
	case kind == model.AliasTable:
		edges = append(edges, edge{self, feeds, c.named(def.Target)}, edge{c.named(def.Target), readBy, self})
	}
	in := resolve.InputsOf(sql, database, c.Catalog)
	for _, ref := range in.Tables {
		edges = append(edges, edge{c.named(ref), readBy, self})
	}
	for _, address := range in.Lakes {
		edges = append(edges, edge{end{kind: "iceberg", name: address}, readBy, self})
	}
	for _, call := range in.Outside {
		edges = append(edges, edge{end{kind: "function", name: call}, readBy, self})
	}
	return edges
}

// lakeEnd prefers a table's address, by which one that is both published and read is the same end.
func lakeEnd(settings map[string]string) end {
	return end{kind: "iceberg", name: cmp.Or(resolve.PlainAddress(settings[resolve.LakeURL]), settings[resolve.LakeCatalogTable])}
}

// named returns the table that has a name now, if the caller may know of it. ref may be nil.
func (c request) named(ref *storev1.Reference) end {
	if ref == nil || c.Caller.Need(auth.Show, ref.Database, ref.Name) != nil {
		return end{}
	}
	if t := c.Head.Table(ref.Database, ref.Name); t != nil && c.has(auth.RouteDefinition, t) {
		return endOf(t.Def)
	}
	if c.Head.Lake(ref.Database) != nil {
		return end{"lake_table", ref.Database, ref.Name}
	}
	return end{}
}

func endOf(def *storev1.Table) end {
	kind := model.KindOf(def)
	label := strings.ReplaceAll(strings.ToLower(string(kind.Object())), " ", "_")
	if kind.IsKafka() {
		label = "kafka_table"
	} else if kind == model.IcebergTable {
		label = "lake_table"
	}
	return end{label, def.Database, def.Name}
}
