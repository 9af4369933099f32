package sqltext

import (
	"fmt"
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
// An INSERT's rows in a format of lines, such as CSV, are not SQL: no quote, comment or semicolon counts in them.
// As in clickhouse-client, they end at an empty line. A script in which that could run a row as a statement, or store
// a statement as a row, is refused.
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
		end, ended, err := l.readRows(offset)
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

const statementWords = `SELECT|WITH|FROM|INSERT|CREATE|DROP|UNDROP|ALTER|DELETE|UPDATE|TRUNCATE|OPTIMIZE|RENAME|EXCHANGE|REPLACE|` +
	`ATTACH|DETACH|SET|USE|SHOW|DESC|DESCRIBE|EXISTS|EXPLAIN|CHECK|KILL|SYSTEM|GRANT|REVOKE|BEGIN|START|COMMIT|ROLLBACK|BACKUP|RESTORE`

var (
	verticalEnd = regexp.MustCompile(`^\\G\b`)
	noRows      = regexp.MustCompile(`^[ \t]*;`)
	// rowsLead is what the engine skips before the first row.
	rowsLead  = regexp.MustCompile(`^[ \t]*\r?\n?`)
	emptyLine = regexp.MustCompile(`\r?\n\r?\n`)
	// statementAfterLine and statementInLine find a semicolon that seems to be followed by a statement.
	statementAfterLine = regexp.MustCompile(`;[ \t\r]*` + comments + `(\n\s*` + comments + `)+` + statementStart)
	statementInLine    = regexp.MustCompile(`^[^\n]*;[ \t]*` + statementStart)
	startsStatement    = regexp.MustCompile(`^(?i:` + statementWords + `|\(|;|)$`)
	lastSemicolon      = regexp.MustCompile(`;\s*$`)
	semicolonEndsLine  = regexp.MustCompile(`;\r?\n`)
)

const (
	comments       = `(((--|//|#[ !])[^\n]*|/\*(?s:.*?)\*/)[ \t\r]*)*`
	statementStart = `(?i:` + statementWords + `)([ \t\r\n]|;|$)`
)

// readRows passes rows that begin at offset, and returns where they end. A semicolon at the end of the last is not
// part of them, unless an earlier row ends so too.
func (l *Lexer) readRows(offset int) (end int, ended bool, err error) {
	start := offset + len(rowsLead.FindString(l.text[offset:]))
	rows := l.text[start:]
	if gap := emptyLine.FindStringIndex(rows); gap != nil {
		rows, ended = rows[:gap[0]], true
	}
	l.pos, l.last = start+len(rows), Token{}
	found := statementAfterLine.FindStringIndex(rows)
	if found == nil && !strings.Contains(l.text[offset:start], "\n") {
		found = statementInLine.FindStringIndex(rows)
	}
	if found != nil {
		return 0, false, fmt.Errorf("line %d may be a statement, or a row of the INSERT above it: put an empty line before a statement, "+
			"or load such rows from a file", l.lineAt(start+found[1]-1))
	}
	ahead := *l
	if next := ahead.Next(); !startsStatement.MatchString(next.Text) {
		return 0, false, fmt.Errorf("an empty line ends the rows of an INSERT, but line %d is no statement: remove the empty line, "+
			"or load such rows from a file", l.lineAt(next.Start))
	}
	if last := lastSemicolon.FindStringIndex(rows); last != nil && !semicolonEndsLine.MatchString(rows[:last[0]]) {
		return start + last[0], true, nil
	}
	return l.pos, ended, nil
}

func (l *Lexer) lineAt(offset int) int { return 1 + strings.Count(l.text[:offset], "\n") }
