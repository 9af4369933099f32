package ddl

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestCreateChecksTheName(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		c, err := planCreate(sc)
		if c == nil {
			return "", err
		}
		if c.temporary != CreatesTemporary(sc.Cursor()) {
			t.Errorf("%s: CreatesTemporary disagrees", sc.SQL)
		}
		return fmt.Sprint(commandtest.Describe(c.drops...), " ", c.object, " ", c.tableName, " ", c.rest.Rest()), err
	}, cases{
		{SQL: "CREATE TABLE c UUID 'u' ON CLUSTER x (n UInt8)", Want: "TABLE default.c (n UInt8)"},
		{SQL: "CREATE MATERIALIZED VIEW other.c TO b", Want: "MATERIALIZED VIEW other.c TO b"},
		{SQL: "CREATE TABLE a", Refusal: "TABLE_ALREADY_EXISTS"},
		{SQL: "CREATE TABLE IF NOT EXISTS a"},
		{SQL: "CREATE OR REPLACE TABLE hidden", Refusal: "(detached)"},
		{SQL: "CREATE TABLE IF NOT EXISTS hidden"},
		{SQL: "CREATE OR REPLACE TABLE c", Want: "TABLE default.c"},
		{SQL: "CREATE OR REPLACE VIEW a", Want: "drop a VIEW default.a"},
		{SQL: "REPLACE TABLE a", Want: "drop a TABLE default.a"},
		{SQL: "REPLACE TABLE c", Refusal: "UNKNOWN_TABLE"},
		{SQL: "CREATE OR REPLACE DICTIONARY a", Refusal: "is not a dictionary"},
		{SQL: "CREATE TABLE system.c", Refusal: "read-only"},
		{SQL: "CREATE TABLE nowhere.c", Refusal: "UNKNOWN_DATABASE"},
		{SQL: "CREATE TABLE lakes.c", Refusal: schema.CatalogEngine},
		{SQL: "CREATE TABLE " + strings.Repeat("x", 256), Refusal: "255 bytes"},
		{SQL: "CREATE INDEX i ON a (n)", Refusal: unknownForm},
		{SQL: "CREATE VIEW c", As: as(grants{"default": auth.CreateTable}), Refusal: "CREATE VIEW"},
		{SQL: "CREATE OR REPLACE TABLE v", As: as(grants{"default": auth.CreateTable | auth.DropTable}), Refusal: "DROP VIEW"},
		{SQL: "CREATE TEMPORARY TABLE a", As: inSession(), Want: "TABLE " + temporaryDB + ".a"},
		{SQL: "CREATE OR REPLACE TEMPORARY TABLE a", As: inSession(), Want: "TABLE " + temporaryDB + ".a"},
		{SQL: "CREATE TEMPORARY TABLE other.c", As: inSession(), Refusal: "cannot be inside a database"},
		{SQL: "CREATE TEMPORARY TABLE c", Refusal: "needs a session"},
	})
}

func TestClone(t *testing.T) {
	commandtest.Run(t, catalog(), ofSteps(func(sc scope.Scope) ([]*storev1.Op, error) {
		cur := sc.Cursor()
		cur.Accept("CREATE", "TABLE", "c", "CLONE", "AS")
		return planClone(sc, cur, tableName{"default", "c"})
	}), cases{
		{SQL: "CREATE TABLE c CLONE AS a", Want: "create default.c; copy a at 9 to new"},
		{SQL: "CREATE TABLE c CLONE AS a SETTINGS as_of = 9", Want: "create default.c; copy a at 9 to new"},
		{SQL: "CREATE TABLE c CLONE AS a SETTINGS max_threads = 1", Refusal: "other than as_of"},
		{SQL: "CREATE TABLE c CLONE AS a ENGINE = Log", Refusal: "other than as_of"},
		{SQL: "CREATE TABLE c CLONE AS a", As: as(grants{"default": auth.CreateTable}), Refusal: denied},
		{SQL: "CREATE TABLE c CLONE AS mv", Refusal: "engine MaterializedView"},
		{SQL: "CREATE TABLE c CLONE AS dist", Refusal: "engine Distributed"},
		{SQL: "CREATE TABLE c CLONE AS queue", Refusal: "engine Kafka"},
		{SQL: "CREATE TABLE c CLONE AS lake", Refusal: "engine IcebergS3"},
	})
}

func TestCreateDatabase(t *testing.T) {
	const rest = " ENGINE = DataLakeCatalog('http://127.0.0.1/v1')"
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		db, ifNotExists, err := planCreateDatabase(sc)
		if err != nil {
			return "", command.IgnoreIf(ifNotExists, err, cherr.DatabaseExists)
		}
		return db.Name + " " + db.Comment + " " + db.Lake.GetSettings()["catalog_type"], nil
	}, cases{
		{SQL: "CREATE DATABASE d ON CLUSTER c ENGINE = Replicated('/p', 's', 'r') SETTINGS x = 1 COMMENT 'hello'", Want: "d hello"},
		{SQL: "CREATE DATABASE other", Refusal: "DATABASE_ALREADY_EXISTS"},
		{SQL: "CREATE DATABASE IF NOT EXISTS system"},
		{SQL: "CREATE DATABASE d ENGINE = MySQL()", Refusal: "Database engine MySQL"},
		{SQL: "CREATE DATABASE d", As: as(grants{"e": auth.CreateDatabase}), Refusal: denied},
		{SQL: "CREATE DATABASE d" + rest + " SETTINGS catalog_type = 'rest'", Want: "d rest"},
		{SQL: "CREATE DATABASE d" + rest, Refusal: "needs SETTINGS catalog_type"},
		{SQL: "CREATE DATABASE d" + rest, As: as(grants{"d": auth.CreateDatabase}), Refusal: "S3"},
	})
}

