package console

import (
	"fmt"
	"io"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	maxScriptBytes = 4 << 20
	// A script beyond smallScriptBytes counts as an upload.
	smallScriptBytes = 64 << 10
	maxStatements    = 10_000
)

// statementView is a statement of the editor's script, and what the page must know to run it.
type statementView struct {
	SQL      string `json:"sql"`
	Vertical bool   `json:"vertical"`
	// Reads says that it changes nothing, and Destroys that it removes or overwrites something.
	Reads    bool `json:"reads"`
	Destroys bool `json:"destroys"`
	// Atomic says that it has changed nothing if it answers that it was cancelled.
	Atomic bool `json:"atomic"`
}

// split cuts the body into statements, so that the pages need no lexer of their own.
func (c *Console) split(in *call) (any, error) {
	if in.ContentLength < 0 || in.ContentLength > smallScriptBytes {
		return c.job(splitScript)(in)
	}
	return splitScript(in)
}

func splitScript(in *call) (any, error) {
	var script strings.Builder
	if _, err := io.Copy(&script, io.LimitReader(in.body, maxScriptBytes+1)); err != nil {
		return nil, err
	}
	tooLong := refusal(fmt.Sprintf("Nothing was run: the editor takes up to %d MiB and %d statements. Use `tidehouse sql`, or load a file.",
		maxScriptBytes>>20, maxStatements))
	if script.Len() > maxScriptBytes {
		return nil, tooLong
	}
	views := []statementView{}
	for p, err := range sqltext.Statements(script.String()) {
		if err != nil {
			return nil, refusal(fmt.Sprintf("Nothing was run: %v.", err))
		}
		if len(views) == maxStatements {
			return nil, tooLong
		}
		views = append(views, statementView{p.SQL, p.Vertical, sqltext.IsRead([]byte(p.SQL)), destroys(p.SQL), isAtomic(p.SQL)})
	}
	return views, nil
}

// destroys goes by keywords, and errs towards true.
func destroys(sql string) bool {
	l := sqltext.NewLexer(sql)
	first := l.Next()
	if first.Is("DROP", "TRUNCATE", "DELETE", "UPDATE", "DETACH", "REPLACE", "REVOKE", "KILL") {
		return true
	}
	for i, last, t := 1, first, l.Next(); t.Kind != sqltext.End; i, last, t = i+1, t, l.Next() {
		switch {
		case first.Is("CREATE") && i <= 3 && last.Is("OR") && t.Is("REPLACE"),
			first.Is("SYSTEM") && i == 1 && t.Is("SEEK"),
			first.Is("ALTER") && t.Is("DROP", "DELETE", "UPDATE", "CLEAR", "DETACH", "REPLACE", "MOVE", "TTL"),
			first.Is("ALTER") && last.Is("MODIFY", "MATERIALIZE") && t.Is("COLUMN"),
			first.Is("OPTIMIZE") && t.Is("DEDUPLICATE", "CLEANUP"):
			return true
		}
	}
	return false
}

// isAtomic is false for what may write outside the cluster, or in several steps.
func isAtomic(sql string) bool {
	l := sqltext.NewLexer(sql)
	if first := l.Next(); !first.Is("INSERT") {
		return first.Is("DELETE", "UPDATE", "ALTER", "OPTIMIZE", "TRUNCATE")
	}
	t := l.Next()
	for t.Is("INTO", "TABLE") {
		t = l.Next()
	}
	return !t.Is("FUNCTION")
}
