package spread

import (
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve/resolvetest"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// someFunctions are a few of the engine's, as it describes them, and two SQL functions.
var someFunctions = func() *Functions {
	f := &Functions{
		Builtin: map[string]Function{},
		Defined: map[string]string{"inBerlin": "(at) -> toTimezone(at, 'Europe/Berlin')", "outer": "(x) -> inBerlin(x)"},
		Volatile: map[string]bool{"rand": true, "rownumberinallblocks": true, "now": true, "now64": true, "arrayjoin": true,
			"currentdatabase": true},
	}
	for category, names := range map[string]string{
		"Aggregate":       "count max sum singleValueOrNull",
		"Arrays":          "arrayExists arrayJoin arrayMap",
		"Conditional":     "if",
		"Dates and Times": "now now64 toStartOfDay toTimezone timezoneOf addHours toHour",
		"Type Conversion": "CAST toDate32 toDateTime toDateTime64 toTime64 fromUnixTimestamp64Milli",
		"Other":           "toTypeName defaultValueOfArgumentType",
		"Of a later one":  "novelty",
	} {
		for name := range words(names) {
			f.Builtin[strings.ToLower(name)] = Function{name, category, category == "Aggregate", name == "arrayExists" || name == "arrayMap"}
		}
	}
	return f
}()

func obstacleOf(t *testing.T, text string) string {
	t.Helper()
	events := &meta.Table{Def: &storev1.Table{Database: "shop", Name: "events", Columns: []*storev1.Column{
		{Name: "n", Type: "UInt8"}, {Name: "offset", Type: "UInt64"}, {Name: "at", Type: "DateTime"},
		{Name: "local", Type: "Nullable(DateTime('Europe/Berlin'))"}, {Name: "twice", Type: "UInt8", DefaultKind: "ALIAS"},
	}}}
	return Obstacle(analyze(t, text, resolvetest.Catalog{events}), someFunctions)
}

func TestEverydayExpressionsAreSpread(t *testing.T) {
	for _, text := range []string{
		"SELECT * FROM events WHERE at > now() - INTERVAL 1 DAY AND local < toDateTime(1792891800, 'UTC') AND at < now64(3)",
		"SELECT n + 1 FROM events WHERE at > now64() - INTERVAL 30 YEAR + toIntervalDay({d:UInt8}) - 5 AND n IS NOT NULL ?param_d=7",
		"SELECT local FROM events WHERE at IN (now(), toDateTime(5), NULL) AND n IN {list:Array(UInt8)} ?param_list=[1]",
		"SELECT now64(), sum(n * toDecimal32(1.5, 1)), count(*) FROM events WHERE n IS NOT NULL",
		"SELECT toStartOfDay(toTimezone(e.at, 'Asia/Tokyo')), at::DateTime64(3), CAST(at AS Dynamic) FROM events AS e",
		"SELECT 1 FROM events WHERE at BETWEEN toDateTime('2026-10-25 02:30:00', 'Europe/Berlin') AND fromUnixTimestamp64Milli(1792891800000)",
		"SELECT 1 FROM events WHERE at > {at:DateTime64(3)} LIMIT {n:UInt8} ?param_at=2026-10-25&param_n=3",
		"SELECT toHour(max(at)) FROM events WHERE at > '2026-10-25 02:30:00' ?session_timezone=Europe/Berlin",
		"SELECT max(local) FROM events WHERE n > (SELECT max(n) FROM events) AND local IN (SELECT local FROM events)",
		"SELECT if(n > 1 AND offset < 2, local, now()), CASE n WHEN 1 THEN local END FROM events",
		"SELECT sumMapIf(n, 1), countDistinct(n), maxSimpleState(n) FROM events GROUP BY n WITH TOTALS",
		"SELECT offset, offset + 1 FROM events WHERE offset > 1 ORDER BY offset LIMIT 2 BY n LIMIT 3 OFFSET 1",
		"SELECT CAST([1] AS Array(Nullable(Decimal(9, 2)))), CAST((1, 2), 'Tuple(time UInt8, b Date)') FROM events",
		"SELECT * FROM (SELECT * FROM events) WHERE n > 1 AND arrayExists(x -> x, [n])",
	} {
		if obstacle := obstacleOf(t, text); obstacle != "" {
			t.Errorf("%s is kept on one node by %s", text, obstacle)
		}
	}
}

func TestObstacleNamesWhatWouldGoWrong(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT toDateTime(1, 'Europe/Berlin') FROM events":                                  "the constant toDateTime(1, 'Europe/Berlin')",
		"SELECT toDateTime(1, timezoneOf(local)) FROM events":                                "the constant",
		"SELECT toTimezone(if(1, now(), at), 'Europe/Berlin') FROM events":                   "the constant",
		"SELECT now() at, toTimezone(at, 'Europe/Berlin') FROM events":                       "the constant",
		"SELECT 1 FROM events WHERE at = toDateTime('2026-10-25', 'Europe/Berlin') + 10800":  "the constant",
		"SELECT 1 FROM events WHERE at > now() ?session_timezone=Europe/Berlin":              "the constant now()",
		"SELECT 1 FROM events WHERE at > CURRENT_TIMESTAMP ?session_timezone=Europe/Berlin":  "the constant",
		"SELECT 1 FROM events WHERE at > toDateTime64(0.5, 3)":                               "the constant",
		"SELECT 1 FROM events WHERE at > {at:DateTime('Europe/Berlin')} ?param_at=1":         "the constant",
		"SELECT '{}'::JSON FROM events":                                                      "the constant",
		"SELECT CAST(1, toTypeName(local)) FROM events":                                      "the constant",
		"SELECT toTime64(1, 3) FROM events":                                                  "the constant",
		"SELECT outer(1) FROM events":                                                        "the constant",
		"SELECT (SELECT max(local) FROM events) FROM events":                                 "a scalar subquery",
		"WITH w AS (SELECT local AS x FROM events) SELECT (SELECT x FROM w) FROM events":     "a scalar subquery",
		"SELECT defaultValueOfArgumentType(local) FROM events":                               "the function defaultValueOfArgumentType",
		"SELECT 1 FROM events WHERE local = now() OR local = now() + 1 OR local = now() + 2": "a chain",
		"SELECT 1 FROM events WHERE at < toStartOfDay(if(0, local, now()))":                  "a conditional",
		"SELECT CASE WHEN n AND 0 THEN local ELSE now() END FROM events":                     "a conditional",
		"SELECT 1 FROM events WHERE at < now64() + INTERVAL 30 YEAR + INTERVAL 30 YEAR":      "now64()",
		"SELECT 1 FROM events WHERE at < now64() + 3600 * 1000000":                           "now64()",
		"WITH now64() AS t SELECT 1 FROM events WHERE at < addHours(t, 9000000)":             "now64()",
		"SELECT 1 FROM events WHERE n < CAST(9 AS Nullable(Decimal(9, 0))) * 200000000":      "Nullable Decimal",
		"SELECT 1 FROM events WHERE at IN (now(), [now(), local][1])":                        "an IN",
		"SELECT novelty(n) FROM events":                                                      "the function novelty",
		"SELECT singleValueOrNullIf(n, 1) FROM events":                                       "the function singleValueOrNullIf",
		"SELECT * APPLY singleValueOrNull FROM events":                                       "the function singleValueOrNull",
		"SELECT sumResample(0, 2, 1)(n, n) FROM events":                                      "the function sumResample",
		"SELECT 1 FROM events WHERE n = ALL (SELECT 1)":                                      "= ALL",
		"SELECT `twice` FROM events":                                                         "the ALIAS column twice",
		"SELECT count() OVER () FROM events":                                                 "a window",
		"SELECT * FROM (SELECT n FROM events GROUP BY n WITH TOTALS)":                        "WITH TOTALS",
		"SELECT n FROM events ORDER BY ALL LIMIT -1":                                         "not a plain count",
		"SELECT n FROM events LIMIT 1 - 2":                                                   "not a plain count",
		"SELECT n FROM events LIMIT 1 OFFSET 0.5":                                            "not a plain count",
		"SELECT n FROM events LIMIT 1, 2 BY n LIMIT 3":                                       "LIMIT BY",
		"SELECT * FROM (SELECT * FROM events) WHERE NOT (n AND arrayExists(x -> x, [n]))":    "an AND inside an expression",
	} {
		if got := obstacleOf(t, text); !strings.Contains(got, want) {
			t.Errorf("%s: the obstacle is %q, want %q", text, got, want)
		}
	}
}
