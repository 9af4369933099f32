package parse

import (
	"testing"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

var statementsByKind = map[Kind][]string{
	Unknown: {"CHECK TABLE t", "BACKUP TABLE t TO x", "1", ";", "(INSERT INTO t VALUES)", "`SELECT` 1"},
	Empty:   {"", " /* SELECT */ -- 1"},
	Select: {
		"select 1", "/* INSERT */ SELECT 1", "FROM t SELECT 1", "((SELECT 1))", "WITH 1 AS insert SELECT insert",
		"WITH x AS (SELECT 'INSERT INTO') SELECT 1",
	},
	Describe: {"DESC t", "DESCRIBE TABLE t"},
	Explain:  {"EXPLAIN INSERT INTO t SELECT 1"},
	Show:     {"SHOW TABLES"},
	Exists:   {"EXISTS t"},
	Set:      {"SET a = 1", "SET DEFAULT ROLE ALL TO u"},
	SetRole:  {"SET ROLE r"},
	Use:      {"USE d"},
	Begin:    {"BEGIN", "START TRANSACTION"},
	Commit:   {"COMMIT"},
	Rollback: {"ROLLBACK"},
	Insert:   {"INSERT INTO t VALUES", "WITH 1 AS x INSERT INTO t SELECT x"},
	CreateTable: {
		"CREATE TABLE user (a UInt8)", "REPLACE TABLE t AS u", "CREATE OR REPLACE VIEW v AS SELECT 1", "CREATE OR REPLACE DATABASE d",
		"REPLACE USER u",
	},
	CreateDatabase:    {"CREATE DATABASE d"},
	CreateFunction:    {"CREATE FUNCTION f AS x -> x", "CREATE OR REPLACE FUNCTION f AS x -> x"},
	CreateSnapshot:    {"CREATE SNAPSHOT s"},
	CreatePublication: {"CREATE OR REPLACE PUBLICATION p"},
	DropTable:         {"DROP TABLE database", "DROP TEMPORARY TABLE t", "DROP DICTIONARY d"},
	DropDatabase:      {"DROP DATABASE d"},
	DropFunction:      {"DROP FUNCTION f"},
	DropSnapshot:      {"DROP SNAPSHOT s"},
	DropPublication:   {"DROP PUBLICATION p"},
	Undrop:            {"UNDROP TABLE t"},
	AlterTable:        {"ALTER TABLE user DELETE WHERE 1"},
	AlterOther:        {"ALTER DATABASE d MODIFY COMMENT ''"},
	Delete:            {"DELETE FROM t WHERE 1"},
	Update:            {"UPDATE t SET a = 1 WHERE 1"},
	Optimize:          {"OPTIMIZE TABLE t"},
	Truncate:          {"TRUNCATE t"},
	Attach:            {"ATTACH TABLE t"},
	Detach:            {"DETACH TABLE t"},
	Rename:            {"RENAME TABLE t TO u"},
	Exchange:          {"EXCHANGE TABLES t AND u"},
	Publish:           {"PUBLISH TABLE t"},
	Kill:              {"KILL QUERY WHERE 1"},
	System:            {"SYSTEM STOP MERGES"},
	Account:           {"GRANT r TO u", "REVOKE r FROM u", "CREATE USER u", "CREATE OR REPLACE ROLE r", "ALTER USER u", "DROP ROLE r"},
}

func TestEachKindIsFoundByItsKeywords(t *testing.T) {
	for kind := range kindCount {
		if len(statementsByKind[kind]) == 0 || kind.String() == "" {
			t.Errorf("kind %d has no example or no name", kind)
		}
		for _, sql := range statementsByKind[kind] {
			if got := New(sql).Kind; got != kind {
				t.Errorf("%q is of kind %s, want %s", sql, got, kind)
			}
		}
	}
}

func TestTraits(t *testing.T) {
	for _, c := range []struct {
		name      string
		trait     Trait
		has, lack []string
	}{
		{"Reads", Reads, []string{"SELECT 1", "SHOW TABLES", "DESC t"}, []string{"SET a = 1", "WITH 1 AS x INSERT INTO t SELECT x", "CHECK t"}},
		{"Stageable", Stageable, []string{"INSERT INTO t", "TRUNCATE t", "ALTER TABLE t"}, []string{"DELETE FROM t", "ALTER USER u", "SELECT 1"}},
		{"RunsReadOnly", RunsReadOnly, []string{"SELECT 1", "KILL QUERY", "USE d"}, []string{"SYSTEM FLUSH LOGS", "INSERT INTO t", "GRANT r TO u"}},
		{"RunsOnReadOnlyGroup", RunsOnReadOnlyGroup, []string{"SYSTEM FLUSH LOGS", "KILL QUERY"}, []string{"OPTIMIZE TABLE t", "DROP USER u"}},
		{"DDL", DDL, []string{"DROP TABLE t", "DELETE FROM t"}, []string{"DROP TEMPORARY TABLE t", "OPTIMIZE TABLE t", "CREATE USER u"}},
		{"Defines", Defines, []string{"REPLACE TABLE t", "ALTER TABLE t", "ALTER USER u"}, []string{"INSERT INTO t", "GRANT r TO u"}},
		{"TakesAsOf", TakesAsOf, []string{"INSERT INTO t", "CREATE SNAPSHOT s", "SHOW TABLES"}, []string{"DROP TABLE t", "KILL QUERY"}},
		{"IgnoresAsOf", IgnoresAsOf, []string{"SET as_of = ''", "COMMIT", "ROLLBACK"}, []string{"BEGIN", "USE d", "SELECT 1"}},
		{"TakesReadBuckets", TakesReadBuckets, []string{"FROM t SELECT 1"}, []string{"(SELECT 1)", "INSERT INTO t", "DESC t"}},
		{"TakesChangesSince", TakesChangesSince, []string{"SELECT 1", "INSERT INTO t"}, []string{"(SELECT 1)", "EXPLAIN SELECT 1"}},
		{"SkipsQueue", SkipsQueue, []string{"GRANT r TO u", "SHOW PROCESSLIST", "BEGIN"}, []string{"SHOW TABLES", "SELECT 1"}},
		{
			"Supervises", Supervises,
			[]string{"SYSTEM FLUSH LOGS", "KILL QUERY WHERE 1", "SELECT * FROM system.processes WHERE 1", "SELECT 1 FROM system.doctor"},
			[]string{"GRANT r TO u", "KILL QUERY WHERE id IN (SELECT id FROM t)", "SELECT 1 FROM system.processes, t", "SELECT 'processes'"},
		},
	} {
		for _, sql := range c.has {
			if !New(sql).Is(c.trait) {
				t.Errorf("%q lacks the trait %s", sql, c.name)
			}
		}
		for _, sql := range c.lack {
			if New(sql).Is(c.trait) {
				t.Errorf("%q has the trait %s", sql, c.name)
			}
		}
	}
}

func TestAnAccountsSettingsAreNotTheStatements(t *testing.T) {
	if clauses := New("CREATE USER u SETTINGS readonly = 1").Clauses(); len(clauses) > 0 {
		t.Errorf("got %v", clauses)
	}
}

func TestAnEditedStatementHasNewTokensAndClauses(t *testing.T) {
	s := New("SELECT (SELECT 1 SETTINGS a = 1) SETTINGS b = 'x';;")
	first := s.Clauses()[0]
	s = s.Edit([]sqltext.Edit{{From: first.From, To: first.To, With: "c = 2, d = 3"}})
	if clauses := s.Clauses(); len(clauses) != 3 || clauses[2].Value != "x" || s.Tokens().At(clauses[2].From).Text != "b" {
		t.Errorf("%s has the clauses %v", s.SQL, clauses)
	}
	if got, want := s.Cursor().Rest(), "SELECT (SELECT 1 SETTINGS c = 2, d = 3) SETTINGS b = 'x'"; got != want {
		t.Errorf("the cursor reads %q, want %q", got, want)
	}
}

func TestWhatNeedsNoTurn(t *testing.T) {
	for sql, want := range map[string]bool{
		"KILL QUERY WHERE user = 'a' SYNC": true, "show processlist": true, "COMMIT": true, "SYSTEM START MERGES": true,
		"KILL QUERY WHERE query_id IN (SELECT query_id FROM system.processes)": true, "SELECT count() FROM `system`.processes;": true,
		"SELECT * FROM system.doctor": true, "SELECT * FROM doctor": false,
		"SELECT 'processes'": false, "SHOW TABLES": false, "INSERT INTO t SELECT * FROM system.processes": false,
		"SELECT 1 FROM system.processes, big": false, "SELECT 1 FROM (SELECT 1 FROM system.processes) JOIN big ON 1": false,
		"SELECT (SELECT count() FROM big) FROM system.processes": false, "KILL QUERY WHERE 1 IN (SELECT n FROM big)": false,
	} {
		if got := New(sql).Is(Supervises); got != want {
			t.Errorf("Supervises(%q) = %t", sql, got)
		}
	}
}
