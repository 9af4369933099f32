package sql

import (
	"net/url"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// settingsTrial has the same table t, of 60 rows in three parts, on three nodes and on one server.
type settingsTrial struct{ cluster, reference testcluster.Endpoint }

func newSettingsTrial(t *testing.T) settingsTrial {
	t.Helper()
	cluster, reference := SpreadCluster(t).Endpoint, Reference(t)
	database := NewDatabase(t, cluster, reference)
	trial := settingsTrial{cluster.In(database), reference.In(database)}
	for _, e := range []testcluster.Endpoint{trial.cluster, trial.reference} {
		Run(t, e, "CREATE TABLE t (n UInt32, k UInt8, s Nullable(String), at DateTime, j JSON) ENGINE = MergeTree ORDER BY n",
			"SYSTEM STOP MERGES t")
		Run(t, e, Numbered(`INSERT INTO t SELECT number, number %% 4, nullIf(toString(number %% 7), '0'), number * 3600, '{"a": 1.0}'
			FROM numbers(20 * %d, 20)`, 0, 3)...)
	}
	return trial
}

// compare checks that a query has one server's answer or error, and returns how many nodes gave it.
func (s settingsTrial) compare(t *testing.T, sql string, params url.Values) (nodes int) {
	t.Helper()
	r := testcluster.Request{SQL: sql, Params: params}
	got, want := Do(t, s.cluster, r), Do(t, s.reference, r)
	if got.Code != want.Code || want.Code == 0 && got.Body != want.Body {
		t.Errorf("%s with %s\n got: %s\nwant: %s", sql, params.Encode(), got.Body, want.Body)
	}
	return got.Nodes()
}

const byKey = "SELECT k, count(), uniqExact(s), max(at) FROM t GROUP BY k ORDER BY k"

func TestApplicationsSettingsAreSpread(t *testing.T) {
	t.Parallel()
	trial := newSettingsTrial(t)
	for name, params := range Applications {
		Equal(t, "nodes for "+name, trial.compare(t, byKey, params), 3)
	}
}

// wordValue matches a value that a SETTINGS clause needs in quotes.
var wordValue = regexp.MustCompile(`=([a-z]*) `)

func TestSettingsKeepOneServersAnswer(t *testing.T) {
	t.Parallel()
	trial := newSettingsTrial(t)
	for list, nodes := range map[string]int{
		// Defaults never matter.
		"use_query_cache=0 limit=0 extremes=false compatibility= read_overflow_mode=throw asterisk_include_alias_columns=0": 3,
		// What steers other servers is not obeyed.
		"distributed_group_by_no_merge=1": 3,
		"enable_parallel_replicas=1 serialize_query_plan=1 max_network_bytes=1 max_distributed_depth=1 skip_unavailable_shards=1": 3,
		"force_optimize_skip_unused_shards=2 optimize_skip_unused_shards=1 max_execution_time_leaf=0.000001":                      3,
		// Limits that are not met.
		"max_rows_to_read=60 max_bytes_to_read=100000 max_rows_to_group_by=4 max_rows_to_sort=100 max_columns_to_read=3": 3,
		// What concerns the result, or is the planner's to apply.
		"limit=2 offset=1 extremes=1 max_result_rows=2 use_query_cache=1":   3,
		"final=1 aggregate_functions_null_for_empty=1 group_by_use_nulls=1": 3,
		// Limits that would cut each node's share short.
		"max_rows_to_group_by=100 group_by_overflow_mode=any": 1,
		"max_rows_to_read=100 read_overflow_mode=break":       1,
	} {
		Equal(t, "nodes with "+list, trial.compare(t, byKey, Params(list)), nodes)
		clause := strings.Join(strings.Fields(wordValue.ReplaceAllString(list+" ", "='$1' ")), ", ")
		Equal(t, "nodes with the clause "+list, trial.compare(t, byKey+" SETTINGS "+clause, nil), nodes)
	}
	trial.compare(t, "SELECT count() FROM (SELECT k FROM t GROUP BY k SETTINGS distributed_group_by_no_merge = 1)", nil)
	Run(t, trial.cluster, "CREATE VIEW keys AS SELECT k FROM t GROUP BY k SETTINGS distributed_group_by_no_merge = 1")
	WantResult(t, trial.cluster, "SELECT count() FROM keys", "4")
	WantRefusal(t, trial.cluster, "SELECT * FROM t SETTINGS asterisk_include_virtual_columns = 1", CodeNotImplemented)
	// As text, the number would come back as an integer.
	trial.compare(t, "SELECT DISTINCT JSONAllPathsWithTypes(j) FROM (SELECT j FROM t ORDER BY n LIMIT 50)",
		Params("output_format_native_write_json_as_string=1"))
}

// The table has 60 rows and 240 bytes of n, of which each node reads a third.
func TestLimitsOnReadingHoldForAllNodesTogether(t *testing.T) {
	t.Parallel()
	trial := newSettingsTrial(t)
	const tooManyRows, tooManyBytes = 158, 307
	for _, sql := range []string{"SELECT sum(n) FROM t", "SELECT count() FROM (SELECT n FROM t GROUP BY n)"} {
		Equal(t, "nodes", trial.compare(t, sql, Params("max_rows_to_read=1000 max_bytes_to_read=10000")), 3)
		WantRefusal(t, trial.cluster, sql+" SETTINGS max_rows_to_read = 59", tooManyRows)
		WantRefusal(t, trial.cluster, sql+" SETTINGS max_bytes_to_read = 239", tooManyBytes)
	}
}

func TestLongEverySwitchKeepsOneServersAnswer(t *testing.T) {
	SkipUnlessLong(t)
	trial := newSettingsTrial(t)
	switches := strings.Fields(Run(t, trial.reference,
		"SELECT name || '=' || toString(value = '0') FROM system.settings WHERE type = 'Bool' AND NOT is_obsolete AND alias_for = ''"))
	spread := 0
	for _, entry := range switches {
		params := Params(entry)
		refused := Do(t, trial.cluster, testcluster.Request{SQL: "SELECT 1", Params: params}).Code == CodeNotImplemented
		if refused || params.Has("make_distributed_plan") { // The reference lacks the workers for such a plan, and fails.
			continue
		}
		if trial.compare(t, byKey, params) > 1 {
			spread++
		}
		trial.compare(t, "SELECT a.*, b.k FROM t a LEFT JOIN t b ON a.n = b.n * 2 "+
			"WHERE a.k IN (SELECT k FROM t WHERE n < 2) ORDER BY a.n", params)
	}
	if spread < len(switches)*8/10 {
		t.Errorf("only %d of %d switches allow spreading", spread, len(switches))
	}
}
