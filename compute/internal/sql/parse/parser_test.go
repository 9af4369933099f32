package parse_test

import (
	"context"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
)

func TestMain(m *testing.M) { parsetest.Main(m) }

// marks show a shape in its text: @ stands before a table, ~ before a set that may be one, and ^ before a common table expression.
var marks = strings.NewReplacer("@", "", "~", "", "^", "")

func marked(s parse.Statement, shape parse.Shape) string {
	var edits []sqltext.Edit
	for _, r := range shape.Tables {
		edits = append(edits, sqltext.Edit{From: r.Token, To: r.Token, With: map[bool]string{true: "@", false: "~"}[r.InFrom]})
	}
	for _, c := range shape.CTEs {
		edits = append(edits, sqltext.Edit{From: c.Name, To: c.Name, With: "^"})
	}
	return s.Tokens().Apply(edits)
}

func TestTablesAndCTEsAreFoundAtTheirPlaces(t *testing.T) {
	for _, want := range []string{
		"SELECT 1 FROM @t, @db.u AS x JOIN @`a\nb` ON a = b, @numbers(1), @db.v(a = 1), @'w';",
		"FROM @t AS x JOIN @u USING k, v SELECT a WHERE b IN ~w",
		"SELECT 1 FROM @t ARRAY JOIN a, b LEFT ARRAY JOIN c NATURAL JOIN @u",
		"SELECT 1 FROM (@t JOIN @u USING k), (VALUES (1, 2)) AS s (x, y), @view(SELECT 1 FROM @v), (EXPLAIN header = 1 SELECT 1 FROM @w)",
		"SELECT a IN ~t, a NOT IN (~db.u), a GLOBAL IN ((~v)), notIn(a, ~w), a IN (b, c), a IN f(b), a IN (1, 2, 3), a IN ~x",
		"SELECT a = ANY (SELECT 1 FROM @t), (SELECT 1 FROM @u) BETWEEN 1 AND 2, EXISTS (SELECT 1 FROM @v)",
		"WITH ^a AS (SELECT 1 FROM @t), 1 AS b, ^c (x) AS MATERIALIZED ((SELECT 1)) SELECT 1 FROM @a WINDOW v AS (), w AS (ORDER BY x)",
		"WITH RECURSIVE ^c AS (SELECT 1 UNION ALL SELECT 1 FROM @c) SELECT * FROM @c",
		"WITH ^c AS (SELECT 1) INSERT INTO t SELECT * FROM @c",
		"DESCRIBE TABLE @db.t", "DESC @numbers(1)", "DESCRIBE TEMPORARY TABLE @t", "EXPLAIN indexes = 1 SELECT 1 FROM @t",
		"CREATE VIEW v (a UInt8) AS SELECT a FROM @t WHERE a = {a:UInt8}",
		// Keywords that are names, and keywords that lead to no table.
		"SELECT from, select, where, join FROM @from AS t, @select, @values, @final",
		"SELECT settings, 1 AS settings FROM @settings AS s",
		"INSERT INTO join (from, in) VALUES",
		"SELECT EXTRACT(DAY FROM a), TRIM(BOTH 'x' FROM b), SUBSTRING(c FROM d), POSITION(e IN f), g IS DISTINCT FROM h",
		"SELECT OVERLAY(a PLACING b FROM c) FROM @t ORDER BY a WITH FILL FROM b",
		// The engine leaves these subtrees out of its print.
		"SELECT * APPLY (x -> x IN ~u) APPLY (x -> (SELECT max(a) FROM @v WHERE a IN ~w)) APPLY (x -> in(x, ~y)) FROM @t",
		"SELECT sum(a) OVER w FROM @t WINDOW w AS (PARTITION BY a IN ~db.u ORDER BY (SELECT 1 FROM @v))",
		// Labels must not break these.
		"SELECT CAST(a AS Tuple(x DOUBLE PRECISION)), a::INT UNSIGNED, a::Enum8('a' = 1), a::JSON(SKIP a.b, max_dynamic_paths = 1) FROM @t",
		"SELECT j.a.:Int64, j.a[].b, t.1.2, -1::Int8, x'AB', b'01', 1_000, $$a$$, .5FROM @t",
		"SELECT a LIKE 'x' ESCAPE '!', INTERVAL '1 day 2 hour', date_part('day', a), dateDiff(day, a, b), DATE '2020-01-01' FROM @t",
		"SELECT INTERVAL $$1 day$$ FROM @t",
		"SELECT count(DISTINCT a) FILTER (WHERE a IN ~u), quantile(0.5)(a), COLUMNS('a') APPLY sum FROM @t SAMPLE 1/2 LIMIT {n:UInt8}",
		"SELECT 1 FROM @t SETTINGS limit = 1, unknown = {'a': 'b'} FORMAT Null",
		// Values are read one by one, and commands as part of an ALTER.
		"INSERT INTO t VALUES (1, (SELECT 1 FROM @u), {'a': 1}) (2 IN ~v, DEFAULT, 3)",
		"INSERT INTO t SELECT * FROM @input('a UInt8') FORMAT Values ((SELECT 1 FROM @u))",
		"(UPDATE a = 1 IN PARTITION 1 WHERE b IN ~u), (MODIFY TTL d WHERE a IN ~v), (DELETE WHERE a IN (SELECT 1 FROM @db.w))",
	} {
		s := parse.New(marks.Replace(want))
		shape, err := parsetest.Parser.Shape(t.Context(), s, nil)
		if got := marked(s, shape); err != nil || got != want {
			t.Errorf("got  %s (%v)\nwant %s", got, err, want)
		}
	}
}

