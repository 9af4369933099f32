package resolve

import (
	"maps"
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// newStatement reads SQL, and URL parameters after " ?".
func newStatement(text string) (*Statement, error) {
	sql, query, _ := strings.Cut(text, " ?")
	params, _ := url.ParseQuery(query)
	s, err := New(sql, "shop", params)
	if err == nil {
		s.Caller = auth.DefaultUser()
	}
	return s, err
}

func mustStatement(t *testing.T, text string) *Statement {
	t.Helper()
	s, err := newStatement(text)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return s
}

func TestNewRefuses(t *testing.T) {
	for text, want := range map[string]cherr.Code{
		"SELECT * FROM _th_empty.t":                       cherr.AccessDenied,
		"SELECT * FROM `\\x5Fth_empty`.t":                 cherr.AccessDenied,
		"SELECT * FROM {d:Identifier}.t ?param_d=_th_a":   cherr.AccessDenied,
		"SELECT '_th_empty'":                              0,
		"SELECT * FROM {t:Identifier}":                    cherr.UnknownQueryParameter,
		"SELECT 1 SETTINGS dialect = 'kusto'":             cherr.NotImplemented,
		"SELECT 1 SETTINGS dialect = 'clickhouse'":        0,
		"SELECT 1 ?dialect=clickhouse&dialect=prql":       cherr.NotImplemented,
		"SELECT (SELECT 1 SETTINGS a = 1, profile = 'x')": cherr.NotImplemented,
		"SELECT 'SETTINGS dialect = 1'":                   0,
		"SELECT 1 ?format_schema=a.proto:M":               cherr.NotImplemented,

		"SELECT 1 ?format_schema=text&format_schema_source=string":                    0,
		"SELECT 1 FORMAT Template SETTINGS a = -1, `format_template_row` = 'f'":       cherr.NotImplemented,
		"SELECT 1 SETTINGS a = {'k': 1}, additional_table_filters = {'t': 'n IN u'}":  cherr.NotImplemented,
		"INSERT INTO t SETTINGS allow_settings_after_format_in_insert FORMAT TSV":     cherr.NotImplemented,
		"SELECT 1 SETTINGS {s:Identifier} = 'f' ?param_s=format_template_resultset":   cherr.NotImplemented,
		"INSERT INTO t SETTINGS apply_deleted_mask = 0 SELECT 1":                      cherr.NotImplemented,
		"SELECT settings FROM t WHERE 1 SETTINGS a = 1, b = 2, c = 3, dialect = 'x' ": cherr.NotImplemented,
	} {
		if _, err := newStatement(text); codeOf(err) != want {
			t.Errorf("%s: got %v, want code %d", text, err, want)
		}
	}
}

func TestNewGathersSettingsFromEverywhere(t *testing.T) {
	for text, want := range map[string]settings.Values{
		"SELECT settings FROM t":                           {},
		"SELECT t.settings AS s FROM t":                    {},
		"SELECT 1 SETTINGS a = 'x', b = -2, c ?a=url&d=4":  {"a": "x", "b": "-2", "c": "1", "d": "4"},
		"SELECT (SELECT 1 SETTINGS a = 1) SETTINGS b = 2":  {"a": "1", "b": "2"},
		"SELECT 1 SETTINGS readonly = 0 ?readonly=1":       {"readonly": "1"},
		"SELECT 1 SETTINGS disk = disk(a = 1), x.y = true": {"disk": "disk(a = 1)", "x.y": "true"},
	} {
		if got := mustStatement(t, text).Settings; !maps.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", text, got, want)
		}
	}
}

func TestNewQuotesIdentifierParameters(t *testing.T) {
	got := mustStatement(t, "SELECT {n:UInt8} FROM {t:Identifier} ?param_t=a`+OR+1").SQL
	if want := "SELECT {n:UInt8} FROM  `a\\` OR 1` "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestForceWinsEverywhereAndLeavesTheOriginal(t *testing.T) {
	const sql = "SELECT (SELECT 1 SETTINGS n = 5) SETTINGS other = 1, n"
	s := mustStatement(t, sql+" ?n=7")
	forced := s.Force("n", "2")
	if want := "SELECT (SELECT 1 SETTINGS n = 2) SETTINGS other = 1, n = 2"; forced.SQL != want || forced.Params.Encode() != "n=2" {
		t.Errorf("got %q with %v", forced.SQL, forced.Params)
	}
	if s.SQL != sql || s.Params.Encode() != "n=7" {
		t.Errorf("the original became %q with %v", s.SQL, s.Params)
	}
	async := mustStatement(t, "INSERT INTO t SETTINGS async_insert = 1 VALUES")
	if async.SQL != "INSERT INTO t SETTINGS async_insert = 0 VALUES" || async.Params.Get("async_insert") != "0" {
		t.Errorf("an asynchronous insert became %q with %v", async.SQL, async.Params)
	}
}

func TestOnlyItsOwnSettingAllowsStaleReads(t *testing.T) {
	for text, want := range map[string]bool{
		"SELECT 1": false,
		"SELECT 1 SETTINGS fallback_to_stale_replicas_for_distributed_queries = 1": false,
		"SELECT 1 SETTINGS allow_stale_reads = 0 ?allow_stale_reads=1":             false,
		"SELECT 1 SETTINGS allow_stale_reads = DEFAULT":                            false,
		"SELECT 1 SETTINGS allow_stale_reads = true":                               true,
		"SELECT 1 ?allow_stale_reads=1":                                            true,
	} {
		s := mustStatement(t, text)
		if _, left := s.Settings[settings.AllowStaleReads]; resolver.AllowsStale(t.Context(), s) != want || left || strings.Contains(s.SQL+s.Params.Encode(), settings.AllowStaleReads) {
			t.Errorf("%s: got %+v", text, s)
		}
	}
	if _, err := newStatement("SELECT 1 ?allow_stale_reads=no"); !cherr.Has(err, cherr.BadArguments) {
		t.Errorf("a value that is no switch: %v", err)
	}
}

func codeOf(err error) cherr.Code {
	if err == nil {
		return 0
	}
	return cherr.From(err).Code
}
