package sqltext

import (
	"iter"
	"regexp"
	"strings"
)

// Piece is one statement of a script, without the ; or \G that ended it.
type Piece struct {
	SQL string
	// Vertical says that it ended with \G.
	Vertical bool
}

// SplitScript returns the statements of a whole script. What holds only comments is dropped.
//
// An INSERT's rows in a format of lines, such as CSV, are not SQL: they end at a semicolon that ends a line, or as in
// clickhouse-client at an empty line. A script in which a row cannot be told from a statement is refused.
func SplitScript(text string) (pieces []Piece, _ error) {
	for p, err := range Statements(text) {
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, p)
	}
	return pieces, nil
}

// Statements is SplitScript, one statement at a time. An error is the last thing that it yields.
func Statements(text string) iter.Seq2[Piece, error] {
	return func(yield func(Piece, error) bool) {
		l := NewLexer(text)
		for first := l.Next(); first.Kind != End; first = l.Next() {
			piece, _, err := l.readStatement(first, true)
			if (piece.SQL != "" || err != nil) && (!yield(piece, err) || err != nil) {
				return
			}
		}
	}
}

// SplitTyped is SplitScript for text to which lines may yet be added. It returns the statements that are ended, and the rest.
func SplitTyped(text string) (pieces []Piece, rest string, _ error) {
	l := NewLexer(text)
	for first := l.Next(); first.Kind != End; first = l.Next() {
		switch piece, ended, err := l.readStatement(first, false); {
		case err != nil:
			return nil, "", err
		case !ended:
			return pieces, text[first.Start:], nil
		case piece.SQL != "":
			pieces = append(pieces, piece)
		}
	}
	return pieces, "", nil
}

// readStatement reads from a statement's first token to past its end, or else to the end of the text.
func (l *Lexer) readStatement(first Token, whole bool) (_ Piece, ended bool, err error) {
	ahead := *l
	if offset, format := ahead.findData(first); offset >= 0 && hasLines(format) && !noRows.MatchString(l.text[offset:]) {
		*l = ahead
		end, ended, err := l.readRows(offset, strings.HasPrefix(strings.ToLower(format), "csv"), whole)
		if err != nil {
			return Piece{}, false, err
		}
		return Piece{SQL: l.text[first.Start:end]}, ended, nil
	}
	l.lastTag = ahead.lastTag
	for t := first; t.Kind != End; t = l.Next() {
		// In an INSERT's rows, a backslash is data.
		vertical := t.Is(`\`) && !first.Is("INSERT") && verticalEnd.MatchString(l.text[t.Start:])
		if vertical {
			l.pos++
		}
		if vertical || t.Is(";") {
			return Piece{strings.TrimSpace(l.text[first.Start:t.Start]), vertical}, true, nil
		}
		if !whole && t.Kind != String && t.Text[0] == '$' && tagAt(l.text[t.Start:]) != "" {
			break // A later line may close this heredoc.
		}
	}
	return Piece{SQL: l.text[first.Start:]}, false, nil
}

// hasLines is false for the formats in which a semicolon outside quotes cannot be data.
func hasLines(format string) bool {
	format = strings.ToLower(format)
	return format != "values" && !strings.Contains(format, "json")
}

var (
	verticalEnd = regexp.MustCompile(`^\\G\b`)
	noRows      = regexp.MustCompile(`^[ \t]*;`)
)
