package statement

import (
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/sqltext"
)

const (
	// DefaultMaxSize is ClickHouse's default for max_query_size.
	DefaultMaxSize = 256 << 10
	// MaxSize is the most that max_query_size can be raised to.
	MaxSize = 16 << 20
)

// NoSetting has no effect here. It takes the place of as_of, which keeps the clause whole.
const NoSetting = "wait_for_async_insert"

// Statement is SQL that has passed the front door's checks. It never changes.
type Statement struct {
	SQL string
	// Database is the current one.
	Database string
	// Params are settings and query parameters, as the engine takes them in a URL.
	Params   url.Values
	Settings Settings
	// AsOf is the value of the setting as_of, which is in neither SQL, Params nor Settings.
	AsOf string
}

// Input is a statement as a client sent it.
type Input struct {
	SQL string
	// Database is the current one, if the client named any.
	Database string
	// Params are settings, query_id, and query parameters under names that start with "param_". All are as
	// the engine takes them in a URL.
	Params url.Values
}

// New checks a user's SQL and settings, and fills in the parameters that stand for names.
func New(sql, database string, params url.Values) (*Statement, error) {
	t := sqltext.Parse(sql)
	var edits []sqltext.Edit
	for i := range t.Len() {
		if t.Has(i, "FROM", "INFILE") && t.At(0).Is("INSERT", "WITH") && !t.At(i+2).Is(".", ",", ")", "WHERE") && t.At(i+2).Kind != sqltext.End {
			return nil, cherr.New(cherr.AccessDenied, "FROM INFILE is for clients: send the file as the request's body")
		}
		name := t.At(i).Value()
		if t.At(i).Is("{") && t.Has(i+2, ":", "Identifier", "}") {
			param := t.At(i + 1).Value()
			if !params.Has("param_" + param) {
				return nil, cherr.New(cherr.UnknownQueryParameter, "Substitution `%s` is not set", param)
			}
			name = params.Get("param_" + param)
			edits = append(edits, sqltext.Edit{From: i, To: i + 5, With: " " + sqltext.Name(name) + " "})
		} else if !t.At(i).IsName() {
			continue
		}
		if strings.HasPrefix(name, engine.Prefix) {
			return nil, cherr.New(cherr.AccessDenied, "Names that start with %s are reserved", engine.Prefix)
		}
	}
	if len(edits) > 0 {
		t = sqltext.Parse(t.Apply(edits))
	}
	settings, err := gatherSettings(params, allSettings(t))
	if err != nil {
		return nil, err
	}
	s := &Statement{SQL: t.Source, Database: database, Params: params, Settings: settings}
	if s.AsOf = settings[asOfSetting]; s.AsOf != "" {
		s = s.replace(asOfSetting, NoSetting, "1")
		delete(settings, asOfSetting)
	}
	if _, asked := settings["async_insert"]; asked {
		s = s.Force("async_insert", "0") // Every insert is durable when acknowledged, which is more than was asked.
	}
	return s, nil
}

// WithSQL returns the statement with other SQL, made from its own or by the front door.
func (s *Statement) WithSQL(sql string) *Statement {
	next := *s
	next.SQL = sql
	return &next
}

// Force returns the statement with a numeric setting fixed, wherever the user may have set it.
func (s *Statement) Force(name, value string) *Statement { return s.replace(name, name, value) }

func (s *Statement) replace(old, name, value string) *Statement {
	next := s.WithParam(name, value)
	if old != name {
		next.Params.Del(old)
	}
	if _, asked := s.Settings[old]; asked {
		t := sqltext.Parse(s.SQL)
		var edits []sqltext.Edit
		for _, setting := range allSettings(t) {
			if setting.Name == old {
				edits = append(edits, sqltext.Edit{From: setting.From, To: setting.To, With: name + " = " + value})
			}
		}
		next.SQL = t.Apply(edits)
	}
	return next
}

// WithParam returns the statement with one more of the parameters that the engine takes in a URL.
func (s *Statement) WithParam(name, value string) *Statement {
	next := *s
	next.Params = url.Values{}
	maps.Copy(next.Params, s.Params)
	next.Params.Set(name, value)
	return &next
}

// ParamsFor returns the parameters with which the engine runs SQL made from the statement, in one of its databases.
func (s *Statement) ParamsFor(sql, database string) url.Values {
	params := url.Values{}
	maps.Copy(params, s.Params)
	params.Set("database", database)
	// The user's text has met the user's limit. Rewriting may have made it longer.
	params.Set("max_query_size", strconv.FormatUint(max(uint64(len(sql))+1024, min(s.Settings.Uint("max_query_size", DefaultMaxSize), MaxSize)), 10))
	return params
}

// A sessionFunction's answer in the engine would be an internal name.
type sessionFunction int

const (
	ofDatabase sessionFunction = iota + 1
	ofSchemas
	ofUser
)

var sessionFunctions = map[string]sessionFunction{
	"currentdatabase": ofDatabase, "current_database": ofDatabase, "database": ofDatabase, "schema": ofDatabase,
	"currentschemas": ofSchemas, "current_schemas": ofSchemas,
	"currentuser": ofUser, "current_user": ofUser, "user": ofUser, "session_user": ofUser, "authenticateduser": ofUser, "authuser": ofUser,
}

// bareCall returns the edit for a session function at i that stands without brackets, as CURRENT_USER may.
// The caller makes sure that no column or alias has the name.
func bareCall(t *sqltext.Text, i int, database string) (sqltext.Edit, bool) {
	last := t.At(i - 1)
	operand := last.Is("SELECT", "WHERE", "AND", "OR") || last.Kind == sqltext.Punct && !last.Is(".", ")", "]")
	if t.At(i).Kind != sqltext.Word || !operand || t.At(i+1).Is("(", ".") {
		return sqltext.Edit{}, false
	}
	switch sessionFunctions[strings.ToLower(t.At(i).Text)] {
	case ofDatabase:
		return sqltext.Edit{From: i, To: i + 1, With: sqltext.Quote(database)}, true
	case ofUser:
		return sqltext.Edit{From: i, To: i + 1, With: sqltext.Quote("default")}, true
	}
	return sqltext.Edit{}, false
}

// sessionCall returns the edit that turns a call of a session function at i into a literal.
func sessionCall(t *sqltext.Text, i int, database string) (sqltext.Edit, bool) {
	if !t.At(i).IsName() || !t.At(i+1).Is("(") || t.At(i-1).Is(".") {
		return sqltext.Edit{}, false
	}
	e := sqltext.Edit{From: i, To: t.Skip(i + 1)}
	switch f, arguments := sessionFunctions[strings.ToLower(t.At(i).Value())], e.To > i+3; {
	case f == ofDatabase && !arguments:
		e.With = sqltext.Quote(database)
	case f == ofUser && !arguments:
		e.With = sqltext.Quote("default")
	case f == ofSchemas:
		e.With = "[" + sqltext.Quote(database) + "]"
	}
	return e, e.With != ""
}
