package console

import (
	"encoding/json"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
)

func TestAScriptIsSplitAndDescribed(t *testing.T) {
	c, _ := newConsole()
	const script = "// old; INSERT INTO t VALUES (1);\n/* /* a */ DROP TABLE t; */ SELECT 1; " +
		"// it's\nTRUNCATE t; INSERT INTO FUNCTION s3('u') SELECT 1"
	w := httptest.NewRecorder()
	c.ServeHTTP(w, request("nobody", "POST split", script))
	want := []statementView{
		{SQL: "SELECT 1", Reads: true}, {SQL: "TRUNCATE t", Destroys: true, Atomic: true}, {SQL: "INSERT INTO FUNCTION s3('u') SELECT 1"},
	}
	var got []statementView
	if err := json.Unmarshal(w.Body.Bytes(), &got); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %s, want %+v", w.Body, want)
	}
}

func TestStatementsThatLoseDataAreKnown(t *testing.T) {
	for sql, want := range map[string]bool{
		"drop table t": true, "-- a\nTRUNCATE t": true, "// a\nTRUNCATE t": true, "/* /* a */ b */ TRUNCATE t": true,
		"\ufeffDELETE FROM t":           true,
		"ALTER TABLE t\nDELETE WHERE 1": true, "ALTER TABLE t MODIFY /* a */ COLUMN a UInt8": true, "UPDATE t SET a = 1": true,
		"CREATE OR REPLACE TABLE t AS u": true, "CREATE TEMPORARY OR REPLACE TABLE t": true, "OPTIMIZE TABLE t DEDUPLICATE": true,
		"SYSTEM SEEK q": true,
		"SELECT 'DROP'": false, "ALTER TABLE `drop` ADD COLUMN a UInt8": false, "CREATE TABLE dropped AS u": false, "UNDROP TABLE t": false,
		"CREATE VIEW v AS SELECT a OR replace(b, 'c', 'd')": false,
	} {
		if got := destroys(sql); got != want {
			t.Errorf("%q: got %t", sql, got)
		}
	}
}

func TestScriptsPastTheLimitsAreRefused(t *testing.T) {
	c, _ := newConsole()
	wantAnswer(t, c, request("nobody", "POST split", strings.Repeat("a;", maxStatements+1)), "Nothing was run")
	wantAnswer(t, c, request("nobody", "POST split", strings.Repeat(" ", maxScriptBytes+1)), "Nothing was run")
	wantAnswer(t, c, request("nobody", "POST split", "INSERT INTO t FORMAT CSV\n1; DROP TABLE t"), "line 2 may be a statement")
	for range maxJobs {
		c.jobs <- struct{}{}
	}
	wantAnswer(t, c, request("nobody", "POST split", strings.Repeat(" ", smallScriptBytes+1)), "busy")
	wantAnswer(t, c, request("nobody", "POST split", "USE d"), `"sql":"USE d"`)
}

func TestAnotherSitesNameNeedsAPassword(t *testing.T) {
	c, _ := newConsole()
	for _, route := range []string{"GET cluster", "POST split"} {
		// Told that its password is wrong, the page asks for one.
		for user, want := range map[string]string{"nobody": "Without a password", "operator": "AUTHENTICATION_FAILED"} {
			r := request(user, route, "")
			r.Host = "other.example"
			r.SetBasicAuth(user, "")
			wantAnswer(t, c, r, want)
		}
	}
}
