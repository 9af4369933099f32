package sql

import (
	"net/url"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Tidehouse asks the engine questions of its own for most statements that change something. A user's settings must not bend the answers.
func TestSettingsDoNotChangeWhatAStatementDoes(t *testing.T) {
	t.Parallel()
	formats := url.Values{"format_tsv_null_representation": {"0"}, "default_format": {"JSON"}, "date_time_output_format": {"iso"}}
	const switches = "SELECT name FROM system.settings WHERE name LIKE 'output_format_%' AND type = 'Bool' AND value = '0'"
	for name := range strings.FieldsSeq(Run(t, Reference(t), switches)) {
		formats.Set(name, "1")
	}
	script := []string{
		"ALTER TABLE t DELETE WHERE id = 1",
		"DELETE FROM t WHERE id IN (2, 3) AND toHour(at) < 4",
		"ALTER TABLE t UPDATE v = 7 WHERE at = '2026-01-01 05:00:00'",
		"ALTER TABLE t UPDATE v = v + 10 WHERE toHour(at) = 6",
		"ALTER TABLE t UPDATE v = v + 100 WHERE n NOT IN (1)",
		"ALTER TABLE t DROP PARTITION '2026-01-01 08:00:00'",
		"ALTER TABLE t DELETE IN PARTITION '2026-01-01 10:00:00' WHERE 1",
		"ALTER TABLE t DROP PARTITION '2026-01-01 13:00:00' SETTINGS session_timezone = 'Europe/Athens'",
	}
	for name, params := range map[string]url.Values{
		"formats": formats,
		"limits":  {"limit": {"1"}, "offset": {"1"}, "extremes": {"1"}, "max_result_rows": {"1"}, "result_overflow_mode": {"break"}},
		"meaning": {"transform_null_in": {"1"}, "empty_result_for_aggregation_by_empty_set": {"1"}, "aggregate_functions_null_for_empty": {"1"}},
		"zone":    {"session_timezone": {"Europe/Berlin"}},
		"patches": {"alter_update_mode": {"lightweight"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ours, plain := DefaultCluster(t).Endpoint, Reference(t)
			database := NewDatabase(t, ours, plain)
			params.Set("mutations_sync", "2")
			var results []string
			for _, e := range []testcluster.Endpoint{ours.In(database), plain.In(database)} {
				Run(t, e, "CREATE TABLE t (id UInt8, at DateTime, v UInt8, n Nullable(UInt8)) ENGINE = MergeTree PARTITION BY at ORDER BY id "+
					"SETTINGS enable_block_number_column = 1, enable_block_offset_column = 1",
					"INSERT INTO t SELECT number, toDateTime('2026-01-01') + 3600 * number, 0, nullIf(number % 3, 0) FROM numbers(12)")
				for _, sql := range script {
					Succeed(t, e, testcluster.Request{SQL: sql, Params: params})
				}
				results = append(results, Run(t, e, "SELECT * FROM t ORDER BY id"))
			}
			Equal(t, "the rows", results[0], results[1])
		})
	}
}

func TestSettingsDoNotHideWhatKillAndExplainFind(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (id UInt8) ENGINE = MergeTree ORDER BY id", "INSERT INTO t VALUES (1)", "SYSTEM STOP MERGES t",
		"ALTER TABLE t DELETE WHERE 1 SETTINGS mutations_sync = 0")
	params := url.Values{"output_format_tsv_crlf_end_of_line": {"1"}}
	if plan := Succeed(t, e, testcluster.Request{SQL: "EXPLAIN SELECT 1", Params: params}).Body; strings.Contains(plan, `\r`) {
		t.Errorf("the plan is %q", plan)
	}
	params.Set("offset", "1")
	Succeed(t, e, testcluster.Request{SQL: "KILL MUTATION WHERE database = currentDatabase()", Params: params})
	WantResult(t, e, "SELECT count() FROM system.mutations WHERE database = currentDatabase() AND NOT is_done AND NOT is_killed", "0")
}
