package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// A sessionFunction's answer in the engine would be an internal name.
type sessionFunction int

const (
	ofDatabase sessionFunction = iota + 1
	ofSchemas
	ofUser
	ofRoles
	ofDefaultRoles
)

var sessionFunctions = map[string]sessionFunction{
	"currentdatabase": ofDatabase, "current_database": ofDatabase, "database": ofDatabase, "schema": ofDatabase,
	"currentschemas": ofSchemas, "current_schemas": ofSchemas,
	"currentuser": ofUser, "current_user": ofUser, "user": ofUser, "session_user": ofUser, "authenticateduser": ofUser, "authuser": ofUser,
	"currentroles": ofRoles, "enabledroles": ofRoles, "defaultroles": ofDefaultRoles,
}

// IsSessionFunction reports whether a function asks for the current database, user or roles.
func IsSessionFunction(name string) bool { return sessionFunctions[strings.ToLower(name)] != 0 }

// IsRewritten reports whether each call of a function must be rewritten before the engine sees it.
func IsRewritten(function string) bool {
	return IsSessionFunction(function) || ReadsDictionary(function)
}

// CheckBody refuses a SQL function whose body would need rewriting, since the engine expands it.
func CheckBody(lambda string) error {
	t := sqltext.Parse(lambda)
	for i := range t.Len() {
		if t.At(i).Is("SELECT", "SETTINGS") || t.Has(i, "(", "FROM") ||
			t.At(i).IsName() && t.At(i+1).Is("(") && IsRewritten(t.At(i).Value()) {
			return cherr.Unsupported("A function that has a subquery, reads a dictionary, or asks for the current database or user")
		}
	}
	return nil
}

// CheckDefinition refuses a part of a table's definition that asks for the user, since it would keep its author's name.
func CheckDefinition(sql string) error {
	t := sqltext.Parse(sql)
	for i := range t.Len() {
		if f, end := sessionCall(t, i); (f == ofUser || f == ofRoles) && end > i+1 {
			return cherr.Unsupported("%s() in a table's definition", t.At(i).Value())
		}
	}
	return nil
}

// sessionValue returns a session function's answer, as SQL.
func (q *Query) sessionValue(f sessionFunction) string {
	if f == ofDatabase {
		return sqltext.Quote(q.current)
	}
	if f == ofSchemas {
		return "[" + sqltext.Quote(q.current) + "]"
	}
	if !q.Caller.IsDefault() || !q.user.IsDefault() {
		q.Personal = "The current user"
	}
	if f == ofUser {
		return sqltext.Quote(q.user.User())
	}
	roles := slices.Sorted(slices.Values(q.Caller.Roles()))
	if f == ofDefaultRoles {
		roles = slices.Sorted(slices.Values(q.Caller.OwnRoles()))
	}
	for i, role := range roles {
		roles[i] = sqltext.Quote(role)
	}
	return "CAST([" + strings.Join(roles, ", ") + "], 'Array(String)')"
}

// sessionCalls turns currentDatabase() and its kin into literals. In a SELECT an alias keeps the name that
// the result's column would have had.
func (q *Query) sessionCalls() {
	selects := 0
	var covered set[int]
	var mayBeColumn func(string) bool
	for _, h := range q.holes {
		for i := h.From; i < h.To; i++ {
			covered.add(i)
		}
	}
	for i, t := 0, q.text; i < t.Len(); i++ {
		if t.At(i).Is("SELECT") {
			selects++
		}
		f, end := sessionCall(t, i)
		name, bare := t.At(i).Text, end == i+1
		if bare && mayBeColumn == nil {
			mayBeColumn = q.mayBeColumn()
		}
		if f == 0 || covered[i] || bare && (selects == 0 || mayBeColumn(name)) {
			continue
		}
		value := q.sessionValue(f)
		if selects > 0 {
			value = "(" + value + " AS " + sqltext.Name(t.At(i).Value()+t.Slice(i+1, end)) + ")"
		}
		q.edits = append(q.edits, sqltext.Edit{From: i, To: end, With: " " + value})
		i = end - 1
	}
	q.subquery = selects > 1
}

// sessionCall returns the session function that is called at i, if any, and where the call ends. Some may
// stand without brackets, as CURRENT_USER does; the caller then makes sure that no column or alias has the name.
func sessionCall(t *sqltext.Text, i int) (f sessionFunction, end int) {
	last := t.At(i - 1)
	if !t.At(i).IsName() || last.Is(".") {
		return 0, 0
	}
	operand := last.Is("SELECT", "WHERE", "AND", "OR") || last.Kind == sqltext.Punct && !last.Is(")", "]")
	if !operand && !t.At(i+1).Is("(") {
		return 0, 0
	}
	f = sessionFunctions[strings.ToLower(t.At(i).Value())]
	switch {
	case t.Has(i+1, "(", ")"), t.At(i+1).Is("(") && f == ofSchemas:
		return f, t.Skip(i + 1)
	case t.At(i).Kind == sqltext.Word && operand && !t.At(i+1).Is("(", ".") && (f == ofDatabase || f == ofUser):
		return f, i + 1
	}
	return 0, 0
}

// mayBeColumn returns a test for whether a session function's name may stand for something else in the query. The short
// ones are common names of columns, which may come from anything that has a FROM.
func (q *Query) mayBeColumn() func(name string) bool {
	from, taken := false, set[string]{"current_database": q.system["query_log"] || q.system["processes"]}
	for i, t := 0, q.text; i < t.Len(); i++ {
		from = from || t.At(i).Is("FROM", "JOIN")
		if t.At(i-1).Is("AS") || t.Has(i+1, "-", ">") {
			taken[t.At(i).Text] = true
		}
	}
	for _, t := range q.Tables {
		for _, c := range t.Def.Columns {
			taken[c.Name] = true
		}
	}
	return func(name string) bool {
		return taken[name] || from && !strings.HasPrefix(strings.ToLower(name), "current") && !strings.Contains(name, "_")
	}
}