func TestTheTreeAndTheKeywordsLeadToTheUsersText(t *testing.T) {
	s := parse.New("SELECT f(where, 'x') + 5 FROM t LEFT JOIN u ON a IN (1, 2, 3) WHERE left")
	shape, err := parsetest.Parser.Shape(t.Context(), s, nil)
	if err != nil {
		t.Fatal(err)
	}
	var nodes, keywords []string
	var visit func(n *parse.Node)
	visit = func(n *parse.Node) {
		if name := n.Function + s.Tokens().At(shape.Place(n)).Text; name != "" {
			nodes = append(nodes, name)
		}
		for _, child := range n.Children {
			visit(child)
		}
	}
	visit(shape.Root())
	if want := strings.Fields("plus f where 'x' 5 t u in a 1 left"); !slices.Equal(nodes, want) {
		t.Errorf("the nodes are %q, want %q", nodes, want)
	}
	for at, roles := 0, shape.Roles(s.Tokens()); at < roles.Len(); at++ {
		if word := roles.At(at).Text; roles.Keyword(at, word) {
			keywords = append(keywords, word)
		}
	}
	if want := strings.Fields("SELECT FROM LEFT JOIN ON IN WHERE"); !slices.Equal(keywords, want) {
		t.Errorf("the keywords are %q, want %q", keywords, want)
	}
}

// recorder notes each text that the parser has the engine read.
type recorder struct {
	parsetest.Grammar
	texts []string
}

func (r *recorder) Highlight(ctx context.Context, sql string, params url.Values) ([]engine.Highlighted, error) {
	r.texts = append(r.texts, sql)
	return r.Grammar.Highlight(ctx, sql, params)
}

func TestTheEngineIsAskedOnlyAboutNewSkeletons(t *testing.T) {
	grammar := &recorder{}
	parser := parse.NewParser(grammar)
	scratch := func() string { return engine.Prefix + "w_" + layout.NewID() }
	for _, c := range []struct {
		sql  string
		asks int
	}{
		{"SELECT 1", 0},
		{"INSERT INTO t FORMAT CSV", 0},
		{"KILL QUERY WHERE query_id = 'q'", 0},
		{"SELECT 'secret' FROM @t WHERE a IN (1) AND b IN ~u", 1},
		{"SELECT 'other'  FROM @t /* again */ WHERE a IN (7, 8, 9) AND b IN ~u;", 0},
		{"SELECT 'secret' FROM @v WHERE a IN (1) AND b IN ~u", 1},
		{"SELECT INTERVAL $$1 day$$ FROM @t", 2},
		{"SELECT INTERVAL $$1 day$$ FROM @t", 0},
		// Batches of inserts and of Kafka messages differ only in their scratch databases, and in the members that they leave out.
		{"INSERT INTO t (a) SELECT a FROM @`" + scratch() + "`.`t` WHERE m NOT IN (1)", 1},
		{"INSERT INTO t (a) SELECT a FROM @`" + scratch() + "`.`t` WHERE m NOT IN (2, 5)", 0},
		{"INSERT INTO t (a) SELECT a FROM @" + scratch() + ".data AS d PASTE JOIN (SELECT b FROM @" + scratch() + ".facts) AS f", 1},
		{"INSERT INTO t (a) SELECT a FROM @" + scratch() + ".data AS d PASTE JOIN (SELECT b FROM @" + scratch() + ".facts) AS f", 0},
	} {
		before, s := len(grammar.texts), parse.New(marks.Replace(c.sql))
		shape, err := parser.Shape(t.Context(), s, nil)
		if got, asks := marked(s, shape), len(grammar.texts)-before; err != nil || got != c.sql || asks != c.asks {
			t.Errorf("got %s (%v) after %d questions, want %s after %d", got, err, asks, c.sql, c.asks)
		}
	}
	if all := strings.Join(grammar.texts, "\n"); strings.Contains(all, "secret") {
		t.Errorf("the engine was shown a literal:\n%s", all)
	}
}

