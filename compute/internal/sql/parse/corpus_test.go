package parse_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse/parsetest"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// TestParserAgreesWithTheEngine reads the .sql files of the folder in TIDEHOUSE_SQL_DIR, or else those of the end-to-end tests. Each
// query that the engine can parse must get a shape, whose places hold the very tables that the engine finds in the user's own text.
func TestParserAgreesWithTheEngine(t *testing.T) {
	dir := cmp.Or(os.Getenv("TIDEHOUSE_SQL_DIR"), "../../../../e2e/sql/testdata")
	paths, err := filepath.Glob(filepath.Join(dir, "*.sql"))
	if err != nil {
		t.Fatal(err)
	}
	var queries, compared, tables int
	for _, path := range paths {
		for _, s := range queriesOf(t, path) {
			shape, err := parsetest.Parser.Shape(t.Context(), s, nil)
			if err != nil {
				if _, invalid := (parsetest.Grammar{}).Format(t.Context(), s.SQL); invalid == nil {
					t.Errorf("%s: %s is refused: %v", path, s.SQL, err)
				}
				continue
			}
			queries++
			want, comparable := enginesTables(t, s)
			if !comparable {
				continue
			}
			got := namedTables(s, shape)
			compared, tables = compared+1, tables+len(got)
			if !slices.Equal(got, want) {
				t.Errorf("%s: %s names the tables %q, want %q", path, s.SQL, got, want)
			}
		}
	}
	t.Logf("%d files, %d queries, %d of them compared, with %d tables", len(paths), queries, compared, tables)
	if tables == 0 || compared < queries/2 {
		t.Error("too few queries were compared")
	}
}

// placeholders are what a test's runner, or the door, replaces by a name.
var placeholders = regexp.MustCompile(`\$DB|\{\w+:\s*Identifier\}`)

// queriesOf returns the statements of a file that may read tables, without an INSERT's data.
func queriesOf(t *testing.T, path string) (queries []parse.Statement) {
	script, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	for piece, err := range sqltext.Statements(placeholders.ReplaceAllString(string(script), "name")) {
		if err != nil {
			t.Logf("%s is read only in part: %v", path, err)
			break
		}
		if end, _ := sqltext.DataStart(piece.SQL); end >= 0 {
			piece.SQL = piece.SQL[:end]
		}
		if s := parse.New(piece.SQL); slices.Contains([]parse.Kind{parse.Select, parse.Insert, parse.Describe, parse.Explain}, s.Kind) {
			queries = append(queries, s)
		}
	}
	return queries
}

var tableLine = regexp.MustCompile(`^ *TableIdentifier (.*?)( \(alias .*\))?$`)

// enginesTables returns the sorted names of the tables in the engine's tree of a statement as it is. There is no such tree if the
// statement needs parameters, or has settings that the engine refuses.
func enginesTables(t *testing.T, s parse.Statement) (names []string, comparable bool) {
	lines, err := parsetest.Grammar{}.ExplainAST(t.Context(), s.SQL, nil)
	for _, line := range lines {
		if match := tableLine.FindStringSubmatch(line); match != nil {
			names = append(names, match[1])
		}
	}
	cutShort := slices.ContainsFunc(s.Clauses(), func(c parse.Setting) bool { return c.Name == "limit" || c.Name == "offset" })
	slices.Sort(names)
	return slices.Compact(names), err == nil && len(lines) > 0 && !cutShort
}

// namedTables returns the sorted names at the places of a shape's tables, without table functions.
func namedTables(s parse.Statement, shape parse.Shape) (names []string) {
	for _, r := range shape.Tables {
		cur := sqltext.Cursor{Text: s.Tokens(), Pos: r.Token}
		if database, table, _ := cur.TableName(""); r.InFrom && !cur.Peek().Is("(") {
			names = append(names, strings.TrimPrefix(database+"."+table, "."))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
