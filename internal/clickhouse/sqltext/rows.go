package sqltext

import (
	"fmt"
	"regexp"
	"strings"
)

const statementWords = `(?i:SELECT|WITH|FROM|INSERT|CREATE|DROP|UNDROP|ALTER|DELETE|UPDATE|TRUNCATE|OPTIMIZE|RENAME|EXCHANGE|REPLACE|` +
	`ATTACH|DETACH|SET|USE|SHOW|DESC|DESCRIBE|EXISTS|EXPLAIN|CHECK|KILL|SYSTEM|GRANT|REVOKE|BEGIN|START|COMMIT|ROLLBACK|BACKUP|RESTORE)`

const (
	comments       = `(((--|//|#[ !])[^\n]*|/\*(?s:.*?)\*/)[ \t\r]*)*`
	statementStart = statementWords + `([ \t\r\n]|;|$)`
)

var (
	// rowsLead is what the engine skips before the first row.
	rowsLead  = regexp.MustCompile(`^[ \t]*\r?\n?`)
	emptyLine = regexp.MustCompile(`^\r?\n\r?\n`)
	// These match from a semicolon on.
	endsLine           = regexp.MustCompile(`^;([ \t\r]*(\n|$)|[ \t]+(--|/\*|//|#[ !])|(--|/\*) *\pL)`)
	statementInLine    = regexp.MustCompile(`^;[ \t]*` + statementStart)
	statementAfterLine = regexp.MustCompile(`;[ \t\r]*` + comments + `(\n\s*` + comments + `)+` + statementStart)

	startsStatement  = regexp.MustCompile(`^(` + statementWords + `|\(|;|)$`)
	rowLikeStatement = regexp.MustCompile(`(^|;)\s*` + statementWords + ` `)
)

// readRows passes rows that begin at offset, and returns where they end. If the first semicolon to end a line is followed by
// another row, the rows have such semicolons as data.
func (l *Lexer) readRows(offset int, csv, whole bool) (end int, ended bool, err error) {
	start := offset + len(rowsLead.FindString(l.text[offset:]))
	semicolon := -1 // the first that ends a line
	for end, first := start, true; ; end++ {
		end = l.nextRowMark(start, end, csv, whole)
		rest := l.text[end:]
		switch {
		case !strings.HasPrefix(rest, ";"):
			return end, rest != "", l.endRowsWithoutSemicolon(semicolon, end)
		case first && statementInLine.MatchString(rest):
			if !strings.Contains(l.text[offset:end], "\n") {
				l.moveTo(end + 1)
				return end, true, nil
			}
			if rest[1] == ' ' { // Without a space, the semicolon stands between fields.
				return 0, false, l.errRowOrStatement(end)
			}
		case semicolon < 0 && endsLine.MatchString(rest):
			semicolon = end
			if l.moveTo(end + 1); !startsStatement.MatchString(l.peek().Text) {
				break
			}
			lastLine := l.text[start+strings.LastIndexByte(l.text[start:end], '\n')+1 : end]
			closesField := csv && strings.Count(lastLine, `"`)%2 == 1
			if !closesField && rowLikeStatement.MatchString(lastLine) && l.peek().Kind != End {
				return 0, false, l.errRowOrStatement(end)
			}
			return end, true, nil
		}
		first = false
	}
}

// nextRowMark returns the offset of the next semicolon or empty line that is in no quoted field of CSV, or else the text's length.
func (l *Lexer) nextRowMark(start, from int, csv, whole bool) int {
	for i := from; i < len(l.text); i++ {
		switch c := l.text[i]; {
		case c == ';', (c == '\r' || c == '\n') && emptyLine.MatchString(l.text[i:]):
			return i
		case c == '"' && csv && (i == start || strings.IndexByte("\n\t ,;|\"", l.text[i-1]) >= 0):
			length := strings.IndexByte(l.text[i+1:], '"')
			if length < 0 && !whole { // A later line may close it.
				return len(l.text)
			}
			i += length + 1
		}
	}
	return len(l.text)
}

// endRowsWithoutSemicolon moves to end, where an empty line or the text ends the rows. semicolon is the first to end one, or -1.
func (l *Lexer) endRowsWithoutSemicolon(semicolon, end int) error {
	if semicolon >= 0 {
		if found := statementAfterLine.FindStringIndex(l.text[semicolon:end]); found != nil {
			return l.errRowOrStatement(semicolon + found[1] - 1)
		}
	}
	l.moveTo(end)
	if next := l.peek(); !startsStatement.MatchString(next.Text) {
		return fmt.Errorf("an empty line ends the rows of an INSERT, but line %d is no statement: remove the empty line, "+
			"or load such rows from a file", l.lineAt(next.Start))
	}
	return nil
}

func (l *Lexer) errRowOrStatement(offset int) error {
	return fmt.Errorf("line %d may be a statement, or a row of the INSERT above it: put an empty line before a statement, "+
		"or load such rows from a file", l.lineAt(offset))
}

func (l *Lexer) moveTo(offset int) { l.pos, l.last = offset, Token{} }

func (l *Lexer) peek() Token {
	ahead := *l
	return ahead.Next()
}

func (l *Lexer) lineAt(offset int) int { return 1 + strings.Count(l.text[:offset], "\n") }
