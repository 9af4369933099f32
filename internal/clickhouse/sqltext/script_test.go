package sqltext

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestScriptsAreSplitOnlyBetweenStatements(t *testing.T) {
	const csv, quotes = "INSERT INTO t FORMAT CSV\n", "SELECT ';', \"a;\", `b;`, $x$;$x$, 'it''s;', '\\';', ‘;’, “;”"
	for script, want := range map[string][]string{
		quotes + "; ; SELECT 2 -- ;":                        {quotes, "SELECT 2 -- ;"},
		"/* ; */ -- nothing":                                nil,
		"// old; INSERT INTO t VALUES (1);\nSELECT 1":       {"SELECT 1"},
		"# old; DROP TABLE t;\n#! DROP TABLE t;\nUSE d":     {"USE d"},
		"-- old\r; DROP TABLE t\u2028; DROP TABLE t\nUSE":   {"USE"},
		"/* /* a */ ; INSERT INTO t VALUES (1); */ USE d":   {"USE d"},
		"// it's\nTRUNCATE t; SELECT '1'":                   {"TRUNCATE t", "SELECT '1'"},
		"USE d; /* /* */ DROP TABLE t; DROP TABLE u":        {"USE d", "/* /* */ DROP TABLE t; DROP TABLE u"},
		"SELECT a$x$; SELECT b$x$":                          {"SELECT a$x$", "SELECT b$x$"},
		"INSERT INTO t VALUES (';');USE d":                  {"INSERT INTO t VALUES (';')", "USE d"},
		"INSERT INTO t SELECT format FROM u; USE d":         {"INSERT INTO t SELECT format FROM u", "USE d"},
		"INSERT INTO t SELECT 1; SELECT 2 FORMAT CSV; a":    {"INSERT INTO t SELECT 1", "SELECT 2 FORMAT CSV", "a"},
		"INSERT INTO format SELECT format x; USE d":         {"INSERT INTO format SELECT format x", "USE d"},
		`INSERT INTO t FORMAT JSONEachRow {"a": "';"}; a`:   {`INSERT INTO t FORMAT JSONEachRow {"a": "';"}`, "a"},
		"INSERT INTO t FORMAT CSV; USE d":                   {"INSERT INTO t FORMAT CSV", "USE d"},
		csv + "a;b\nc;DROP TABLE t":                         {csv + "a;b\nc;DROP TABLE t"},
		csv + "it's /*\n\nUSE d; USE e":                     {csv + "it's /*", "USE d", "USE e"},
		csv + "1\r\n2;\r\n\r\n-- next\r\nUSE d":             {csv + "1\r\n2", "USE d"},
		csv + "1\n2;\nSELECT 1;\n":                          {csv + "1\n2", "SELECT 1"},
		csv + "1;\n" + csv + "2\n;\nUSE d":                  {csv + "1", csv + "2\n", "USE d"},
		csv + "1; -- one\n/* then */ select 2":              {csv + "1", "select 2"},
		csv + "1;--;3":                                      {csv + "1;--;3"},
		csv + "1; -- done\n":                                {csv + "1"},
		csv + "a;b\nc;d;\nUSE d":                            {csv + "a;b\nc;d", "USE d"},
		csv + "1,\"a\"\";\nUSE x\n\nb\";\nUSE d":            {csv + "1,\"a\"\";\nUSE x\n\nb\"", "USE d"},
		csv + "5\",it's;\nSELECT \"a\"":                     {csv + "5\",it's", "SELECT \"a\""},
		"INSERT INTO t FORMAT CSV 1; SELECT 2":              {"INSERT INTO t FORMAT CSV 1", "SELECT 2"},
		"INSERT INTO t FORMAT TSV\ndelete\t\"1;\nUSE \"d\"": {"INSERT INTO t FORMAT TSV\ndelete\t\"1", "USE \"d\""},
		csv + "a;\nb;\n":                                    {csv + "a;\nb;\n"},
		csv + "\n1\n2;\n":                                   {csv + "\n1\n2"},
		"INSERT INTO t FORMAT TSV a\\G\t;":                  {"INSERT INTO t FORMAT TSV a\\G\t"},
	} {
		pieces, err := SplitScript(script)
		var got []string
		for _, p := range pieces {
			got = append(got, p.SQL)
		}
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", script, got, err, want)
		}
	}
}

func TestRowsThatMayBeStatementsAreRefused(t *testing.T) {
	for script, want := range map[string]string{
		"INSERT INTO t FORMAT LineAsString\nDROP TABLE a;\nDROP TABLE b;": "line 2 may be a statement",
		"INSERT INTO t FORMAT CSV\n1\nSELECT 1;\nSELECT 2":                "line 3 may be a statement",
		"INSERT INTO t FORMAT CSV\n0;\n1; -- one\n/* then */ select 2":    "line 4 may be a statement",
		"USE d;\nINSERT INTO t FORMAT CSV\n1; DROP TABLE t":               "line 3 may be a statement",
		"INSERT INTO t FORMAT CSV\n1;SELECT 1;\nSELECT 2":                 "line 2 may be a statement",
		"INSERT INTO t FORMAT CSV\none\n\ntwo":                            "line 4 is no statement",
	} {
		if pieces, err := SplitScript(script); pieces != nil || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%q: got %v, %v; want %q", script, pieces, err, want)
		}
	}
}

func TestTypedTextWaitsForItsEnd(t *testing.T) {
	for text, want := range map[string]string{
		"a; b":                            `[{a false}] "b"`,
		"a ';' /* ; */ -- ;\n":            `[] "a ';' /* ; */ -- ;\n"`,
		"-- only\n; ;":                    `[] ""`,
		`a\G b\G; c \ G`:                  `[{a true} {b true}] "c \\ G"`,
		`INSERT INTO t FORMAT TSV a\G;`:   `[{INSERT INTO t FORMAT TSV a\G false}] ""`,
		"a 'open;\n":                      `[] "a 'open;\n"`,
		"a $$open;\nDROP TABLE t;\n":      `[] "a $$open;\nDROP TABLE t;\n"`,
		"a $x$;$x$;\n":                    `[{a $x$;$x$ false}] ""`,
		"INSERT INTO t FORMAT CSV \"a;\n": `[] "INSERT INTO t FORMAT CSV \"a;\n"`,
		"INSERT INTO t FORMAT CSV a;\n":   `[{INSERT INTO t FORMAT CSV a false}] ""`,
		"INSERT INTO t FORMAT CSV a;b":    `[] "INSERT INTO t FORMAT CSV a;b"`,
		"INSERT INTO t FORMAT CSV '\n\n":  `[{INSERT INTO t FORMAT CSV ' false}] ""`,
	} {
		pieces, rest, err := SplitTyped(text)
		if got := fmt.Sprintf("%v %q", pieces, rest); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

// In quadratic time, each of these would outlast the test's timeout.
func TestLongScriptsAreSplitInLinearTime(t *testing.T) {
	const n = 100_000
	for unit, want := range map[string]int{
		"INSERT INTO t VALUES ($a$;$a$);": n, "INSERT INTO t SELECT $a$;$a$;": n, "INSERT INTO t FORMAT CSV\n$a$\n\n": n, "WITH 1;": n,
		"INSERT INTO t FORMAT CSV\n1;\n": n,
	} {
		if pieces, err := SplitScript(strings.Repeat(unit, n)); err != nil || len(pieces) != want {
			t.Errorf("%q: got %d statements, %v", unit, len(pieces), err)
		}
	}
}