func TestDropDatabase(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		drop, ifExists, err := planDropDatabase(sc)
		if err != nil {
			return "", command.IgnoreIf(ifExists, err, cherr.UnknownDatabase)
		}
		return fmt.Sprint(drop.Name, " ", drop.IfEmpty), nil
	}, cases{
		{SQL: "DROP DATABASE other NO DELAY", Want: "other false"},
		{SQL: "DROP DATABASE IF EMPTY other", Want: "other true"},
		{SQL: "DROP DATABASE nowhere", Refusal: "UNKNOWN_DATABASE"},
		{SQL: "DROP DATABASE IF EXISTS nowhere"},
		{SQL: "DROP DATABASE default", Refusal: "cannot be dropped"},
		{SQL: "DROP DATABASE other SETTINGS max_table_size_to_drop = 10", Refusal: "other.big was not dropped"},
		{SQL: "DROP DATABASE lakes SETTINGS max_table_size_to_drop = 10", Want: "lakes false"},
		{SQL: "DROP DATABASE other", As: as(grants{"other": auth.DropDatabase}), Refusal: denied},
	})
}

func TestSnapshots(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		plan := planCreateSnapshot
		if sc.Cursor().Accept("DROP") {
			plan = planDropSnapshot
		}
		step, lenient, err := plan(sc)
		if err != nil {
			return "", command.IgnoreIf(lenient, err, cherr.TableExists, cherr.UnknownTable)
		}
		return commandtest.Describe(step), nil
	}, cases{
		{SQL: "CREATE SNAPSHOT 'before the move'", Want: "create snapshot before the move at 9"},
		{SQL: "CREATE SNAPSHOT nightly", Refusal: "already exists"},
		{SQL: "CREATE SNAPSHOT IF NOT EXISTS nightly"},
		{SQL: "CREATE SNAPSHOT '12'", Refusal: "cannot look like"},
		{SQL: "CREATE SNAPSHOT '2026-01-31'", Refusal: "cannot look like"},
		{SQL: "CREATE SNAPSHOT s OF a", Refusal: "SYNTAX_ERROR"},
		{SQL: "DROP SNAPSHOT nightly", Want: "drop snapshot nightly"},
		{SQL: "DROP SNAPSHOT nightly", As: as(nil), Refusal: denied},
		{SQL: "DROP SNAPSHOT weekly", Refusal: "does not exist"},
		{SQL: "DROP SNAPSHOT IF EXISTS weekly"},
	})
}

func TestCreateFunction(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		cur := sc.Cursor()
		cur.Pos = cur.Find(0, cur.Len(), "FUNCTION") + 1
		f, err := planFunction(sc, cur)
		if f != nil && callsItself(f) {
			return "recursive", err
		}
		return f.GetName() + " " + f.GetLambda(), err
	}, cases{
		{SQL: "CREATE FUNCTION f ON CLUSTER c AS f -> f + 1", Want: "f f -> f + 1"},
		{SQL: "CREATE FUNCTION f AS x -> f(x)", Want: "recursive"},
		{SQL: "CREATE FUNCTION unused AS x -> 1", Refusal: "already exists"},
		{SQL: "CREATE FUNCTION IF NOT EXISTS unused AS x -> 1"},
		{SQL: "CREATE OR REPLACE FUNCTION unused AS x -> 1", Want: "unused x -> 1"},
		{SQL: "CREATE OR REPLACE FUNCTION unused AS x -> 1", As: as(grants{"": auth.CreateFunction}), Refusal: "DROP FUNCTION"},
		{SQL: "CREATE OR REPLACE FUNCTION used AS x -> 1", Refusal: "while default.v calls it"},
		{SQL: "CREATE OR REPLACE FUNCTION used AS x -> x", Want: "used x -> x"},
		{SQL: "CREATE FUNCTION `two words` AS x -> 1", Refusal: "one word"},
		{SQL: "CREATE FUNCTION MinMax AS x -> 1", Refusal: "already exists"},
	})
}

func TestDropFunction(t *testing.T) {
	commandtest.Run(t, catalog(), func(sc scope.Scope) (string, error) {
		step, err := planDropFunction(sc)
		return commandtest.Describe(step), err
	}, cases{
		{SQL: "DROP FUNCTION unused", Want: "delete function/unused"},
		{SQL: "DROP FUNCTION nothing", Refusal: "UNKNOWN_FUNCTION"},
		{SQL: "DROP FUNCTION IF EXISTS nothing"},
		{SQL: "DROP FUNCTION used", Refusal: "while default.v calls it"},
		{SQL: "DROP FUNCTION used", As: as(grants{"": auth.DropFunction}), Refusal: "cannot be changed or dropped"},
		{SQL: "DROP FUNCTION unused", As: as(nil), Refusal: denied},
	})
}
