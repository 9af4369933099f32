package ddl

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestDrop(t *testing.T) {
	commandtest.Run(t, catalog(), ofSteps(planDrop), cases{
		{SQL: "DROP TABLE a, other.big, a ON CLUSTER c SYNC", Want: "drop a; drop other.big"},
		{SQL: "DROP TABLE IF EMPTY a", Want: "drop a if empty"},
		{SQL: "DROP TABLE a, nothing", Refusal: "UNKNOWN_TABLE"},
		{SQL: "DROP TABLE IF EXISTS nothing, nowhere.t, hidden"},
		{SQL: "DROP TABLE IF EXISTS nothing, a", Want: "drop a"},
		{SQL: "DROP TABLE IF EXISTS words, nothing", Refusal: "HAVE_DEPENDENT_OBJECTS"},
		{SQL: "DROP TABLE words SETTINGS check_table_dependencies = 0", Want: "drop words"},
		{SQL: "DROP TABLE v, dict", Want: "drop v; drop dict"},
		{SQL: "DROP VIEW v, mv", Want: "drop v; drop mv"},
		{SQL: "DROP VIEW a", Refusal: "is not a view"},
		{SQL: "DROP DICTIONARY v", Refusal: "is not a dictionary"},
		{SQL: "DROP MATERIALIZED VIEW mv", Refusal: unknownForm},
		{SQL: "DROP TABLE a CASCADE", Refusal: unknownForm},
		{SQL: "DROP TABLE other.big SETTINGS max_table_size_to_drop = 999", Refusal: "max_table_size_to_drop"},
		{SQL: "DROP TABLE other.big SETTINGS max_table_size_to_drop = 1000", Want: "drop other.big"},
		{SQL: "DROP TEMPORARY TABLE a", Refusal: "Temporary table a doesn't exist"},
		{SQL: "DROP TEMPORARY TABLE scratch", As: inSession(), Want: "drop " + temporaryDB + ".scratch"},
		{SQL: "DROP TABLE a", As: as(grants{"default.a": auth.DropTable}), Want: "drop a"},
		{SQL: "DROP TABLE a, b", As: as(grants{"default.a": auth.DropTable}), Refusal: denied},
		{SQL: "DROP TABLE v", As: as(grants{"default": auth.DropTable}), Refusal: "DROP VIEW"},
		{SQL: "DROP TABLE IF EXISTS nothing", As: as(nil), Refusal: denied},
		{SQL: "DROP TABLE a", As: &auth.Principal{}, Refusal: denied},
	})
}

func TestDetachAndAttach(t *testing.T) {
	head := catalog()
	head.Table("default", "b").State = &storev1.TableState{MergesStopped: new(true), Mutations: []*storev1.Mutation{{}}}
	commandtest.Run(t, head, func(sc scope.Scope) (string, error) {
		table, err := planDetach(sc)
		if table == nil {
			return "", err
		}
		return table.Def.Id, err
	}, cases{
		{SQL: "DETACH TABLE a PERMANENTLY SYNC", Want: "a"},
		{SQL: "DETACH TABLE hidden", Refusal: "UNKNOWN_TABLE"},
		{SQL: "DETACH TABLE IF EXISTS hidden"},
		{SQL: "DETACH TABLE IF EXISTS nothing"},
		{SQL: "DETACH VIEW a", Refusal: "is not a view"},
		{SQL: "DETACH TABLE b", Refusal: "pending mutations"},
		{SQL: "DETACH TABLE scratch", As: inSession(), Refusal: "TEMPORARY"},
		{SQL: "DETACH DATABASE other", Refusal: unknownForm},
		{SQL: "DETACH TABLE a", As: as(grants{"default": auth.CreateTable}), Refusal: denied},
		{SQL: "ATTACH TABLE hidden", As: as(grants{"default": auth.CreateTable}), Want: "hidden"},
		{SQL: "ATTACH TABLE a", Refusal: "TABLE_ALREADY_EXISTS"},
		{SQL: "ATTACH TABLE IF NOT EXISTS a"},
		{SQL: "ATTACH TABLE IF NOT EXISTS nothing", Refusal: "doesn't exist"},
	})
}

func TestUndrop(t *testing.T) {
	lent := metatest.View("lent", "SELECT 1")
	lent.View.Definer = auth.Default
	past := metatest.Catalog{Version: 4, Tables: []*storev1.Table{
		metatest.Table("gone"), lent, metatest.Kafka("topic"), metatest.Iceberg("ice"), metatest.Alias("far", "Distributed", "other.big"),
	}}.Head()
	undropper := as(grants{"default": auth.Undrop})
	commandtest.Run(t, catalog(), ofSteps(func(sc scope.Scope) ([]*storev1.Op, error) {
		n, err := readUndrop(sc)
		if err != nil {
			return nil, err
		}
		return planUndrop(sc, n, past)
	}), cases{
		{SQL: "UNDROP TABLE gone", As: undropper, Want: "create default.gone; copy gone at 4 to new; copy detached gone at 4 to new detached"},
		{SQL: "UNDROP TABLE a", Refusal: "TABLE_ALREADY_EXISTS"},
		{SQL: "UNDROP TABLE never", Refusal: "within the retention"},
		{SQL: "UNDROP TABLE gone", As: as(grants{"default.gone": auth.Undrop}), Refusal: "on the whole database"},
		{SQL: "UNDROP TABLE lent", As: undropper, Refusal: denied},
		{SQL: "UNDROP TABLE topic", As: undropper, Refusal: "KAFKA"},
		{SQL: "UNDROP TABLE ice", As: undropper, Refusal: "S3"},
		{SQL: "UNDROP TABLE far", As: undropper, Refusal: "other.big"},
	})
}
