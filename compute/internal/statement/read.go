// Package statement is the front door's reading of users' SQL: where a statement ends and its data begins,
// which settings it asks for, which tables it names, and whether it may be spread over nodes. It works on
// tokens and does no I/O beyond reading its input. Where it cannot tell, it errs towards an error or one node.
package statement

import (
	"bytes"
	"errors"
	"io"
	"regexp"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// Read cuts a request into its SQL, of at most limit bytes, and an INSERT's data, which is nil if there is
// none. The data starts right after the last token of the SQL, and streams from r, of which Read itself takes at
// most limit+1 bytes. Brackets may nest to any depth here; the engine's max_parser_depth bounds them.
func Read(r io.Reader, limit int) (sql string, data io.Reader, err error) {
	var head bytes.Buffer
	if _, err := io.CopyN(&head, r, int64(limit)+1); err != nil && !errors.Is(err, io.EOF) {
		return "", nil, cherr.New(cherr.CannotReadAllData, "Cannot read the request: %v", err)
	}
	text, whole := head.String(), head.Len() <= limit
	end, values := dataStart(text)
	switch {
	case end < 0 && whole:
		return text, nil, nil
	case end < 0 || end > limit || !whole && mayOpenHeredoc(text[:end]):
		return "", nil, cherr.New(cherr.SyntaxError, "Max query size exceeded (can be increased with the `max_query_size` setting)")
	case values && whole && needsRewriting(text[end:]):
		return text, nil, nil
	}
	data = strings.NewReader(text[end:])
	if !whole {
		data = io.MultiReader(data, r)
		if values {
			data = &valuesGuard{r: data}
		}
	}
	return text[:end], data, nil
}

// dataStart returns the offset at which an INSERT's data begins, or -1, and whether that data is SQL values.
func dataStart(text string) (offset int, values bool) {
	l := sqltext.NewLexer(text)
	before, last := sqltext.Token{}, l.Next()
	if !last.Is("INSERT", "WITH") {
		return -1, false
	}
	t := l.Next()
	next := func() { before, last, t = last, t, l.Next() }
	for t.Kind != sqltext.End && (!last.Is("INSERT") || !t.Is("INTO")) {
		next()
	}
	// The table's name may be spelled like any keyword.
	next()
	if next(); last.Is("TABLE") {
		next()
	}
	if t.Is(".") {
		next()
		next()
	}
	before, last = sqltext.Token{}, sqltext.Token{}
	selecting, input, depth := false, false, 0
	for ; t.Kind != sqltext.End; next() {
		switch {
		case t.Is("("):
			input = input || last.Is("input")
			depth++
		case t.Is(")"):
			depth--
		case depth > 0 || last.Is("."):
		case last.Is("FORMAT") && t.IsName() && (!selecting || input && !continuesQuery(t) && !wantsOperand(before)):
			return t.Stop(), strings.EqualFold(t.Value(), "Values")
		case t.Is("SELECT", "FROM", "WITH"):
			selecting = true
		case t.Is("VALUES") && !selecting:
			return t.Stop(), true
		}
	}
	return -1, false
}

// continuesQuery reports whether t may follow a column named "format", and so is no format's name.
func continuesQuery(t sqltext.Token) bool {
	return t.Is("FROM", "AS", "AND", "OR", "NOT", "IS", "IN", "GLOBAL", "LIKE", "ILIKE", "REGEXP", "BETWEEN", "DIV", "MOD", "WHEN", "THEN", "ELSE", "END",
		"WHERE", "PREWHERE", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "ASC", "DESC", "LIMIT", "SETTINGS", "FORMAT", "UNION", "EXCEPT", "INTERSECT")
}

// wantsOperand reports whether a query cannot end with t, so that a "format" after it is a name.
func wantsOperand(t sqltext.Token) bool {
	return t.Kind == sqltext.Punct && !t.Is(")", "]", "}", "*") ||
		t.Is("SELECT", "DISTINCT", "WITH", "FROM", "JOIN", "ON", "USING", "WHERE", "PREWHERE", "HAVING", "QUALIFY", "BY", "AS", "AND", "OR", "NOT", "IN",
			"LIKE", "ILIKE", "REGEXP", "BETWEEN", "DIV", "MOD", "CASE", "WHEN", "THEN", "ELSE", "INTERVAL", "LIMIT", "OFFSET")
}

var heredocTag = regexp.MustCompile(`^\$\w*\$`)

// mayOpenHeredoc reports whether sql has a $tag$ that text beyond it could close. What looks like the start of
// data would then be within a string, and the SQL after that would reach the engine unread.
func mayOpenHeredoc(sql string) bool {
	for l := sqltext.NewLexer(sql); ; {
		switch t := l.Next(); {
		case t.Kind == sqltext.End:
			return false
		case t.Kind != sqltext.String && t.Text[0] == '$' && heredocTag.MatchString(sql[t.Start:]):
			return true
		}
	}
}

// needsRewriting reports whether SQL values may hold a subquery or a function that the front door replaces.
func needsRewriting(values string) bool {
	for l := sqltext.NewLexer(values); ; {
		switch t := l.Next(); {
		case t.Kind == sqltext.End:
			return false
		case t.Is("SELECT", "IN"), t.IsName() && rewritten(t.Value()):
			return true
		}
	}
}

// valuesGuard passes on SQL values that are too long to rewrite, and fails if they hold a subquery, or name a
// function whose answer in the engine would be wrong.
type valuesGuard struct {
	r     io.Reader
	names sqltext.NameScanner
}

func (g *valuesGuard) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	refusal := g.names.Scan(p[:n], guardName)
	if errors.Is(refusal, sqltext.ErrNeedsLexer) {
		refusal = cherr.Unsupported("In VALUES longer than max_query_size, %v", refusal)
	}
	if refusal != nil {
		return 0, refusal
	}
	return n, err
}

func guardName(text []byte) error {
	if text[0] >= '0' && text[0] <= '9' {
		return nil
	}
	if name := string(text); strings.EqualFold(name, "SELECT") || rewritten(name) || strings.HasPrefix(name, engine.Prefix) || slices.Contains(enumerating, name) {
		return cherr.Unsupported("%s in VALUES longer than max_query_size", name)
	}
	return nil
}
