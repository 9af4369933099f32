package parse

import (
	"regexp"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// When the engine is asked for roles, each call of a function costs it time in proportion to all the tokens before that call. So it is
// not shown the repetitive stretches of a statement with many calls. They are still in the text whose tree it prints, only mostly
// without labels.

// fewCalls is how many calls take the engine about a millisecond.
const fewCalls = 200

// repetitions are the tokens that can be repeated with an operand after each, and the words that may stand within such an operand.
var repetitions = []struct {
	separator string
	infixes   []string
}{
	{",", []string{"AND", "OR", "LIKE", "AS"}},
	{"WHEN", []string{"AND", "OR", "LIKE", "THEN"}},
	{"OR", []string{"AND", "LIKE"}},
	{"AND", []string{"LIKE"}},
}

// elider finds the operands that a text can do without, and still have the same keywords at the same places.
type elider struct {
	text *sqltext.Text
	// calls and queryWords count the tokens before each position that begin a call, and that may lead to a table or a subquery.
	calls, queryWords []int32
	elided            []bool
}

// elide returns, for each token, whether to hide it when asking for roles. It returns nil for a text with few calls. Its time is linear.
func elide(t *sqltext.Text) []bool {
	e := elider{text: t, calls: make([]int32, t.Len()+1), queryWords: make([]int32, t.Len()+1)}
	for i := range t.Len() {
		e.calls[i+1], e.queryWords[i+1] = e.calls[i], e.queryWords[i]
		isCall := t.At(i).IsName() && t.At(i+1).Is("(")
		if isCall {
			e.calls[i+1]++
		}
		// A call with a database before it is a parameterized view.
		mayReadTable := isCall && (IsSetFunction(t.At(i).Value()) || t.At(i-1).Is("."))
		if mayReadTable || t.At(i).Is("FROM", "JOIN", "IN", "SELECT", "WITH", "VALUES", "SETTINGS") {
			e.queryWords[i+1]++
		}
	}
	if e.calls[t.Len()] <= fewCalls {
		return nil
	}
	e.elided = make([]bool, t.Len())
	e.elideWithin(0, t.Len())
	for i := range t.Len() {
		if !e.elided[i] && t.At(i).Is("(", "[") {
			e.elideWithin(i+1, min(t.Skip(i)-1, t.Len()))
		}
	}
	return e.elided
}

// elideWithin hides each operand with a call that stands between two equal separators, outside any further brackets, together with
// the first of those. The first operand of a run stays, since the word before it may only look like a separator.
func (e elider) elideWithin(from, to int) {
	for _, r := range repetitions {
		inRun := false
		for at := e.text.Find(from, to, r.separator); at < to; {
			next := e.text.Find(at+1, to, r.separator)
			plain := next < to && e.isPlainOperand(at+1, next, r.infixes)
			for i := at; plain && inRun && e.calls[next] > e.calls[at] && i < next; i++ {
				e.elided[i] = true
			}
			inRun, at = plain, next
		}
	}
}

// isPlainOperand reports whether a range is an expression without a subquery, in which no clause begins. A clause's keyword
// always follows the end of an operand, where a name cannot.
func (e elider) isPlainOperand(from, to int, infixes []string) bool {
	if e.queryWords[to] > e.queryWords[from] {
		return false
	}
	afterOperand := false
	for i := from; i < to; i = e.text.Skip(i) {
		switch token := e.text.At(i); {
		case token.Is(",", "?", ":", ";"):
			return false
		case afterOperand && token.Is(infixes...):
			afterOperand = false
		case afterOperand && token.IsName():
			return false
		default:
			afterOperand = token.Kind != sqltext.Punct || token.Is("(", "[", "{") || token.Is("*") && !afterOperand
		}
	}
	return afterOperand
}

// withoutElided returns a text with spaces in place of its elided tokens.
func withoutElided(t *sqltext.Text, elided []bool) string {
	text := []byte(t.Source)
	for i, hidden := range elided {
		for at := t.At(i).Start; hidden && at < t.At(i).Stop(); at++ {
			text[at] = ' '
		}
	}
	return string(text)
}

// likeLabel matches a word that labelsIn could take for a label. No keyword does.
var likeLabel = regexp.MustCompile(labelPrefix + `\d|\d{10}`)

// elidedRole returns the role of a token that the engine was not shown. A name gets a label only if it is certain to be no keyword,
// and its own text could be misread in the printed tree.
func elidedRole(t *sqltext.Text, i int) role {
	switch token := t.At(i); {
	case token.Kind != sqltext.QuotedName && (token.Kind != sqltext.Word || !likeLabel.MatchString(token.Text)):
		return unasked
	case t.At(i + 1).Is("("):
		return function
	}
	return identifier
}
