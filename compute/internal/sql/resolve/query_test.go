package resolve

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve/resolvetest"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var catalog = resolvetest.Catalog{
	{Def: &storev1.Table{Database: "shop", Name: "t"}},
	{Def: &storev1.Table{Database: "shop", Name: "u"}},
	{Def: &storev1.Table{Database: "shop", Name: "keyed", BucketKey: []string{"k"}}},
	{Def: &storev1.Table{Database: "logs", Name: "t", Columns: []*storev1.Column{{Name: "_database"}}}},
}

var engineNames = map[string]string{"shop": "SHOP", "logs": "LOGS", model.SystemDatabase: "SYS"}

func TestMain(m *testing.M) { parsetest.Main(m) }

var resolver = &Resolver{Parser: parsetest.Parser}

func analyze(t *testing.T, text string) *Query {
	t.Helper()
	q, err := resolver.Analyze(t.Context(), mustStatement(t, text), catalog)
	if err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return q
}

var tablesRead = map[string]string{
	"SELECT t, u FROM numbers(1)":                                           "",
	"SELECT 'FROM t' /* FROM u */":                                          "",
	"SELECT * FROM t, u AS x, logs.t":                                       "logs.t shop.t shop.u",
	"SELECT * FROM (SELECT * FROM `t`), u":                                  "shop.t shop.u",
	"SELECT * FROM t JOIN t AS again USING (n), u":                          "shop.t shop.u",
	"SELECT * FROM t LEFT JOIN logs.t ON a = b, u":                          "logs.t shop.t shop.u",
	"SELECT * FROM t JOIN logs.t USING n, u":                                "logs.t shop.t",
	"SELECT * FROM t ARRAY JOIN u, keyed":                                   "shop.t",
	"SELECT * FROM t GROUP BY n, u ORDER BY n, keyed":                       "shop.t",
	"SELECT extract(DAY FROM u), n IS DISTINCT FROM keyed":                  "",
	"SELECT n FROM t ORDER BY n WITH FILL FROM u":                           "shop.t",
	"SELECT 1 IN t, 1 NOT IN (logs.t), notIn(1, u)":                         "logs.t shop.t shop.u",
	"SELECT sum((SELECT max(n) FROM u))":                                    "shop.u",
	"WITH x AS (FROM t SELECT n) SELECT * FROM x UNION ALL FROM u SELECT n": "shop.t shop.u",
	"SELECT * FROM view(SELECT * FROM u)":                                   "shop.u",
	"SELECT * FROM merge('^[tu]$')":                                         "shop.t shop.u",
	"SELECT * FROM merge(logs, '')":                                         "logs.t",
	"DESCRIBE TABLE logs.t":                                                 "logs.t",
	"INSERT INTO t SELECT * FROM u":                                         "shop.u",
	"SELECT * FROM {d:Identifier}.t ?param_d=logs":                          "logs.t",
}

func TestAnalyzeFindsTables(t *testing.T) {
	for text, want := range tablesRead {
		var names []string
		for _, table := range analyze(t, text).Tables {
			names = append(names, table.Def.Database+"."+table.Def.Name)
		}
		if slices.Sort(names); strings.Join(names, " ") != want {
			t.Errorf("%s: got %v, want %s", text, names, want)
		}
	}
}

func TestAnalyzeRefuses(t *testing.T) {
	for text, want := range map[string]cherr.Code{
		"SELECT * FROM logs.missing":                  cherr.UnknownTable,
		"SELECT * FROM missing":                       0, // It may be a common table expression.
		"SELECT * FROM t, file('f')":                  cherr.NotImplemented,
		"SELECT * FROM t, (FROM loop(u) SELECT 1)":    cherr.NotImplemented,
		"DESCRIBE executable('p')":                    cherr.NotImplemented,
		"INSERT INTO TABLE FUNCTION file('f') VALUES": cherr.NotImplemented,
		"INSERT INTO (a) VALUES":                      cherr.SyntaxError,
		"SELECT * FROM merge(concat('^', 't'))":       cherr.NotImplemented,
		"SELECT * FROM merge('(')":                    cherr.BadArguments,
		"SELECT * FROM merge('missing', 't')":         cherr.UnknownDatabase,
		"SELECT _database FROM t":                     cherr.NotImplemented,
		"SELECT _database FROM logs.t":                0,
		"SELECT _partition_id FROM keyed":             cherr.NotImplemented,
		"SELECT _partition_id FROM t":                 0,
	} {
		if _, err := resolver.Analyze(t.Context(), mustStatement(t, text), catalog); codeOf(err) != want {
			t.Errorf("%s: got %v, want code %d", text, err, want)
		}
	}
}

// tokens leaves out spacing, which rewriting is free to change.
func tokens(sql string) (texts []string) {
	for _, token := range sqltext.Lex(sql) {
		texts = append(texts, token.Text)
	}
	return texts
}

var rendered = map[string]string{
	"SELECT * FROM t":                             "SELECT * FROM t",
	"SELECT * FROM`logs`.t, shop . u":             "SELECT * FROM LOGS.t, SHOP.u",
	"SELECT logs.t.n, logs.t.* FROM logs.t":       "SELECT LOGS.t.n, LOGS.t.* FROM LOGS.t",
	"SELECT logs.t, 'logs.t' FROM t AS logs":      "SELECT logs.t, 'logs.t' FROM t AS logs",
	"SELECT * FROM system.one, system.parts":      "SELECT * FROM system.`one`, SYS.`parts`",
	"SELECT currentDatabase(), x.user()":          "SELECT ('shop' AS `currentDatabase()`), x.user()",
	"SELECT * FROM merge(currentDatabase(), '')":  "SELECT * FROM merge('SHOP', '')",
	"INSERT INTO logs.t (n) SELECT n FROM logs.t": "INSERT INTO SCRATCH (n) SELECT n FROM LOGS.t",
	"INSERT INTO TABLE t VALUES (database())":     "INSERT INTO TABLE SCRATCH VALUES ('shop')",
	"WITH 1 AS n INSERT INTO `table` SELECT n":    "WITH 1 AS n INSERT INTO SCRATCH SELECT n",
}

func TestRenderPutsInTheEnginesNames(t *testing.T) {
	for text, want := range rendered {
		if got := analyze(t, text).Render(engineNames, "SCRATCH"); !slices.Equal(tokens(got), tokens(want)) {
			t.Errorf("%s:\n got %s\nwant %s", text, got, want)
		}
	}
}

// Whatever the text, rewriting must not panic, nor change the tokens of a statement that has nothing to rewrite.
func FuzzAnalyzeAndRender(f *testing.F) {
	for _, cases := range []map[string]string{tablesRead, rendered} {
		for text := range cases {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		s, err := newStatement(text)
		if err != nil {
			return
		}
		s.Force("readonly", "2")
		q, err := resolver.Analyze(t.Context(), s, catalog)
		if err != nil {
			return
		}
		for _, table := range q.Tables {
			if !slices.Contains(q.Databases, table.Def.Database) {
				t.Errorf("it reads %v, but names only %v", table.Def, q.Databases)
			}
		}
		got := q.Render(engineNames, "SCRATCH")
		if len(q.edits)+len(q.holes)+q.target.To == 0 && got != s.SQL {
			t.Errorf("got %q", got)
		}
	})
}
