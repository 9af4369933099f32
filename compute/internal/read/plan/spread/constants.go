package spread

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// The engine computes each constant expression on the receiving node, and sends its value to the others as text. A query
// is spread only if every expression that could give a fragile constant is certain to be no constant, or is a literal
// that survives and is only compared with something.

// conversion is an expression that gives a value of some class: a call, a cast or a parameter.
type conversion struct {
	from, to int
	class    class
	// varies says that it is certain to be no constant.
	varies bool
	// literal is the text that it converts, if it does nothing else.
	literal string
}

// constantsObstacle names a function or a constant that keeps the statement on one node.
func (s *survey) constantsObstacle() string {
	anyFragile, anyScalar, anyUnsafe, indirect := false, false, false, len(s.fragments) > 1
	for _, f := range s.fragments {
		fragile, obstacle := s.fragileValues(f)
		if obstacle != "" {
			return obstacle
		}
		decimals := s.narrowDecimals(f)
		for i := f.from; i < f.Len(); i++ {
			indirect = indirect || f.At(i).Is("WITH") && !f.At(i+1).Is("TOTALS", "ROLLUP", "CUBE", "TIES")
			if opensScalar(f.Text, i) {
				anyScalar = true
				if countBetween(fragile, i, f.Skip(i))+countBetween(decimals, i, f.Skip(i)) > 0 {
					return fragileScalar
				}
			}
		}
		anyFragile = anyFragile || len(fragile) > 0
		anyUnsafe = anyUnsafe || len(fragile)+len(decimals) > 0
	}
	if anyUnsafe && anyScalar && indirect { // A name may bring the value into the subquery.
		return fragileScalar
	}
	if anyFragile && (s.looseTime || anyScalar) && s.mayHaveChain() {
		return "a chain of = or != with times of several types"
	}
	if s.foldable && (s.otherValue || anyFragile && (s.looseTime || anyScalar)) {
		return "a conditional or an IN that may give a constant the type of a column"
	}
	return s.arithmetic.obstacle()
}

// widening are the aggregate functions that give a wider type than a narrow Decimal that they take.
var widening = words("sum sumIf avg avgIf count countIf uniq uniqExact SUM AVG COUNT")

// narrowDecimals returns, in order, the positions of the values that may be a Decimal of at most 18 digits. Arithmetic can
// give such a value one digit more than its type declares. As the value of a scalar subquery, it then arrives as NULL.
func (s *survey) narrowDecimals(f *fragment) (positions []int) {
	widenedUntil := 0
	for i := f.from; i < f.Len(); i++ {
		switch token := f.At(i); {
		case token.Is("SELECT"):
			widenedUntil = 0
		case i < widenedUntil:
		case widening[token.Text] && f.At(i+1).Is("("):
			widenedUntil = f.Skip(i + 1)
		case strings.Contains(token.Text, "Decimal"), token.Is("DECIMAL", "NUMERIC"),
			token.IsName() && slices.ContainsFunc(s.types[token.Value()], isNarrowDecimal):
			positions = append(positions, i)
		}
	}
	return positions
}

// mayHaveChain reports whether there may be three equalities joined by OR, or three inequalities joined by AND. The engine
// makes an IN of those and sends its constants without their types, so a time is read in the zone of the column.
func (s *survey) mayHaveChain() bool {
	ors, inequalities := 0, 0
	for _, f := range s.fragments {
		for i := f.from; i < f.Len(); i++ {
			weight := 1
			if f.query == nil { // A function may be called many times.
				weight = 3
			}
			switch {
			case f.At(i).Is("OR") && startsOperand(f.At(i-1)):
				return true
			case f.At(i).Is("OR"):
				ors += weight
			case f.Has(i, "!", "="), f.Has(i, "<", ">"), f.At(i).Is("notEquals"):
				inequalities += weight
			}
		}
	}
	return ors >= 2 || inequalities >= 3
}

// isBound reports whether a conversion starts the right side of <, >, <=, >= or BETWEEN.
func isBound(t *sqltext.Text, c conversion) bool {
	before, earlier := t.At(c.from-1), t.At(c.from-2)
	return before.Is("<", "BETWEEN") || before.Is(">") && !earlier.Is("<", "-") || before.Is("=") && earlier.Is("<", ">") ||
		before.Is("AND") && t.At(c.to).Kind != sqltext.Punct
}

