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
	end, values := sqltext.DataStart(text)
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
