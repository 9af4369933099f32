// Package intake cuts the bytes of a request into its SQL and an INSERT's data, within the memory that the node gives the request.
package intake

import (
	"errors"
	"io"
	"regexp"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Read cuts a request into its SQL, of at most limit bytes, and an INSERT's data, which is nil if there is
// none. The data starts right after the last token of the SQL, and streams from r, of which Read itself takes at
// most limit+1 bytes. Data of up to resolve.DefaultMaxSize bytes that has come whole is a *strings.Reader.
// Brackets may nest to any depth here; the engine's max_parser_depth bounds them.
//
// Read waits until the account has the memory that the statement will need.
func Read(account *admission.Account, r io.Reader, limit int) (sql string, data io.Reader, err error) {
	head := account.NewBuffer()
	if _, err := head.ReadFrom(io.LimitReader(r, int64(limit)+1)); err != nil {
		return "", nil, Unreadable(err)
	}
	text, err := loadText(account, head, head.Len(), head.Len())
	if err != nil {
		return "", nil, err
	}
	whole := len(text) <= limit
	end, values := sqltext.DataStart(text)
	hasData := true
	switch {
	case whole && (end < 0 || values && needsRewriting(text[end:])):
		end, hasData = len(text), false
	case end < 0 || end > limit || !whole && mayOpenHeredoc(text[:end]):
		return "", nil, cherr.New(cherr.SyntaxError, "Max query size exceeded (can be increased with the `max_query_size` setting)")
	}
	kept, streams := len(text), !whole || len(text)-end > resolve.DefaultMaxSize
	if streams {
		kept = end
	}
	if len(text) > shortText {
		here, inEngine := memoryFor(text[:end])
		// The text is dropped and loaded again, so that a request holds no memory while it waits for more.
		if text, err = loadText(account, head, int64(kept), here+int64(kept-end)); err != nil {
			return "", nil, err
		}
		if err := account.Reserve(admission.Analysis, inEngine); err != nil {
			return "", nil, err
		}
	}
	switch {
	case !streams:
		head.Close()
		if hasData {
			data = strings.NewReader(text[end:])
		}
	case whole:
		data = head.From(int64(end))
	case values:
		data = &valuesGuard{r: io.MultiReader(head.From(int64(end)), r)}
	default:
		data = io.MultiReader(head.From(int64(end)), r)
	}
	return text[:end], data, nil
}

// shortText is the most bytes of a request whose memory is not worth working out.
const shortText = 4 << 10

// loadText returns the start of a buffer, once the account has so much memory for text.
func loadText(account *admission.Account, from *admission.Buffer, bytes, memory int64) (string, error) {
	account.Release(admission.Text)
	if err := account.Reserve(admission.Text, memory); err != nil {
		return "", err
	}
	return from.Prefix(bytes)
}

// memoryFor estimates the most that the door and the engine hold for a statement's text at one time.
func memoryFor(sql string) (here, inEngine int64) {
	// The text is there as it came, with its settings fixed, with its names replaced, and as it is sent.
	// A name may be in a set, and a bracket on a stack.
	const copies, perName = 4, 32
	// Measured on an IN list of numbers over a table's key, which the engine copies many times.
	const engineCopies, enginePerToken = 16, 500
	size := sqltext.Measure(sql)
	return int64(copies*len(sql) + size.Bytes + perName*(size.Names+size.Depth)), int64(engineCopies*len(sql) + enginePerToken*size.Tokens)
}

// Unreadable returns the error for a request that could not be read. A refusal of the node's own stays as it is.
func Unreadable(err error) error {
	if refusal, ok := errors.AsType[*cherr.Error](err); ok {
		return refusal
	}
	return cherr.New(cherr.CannotReadAllData, "Cannot read the request: %v", err)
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

// needsRewriting reports whether SQL values may hold a subquery or a function that the door replaces.
func needsRewriting(values string) bool {
	for l := sqltext.NewLexer(values); ; {
		switch t := l.Next(); {
		case t.Kind == sqltext.End:
			return false
		case t.Is("SELECT", "IN"), t.IsName() && resolve.IsRewritten(t.Value()):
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
	if name := string(text); strings.EqualFold(name, "SELECT") || resolve.IsRewritten(name) || strings.HasPrefix(name, engine.Prefix) ||
		resolve.FindsTables(name) {
		return cherr.Unsupported("%s in VALUES longer than max_query_size", name)
	}
	return nil
}