const fragileScalar = "a scalar subquery whose value may change on its way to a node"

// opensScalar reports whether a subquery that starts at a position may be used as a value.
func opensScalar(t *sqltext.Text, at int) bool {
	combines := t.Has(at, "(", "(") && t.At(t.Skip(at+1)).Is("UNION", "EXCEPT", "INTERSECT")
	if !opensSubquery(t, at) && !combines {
		return false
	}
	before := t.At(at - 1)
	switch {
	case before.Is("FROM"):
		return t.At(at - 2).Is("DISTINCT")
	case before.Is("ALL", "DISTINCT"):
		return !t.At(at-2).Is("UNION", "EXCEPT", "INTERSECT")
	case before.Is("JOIN"):
		return t.At(at - 2).Is("ARRAY")
	}
	return at > 0 && !before.Is("IN", "AS", "MATERIALIZED", "UNION", "EXCEPT", "INTERSECT")
}

// fragileValues returns, in order, the positions of the values that would be fragile as constants. If one may be a
// constant and change, or a function is not known to be safe, it names that instead.
func (s *survey) fragileValues(f *fragment) (positions []int, obstacle string) {
	starIsFragile := f.query != nil && hasStar(f) && s.anyColumnFragile()
	var open []int
	closed := 0
	boundEnd := 0 // of the last constant time that is just a bound
	for i := f.from; i < f.Len(); i++ {
		token := f.At(i)
		if token.Is("(") {
			open = append(open, i)
		} else if token.Is(")") && len(open) > 0 {
			open, closed = open[:len(open)-1], open[len(open)-1]
		}
		if s.foldsAt(f, i) || opensMixedList(f, i) {
			s.foldable, boundEnd = true, 0
		}
		c, known := s.conversionAt(f, i, closed)
		s.arithmetic.note(f, i, c)
		column := classPlain
		if token.IsName() {
			column = s.worstClass(s.types[token.Value()])
		}
		s.otherValue = s.otherValue || max(column, c.class) == classOther
		if c.class != classPlain && !c.varies {
			if c.from < boundEnd || isBound(f.Text, c) {
				boundEnd = max(boundEnd, c.to)
			} else {
				s.looseTime = true
			}
		}
		switch {
		case !known:
			return nil, "the function " + token.Value()
		case s.fragile(c.class) && !c.varies && !s.survives(f, c):
			return nil, "the constant " + excerpt(f.Slice(c.from, c.to)) + ", which may change on its way to a node"
		case s.fragile(c.class), starIsFragile && isStar(f.Text, i), s.fragile(column),
			token.Is("values", "format") && f.At(i+1).Is("("): // These tables' types are not looked at.
			positions = append(positions, i)
		}
	}
	return positions, ""
}

func isStar(t *sqltext.Text, at int) bool {
	return t.At(at).Is("COLUMNS") ||
		t.At(at).Is("*") && !t.At(at-2).Is("count") && t.At(at-1).Is("SELECT", "DISTINCT", "ALL", ",", ".", "(")
}

func hasStar(f *fragment) bool {
	for i := f.from; i < f.Len(); i++ {
		if isStar(f.Text, i) {
			return true
		}
	}
	return false
}

func (s *survey) anyColumnFragile() bool {
	for _, types := range s.types {
		if s.fragile(s.worstClass(types)) {
			return true
		}
	}
	return false
}

// excerpt returns the start of some SQL, on one line.
func excerpt(sql string) string {
	const most = 80
	if len(sql) > most {
		sql = strings.ToValidUTF8(sql[:most], "") + "…"
	}
	return strings.Join(strings.Fields(sql), " ")
}

