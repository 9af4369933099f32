package sqltext

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// MaxScannedName is the most of a name that a NameScanner keeps.
const MaxScannedName = 64

// ErrNeedsLexer means that text has something which cannot be read without looking far ahead or back.
var ErrNeedsLexer = errors.New("a heredoc, an escape in a quoted name, a word or comment right after a number, or a character beyond ASCII outside quotes")

// NameScanner finds the words and quoted names in text of any length, in constant memory. It skips strings and
// comments as the Lexer does. Digits count as letters, and a doubled quote divides a name.
type NameScanner struct {
	// within is the quote that is open, '\n' in a line comment, '*' in a block comment, or 0.
	within byte
	// last is the previous byte, unless that has ended a pair such as "/*" or an escape.
	last byte
	// before is the byte before last.
	before byte
	depth  int
	name   []byte
	// These say that name began as the digits after a dot, or after an exponent's sign.
	fraction, exponent bool
}

// Scan reads the next piece of the text, and calls found for each name that ends in it, until that fails.
func (s *NameScanner) Scan(piece []byte, found func(name []byte) error) error {
	for _, c := range piece {
		before, last := s.before, s.last
		s.before, s.last = last, c
		switch {
		case s.within == '\'':
			if last == '\\' {
				s.last = 0
			} else if c == '\'' {
				s.within = 0
			}
			continue
		case s.within == '\n':
			if c == '\n' {
				s.within = 0
			}
			continue
		case s.within == '*':
			s.nest(last, c)
			continue
		case s.within != 0 && c == '\\', s.within == 0 && s.unclear(before, last, c):
			return ErrNeedsLexer
		case s.within != 0 && c != s.within, s.within == 0 && isWord(c):
			if len(s.name) == 0 {
				s.fraction = isDigit(c) && last == '.'
				s.exponent = isDigit(c) && (last == '+' || last == '-') && before|0x20 == 'e'
			}
			if len(s.name) < MaxScannedName {
				s.name = append(s.name, c)
			}
			continue
		case s.within != 0:
			s.within = 0
		case c == '\'', c == '"', c == '`':
			s.within = c
		case c == last && (c == '-' || c == '/'), last == '#' && (c == ' ' || c == '!'):
			s.within = '\n'
		case last == '/' && c == '*':
			s.within = '*'
			s.nest(last, c)
		}
		if name := s.name; len(name) > 0 {
			s.name = name[:0]
			if err := found(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// unclear reports whether c, outside quotes, may start a heredoc or a typographic quote, a word right after a
// number (.5FROM), or a comment whose first dash is an exponent's sign (1e--).
func (s *NameScanner) unclear(before, last, c byte) bool {
	switch {
	case c == '$' || c >= utf8.RuneSelf:
		return true
	case c == '-':
		return last == '-' && (before|0x20 == 'e' || before|0x20 == 'p')
	case len(s.name) == 0 || !isWord(c) || isDigit(c):
		return false
	}
	return s.exponent || s.fraction && (c|0x20 != 'e' || bytes.ContainsAny(s.name, "eE"))
}

func (s *NameScanner) nest(last, c byte) {
	switch {
	case last == '/' && c == '*':
		s.depth, s.last = s.depth+1, 0
	case last == '*' && c == '/':
		if s.depth, s.last = s.depth-1, 0; s.depth == 0 {
			s.within = 0
		}
	}
}
