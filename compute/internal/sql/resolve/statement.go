package resolve

import (
	"cmp"
	"maps"
	"net/url"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	// DefaultMaxSize is ClickHouse's default for max_query_size.
	DefaultMaxSize = 256 << 10
	// MaxSize is the most that max_query_size can be raised to.
	MaxSize = 16 << 20
)

// Statement is SQL that has passed the door's checks. It never changes.
type Statement struct {
	// Statement has the text, its kind and its tokens.
	parse.Statement
	// Asked has the entries of its SETTINGS clauses as the user gave them, before any was rewritten.
	Asked []parse.Setting
	// Caller is whom it runs for. Without one, it may do nothing.
	Caller auth.Principal
	// Database is the current one.
	Database string
	// Params are settings and query parameters, as the engine takes them in a URL.
	Params url.Values
	// Settings is what it asks for, in Params and in its text together.
	Settings settings.Values
	// Options is what it asks for with Tidehouse's own settings.
	settings.Options
	// Moments has the version that each of InnerAsOf names.
	Moments map[string]Moment
	// Defining says that the query is only looked at for its columns, as a materialized view's is.
	Defining bool
	// Followed, if set, is what the Iceberg table that the statement names holds for it.
	Followed *clusterv1.LakeReading

	stale staleChoice
}

// Input is a statement as a client sent it.
type Input struct {
	SQL string
	// Database is the current one, if the client named any.
	Database string
	// Params are settings, query_id, and query parameters under names that start with engine.ParameterPrefix. All are as
	// the engine takes them in a URL.
	Params url.Values
}

// New is Prepare for SQL that has not been parsed.
func New(sql, database string, params url.Values) (*Statement, error) {
	return Prepare(parse.New(sql), database, params)
}

// Prepare checks a user's statement and settings, and fills in the parameters that stand for names.
func Prepare(parsed parse.Statement, database string, params url.Values) (*Statement, error) {
	if strings.HasPrefix(database, engine.Prefix) {
		return nil, auth.ErrReservedName()
	}
	t := parsed.Tokens()
	end := t.Len()
	if parsed.Kind == parse.Account { // Its SETTINGS are the account's, and are checked as such.
		end = t.Find(0, end, "SETTINGS")
	}
	var edits []sqltext.Edit
	for i := range end {
		if t.Has(i, "FROM", "INFILE") && t.At(0).Is("INSERT", "WITH") && !t.At(i+2).Is(".", ",", ")", "WHERE") &&
			t.At(i+2).Kind != sqltext.End {
			return nil, cherr.New(cherr.AccessDenied, "FROM INFILE is for clients: send the file as the request's body")
		}
		name := t.At(i).Value()
		if t.At(i).Is("{") && t.Has(i+2, ":", "Identifier", "}") {
			param := t.At(i + 1).Value()
			if !params.Has(engine.ParameterPrefix + param) {
				return nil, cherr.New(cherr.UnknownQueryParameter, "Substitution `%s` is not set", param)
			}
			name = params.Get(engine.ParameterPrefix + param)
			edits = append(edits, sqltext.Edit{From: i, To: i + 5, With: " " + sqltext.Name(name) + " "})
		} else if !t.At(i).IsName() {
			continue
		}
		if strings.HasPrefix(name, engine.Prefix) {
			return nil, auth.ErrReservedName()
		}
	}
	parsed = parsed.Edit(edits)
	t = parsed.Tokens()
	clauses := statementSettings(parsed)
	values, err := gatherSettings(params, clauses)
	if err == nil {
		err = cmp.Or(checkFilters(parsed, clauses), checkTravelClauses(clauses))
	}
	if err != nil {
		return nil, err
	}
	s := &Statement{Statement: parsed, Asked: parsed.Clauses(), Database: database, Params: params, Settings: values}
	whole, inner := splitClauses(t, clauses)
	values.ApplyPrecedence(params, whole, inner)
	if s, err = s.takeAsOf(t, whole, inner); err != nil {
		return nil, err
	}
	if _, asked := values[settings.AllowStaleReads]; asked {
		if s.stale, err = staleChoiceOf(s, whole, inner); err != nil {
			return nil, err
		}
		s = s.replace(settings.AllowStaleReads, settings.Placeholder, "1")
		delete(values, settings.AllowStaleReads)
	}
	if err := s.takeNarrowing(clauses); err != nil {
		return nil, err
	}
	return s.forEngine()
}

// WithSQL returns the statement with other SQL, made from its own or by the door.
func (s *Statement) WithSQL(sql string) *Statement {
	next := *s
	next.Statement = parse.New(sql)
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
		var edits []sqltext.Edit
		for _, setting := range s.Clauses() {
			if setting.Name == old {
				edits = append(edits, sqltext.Edit{From: setting.From, To: setting.To, With: name + " = " + value})
			}
		}
		next.Statement = s.Edit(edits)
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
	params.Set("max_query_size", strconv.FormatUint(max(uint64(len(sql))+1024,
		min(s.Settings.Uint("max_query_size", DefaultMaxSize), MaxSize)), 10))
	return params
}