// conversionAt reads the conversion whose name or operator is at a position. Its class is plain if there is none.
// closed is the opening bracket of the last closing one.
func (s *survey) conversionAt(f *fragment, at, closed int) (c conversion, known bool) {
	token, next := f.At(at), f.At(at+1)
	switch {
	case token.IsName() && (next.Is("(") || f.At(at-1).Is("APPLY") || f.Has(at-2, "APPLY", "(")):
		return s.call(f, at)
	case token.IsName() && next.Is(",") && f.At(at-1).Is("(") && s.builtin(f.At(at-2)).HigherOrder && s.types[token.Value()] == nil:
		return s.call(f, at) // A function's name may stand for a lambda.
	case token.Is("{") && f.At(at+2).Is(":") && next.IsName():
		c = conversion{from: at, to: f.Skip(at), class: s.classBetween(f, at+3, f.Skip(at)-1)}
		if f.query != nil {
			c.literal = f.query.Params.Get(engine.ParameterPrefix + next.Value())
		}
	case f.Has(at, ":", ":"):
		c = conversion{from: at - 1, to: at + 3, varies: s.variesBefore(f, at, closed), literal: literalOf(f.At(at - 1))}
		if f.At(c.to).Is("(") {
			c.to = f.Skip(c.to)
		}
		c.class = s.classBetween(f, at+2, c.to)
	case token.Is("DATE", "TIMESTAMP", "TIME") && next.Kind == sqltext.String:
		c = conversion{from: at, to: at + 2, class: s.classOf(token.Text), literal: next.Value()}
	case token.Is("CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "NOW", "CURRENT_DATE", "CURDATE", "TODAY"): // They need no brackets.
		c = conversion{from: at, to: at + 1, class: classTime, varies: s.isColumn(f, at)}
	case f.Has(at, "AT", "TIME", "ZONE"), f.Has(at, "AT", "LOCAL"):
		c = conversion{from: at - 1, to: at + 4, class: classOther, varies: s.variesBefore(f, at, closed)}
	case token.Is("+", "-") && (next.Is("INTERVAL") || strings.HasPrefix(next.Text, "toInterval")):
		c = conversion{from: at - 1, to: at + 4, varies: s.variesBefore(f, at, closed), class: classTime}
		ofText := f.At(at-1).Kind == sqltext.String && !f.At(at-2).Is("DATE", "TIMESTAMP") || f.Has(at-2, "String", "}")
		if ofText || isSubsecond(next) || isSubsecond(f.At(at+2)) || isSubsecond(f.At(at+3)) {
			c.class = classOther // The sum is a DateTime64.
		}
	}
	return c, true
}

func isSubsecond(unit sqltext.Token) bool {
	name := strings.ToLower(unit.Text)
	return unit.Is("MS", "MCS", "NS") || strings.Contains(name, "millisecond") || strings.Contains(name, "microsecond") ||
		strings.Contains(name, "nanosecond")
}

func literalOf(token sqltext.Token) string {
	if token.Kind == sqltext.String || token.Kind == sqltext.Number {
		return token.Value()
	}
	return ""
}

func (s *survey) builtin(name sqltext.Token) Function {
	if !name.IsName() {
		return Function{}
	}
	return s.functions.Builtin[strings.ToLower(name.Value())]
}

// call reads the call of the function whose name is at a position, with or without arguments.
func (s *survey) call(f *fragment, at int) (c conversion, known bool) {
	name, function := f.At(at).Value(), s.builtin(f.At(at))
	c = conversion{from: at, to: at + 1, varies: f.varying[at+1]}
	var starts []int // of its arguments
	if f.At(at + 1).Is("(") {
		c.to = f.Skip(at + 1)
		for start := at + 2; start < c.to-1; start = f.Find(start, c.to-1, ",") + 1 {
			starts = append(starts, start)
		}
	}
	if f.At(at+3).Is(",", ")", "AS") && len(starts) > 0 {
		c.literal = literalOf(f.At(at + 2))
	}
	aggregate, spread := s.functions.aggregate(name)
	switch {
	case aggregate:
		return conversion{}, spread
	case function.Name == "" || resolve.IsSessionFunction(name): // A keyword, a type, a table or a SQL function.
		return conversion{}, true
	case resolve.ReadsDictionary(function.Name):
		if s.fragile(s.worstClass(s.attributes)) {
			c.class = classOther
		}
		return c, true
	case castFunctions[function.Name]:
		c.class = s.castClass(f, function, starts, c.to-1)
		if !strings.EqualFold(function.Name, "CAST") {
			c.literal = ""
		}
		return c, true
	case function.Name == "arrayReduce" && c.literal != "" && !strings.Contains(c.literal, "State"):
		return conversion{}, true
	}
	r, known := resultOf(function)
	c.class = r.class
	if r.class == classTime || r.class == classTime64 {
		c.class = timeCallClass(f, r, starts, c.to)
	}
	if len(starts) == 2 && exceedsDecimal(function.Name, c.literal, f.At(starts[1]).Text) {
		c.class = classOther
	}
	c.literal = timeLiteral(function.Name, c.literal)
	if function.Name == "now64" && c.class == classTime64 && !s.zoned {
		c.class = classPlain // It is far from the ends of its range, unless arithmetic moves it.
	}
	return c, known
}

// castClass returns the class of the type that a cast names. starts has its arguments, which end at a position.
func (s *survey) castClass(f *fragment, function Function, starts []int, end int) class {
	switch {
	case len(starts) == 0:
		return classOther
	case len(starts) == 1:
		as := f.Find(starts[0], end, "AS")
		return s.classBetween(f, as+1, end)
	}
	at := starts[1]
	if function.Category == "JSON" {
		at = starts[len(starts)-1]
	}
	if f.At(at).Kind != sqltext.String || !f.At(at+1).Is(",", ")") {
		return classOther
	}
	return s.classOf(f.At(at).Value())
}

// timeCallClass returns the class of a call that gives a time. Its last arguments may be a scale and a time zone.
func timeCallClass(f *fragment, r result, starts []int, end int) class {
	found := r.class
	if r.zoneAt == 2 && len(starts) > 0 && givesTime64(f, starts[0]) {
		return classOther
	}
	for _, at := range starts[min(r.zoneAt, len(starts)):] {
		switch argument, alone := f.At(at), f.At(at+1).Is(",") || at+2 == end; {
		case alone && argument.Kind == sqltext.Number && found == classTime:
			found = classTime64
		case alone && (argument.Kind == sqltext.Number || argument.Kind == sqltext.String && isUTC(argument.Value())):
		case alone && argument.Kind == sqltext.String, argument.Is("{") && f.Skip(at)+1 == end:
			found = found.inZone()
		default:
			return classOther
		}
	}
	return found
}

// givesTime64 reports whether a first argument makes the likes of addDays() give a DateTime64.
func givesTime64(f *fragment, at int) bool {
	name := f.At(at - 2).Text
	adds := strings.HasPrefix(name, "add") || strings.HasPrefix(name, "subtract")
	return adds && (f.At(at).Kind == sqltext.String || f.At(at).Is("{") && f.At(at+3).Is("String"))
}

// timeLiteral returns the time that a function reads from a literal, as text or in seconds, or "" if it computes another.
func timeLiteral(function, literal string) string {
	switch function {
	case "toDate32", "toDateTime", "toDateTime64", "parseDateTimeBestEffort", "parseDateTime64BestEffort", "fromUnixTimestamp64Second":
		return literal
	}
	fraction := map[string]int{"fromUnixTimestamp64Milli": 3, "fromUnixTimestamp64Micro": 6, "fromUnixTimestamp64Nano": 9}[function]
	if fraction == 0 || len(literal) <= fraction || strings.Trim(literal, "0123456789") != "" {
		return ""
	}
	return literal[:len(literal)-fraction]
}

// survives reports whether a conversion of a literal reaches the other nodes as it is.
func (s *survey) survives(f *fragment, c conversion) bool {
	if s.zoned {
		c.class = c.class.inZone()
	}
	return c.class.survives(c.literal) && onlyCompared(f.Text, c.from, c.to)
}

// onlyCompared reports whether a range is a whole operand of a comparison, so that no other constant is made from it.
func onlyCompared(t *sqltext.Text, from, to int) bool {
	before, after := t.At(from-1), t.At(to)
	if after.Is("=", "<", ">", "!") {
		return before.Is("WHERE", "PREWHERE", "HAVING", "ON", "AND", "OR", "NOT", "WHEN", "(", ",")
	}
	ends := after.Kind == sqltext.End || after.Is(")", ",", ";") || after.Kind == sqltext.Word && !after.Is("AT", "DIV", "MOD")
	return ends && before.Is("=", "<", ">", "BETWEEN", "AND") && !t.Has(from-2, "-", ">")
}
