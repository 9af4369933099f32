package schema

import (
	"cmp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// EngineName returns the engine as system.tables names it.
func EngineName(def *storev1.Table) string {
	if model.KindOf(def).IsMaterialized() {
		return "MaterializedView"
	}
	name, _, _ := strings.Cut(cmp.Or(def.Schema.DeclaredEngine, def.Schema.Engine), "(")
	return name
}

// DeclaredEngine is EngineFull as the user wrote it. It is empty for what has no ENGINE clause.
func DeclaredEngine(def *storev1.Table) string {
	switch kind := model.KindOf(def); {
	case kind.IsComputed() || kind == model.ForwardingView:
		return ""
	case kind.IsKafka():
		return declaredKafka(def.Kafka)
	case kind == model.IcebergTable:
		return declaredLake(LakeEngine, def.Lake)
	}
	return cmp.Or(def.Schema.DeclaredEngine, EngineFull(def.Schema))
}

// Declared returns the CREATE statement as users see it, which is without secrets.
func Declared(def *storev1.Table) string {
	kind, view := model.KindOf(def), def.View
	words := []string{"CREATE", string(kind.Object()), sqltext.Name(def.Database, def.Name)}
	if model.IsTemporary(def.Database) {
		words = []string{"CREATE TEMPORARY TABLE", sqltext.Name(def.Name)}
	}
	add := func(given bool, more ...string) {
		if given {
			words = append(words, more...)
		}
	}
	add(kind == model.ForwardingView, "TO", sqltext.Name(def.Target.GetDatabase(), def.Target.GetName()))
	add(kind == model.Dictionary, credential.MaskSQL(view.GetDictionary().GetDeclared()))
	add(kind != model.Dictionary && def.Schema.Elements != "", "("+secrets.MaskCalls(DeclaredElements(def))+")")
	add(DeclaredEngine(def) != "", "ENGINE =", DeclaredEngine(def))
	add(view.GetSecurity() == "DEFINER", "DEFINER =", sqltext.Name(view.GetDefiner()))
	add(view.GetSecurity() != "", "SQL SECURITY", view.GetSecurity())
	add(def.Schema.Comment != "", "COMMENT", sqltext.Quote(def.Schema.Comment))
	add(kind == model.PlainView || kind.IsMaterialized(), "AS", credential.MaskSQL(secrets.MaskCalls(view.GetQuery())))
	return strings.Join(words, " ")
}
