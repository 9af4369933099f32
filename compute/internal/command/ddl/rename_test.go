package ddl

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
)

func TestRenameAndExchange(t *testing.T) {
	oneWay := as(grants{"default.a": auth.Select | auth.DropTable, "default.b": auth.CreateTable | auth.Insert})
	commandtest.Run(t, catalog(), ofSteps(planRename), cases{
		{SQL: "RENAME TABLE a TO other.c", Want: "rename a as other.c"},
		{SQL: "RENAME TABLE a TO t, b TO a, t TO b", Want: "rename a as default.b, b as default.a"},
		{SQL: "EXCHANGE TABLES a AND b ON CLUSTER c", Want: "rename a as default.b, b as default.a"},
		{SQL: "RENAME TABLE IF EXISTS nothing TO c, b TO c", Want: "rename b as default.c"},
		{SQL: "RENAME TABLE a TO c, a TO d", Refusal: "default.a does not exist"},
		{SQL: "RENAME TABLE a TO b", Refusal: "TABLE_ALREADY_EXISTS"},
		{SQL: "EXCHANGE TABLES a AND c", Refusal: "default.c does not exist"},
		{SQL: "RENAME TABLE a TO system.a", Refusal: "read-only"},
		{SQL: "RENAME TABLE a TO nowhere.a", Refusal: "UNKNOWN_DATABASE"},
		{SQL: "RENAME DATABASE other TO another", Refusal: unknownForm},
		{SQL: "RENAME TABLE a TO b", As: oneWay, Refusal: "TABLE_ALREADY_EXISTS"},
		{SQL: "EXCHANGE TABLES a AND b", As: oneWay, Refusal: denied},
		{SQL: "RENAME TABLE lake TO c", Want: "rename lake as default.c"},
		// The materialized view of a would otherwise get all the Iceberg table's rows.
		{SQL: "EXCHANGE TABLES lake AND a", Want: "rename a as default.lake, lake as default.a; alter lake"},
	})
}
