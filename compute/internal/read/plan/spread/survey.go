package spread

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// fragment is the text of a query, of a view that it reads, or of a SQL function that it calls.
type fragment struct {
	*sqltext.Text
	// from is where the expressions begin: a view's text starts with its columns.
	from int
	// query is nil for a function, whose parameters may be constants whatever they are called.
	query *resolve.Query
	// varying says, of each opening bracket, whether its value or its function's is certain to be no constant.
	varying []bool
	// typeBytes counts the text of its casts' types that has been read.
	typeBytes int
}

// survey is what is known of a whole statement, with its views and SQL functions, while deciding whether to spread it.
type survey struct {
	functions *Functions
	fragments []*fragment
	// zoned says that a session_timezone other than UTC is set somewhere.
	zoned bool
	// types has the types of the tables' columns by their names, and computed the names of those that are ALIAS.
	types    map[string][]string
	computed nameSet
	// defined has the names of columns that the statement also gives to expressions, which may be constants.
	defined nameSet
	// attributes are the types in the dictionaries that it reads.
	attributes []string
	classes    map[string]class // by type, as far as they were needed
	// looseTime says that a constant date or time was seen that is not just a bound, after < or the like.
	looseTime bool
	// otherValue says that a value of classOther was seen, and foldable a conditional whose condition may be a constant.
	otherValue, foldable bool
	arithmetic           arithmetic
}

func newSurvey(q *resolve.Query, functions *Functions) *survey {
	s := &survey{functions: functions, types: map[string][]string{}, classes: map[string]class{}}
	s.addQuery(q, 0)
	var called nameSet
	for i := 0; i < len(s.fragments); i++ {
		f := s.fragments[i]
		s.noteDefinitions(f)
		for at := f.from; at < f.Len() && len(functions.Defined) > 0; at++ {
			if name := f.At(at); name.IsName() && functions.Defined[name.Value()] != "" && called.add(name.Value()) {
				s.fragments = append(s.fragments, &fragment{Text: sqltext.Parse(functions.Defined[name.Value()])})
			}
		}
	}
	for _, f := range s.fragments {
		s.noteVarying(f)
	}
	return s
}

func (s *survey) addQuery(q *resolve.Query, from int) {
	s.fragments = append(s.fragments, &fragment{Text: q.Tokens(), from: from, query: q})
	s.zoned = s.zoned || !isUTC(q.Params.Get(zoneSetting)) || !isUTC(q.Settings[zoneSetting])
	if _, set := q.Settings[zoneSetting]; set { // Another clause may give it another value.
		for _, setting := range q.Clauses() {
			s.zoned = s.zoned || setting.Name == zoneSetting && !isUTC(setting.Value)
		}
	}
	s.addSources(q)
}

func (s *survey) addSources(q *resolve.Query) {
	for _, source := range q.Sources {
		switch {
		case source.Kind == resolve.ScopeKind: // Its text is part of the query's.
			s.addSources(source.Inner)
		case source.Dictionary != nil:
			for _, c := range source.Dictionary.Def.Columns {
				s.attributes = append(s.attributes, c.Type)
				s.addColumn(c.Name, c.Type)
			}
		case source.Table != nil:
			for _, c := range source.Table.Def.Columns {
				s.addColumn(c.Name, c.Type)
				if c.DefaultKind == "ALIAS" {
					s.computed.add(c.Name)
					s.computed.add(strings.SplitN(c.Name, ".", 2)[0])
				}
			}
		case source.Inner != nil:
			t := source.Inner.Tokens()
			s.addQuery(source.Inner, t.Find(0, t.Len(), "AS")+1)
		}
	}
}

func (s *survey) addColumn(name, typeName string) {
	if !slices.Contains(s.types[name], typeName) {
		s.types[name] = append(s.types[name], typeName)
	}
}

// define notes that a token may be an alias.
func (s *survey) define(name sqltext.Token) {
	if s.types[name.Value()] != nil {
		s.defined.add(name.Value())
	}
}

const zoneSetting = "session_timezone"

// leadingKeywords are followed by an expression. A name after any other word may be an alias without AS.
var leadingKeywords = []string{
	"SELECT", "DISTINCT", "FROM", "JOIN", "ON", "USING", "PREWHERE", "WHERE", "BY", "HAVING", "WITH",
	"AND", "OR", "NOT", "BETWEEN", "IN", "LIKE", "ILIKE", "CASE", "WHEN", "THEN", "ELSE", "INTERVAL",
}

// startsOperand reports whether an expression may start after a token.
func startsOperand(before sqltext.Token) bool {
	return before.Kind == sqltext.End || before.Kind == sqltext.Punct && !before.Is(")", "]", "}") || before.Is(leadingKeywords...)
}

// noteDefinitions finds aliases, also those in a list after the name of a subquery.
func (s *survey) noteDefinitions(f *fragment) {
	for i := f.from; i < f.Len() && f.query != nil; i++ {
		if !f.At(i).IsName() {
			continue
		}
		alias := !startsOperand(f.At(i-1)) && !f.At(i).Is(leadingKeywords...)
		if alias {
			s.define(f.At(i))
		}
		if end := f.Skip(i + 1); f.At(i+1).Is("(") && (alias && f.At(i-1).Is("AS", ")") || f.Has(end, "AS", "(")) {
			for at := i + 2; at < end-1; at = f.Skip(at) {
				s.define(f.At(at))
			}
		}
	}
}

