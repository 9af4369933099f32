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

const lineageColumns = "source_kind String, source_database String, source String, relation String, target_kind String, " +
	"target_database String, target String"

// vertex is one end of an edge. A publication, and what lies outside the cluster, has no database.
// The zero value is one that the caller cannot see.
type vertex struct{ kind, database, name string }

// An edge either carries new rows as they come, or is followed when its target is used.
const feeds, readBy = "feeds", "read_by"

type edge struct {
	from     vertex
	relation string
	to       vertex
}

func lineage(ctx context.Context, r request, add func(...any)) error {
	show := func(edges ...edge) {
		seen := map[[2]vertex]bool{}
		for _, e := range edges {
			if pair := [2]vertex{e.from, e.to}; e.from.kind != "" && e.to.kind != "" && e.from != e.to && !seen[pair] {
				seen[pair] = true
				add(e.from.kind, e.from.database, e.from.name, e.relation, e.to.kind, e.to.database, e.to.name)
			}
		}
	}
	for _, t := range r.tables(auth.RouteDefinition) {
		if !model.IsTemporary(t.Def.Database) && !resolve.IsBuiltIn(t.Def.Database) {
			edges, err := r.edgesOf(ctx, t.Def)
			if err != nil {
				return err
			}
			show(edges...)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(r.Head.Records.Publications)) {
		p, self := r.Head.Records.Publications[name], vertex{kind: "publication", name: name}
		if r.Caller.AuthorizeName(auth.RouteStatistics, p.Source.GetDatabase(), p.Source.GetName()) == nil { // As in system.publications.
			show(edge{r.named(p.Source), feeds, self}, edge{self, feeds, lakeVertex(p.Settings)})
		}
	}
	return nil
}

// edgesOf returns the edges that a definition makes, those that feed first.
func (r request) edgesOf(ctx context.Context, def *storev1.Table) (edges []edge, _ error) {
	self, sql, database := vertexOf(def), def.View.GetQuery(), def.View.GetDatabase()
	switch kind := model.KindOf(def); {
	case kind.IsKafka():
		for topic := range strings.SplitSeq(def.Kafka.Settings["kafka_topic_list"], ",") {
			if topic = strings.TrimSpace(topic); topic != "" {
				edges = append(edges, edge{vertex{kind: "topic", name: topic}, feeds, self})
			}
		}
	case kind == model.IcebergTable:
		relation := readBy
		if len(r.Head.ViewsOf(def)) > 0 {
			relation = feeds
		}
		edges = append(edges, edge{lakeVertex(def.Lake.Settings), relation, self})
	case kind.IsMaterialized():
		edges = append(edges, edge{r.named(def.View.Source), feeds, self}, edge{self, feeds, r.named(def.Target)})
	case kind == model.MergeTable:
		sql, database = "SELECT * FROM merge("+sqltext.Quote(def.Target.Name)+")", def.Target.Database
	case kind == model.AliasTable:
		edges = append(edges, edge{self, feeds, r.named(def.Target)}, edge{r.named(def.Target), readBy, self})
	}
	in, err := r.Resolver.InputsOf(ctx, sql, database, r.Catalog)
	if err != nil {
		return nil, err
	}
	for _, ref := range in.Tables {
		edges = append(edges, edge{r.named(ref), readBy, self})
	}
	for _, address := range in.Lakes {
		edges = append(edges, edge{vertex{kind: "iceberg", name: address}, readBy, self})
	}
	for _, call := range in.Outside {
		edges = append(edges, edge{vertex{kind: "function", name: call}, readBy, self})
	}
	return edges, nil
}

// lakeVertex prefers a table's address, by which one that is both published and read is the same vertex.
func lakeVertex(settings map[string]string) vertex {
	return vertex{kind: "iceberg", name: cmp.Or(resolve.PlainAddress(settings[resolve.LakeURL]), settings[resolve.LakeCatalogTable])}
}

// named returns the table that has a name now, if the caller may know of it. ref may be nil.
func (r request) named(ref *storev1.Reference) vertex {
	if ref == nil || r.Caller.Need(auth.Show, ref.Database, ref.Name) != nil {
		return vertex{}
	}
	if t := r.Head.Table(ref.Database, ref.Name); t != nil && r.has(auth.RouteDefinition, t) {
		return vertexOf(t.Def)
	}
	if r.Head.Lake(ref.Database) != nil {
		return vertex{"lake_table", ref.Database, ref.Name}
	}
	return vertex{}
}

func vertexOf(def *storev1.Table) vertex {
	kind := model.KindOf(def)
	label := strings.ReplaceAll(strings.ToLower(string(kind.Object())), " ", "_")
	if kind.IsKafka() {
		label = "kafka_table"
	} else if kind == model.IcebergTable {
		label = "lake_table"
	}
	return vertex{label, def.Database, def.Name}
}
