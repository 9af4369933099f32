// Package sqltext cuts ClickHouse SQL into tokens and quotes text for it. It knows no grammar.
//
// The lexer must agree with the engine's on where strings, quoted names and comments end: whatever it
// takes for a string is neither checked nor rewritten.
//
// It sets no limit on size or nesting, and needs none: nothing here recurses, and time and memory are linear in
// the text. A Text takes 5 bytes a token and Lex 32, so callers bound what they Parse, and Lex only what is short.
package sqltext

import (
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Kind is the class of a token.
type Kind uint8

// The kinds of token. Comments and white space yield none.
const (
	End        Kind = iota // past the last token
	Word                   // a keyword or a bare name
	QuotedName             // `name` or "name"
	String                 // 'text' or $tag$text$tag$
	Number
	Punct    // one character of an operator or a bracket
	Unclosed // a string, name or comment that runs to the end of the text
)

// Token is a piece of SQL text. Text is exactly what stands at Start.
type Token struct {
	Kind  Kind
	Text  string
	Start int
}

// Stop is the offset just past the token.
func (t Token) Stop() int { return t.Start + len(t.Text) }

// Is reports whether the token is one of these keywords, in any case, or punctuation marks.
func (t Token) Is(texts ...string) bool {
	if t.Kind != Word && t.Kind != Punct {
		return false
	}
	for _, s := range texts {
		if len(t.Text) == len(s) && (t.Text == s || t.Kind == Word && strings.EqualFold(t.Text, s)) {
			return true
		}
	}
	return false
}

// IsName reports whether the token could name something.
func (t Token) IsName() bool { return t.Kind == Word || t.Kind == QuotedName }

// Value is the token without its quotes and escapes.
func (t Token) Value() string {
	if t.Kind != String && t.Kind != QuotedName {
		return t.Text
	}
	switch t.Text[0] {
	case '$':
		tag := strings.IndexByte(t.Text[1:], '$') + 2
		return t.Text[tag : len(t.Text)-tag]
	case '\'', '"', '`':
		return unescape(t.Text[1:len(t.Text)-1], t.Text[0])
	default:
		return t.Text[len("‘") : len(t.Text)-len("’")]
	}
}

// Lexer reads tokens one at a time, so that a caller can stop where an INSERT's data begins.
type Lexer struct {
	text string
	pos  int
	last Token
	// Where each heredoc tag last stands. Without it, many unclosed tags take quadratic time.
	lastTag map[string]int
}

// NewLexer returns a lexer at the start of text.
func NewLexer(text string) *Lexer { return &Lexer{text: text} }

// Lex returns all tokens of text.
func Lex(text string) []Token { return slices.Collect(Tokens(text)) }

// Tokens yields the tokens of text, and keeps none.
func Tokens(text string) iter.Seq[Token] {
	return func(yield func(Token) bool) {
		l := NewLexer(text)
		for t := l.Next(); t.Kind != End; t = l.Next() {
			if !yield(t) {
				return
			}
		}
	}
}

// Next returns the next token, or one of kind End.
func (l *Lexer) Next() Token {
	for l.pos < len(l.text) {
		n := blank(l.text[l.pos:])
		if n < 0 {
			return l.take(Unclosed, len(l.text)-l.pos)
		}
		if n == 0 {
			return l.take(l.scan(l.text[l.pos:]))
		}
		l.pos += n
	}
	return Token{Start: len(l.text)}
}

func (l *Lexer) take(kind Kind, n int) Token {
	l.last = Token{Kind: kind, Text: l.text[l.pos : l.pos+n], Start: l.pos}
	l.pos += n
	return l.last
}

// scan measures the token at the start of s.
func (l *Lexer) scan(s string) (Kind, int) {
	switch c := s[0]; {
	case c == '\'':
		return quoted(s, String)
	case c == '"' || c == '`':
		return quoted(s, QuotedName)
	case strings.HasPrefix(s, "‘"):
		return until(s, "’", String)
	case strings.HasPrefix(s, "“"):
		return until(s, "”", QuotedName)
	case isDigit(c):
		return number(s, l.last.Is("."))
	case c == '.' && len(s) > 1 && isDigit(s[1]) && !l.last.IsName() && l.last.Kind != Number && !l.last.Is(")", "]"):
		return Number, exponent(s, digits(s, 1, isDigit), "eE") // A word may follow it at once.
	case c == '$':
		if n := l.heredoc(s); n > 0 {
			return String, n
		}
		if len(s) == 1 || !isWord(s[1]) {
			return Punct, 1 // A heredoc may start right after it.
		}
		fallthrough
	case isWord(c):
		n := 1
		for n < len(s) && (isWord(s[n]) || s[n] == '$') {
			n++
		}
		return Word, n
	}
	_, n := utf8.DecodeRuneInString(s)
	return Punct, n
}

// heredoc measures the $tag$…$tag$ at the start of s, or returns 0.
func (l *Lexer) heredoc(s string) int {
	tag := tagAt(s)
	if tag == "" {
		return 0
	}
	if l.lastTag == nil {
		l.lastTag = map[string]int{}
		for i := l.pos; i < len(l.text); i++ {
			if l.text[i] == '$' {
				l.lastTag[tagAt(l.text[i:])] = i
			}
		}
	}
	if l.lastTag[tag] < l.pos+len(tag) {
		return 0
	}
	return strings.Index(s[len(tag):], tag) + 2*len(tag)
}

func tagAt(s string) string {
	n := span(s, 1, isWord)
	if n < len(s) && s[n] == '$' {
		return s[:n+1]
	}
	return ""
}

// blank measures the white space or comment at the start of s: 0 if there is none, -1 if it never ends.
func blank(s string) int {
	switch s[0] {
	case ' ', '\t', '\n', '\r', '\f', '\v':
		return 1
	case '-', '/', '#':
		return comment(s)
	}
	if s[0] < utf8.RuneSelf {
		return 0
	}
	r, n := utf8.DecodeRuneInString(s)
	if unicode.IsSpace(r) || r == 0x180E || r >= 0x200B && r <= 0x200D || r == 0x2060 || r == 0xFEFF {
		return n
	}
	return 0
}

func comment(s string) int {
	switch s[:min(2, len(s))] {
	case "--", "//", "# ", "#!":
		if n := strings.IndexByte(s, '\n'); n >= 0 {
			return n
		}
		return len(s)
	case "/*":
		depth := 0
		for i := 0; i+1 < len(s); i++ {
			switch s[i : i+2] {
			case "/*":
				depth++
				i++
			case "*/":
				i++
				if depth--; depth == 0 {
					return i + 1
				}
			}
		}
		return -1
	}
	return 0
}

func quoted(s string, kind Kind) (Kind, int) {
	for i := 1; i < len(s); i++ {
		switch {
		case s[i] == '\\', s[i] == s[0] && i+1 < len(s) && s[i+1] == s[0]:
			i++
		case s[i] == s[0]:
			return kind, i + 1
		}
	}
	return Unclosed, len(s)
}

func until(s, closer string, kind Kind) (Kind, int) {
	if n := strings.Index(s, closer); n >= 0 {
		return kind, n + len(closer)
	}
	return Unclosed, len(s)
}

// number measures a token that starts with a digit. After a dot it is a tuple index, as in t.1.2.
func number(s string, afterDot bool) (Kind, int) {
	n := digits(s, 0, isDigit)
	if !afterDot {
		digit, letters := isDigit, "eE"
		switch prefixed := len(s) > 2 && s[0] == '0'; {
		case prefixed && s[1]|0x20 == 'x' && isHex(s[2]):
			digit, letters, n = isHex, "pP", digits(s, 2, isHex)
		case prefixed && s[1]|0x20 == 'b' && (s[2] == '0' || s[2] == '1'):
			n = digits(s, 2, isDigit)
		}
		if n < len(s) && s[n] == '.' {
			n = digits(s, n+1, digit)
		}
		n = exponent(s, n, letters)
	}
	if end := span(s, n, isWord); end > n {
		return Word, end // A name may start with digits.
	}
	return Number, n
}

// digits returns the end of the digits at from, between which single underscores may stand.
func digits(s string, from int, digit func(byte) bool) int {
	n := span(s, from, digit)
	for n > from && n+1 < len(s) && s[n] == '_' && digit(s[n+1]) {
		n = span(s, n+1, digit)
	}
	return n
}

// exponent returns the end of the exponent at n, if one of letters starts one there. It may lack its digits.
func exponent(s string, n int, letters string) int {
	if n+1 >= len(s) || strings.IndexByte(letters, s[n]) < 0 {
		return n
	}
	if n++; n+1 < len(s) && (s[n] == '+' || s[n] == '-') {
		n++
	}
	return digits(s, n, isDigit)
}

func span(s string, from int, in func(byte) bool) int {
	for from < len(s) && in(s[from]) {
		from++
	}
	return from
}

func isDigit(c byte) bool { return c >= '0' && c <= '9' }
func isHex(c byte) bool   { return isDigit(c) || c|0x20 >= 'a' && c|0x20 <= 'f' }
func isWord(c byte) bool  { return isDigit(c) || c == '_' || c|0x20 >= 'a' && c|0x20 <= 'z' }