// isColumn reports whether the token at a position is certain to mean a table's column.
func (s *survey) isColumn(f *fragment, at int) bool {
	if f.query == nil || !f.At(at).IsName() || f.At(at+1).Is("(") || f.At(at-1).Is(":") {
		return false
	}
	name := f.At(at).Value()
	return s.types[name] != nil && !s.defined[name]
}

func opensSubquery(t *sqltext.Text, at int) bool {
	return t.At(at).Is("(") && t.At(at+1).Is("SELECT", "WITH", "FROM")
}

// noteVarying fills f.varying, inner brackets first.
func (s *survey) noteVarying(f *fragment) {
	f.varying = make([]bool, f.Len()+1)
	for open := f.Len() - 1; open >= f.from; open-- {
		if !f.At(open).Is("(") || opensSubquery(f.Text, open) {
			continue
		}
		if name := f.At(open - 1); name.IsName() && !name.Is(leadingKeywords...) {
			if aggregate, _ := s.functions.aggregate(name.Value()); aggregate {
				f.varying[open] = true
			}
			if !neverFolded(s.functions.Builtin[strings.ToLower(name.Value())]) {
				continue
			}
		}
		varies, conditional := false, false
		for at := open + 1; at < f.Skip(open)-1; at = f.Skip(at) {
			varies = varies || f.varying[at] || s.isColumn(f, at)
			conditional = conditional || f.At(at).Is("CASE", "?", "AND", "OR", "BETWEEN", "IS", "IN")
		}
		if varies && !conditional {
			f.varying[open] = true
		}
	}
}

// foldsAt reports whether a conditional starts at a position whose first condition may be a constant. The engine then
// takes one branch, and gives it the type that all branches have in common.
func (s *survey) foldsAt(f *fragment, at int) bool {
	from := at + 1
	switch name := s.builtin(f.At(at)).Name; {
	case f.At(at).Is("?"):
		return true
	case conditionals[name] && f.At(at+1).Is("("):
		from++
	case !f.At(at).Is("CASE"):
		return false
	}
	varies := false // Each operand of AND and OR must.
	for i := from; i < f.Len() && !f.At(i).Is(",", ")", "THEN"); i = f.Skip(i) {
		switch token := f.At(i); {
		case token.Is("NULL", "CASE", "?"), token.Is("AND", "OR") && !varies:
			return true
		case token.Is("AND", "OR"):
			varies = false
		default:
			varies = varies || f.varying[i] || s.isColumn(f, i)
		}
	}
	return !varies
}

// opensMixedList reports whether an IN stands at a position whose list may hold something other than constants. The engine then
// gives the constants in it the type that all its elements have in common.
func opensMixedList(f *fragment, at int) bool {
	if !f.At(at).Is("IN", "notIn", "globalIn", "globalNotIn", "nullIn", "notNullIn", "globalNullIn", "globalNotNullIn") ||
		opensSubquery(f.Text, at+1) || f.At(at+1).Is("{") {
		return false
	}
	if !f.At(at+1).Is("(", "[") {
		return true
	}
	for i, end := at+2, f.Skip(at+1); i < end; i++ {
		switch token := f.At(i); {
		case token.Is("{"):
			i = f.Skip(i) - 1
		case token.Is("IN"), token.IsName() && !f.At(i+1).Is("(") && !f.At(i-1).Is(":") && !token.Is("NULL", "TRUE", "FALSE"):
			return true
		}
	}
	return false
}

var conditionals = words("if multiIf ifNull coalesce firstNonDefault caseWithExpression transform")

// variesBefore reports whether the operand that ends just before a position is certain to be no constant.
// closed is the opening bracket of the last closing one.
func (s *survey) variesBefore(f *fragment, at, closed int) bool {
	if f.At(at - 1).Is(")") {
		return f.varying[closed]
	}
	return s.isColumn(f, at-1)
}

// classOf remembers the class of each type.
func (s *survey) classOf(typeName string) class {
	found, known := s.classes[typeName]
	if !known {
		found = classOf(typeName)
		s.classes[typeName] = found
	}
	return found
}

// classBetween returns the class of the type that a cast spells in a range. No valid type holds another cast, so reading
// more than the whole text means that the statement is wrong anyway.
func (s *survey) classBetween(f *fragment, from, to int) class {
	typeName := f.Slice(from, to)
	f.typeBytes += len(typeName)
	if f.typeBytes > len(f.Source) {
		return classOther
	}
	return s.classOf(typeName)
}

// fragile reports whether some constants of a class change on their way to a node. Under a session's time zone even
// a date is, since adding hours to it gives a time in that zone.
func (s *survey) fragile(c class) bool { return c > classTime || c > classPlain && s.zoned }

// worstClass returns the class among some types that needs the most care.
func (s *survey) worstClass(types []string) (worst class) {
	for _, typeName := range types {
		worst = max(worst, s.classOf(typeName))
	}
	return worst
}
