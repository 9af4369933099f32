package parse

import (
	"crypto/sha256"
	"regexp"
	"sort"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// skeleton is a range of a statement without its literals, comments and layout. It is valid SQL of the same structure, and it is all
// that the engine's parser gets to see, so statements with one skeleton have one syntax tree.
type skeleton struct {
	text []byte
	// ownLiterals says that the literals have stayed after all, apart from those of long lists.
	ownLiterals bool
	// tokens counts those of text.
	tokens int
	// anchors say which token of the statement a token of the skeleton stands for. Between two, both texts advance together.
	anchors []anchor
}

type anchor struct{ skeleton, statement int }

// The stand-ins for a skeleton's literals and query parameters. The space keeps each apart from the token after it.
const (
	anyNumber       = "1 "
	anyString       = "'1' "
	anyParameter    = "{" + parameterName + ":UInt8} "
	parameterName   = "p"
	parameterTokens = 5
)

// maxFixedArguments is more than any function with a grammar of its own takes. A longer list of literals can be cut short anywhere.
const maxFixedArguments = 8

// unitOfTime matches a string that the parser may read as an interval or as its unit.
var unitOfTime = regexp.MustCompile(`^'[-+0-9a-zA-Z_ :.]{0,100}'$`)

// isReadByParser reports whether the string at i is known to be syntax, as in INTERVAL '2 days' and date_part('day', d).
func isReadByParser(t *sqltext.Text, i int) bool {
	before := t.At(i - 1)
	return (before.Is("INTERVAL") || before.Is("(") && t.At(i-2).Is("date_part", "datePart")) && unitOfTime.MatchString(t.At(i).Text)
}

// withoutScratchID returns a token's text, less the random part if it names a scratch database. Each batch of inserts or of Kafka
// messages is selected from a new one, and would otherwise have a skeleton of its own.
func withoutScratchID(token string) string {
	if id := engine.ScratchID(strings.Trim(token, "`")); id != "" {
		return strings.Replace(token, id, "", 1)
	}
	return token
}

// skeletonOf returns that of a part of a text. Its time is linear in the part's length.
func skeletonOf(t *sqltext.Text, p part, ownLiterals bool) skeleton {
	s := skeleton{ownLiterals: ownLiterals, tokens: p.lead.tokens}
	s.text = append(make([]byte, 0, min(len(t.Source)+32, 4096)), p.lead.text...)
	s.anchors = append(s.anchors, anchor{s.tokens, p.from})
	var last sqltext.Token
	var cuts []cut // The innermost list is the last.
	lists := listFinder{text: t}
	for i := p.from; i < p.to; i++ {
		if n := len(cuts) - 1; n >= 0 && cuts[n].from == i {
			i, cuts = cuts[n].to, cuts[:n]
			s.anchors = append(s.anchors, anchor{s.tokens, i})
			last = t.At(i - 1)
		}
		token := t.At(i)
		if token.Start > last.Stop() && len(s.text) > 0 && s.text[len(s.text)-1] != ' ' {
			s.text = append(s.text, ' ')
		}
		s.tokens++
		switch {
		case ownLiterals && (token.Kind == sqltext.Number || token.Kind == sqltext.String):
			s.text = append(append(s.text, token.Text...), ' ')
		case token.Kind == sqltext.Number:
			s.text = append(s.text, anyNumber...)
		case token.Kind == sqltext.String && !isReadByParser(t, i):
			s.text = append(s.text, anyString...)
		case token.Kind == sqltext.Unclosed:
			s.text = append(s.text, '\'')
		case token.Kind != sqltext.Punct:
			s.text = append(s.text, withoutScratchID(token.Text)...)
		case token.Text == "{" && t.At(i+1).IsName() && t.At(i+2).Is(":"):
			s.text, s.tokens = append(s.text, anyParameter...), s.tokens+parameterTokens-1
			i = t.Skip(i) - 1
			s.anchors = append(s.anchors, anchor{s.tokens, i + 1})
		default:
			s.text = append(s.text, token.Text...)
			if c, found := lists.cutAt(i, token); found && c.to < p.to {
				cuts = append(cuts, c)
			}
		}
		last = token
	}
	return s
}

func (s skeleton) key() shapeKey { return sha256.Sum256(s.text) }

// place returns the statement's token for one of the skeleton's, or -1 for one of its lead-in.
func (s skeleton) place(token int) int {
	after := sort.Search(len(s.anchors), func(i int) bool { return s.anchors[i].skeleton > token })
	if after == 0 {
		return -1
	}
	a := s.anchors[after-1]
	return a.statement + token - a.skeleton
}

// cut is the tokens of a list from its first comma up to its closing bracket.
type cut struct{ from, to int }

// listFinder finds the lists of literals whose length does not matter to the parser. It must be asked from left to right.
type listFinder struct {
	text *sqltext.Text
	// literalsEnd is where the run of literals that was last looked at ends, so that no token is looked at twice.
	literalsEnd int
}

// cutAt returns what can be left out of the list that a token opens: all but its first element.
func (f *listFinder) cutAt(open int, token sqltext.Token) (_ cut, found bool) {
	if token.Text != "(" && token.Text != "[" {
		return cut{}, false
	}
	t, closer := f.text, f.text.Skip(open)-1
	f.literalsEnd = max(f.literalsEnd, open)
	for f.literalsEnd < closer && isLiteral(t.At(f.literalsEnd)) {
		f.literalsEnd++
	}
	if f.literalsEnd < closer || !t.At(closer).Is(")", "]") {
		return cut{}, false
	}
	c := cut{from: t.Find(open+1, closer, ","), to: closer}
	if token.Text == "[" || t.At(open-1).Is("IN") {
		return c, c.from < closer
	}
	comma := c.from
	for range maxFixedArguments {
		comma = t.Find(comma+1, closer, ",")
	}
	return c, comma < closer
}

// isLiteral reports whether a token can be part of a list that has nothing but literals.
func isLiteral(t sqltext.Token) bool {
	return t.Kind == sqltext.Number || t.Kind == sqltext.String || t.Is(",", "-", "+", "(", ")", "[", "]", "NULL", "true", "false")
}
