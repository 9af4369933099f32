package parse

import "strings"

// Source is a table, a table function or a subquery in a FROM clause.
type Source struct {
	// Span is its name, its call or its brackets.
	Span
	// Query is set for a subquery, and for the table function view.
	Query *Query
	Call  bool
	// Alias is the token of its alias, or -1. Names are those that the alias gives to its columns.
	Alias int
	Names []Span
	// Modifiers are its FINAL and SAMPLE.
	Modifiers Span
	// Join says how it is joined to the sources before it. The first source has the zero value.
	Join Join
}

// Join is the operator between two sources, and its condition.
type Join struct {
	Kind JoinKind
	// Strictness is ALL, ANY, SEMI, ANTI or ASOF, or "" if the text names none.
	Strictness string
	On         Span
	Using      []Span
}

// JoinKind says which rows of a join are kept without a partner.
type JoinKind uint8

// The kinds of join. A comma is a CrossJoin.
const (
	CrossJoin JoinKind = iota
	InnerJoin
	LeftJoin
	RightJoin
	FullJoin
	PasteJoin
	NaturalJoin
)

var joinWords = []string{
	"ALL", "ANTI", "ANY", "ARRAY", "ASOF", "CROSS", "FULL", "GLOBAL", "INNER", "LEFT", "LOCAL", "NATURAL", "ONLY", "OUTER", "PASTE",
	"RIGHT", "SEMI",
}

// nextJoin returns the words of the first JOIN in a span. They are empty, and at its end, if there is none.
func (o *outliner) nextJoin(s Span) Span {
	at := o.FindKeyword(s, "JOIN")
	if at == s.To {
		return Span{at, at}
	}
	words := Span{at, at + 1}
	for words.From > s.From && o.Keyword(words.From-1, joinWords...) {
		words.From--
	}
	return words
}

func (o *outliner) from(sel *Block) {
	var words Span
	for rest := (Span{sel.From.From + 1, sel.From.To}); !rest.Empty(); {
		next := o.nextJoin(rest)
		o.joined(sel, words, Span{rest.From, next.From})
		words, rest.From = next, next.To
	}
}

// joined reads what stands between the words of one JOIN and those of the next.
func (o *outliner) joined(sel *Block, words, s Span) {
	if o.FindKeyword(words, "ARRAY") < words.To {
		sel.ArrayJoins = append(sel.ArrayJoins, o.Elements(s)...)
		o.subqueries(sel, s)
		return
	}
	elements := o.Elements(s)
	for i := 0; i < len(elements); i++ {
		e, join := elements[i], Join{}
		condition := Span{o.FindKeyword(e, "ON", "USING"), e.To}
		source := o.source(sel, Span{e.From, condition.From})
		if i == 0 && !words.Empty() {
			join = o.join(words)
		}
		switch list := condition.From + 1; {
		case condition.Empty():
		case o.Keyword(condition.From, "ON"):
			join.On = Span{list, e.To}
			o.subqueries(sel, join.On)
		case o.At(list).Is("(") && o.Skip(list) == e.To:
			join.Using = o.Elements(o.Inside(list))
		default: // Without brackets, the commas that follow are the list's.
			join.Using, i = o.Elements(Span{list, s.To}), len(elements)
		}
		source.Join = join
		sel.Sources = append(sel.Sources, source)
	}
}

func (o *outliner) join(words Span) Join {
	j, natural := Join{Kind: InnerJoin}, false
	for i := words.From; i < words.To; i++ {
		switch word := strings.ToUpper(o.At(i).Text); word {
		case "CROSS":
			j.Kind = CrossJoin
		case "LEFT":
			j.Kind = LeftJoin
		case "RIGHT":
			j.Kind = RightJoin
		case "FULL":
			j.Kind = FullJoin
		case "PASTE":
			j.Kind = PasteJoin
		case "NATURAL":
			natural = true
		case "ONLY":
			j.Strictness = "ANTI"
		case "ALL", "ANY", "SEMI", "ANTI", "ASOF":
			j.Strictness = word
		}
	}
	switch {
	case natural:
		j.Kind = NaturalJoin
	case j.Kind == InnerJoin && (j.Strictness == "SEMI" || j.Strictness == "ANTI"):
		j.Kind = LeftJoin
	}
	return j
}

func (o *outliner) source(sel *Block, s Span) Source {
	source, end := Source{Alias: -1}, s.From
	for o.At(end).IsName() && o.At(end+1).Is(".") {
		end += 2
	}
	switch {
	case o.bracketsQuery(end):
		source.Query, end = o.query(o.Inside(end)), o.Skip(end)
	case !o.At(end).IsName():
		o.refuse("this form of FROM")
	case !o.At(end + 1).Is("("):
		end++
	case end == s.From && o.At(end).Is("view") && o.OpensQuery(end+1):
		source.Query, end = o.query(o.Inside(end+1)), o.Skip(end+1)
	default:
		o.subqueries(sel, Span{end + 1, o.Skip(end + 1)})
		source.Call, end = true, o.Skip(end+1)
	}
	source.Span = Span{s.From, end}
	if o.Keyword(end, "AS") {
		end++
	}
	if end < s.To && o.Alias(end) {
		source.Alias = end
		end++
	}
	if end < s.To && o.At(end).Is("(") {
		source.Names, end = o.Elements(o.Inside(end)), o.Skip(end)
	}
	if source.Modifiers = (Span{end, s.To}); end < s.To && !o.Keyword(end, "FINAL", "SAMPLE") {
		o.refuse("this form of FROM")
	}
	return source
}
