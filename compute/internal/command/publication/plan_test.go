package publication

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func catalog() *meta.Head {
	publication := func(name, user string) *storev1.Record {
		return &storev1.Record{Key: name, Kind: &storev1.Record_Publication{Publication: &storev1.Publication{Name: name, User: user}}}
	}
	return metatest.Catalog{
		Tables: []*storev1.Table{metatest.Table("a")}, Records: []*storev1.Record{publication("anns", "ann"), publication("bobs", "bob")},
	}.Head()
}

func described(plan func(scope.Scope) (*storev1.Publication, error)) func(scope.Scope) (string, error) {
	return func(sc scope.Scope) (string, error) {
		def, err := plan(sc)
		if def == nil {
			return "", err
		}
		return fmt.Sprint(def.Name, " ", def.User, " ", def.Except, " ", def.Stopped), err
	}
}

func TestCreatePublication(t *testing.T) {
	const to = " TO IcebergS3('http://127.0.0.1/b/t')"
	publisher := commandtest.User(commandtest.Grants{"": auth.S3 | auth.Select})
	commandtest.Run(t, catalog(), described(planCreate), []commandtest.Case{
		{SQL: "CREATE PUBLICATION p FOR TABLE a EXCEPT (x, y)" + to, As: publisher, Want: "p ann [x y] false"},
		{SQL: "CREATE PUBLICATION anns FOR TABLE a" + to, Refusal: "already exists"},
		{SQL: "CREATE PUBLICATION IF NOT EXISTS anns FOR TABLE a" + to},
		{SQL: "CREATE OR REPLACE PUBLICATION anns FOR TABLE a" + to, As: publisher, Want: "anns ann [] false"},
		{SQL: "CREATE OR REPLACE PUBLICATION bobs FOR TABLE a" + to, As: publisher, Refusal: "ACCESS_DENIED"},
		{SQL: "CREATE PUBLICATION p FOR TABLE a" + to, As: commandtest.User(commandtest.Grants{"": auth.Select}), Refusal: "S3"},
		{SQL: "CREATE PUBLICATION p FOR TABLE a" + to, As: commandtest.User(commandtest.Grants{"": auth.S3}), Refusal: "SELECT"},
		{SQL: "CREATE PUBLICATION p FOR TABLE nothing" + to, Refusal: "UNKNOWN_TABLE"},
		{SQL: "CREATE PUBLICATION p FOR TABLE a EXCEPT (x,)" + to, Refusal: "SYNTAX_ERROR"},
		{SQL: "CREATE PUBLICATION p FOR TABLE a" + to + " WHERE 1", Refusal: "SYNTAX_ERROR"},
		{SQL: "CREATE PUBLICATION p FOR TABLE a" + to + " SETTINGS " + publish.TakeOverSetting + " = 1", Refusal: "only for PUBLISH TABLE"},
	})
}

func TestOnlyItsUserOrAnOperatorDropsAPublication(t *testing.T) {
	commandtest.Run(t, catalog(), described(planDrop), []commandtest.Case{
		{SQL: "DROP PUBLICATION anns", As: commandtest.User(nil), Want: "anns ann [] false"},
		{SQL: "DROP PUBLICATION bobs", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "DROP PUBLICATION bobs", As: commandtest.User(commandtest.Grants{"": auth.System}), Want: "bobs bob [] false"},
		{SQL: "DROP PUBLICATION p", Refusal: "does not exist"},
		{SQL: "DROP PUBLICATION IF EXISTS p"},
	})
}

func TestOnlyAnOperatorStopsAndStartsAPublication(t *testing.T) {
	commandtest.Run(t, catalog(), described(planSwitch), []commandtest.Case{
		{SQL: "SYSTEM STOP PUBLICATION anns", Want: "anns ann [] true"},
		{SQL: "SYSTEM START PUBLICATION anns", Want: "anns ann [] false"},
		{SQL: "SYSTEM STOP PUBLICATION anns", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "SYSTEM STOP PUBLICATION p", Refusal: "does not exist"},
	})
}
