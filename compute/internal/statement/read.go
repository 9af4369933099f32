// Package statement is the front door's reading of users' SQL: where a statement ends and its data begins,
// which settings it asks for, which tables it names, and whether it may be spread over nodes. It works on
// tokens and does no I/O beyond reading its input. Where it cannot tell, it errs towards an error or one node.
package statement

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

// Read cuts a request into its SQL, of at most limit bytes, and an INSERT's data, which is nil if there is
// none. The data starts right after the last token of the SQL, and streams from r.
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
	case end < 0 || end > limit:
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
		case last.Is("FORMAT") && t.IsName() && (!selecting || input && !t.Is("FROM", "AS") && !before.Is(".", ",", "SELECT", "WHERE", "BY", "AND", "OR", "AS")):
			return t.Stop(), strings.EqualFold(t.Value(), "Values")
		case t.Is("SELECT", "FROM", "WITH"):
			selecting = true
		case t.Is("VALUES") && !selecting:
			return t.Stop(), true
		}
	}
	return -1, false
}

// needsRewriting reports whether SQL values may hold a subquery or a function that the front door replaces.
func needsRewriting(values string) bool {
	for l := sqltext.NewLexer(values); ; {
		switch t := l.Next(); {
		case t.Kind == sqltext.End:
			return false
		case t.Is("SELECT", "IN"), t.Kind == sqltext.Word && sessionFunctions[strings.ToLower(t.Text)] != 0:
			return true
		}
	}
}

// valuesGuard passes on SQL values that are too long to rewrite, and fails if they call a function whose
// answer in the engine would be wrong. A table that they name is not found, which is an error already.
type valuesGuard struct {
	r       io.Reader
	quote   byte
	escaped bool
	word    []byte
}

func (g *valuesGuard) Read(p []byte) (int, error) {
	n, err := g.r.Read(p)
	for _, c := range p[:n] {
		switch {
		case g.escaped:
			g.escaped = false
		case g.quote != 0:
			if g.escaped = c == '\\'; c == g.quote {
				g.quote = 0
			}
		case c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z':
			if len(g.word) < 32 {
				g.word = append(g.word, c)
			}
		case c == '(' && len(g.word) > 0 && (sessionFunctions[strings.ToLower(string(g.word))] != 0 || slices.Contains(enumerating, string(g.word))):
			return 0, cherr.Unsupported("Function %s in VALUES longer than max_query_size", g.word)
		case c == '\'':
			g.quote, g.word = c, g.word[:0]
		case c != ' ':
			g.word = g.word[:0]
		}
	}
	return n, err
}
