package resolve

import (
	"maps"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// StepParams returns the settings for SQL that does one step of the statement, and lacks its SETTINGS clause: those of its parameters,
// and over them those of that clause. What concerns only the client's request is left out, apart from its limit on time.
func (s *Statement) StepParams() url.Values {
	params := url.Values{}
	maps.Copy(params, s.Params)
	whole, _ := splitClauses(s.Tokens(), s.Clauses())
	for _, c := range whole {
		if s.Tokens().At(c.To - 1).Is("DEFAULT") {
			params.Del(c.Name)
		} else {
			params.Set(c.Name, c.Value)
		}
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		rule := settings.Lookup(name)
		return name != settings.QueryTime && (rule.Is(settings.OfRequest|settings.OfHTTP) || rule.Handling == settings.Reserved)
	})
	return params
}

// ColumnList returns an INSERT's list of columns as it is written, with its brackets, or "" if it has none. plain is false for one that
// has more than names, such as (* EXCEPT a).
func (q *Query) ColumnList() (list string, plain bool) {
	t, open := q.text, q.target.To
	first := open
	for t.At(first).Is("(") {
		first++
	}
	// A query may be in brackets too. Its first word is no column's name if a name or a value follows.
	if first != open+1 || t.At(first).Is("SELECT", "WITH", "FROM") && !t.At(first+1).Is(",", ")", ".") {
		return "", true
	}
	plain = true
	for i := first; i < t.Skip(open)-1; i += 2 {
		plain = plain && t.At(i).IsName() && t.At(i+1).Is(",", ")")
	}
	return t.Slice(open, t.Skip(open)), plain
}
