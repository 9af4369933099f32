package operate

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const ownFindings = "SELECT arrayStringConcat(arraySort(groupArray(concat(table, ' ', check, ' ', cause))), ', ') FROM system.doctor WHERE database = currentDatabase()"

// prescription returns the statement in the advice about a table.
func prescription(t testing.TB, e testcluster.Endpoint, table, verb string) string {
	t.Helper()
	advice := Run(t, e, "SELECT advice FROM system.doctor WHERE database = currentDatabase() AND table = '"+table+"'")
	_, rest, found := strings.Cut(advice, verb)
	if !found {
		t.Fatalf("the advice about %s has no %s: %q", table, verb, advice)
	}
	return verb + strings.TrimSuffix(rest, ".")
}

func TestDoctorNamesSkewAndLaggingMergesAndItsAdviceCuresThem(t *testing.T) {
	t.Parallel()
	w := watchedCluster(t)
	e := InNewDatabase(t, w.Endpoint)
	for _, table := range [][3]string{{"even", "8", "number"}, {"few", "3", "number"}, {"hot", "8", "if(number % 5 = 0, number, 7)"}} {
		Run(t, e, fmt.Sprintf("CREATE TABLE %s ENGINE = MergeTree ORDER BY k SETTINGS buckets = %s, bucket_by = 'k' AS SELECT %s AS k, rand64() AS v FROM numbers(150000)",
			table[0], table[1], table[2]))
	}
	Run(t, e, "CREATE TABLE crowded (n UInt64) ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1, parts_to_delay_insert = 6", "SYSTEM STOP MERGES crowded",
		"INSERT INTO crowded SELECT number FROM numbers(6) SETTINGS max_block_size = 1, min_insert_block_size_rows = 1")
	WantResult(t, e, ownFindings+" AND check != 'queries'", "crowded merges stopped, few skew too_few_buckets, hot skew dominant_key")

	text, err := Lab.Run(t.Context(), nil, "doctor", "--http", w.Addr)
	Check(t, err)
	Contains(t, "the report", text, "warning (skew): ", e.Database+".few", "3 buckets, too few for 2 nodes", "Group default has 2 nodes")
	text, err = Lab.Run(t.Context(), nil, "doctor", "--json", "--admin", w.Admin.Addr)
	Check(t, err)
	type finding struct{ Severity, Cause, Database, Table string }
	var report struct {
		OK       bool
		Findings []finding
	}
	if Check(t, json.Unmarshal([]byte(text), &report)); report.OK || !slices.Contains(report.Findings, finding{"warning", "dominant_key", e.Database, "hot"}) {
		t.Errorf("doctor --json: %s", text)
	}

	Run(t, e, prescription(t, e, "few", "ALTER"), prescription(t, e, "crowded", "SYSTEM"))
	Eventually(t, Answers(e, ownFindings+" AND check != 'queries'", "hot skew dominant_key"))
}

func TestDoctorNamesASmallCache(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, watchedCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE big (s String CODEC(NONE)) ENGINE = MergeTree ORDER BY tuple() SETTINGS buckets = 1", "INSERT INTO big SELECT repeat('x', 1000) FROM numbers(30000)")
	Eventually(t, func(ctx context.Context) error {
		Run(t, e, "SELECT sum(ascii(s)) FROM big")
		return Answers(e, "SELECT severity, cause, compute_group, advice LIKE '%--cache-bytes%' FROM system.doctor WHERE check = 'cache'", "warning\ttoo_small\tdefault\t1")(ctx)
	})
}

func TestDoctorShowsAUserOnlyWhatTheyMaySee(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, watchedCluster(t).Endpoint)
	user := e
	user.User, user.Password = e.Database, "password"
	Run(t, e, "CREATE TABLE open ENGINE = MergeTree ORDER BY k SETTINGS buckets = 1 AS SELECT 1 AS k, 2 AS v",
		"CREATE TABLE hidden ENGINE = MergeTree ORDER BY k SETTINGS buckets = 1 AS SELECT rand64() AS k FROM numbers(200000)",
		"CREATE USER "+user.User+" IDENTIFIED BY 'password'", "GRANT SELECT ON open TO "+user.User, "SELECT sleep(0.3), sum(v) AS theirs FROM open")
	Run(t, user, "SELECT sleep(0.3), sum(v) AS mine FROM open")

	const seen = "SELECT arraySort(groupArray(concat(check, ' ', cause, ' ', table))) FROM system.doctor"
	WantResult(t, user, seen, "['queries full_scan open','unexamined no_grant ']")
	Contains(t, "the user's finding", Run(t, user, "SELECT problem, advice FROM system.doctor WHERE check = 'queries'"), "AS mine", "Filter "+e.Database+".open on k")
	WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT * FROM system.node_history"}), CodeAccessDenied, "system.node_history")

	Run(t, e, "GRANT SELECT ON system.node_history TO "+user.User, "GRANT SELECT ON hidden TO "+user.User)
	WantResult(t, user, seen+" WHERE check IN ('skew', 'unexamined')", "['skew too_few_buckets hidden']")
	WantResult(t, user, "SELECT uniqExact(node) FROM system.node_history", "2")
	WantResult(t, user, "SELECT count() FROM system.doctor WHERE check = 'nodes' AND compute_group = 'default'", "1")
}
