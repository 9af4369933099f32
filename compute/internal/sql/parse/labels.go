package parse

import (
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// The engine prints a syntax tree without positions. So each name and literal of a skeleton is first replaced by a label that holds
// the number of its token. Only the parser can tell which words are names, since any keyword may be one, so it is asked that first.

// role is what the engine's parser took a token for.
type role uint8

const (
	noRole role = iota
	keyword
	identifier
	function
	alias
	literal
	// unasked is for a token that the parser was not shown.
	unasked
)

var rolesByName = map[string]role{
	"keyword": keyword, "identifier": identifier, "function": function, "alias": alias, "number": literal, "string": literal,
}

// A name or a string becomes labelPrefix, its token's number and labelSuffix. A number becomes firstNumberLabel plus its token's.
const (
	labelPrefix      = "_t"
	labelSuffix      = "_"
	firstNumberLabel = 1_000_000_000
)

// ownGrammar are the functions that the parser knows by name, in lower case and without underscores. They keep their names.
var ownGrammar = []string{
	"all", "any", "array", "cast", "columns", "dateadd", "datediff", "datepart", "datesub", "exists", "extract", "grouping", "lambda",
	"ltrim", "overlay", "overlayutf8", "position", "rtrim", "some", "substring", "timestampadd", "timestampdiff",
	"timestampsub", "trim", "tuple", "view", "viewifpermitted",
}

// labelled is a skeleton's tokens with their roles.
type labelled struct {
	*sqltext.Text
	roles []role
	// ownLiterals says that the literals must stay as they are.
	ownLiterals bool
}

func withRoles(t *sqltext.Text, ranges []engine.Highlighted, elided []bool, ownLiterals bool) labelled {
	l := labelled{Text: t, roles: make([]role, t.Len()), ownLiterals: ownLiterals}
	i := 0
	for _, r := range ranges {
		for ; i < t.Len() && uint64(t.At(i).Start) < r.End; i++ {
			if uint64(t.At(i).Start) >= r.Begin {
				l.roles[i] = rolesByName[r.Role]
			}
		}
	}
	for i, hidden := range elided {
		if hidden {
			l.roles[i] = elidedRole(t, i)
		}
	}
	return l
}

func (l labelled) role(i int) role {
	if i < 0 || i >= len(l.roles) {
		return noRole
	}
	return l.roles[i]
}

// isKeyword reports whether a token is one of these words, and no name.
func (l labelled) isKeyword(i int, words ...string) bool {
	return l.role(i) == keyword && l.At(i).Is(words...)
}

// hasLabel reports whether a token can be replaced without changing how the text is parsed.
func (l labelled) hasLabel(i int) bool {
	token, role := l.At(i), l.role(i)
	switch {
	case role == noRole, role == keyword, role == unasked:
		return false
	case token.Kind == sqltext.Number:
		return !l.ownLiterals
	case token.Kind == sqltext.String:
		before := l.At(i - 1)
		encoded := before.Is("x", "b") && before.Stop() == token.Start
		return !l.ownLiterals && !encoded && !before.Is("INTERVAL", "ESCAPE") && token.Text+" " == anyString
	case !token.IsName(), role == literal:
		return false
	case role == function:
		name := token.Value()
		known := IsSetFunction(name) || slices.Contains(ownGrammar, strings.ToLower(strings.ReplaceAll(name, "_", "")))
		return !known || l.At(i-1).Is(".") || l.At(i+1).Is(".")
	case role == identifier && l.At(i+1).Is("("): // It may be a type with a grammar of its own, such as Tuple.
		return sqltext.BareName(token.Value()) != token.Value()
	}
	// A type of several words is known by its first.
	continued := l.At(i+1).Is("PRECISION", "VARYING", "LARGE", "SIGNED", "UNSIGNED", "CHAR", "CHARACTER") && l.role(i+1) <= keyword
	return !continued
}

// render returns a range of the text with its labels. The entries of SETTINGS clauses are replaced too, or the engine would apply them.
func (l labelled) render(from, to int) string {
	var b strings.Builder
	for i := from; i < to; i++ {
		token := l.At(i)
		if token.Start > l.At(i-1).Stop() {
			b.WriteByte(' ')
		}
		switch {
		case l.isKeyword(i, "SETTINGS") && l.At(i+1).IsName():
			entries := SettingsAt(l.Text, i)
			i = entries[len(entries)-1].To - 1
			b.WriteString("SETTINGS log_queries = 0 ")
		case !l.hasLabel(i):
			b.WriteString(token.Text)
		case token.Kind == sqltext.Number:
			b.WriteString(strconv.Itoa(firstNumberLabel + i))
		case token.Kind == sqltext.String:
			b.WriteString("'" + labelPrefix + strconv.Itoa(i) + labelSuffix + "'")
		case token.Kind == sqltext.QuotedName:
			b.WriteString("`" + labelPrefix + strconv.Itoa(i) + labelSuffix + "`")
		default:
			b.WriteString(labelPrefix + strconv.Itoa(i) + labelSuffix)
		}
	}
	return b.String()
}

// labelsIn returns the tokens whose labels stand in a piece of the engine's output, in its order.
func (l labelled) labelsIn(text string) (tokens []int) {
	for i := 0; i < len(text); i++ {
		end := i
		for end < len(text) && text[end] >= '0' && text[end] <= '9' {
			end++
		}
		if end == i {
			continue
		}
		n, err := strconv.Atoi(text[i:end])
		if !strings.HasSuffix(text[:i], labelPrefix) {
			n -= firstNumberLabel
		}
		if err == nil && l.hasLabel(n) {
			tokens = append(tokens, n)
		}
		i = end
	}
	return tokens
}
