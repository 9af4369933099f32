package sqltext

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

func addSeeds(f *testing.F) {
	for _, s := range []string{
		"SELECT f(a, [1, {b:c}]), 'x;''y' FROM `t\\`` ; -- z\n;(", "a /* b /* c */ d */ e /*/ f */ g", "a#b # c\nd #!e\nf // g\nh-i--j",
		"$t$ ' $u$ $t$ $x a$b $$", "1.5e-3 t.1.2 .5 0x1Fp2 1st 1e", "‘a'b’\u00a0“c” ‘", `'\\' a '\'' "b""c" d`, ")]}([{,)", "\xff\x00'",
	} {
		f.Add(s)
	}
}

func texts(tokens []Token) (all []string) {
	for _, t := range tokens {
		all = append(all, t.Text)
	}
	return all
}

func FuzzLexSkipsOnlyBlanks(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, s string) {
		tokens, at := Lex(s), 0
		for _, token := range append(tokens, Token{Start: len(s)}) {
			if gap := s[at:token.Start]; len(Lex(gap)) > 0 {
				t.Fatalf("%q of %q is in no token", gap, s)
			}
			if at = token.Stop(); token.Kind == Unclosed && at != len(s) {
				t.Fatalf("%q goes on after the unclosed %q", s, token.Text)
			}
			if (token.Kind == String || token.Kind == QuotedName) && !slices.Equal(Lex(token.Text), []Token{{Kind: token.Kind, Text: token.Text}}) {
				t.Fatalf("%q of %q is something else on its own", token.Text, s)
			}
		}
	})
}

func FuzzTextPairsBrackets(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, s string) {
		text := Parse(s)
		var same []Edit
		for i := range text.Len() {
			end := i
			for depth := 0; end < text.Len() && (end == i || depth > 0); end++ {
				if text.At(end).Is("(", "[", "{") {
					depth++
				} else if text.At(end).Is(")", "]", "}") {
					depth--
				}
			}
			if got := text.Skip(i); got != end {
				t.Fatalf("in %q, token %d is skipped to %d, want %d", s, i, got, end)
			}
			same = append(same, Edit{From: i, To: end, With: text.Slice(i, end)})
		}
		if got := text.Apply(same); got != s {
			t.Fatalf("edits that change nothing turn %q into %q", s, got)
		}
	})
}

func FuzzNameScannerAgreesWithTheLexer(f *testing.F) {
	addSeeds(f)
	f.Fuzz(func(t *testing.T, s string) {
		s += "\n"
		var scanner NameScanner
		var got []string
		for i := range len(s) {
			err := scanner.Scan([]byte{s[i]}, func(name []byte) error {
				got = append(got, string(name))
				return nil
			})
			if errors.Is(err, ErrNeedsLexer) {
				return
			}
		}
		var want []string
		tokens := Lex(s)
		for i, token := range tokens {
			var names []string
			switch {
			case token.Kind == Unclosed && token.Text[0] != '\'' && token.Text[0] != '/':
				return
			case token.Kind == QuotedName:
				names = strings.Split(token.Text, token.Text[:1])
			case token.Kind == Word || token.Kind == Number:
				names = strings.FieldsFunc(token.Text, func(r rune) bool { return !isWord(byte(r)) })
				if i > 0 && tokens[i-1].Stop() == token.Start && isWord(s[token.Start-1]) && isWord(s[token.Start]) {
					t.Fatalf("%q has a word cut in two: %q", s, texts(tokens))
				}
			}
			for _, name := range names {
				if name != "" {
					want = append(want, name[:min(len(name), MaxScannedName)])
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("in %q the scanner finds %q, and the lexer %q", s, got, want)
		}
	})
}

// In quadratic time, each of these would take minutes.
func TestLexTakesAnySizeAndNesting(t *testing.T) {
	const n = 1 << 19
	var tags strings.Builder
	for i := range n {
		tags.WriteString("$" + strconv.Itoa(i) + "$ ")
	}
	for name, c := range map[string]struct {
		text   string
		tokens int
	}{
		"nested brackets":   {strings.Repeat("(", n) + strings.Repeat(")", n), 2 * n},
		"unclosed brackets": {strings.Repeat("[", n), n},
		"nested comments":   {strings.Repeat("/* ", n) + strings.Repeat("*/ ", n) + "a", 1},
		"unclosed comments": {strings.Repeat("/* ", n), 1},
		"unclosed quotes":   {strings.Repeat("‘", n), 1},
		"unclosed heredocs": {tags.String(), n},
		"heredocs":          {strings.Repeat("$a$ ", n), n / 2},
	} {
		began := time.Now()
		if got := Parse(c.text).Len(); got != c.tokens {
			t.Errorf("%s: %d tokens, want %d", name, got, c.tokens)
		}
		if took := time.Since(began); took > time.Minute {
			t.Errorf("%s took %v", name, took)
		}
	}
}
