package schema

import (
	"cmp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Kind is what a definition is, as CREATE calls it.
type Kind string

// The kinds of definition.
const (
	Table            Kind = "TABLE"
	View             Kind = "VIEW"
	MaterializedView Kind = "MATERIALIZED VIEW"
	Dictionary       Kind = "DICTIONARY"
)

// KindOf returns a definition's kind.
func KindOf(def *storev1.Table) Kind {
	switch {
	case def.View == nil:
		return Table
	case def.View.Dictionary != nil:
		return Dictionary
	case def.View.Source != nil:
		return MaterializedView
	}
	return View
}

// EngineName returns the engine as system.tables names it.
func EngineName(def *storev1.Table) string {
	if KindOf(def) == MaterializedView {
		return "MaterializedView"
	}
	name, _, _ := strings.Cut(cmp.Or(def.Schema.DeclaredEngine, def.Schema.Engine), "(")
	return name
}

// DeclaredEngine is EngineFull as the user wrote it. It is empty for what has no ENGINE clause.
func DeclaredEngine(def *storev1.Table) string {
	if def.View != nil && (def.View.Source == nil || def.Target != nil) {
		return ""
	}
	if def.Kafka != nil {
		return declaredKafka(def.Kafka)
	}
	if def.Lake != nil {
		return declaredLake(LakeEngine, def.Lake)
	}
	return cmp.Or(def.Schema.DeclaredEngine, EngineFull(def.Schema))
}

// Declared returns the CREATE statement as users see it, which is without secrets.
func Declared(def *storev1.Table) string {
	kind, view := KindOf(def), def.View
	words := []string{"CREATE", string(kind), sqltext.Name(def.Database, def.Name)}
	if model.IsTemporary(def.Database) {
		words = []string{"CREATE TEMPORARY TABLE", sqltext.Name(def.Name)}
	}
	add := func(given bool, more ...string) {
		if given {
			words = append(words, more...)
		}
	}
	add(view != nil && def.Target != nil, "TO", sqltext.Name(def.Target.GetDatabase(), def.Target.GetName()))
	add(kind == Dictionary, credential.MaskSQL(view.GetDictionary().GetDeclared()))
	add(kind != Dictionary && def.Schema.Elements != "", "("+resolve.MaskCalls(DeclaredElements(def))+")")
	add(DeclaredEngine(def) != "", "ENGINE =", DeclaredEngine(def))
	add(view.GetSecurity() == "DEFINER", "DEFINER =", sqltext.Name(view.GetDefiner()))
	add(view.GetSecurity() != "", "SQL SECURITY", view.GetSecurity())
	add(def.Schema.Comment != "", "COMMENT", sqltext.Quote(def.Schema.Comment))
	add(kind == View || kind == MaterializedView, "AS", credential.MaskSQL(resolve.MaskCalls(view.GetQuery())))
	return strings.Join(words, " ")
}
