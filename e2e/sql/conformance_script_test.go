package sql

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// suiteStatement is one statement of a file in the style of ClickHouse's stateless tests.
type suiteStatement struct {
	line int
	sql  string
	// errors are the names or numbers in its hint. With one of them it is meant to fail.
	errors []string
}

var (
	errorHint       = regexp.MustCompile(`(?:--|/\*)\s*\{\s*(?:serverError|clientError|error)\s+([\w\s,]+)\}`)
	trailingComment = regexp.MustCompile(`^[; \t]*(--.*|/\*.*\*/)?`)
	// serverWide finds what reaches beyond a file's own databases.
	serverWide = regexp.MustCompile(`(?i)^(CREATE|DROP)\s+(OR\s+REPLACE\s+)?(FUNCTION|DATABASE|USER|ROLE)\s[^{]*$|^SYSTEM\s+STOP\s+(TTL\s+)?MERGES$`)
)

// splitSuiteFile cuts a file into statements as clickhouse-client does.
func splitSuiteFile(text string) (statements []suiteStatement) {
	for line := 1; ; {
		l := sqltext.NewLexer(text)
		first := l.Next()
		for first.Is(";") {
			first = l.Next()
		}
		if first.Kind == sqltext.End {
			return statements
		}
		end := statementStop(text, first, l)
		next := end + len(trailingComment.FindString(text[end:]))
		s := suiteStatement{line: line + strings.Count(text[:first.Start], "\n"), sql: strings.TrimRight(text[first.Start:end], " \n")}
		if hint := errorHint.FindStringSubmatch(text[first.Start:next]); hint != nil {
			s.errors = strings.Fields(strings.ReplaceAll(hint[1], ",", " "))
		}
		statements, line, text = append(statements, s), line+strings.Count(text[:next], "\n"), text[next:]
	}
}

// statementStop finds the end of the statement that starts with first: a semicolon, or the empty line after an
// INSERT's data in any format but Values.
func statementStop(text string, first sqltext.Token, l *sqltext.Lexer) int {
	takesData, depth := first.Is("INSERT"), 0
	for last, t := first, l.Next(); ; last, t = t, l.Next() {
		switch {
		case t.Kind == sqltext.End || t.Is(";"):
			return t.Start
		case t.Is("("):
			takesData = takesData || first.Is("INSERT") && last.Is("input")
			depth++
		case t.Is(")"):
			depth--
		case depth > 0:
		case t.Is("SELECT", "VALUES"):
			takesData = false
		case takesData && last.Is("FORMAT") && t.IsName():
			data, _, _ := strings.Cut(text[t.Stop():], "\n\n")
			return t.Stop() + len(data)
		}
	}
}

func (s suiteStatement) startsWith(keywords ...string) bool {
	return sqltext.NewLexer(strings.TrimLeft(s.sql, "( \n")).Next().Is(keywords...)
}

func (s suiteStatement) changesSession() bool {
	return s.startsWith("SET", "USE") || slices.ContainsFunc(sqltext.Lex(s.sql), func(t sqltext.Token) bool { return t.Is("TEMPORARY") })
}

func (s suiteStatement) isRead() bool { return sqltext.IsRead([]byte(s.sql)) }

// failedAsHinted reports whether the reply is one of the errors that the hint allows.
func (s suiteStatement) failedAsHinted(r testcluster.Reply) bool {
	return r.Code != 0 && slices.ContainsFunc(s.errors, func(e string) bool {
		return e == strconv.Itoa(r.Code) || strings.Contains(r.Body, "("+e+")")
	})
}

func TestSuiteFilesAreSplitAsTheClientDoes(t *testing.T) {
	const file = `-- { echoOn }
SELECT ';'; SELECT 2;; -- { serverError A, 32 }
-- { serverError NOT_MINE }
INSERT INTO t (format, a) FORMAT CSV
it's;1
2

INSERT INTO t FORMAT Values (';'); --{clientError B}
INSERT INTO t SELECT format x FROM u;
INSERT INTO t SELECT * FROM input('a String') FORMAT TSV a;b

SELECT 3 -- { serverError C }
;SELECT 4
`
	Equal(t, "the statements", fmt.Sprintf("%v", splitSuiteFile(file)), fmt.Sprintf("%v", []suiteStatement{
		{2, "SELECT ';'", nil},
		{2, "SELECT 2", []string{"A", "32"}},
		{4, "INSERT INTO t (format, a) FORMAT CSV\nit's;1\n2", nil},
		{8, "INSERT INTO t FORMAT Values (';')", []string{"B"}},
		{9, "INSERT INTO t SELECT format x FROM u", nil},
		{10, "INSERT INTO t SELECT * FROM input('a String') FORMAT TSV a;b", nil},
		{12, "SELECT 3 -- { serverError C }", []string{"C"}},
		{13, "SELECT 4", nil},
	}))
}