func TestASyntaxErrorQuotesTheUsersText(t *testing.T) {
	_, err := parsetest.Parser.Shape(t.Context(), parse.New("SELECT a FROM t WHERE b = 'mine' 'too' oops"), nil)
	if !cherr.Has(err, cherr.SyntaxError) || !strings.Contains(err.Error(), "position 34 ('too'): 'too' oops") {
		t.Errorf("got %v", err)
	}
}

func TestAStatementMayRaiseTheParsersLimits(t *testing.T) {
	const depth = 2100
	want := "SELECT " + strings.Repeat("f(", depth) + "a" + strings.Repeat(")", depth) + " FROM @t"
	s := parse.New(marks.Replace(want))
	if _, err := parsetest.Parser.Shape(t.Context(), s, nil); err == nil {
		t.Error("it passed the default limits")
	}
	shape, err := parsetest.Parser.Shape(t.Context(), s, map[string]string{"max_parser_depth": "10000", "max_ast_depth": "10000"})
	if err != nil || marked(s, shape) != want {
		t.Errorf("got the tables %v (%.300v)", shape.Tables, err)
	}
}

func TestTablesAreFoundAmongThousandsOfCalls(t *testing.T) {
	many := func(text string) string { return strings.Repeat(text, 1000) }
	for _, want := range []string{
		"SELECT " + many("sumIf(a, b = 'x' AND NOT c) * 2 AS `a\n b`, ") + "a IN ~u, " + many("CAST(a AS Tuple(x UInt8)), ") + "1 FROM @t, @v",
		"SELECT 1 FROM @t WHERE a IN (" + many("(toDate('2020-01-01'), 1), ") + "(SELECT 1 FROM @u)) AND b IN ~v",
		"SELECT 1 FROM @t WHERE " + many("a = f(1) AND b LIKE g(2) OR ") + "c IN ~u OR " + many("f(a) AND ") + "d IN ~v",
		"SELECT CASE " + many("WHEN f(a) THEN g(b) ") + "WHEN a IN ~u THEN 1 END FROM @t",
		"SELECT 1 FROM @t, " + many("@url('a') AS x, @`numbers`(1), ") + "@db.v(1), (@w JOIN @x ON f(a)), @u, @w JOIN @x ON f(a), @z",
		"SELECT " + many("f(_t4_), ") + "* APPLY (x -> (SELECT 1 FROM @u)) FROM @t ORDER BY " + many("f(a), ") + "b LIMIT 1",
	} {
		grammar, s := &recorder{}, parse.New(marks.Replace(want))
		shape, err := parse.NewParser(grammar).Shape(t.Context(), s, nil)
		if got := marked(s, shape); err != nil || got != want {
			t.Errorf("%.80s…%s: got the places …%s (%v)", want, want[len(want)-80:], got[len(got)-80:], err)
		}
		// The engine's time grows with the square of the calls that it is shown.
		if calls := strings.Count(grammar.texts[0], "("); calls > 50 {
			t.Errorf("%.80s: the engine was asked for the roles among %d brackets", want, calls)
		}
	}
}

func TestALiteralThatLooksLikeALabelHidesNoTable(t *testing.T) {
	// The first literal makes the parser see the statement's own. The others spell the labels of the subquery's tokens.
	const want = "SELECT INTERVAL $$1 day$$, '_t15_ _t16_ _t17_ _t18_ _t19_', * APPLY (x -> (SELECT b FROM @u)) FROM @t"
	s := parse.New(marks.Replace(want))
	if shape, err := parsetest.Parser.Shape(t.Context(), s, nil); err != nil || marked(s, shape) != want {
		t.Errorf("got %s (%v)", marked(s, shape), err)
	}
}
