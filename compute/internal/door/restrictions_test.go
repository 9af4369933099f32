package door

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

type cases = []commandtest.Case

// runRestrictions wants "later" of a statement that is let through, but whose handler may change nothing.
func runRestrictions(t *testing.T, r restrictions, list cases) {
	t.Helper()
	commandtest.Run(t, metatest.Head(), func(s scope.Scope) (string, error) {
		if err := r.refuse(s.Statement); err != nil || r.errIfReadOnly(s.Statement) == nil {
			return "", err
		}
		return "later", nil
	}, list)
}

func TestAStatementsOwnSettingsRestrictIt(t *testing.T) {
	runRestrictions(t, restrictions{}, cases{
		{SQL: "-- nothing", Refusal: "Empty query"},
		{SQL: "CHECK TABLE t", Refusal: parse.ErrUnknownForm.Error()},
		{SQL: "DROP TABLE t"},
		{SQL: "DROP TABLE t SETTINGS readonly = 1", Refusal: "READONLY"},
		{SQL: "DROP TABLE t SETTINGS allow_ddl = 0", Refusal: "QUERY_IS_PROHIBITED"},
		{SQL: "DROP TEMPORARY TABLE t SETTINGS allow_ddl = 0"},
		{SQL: "INSERT INTO t SETTINGS allow_ddl = 0 SELECT 1"},
		{SQL: "DELETE FROM t WHERE 1 SETTINGS as_of = 3", Refusal: "the past cannot be changed"},
		{SQL: "INSERT INTO t SELECT * FROM t SETTINGS as_of = 3"},
		{SQL: "SELECT * FROM t SETTINGS read_buckets = '1'"},
		{SQL: "INSERT INTO t SELECT * FROM t SETTINGS read_buckets = '1'", Refusal: "read_buckets"},
		{SQL: "CREATE VIEW v AS SELECT encrypt('aes-128-ecb', 'text', '[HIDDEN]')", Refusal: "[HIDDEN]"},
	})
}

func TestGETChangesNothing(t *testing.T) {
	runRestrictions(t, restrictions{byMethod: true}, cases{
		{SQL: "SELECT 1"},
		{SQL: "SET max_threads = 1"},
		{SQL: "INSERT INTO t SELECT 1", Refusal: "method GET implies readonly"},
		{SQL: "WITH 1 AS n INSERT INTO t SELECT n", Refusal: "method GET implies readonly"},
		{SQL: "GRANT SELECT ON t TO ann", Refusal: "READONLY"},
		{SQL: "SYSTEM STOP MERGES", Refusal: "READONLY"},
		{SQL: "KILL MUTATION WHERE 1", Want: "later"},
	})
}

func TestAReadOnlyGroupChangesNothing(t *testing.T) {
	runRestrictions(t, restrictions{readOnlyGroup: "bi"}, cases{
		{SQL: "SHOW TABLES"},
		{SQL: "KILL QUERY WHERE 1"},
		{SQL: "SYSTEM PREWARM t", Want: "later"},
		{SQL: "CREATE TEMPORARY TABLE t (n UInt8)", Refusal: "Compute group bi is read-only"},
		{SQL: "OPTIMIZE TABLE t", Refusal: "Compute group bi is read-only"},
	})
}

func TestATransactionTakesOnlyWhatItCanStage(t *testing.T) {
	const refusal = "Within a transaction"
	runRestrictions(t, restrictions{inTransaction: true}, cases{
		{SQL: "SELECT 1"},
		{SQL: "COMMIT"},
		{SQL: "INSERT INTO t SELECT 1"},
		{SQL: "TRUNCATE t"},
		{SQL: "ALTER TABLE t DROP PARTITION 1"},
		{SQL: "DELETE FROM t WHERE 1", Refusal: refusal},
		{SQL: "CREATE USER ann", Refusal: refusal},
		{SQL: "CHECK TABLE t", Refusal: refusal},
	})
}

func TestEveryKindHasAHandler(t *testing.T) {
	routes := Routes(Services{})
	own := map[parse.Kind]bool{parse.Set: true, parse.SetRole: true, parse.Use: true, parse.Begin: true, parse.Commit: true, parse.Rollback: true}
	for kind := parse.Select; kind <= parse.Account; kind++ {
		if (routes[kind] != nil) == own[kind] {
			t.Errorf("%v must have one handler, either in Routes or the door's own", kind)
		}
	}
}
