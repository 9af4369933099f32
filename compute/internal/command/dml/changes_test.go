package dml

import (
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
)

func tablesOfEachKind() *meta.Head {
	head := metatest.Head(metatest.Table("a"), metatest.Alias("dist", "Distributed", "a"), metatest.Alias("buffer", "Buffer", "a"),
		metatest.View("v", "SELECT 1"), metatest.MaterializedView("own", "a", ""), metatest.Iceberg("lake"))
	head.Table("default", "a").Buckets[0].Bytes = 100
	return head
}

func TestTruncateEmptiesOnlyTheTableThatItNames(t *testing.T) {
	commandtest.Run(t, tablesOfEachKind(), func(sc scope.Scope) (string, error) {
		move, err := planTruncate(sc)
		if move == nil {
			return "", err
		}
		return commandtest.Describe(model.MoveStep(move)), err
	}, []commandtest.Case{
		{SQL: "TRUNCATE a", Want: "remove a"},
		{SQL: "TRUNCATE TABLE own ON CLUSTER c SYNC", Want: "remove own"},
		{SQL: "TRUNCATE TABLE nothing", Refusal: "UNKNOWN_TABLE"},
		{SQL: "TRUNCATE TABLE IF EXISTS nowhere.t"},
		{SQL: "TRUNCATE TEMPORARY TABLE a", Refusal: "Temporary table a"},
		{SQL: "TRUNCATE TABLE dist", Refusal: "storage Distributed"},
		{SQL: "TRUNCATE TABLE v", Refusal: "storage View"},
		{SQL: "TRUNCATE TABLE lake", Refusal: "storage IcebergS3"},
		{SQL: "TRUNCATE TABLE a SETTINGS max_table_size_to_drop = 99", Refusal: "max_table_size_to_drop"},
		{SQL: "TRUNCATE TABLE a", As: commandtest.User(commandtest.Grants{"default": auth.AlterDelete}), Refusal: "TRUNCATE"},
		{SQL: "TRUNCATE ALL TABLES FROM default", Refusal: "unknown form"},
	})
}

func TestOptimizeBecomesAMutationOfTheRows(t *testing.T) {
	commandtest.Run(t, tablesOfEachKind(), func(sc scope.Scope) (string, error) {
		s, err := alter.Parse(command.Request{Scope: sc}, sc.SQL, "OPTIMIZE", "TABLE")
		if err != nil {
			return "", err
		}
		m, partition, err := planOptimize(s)
		if m == nil {
			return "", err
		}
		return fmt.Sprintf("%s [%s] %t [%s] %v", s.Target.Def.Id, partition, m.Final, m.Commands.Sql, m.Commands.Params), err
	}, []commandtest.Case{
		{SQL: "OPTIMIZE TABLE a", Want: "a [] false [] map[]"},
		{SQL: "OPTIMIZE TABLE dist PARTITION ID '7' FINAL DEDUPLICATE BY n", Want: "a [ID '7'] true [DEDUPLICATE BY n] map[]"},
		{SQL: "OPTIMIZE TABLE a FINAL SETTINGS optimize_throw_if_noop = 1, max_threads = 2", Want: "a [] true [] map[max_threads:2]"},
		{SQL: "OPTIMIZE TABLE buffer"},
		{SQL: "OPTIMIZE TABLE v", Refusal: "holds no rows"},
		{SQL: "OPTIMIZE TABLE a DRY RUN PARTS 'p'", Refusal: "unknown form"},
		{SQL: "OPTIMIZE TABLE buffer", As: commandtest.User(commandtest.Grants{"default": auth.Select}), Refusal: "OPTIMIZE"},
	})
}
