package exec

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan"
	"github.com/tidehouse/tidehouse/compute/internal/read/plan/stage"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	rememberedAnswers = 4096
	// rememberedAnswerColumns bounds the size of an answer that is remembered.
	rememberedAnswerColumns = 256
	// estimateLife is how long an estimate is used again.
	estimateLife = 5 * time.Minute
)

// answers remembers what the engine has told the planner. It is safe for concurrent use.
type answers struct {
	columns   *lru.Cache[[sha256.Size]byte, description]
	estimates *lru.Cache[[sha256.Size]byte, estimate]
}

type description struct {
	columns []stage.Column
	// unknownName says that the query uses a name that it does not define.
	unknownName bool
}

type estimate struct {
	values []string
	until  time.Time
}

func newAnswers() (a answers) {
	a.columns, _ = lru.New[[sha256.Size]byte, description](rememberedAnswers) // It fails only for a count below one.
	a.estimates, _ = lru.New[[sha256.Size]byte, estimate](rememberedAnswers)
	return a
}

// asker implements plan.Asker for the planning of one statement.
type asker struct {
	*Runner
	ctx   context.Context //nolint:containedctx // It lives for one call of the planner, which knows no context.
	query *resolve.Query
}

var errUnknownName = cherr.New(cherr.UnknownIdentifier, "A name is not defined")

// Describe answers from memory if it can. The tables have no rows, so their snapshots' names change only with their definitions.
func (a asker) Describe(q plan.Question) ([]stage.Column, error) {
	params := a.params(q.SQL, func(rule settings.Rule) bool {
		return !rule.Is(settings.OfResult | settings.OfRequest | settings.Label)
	})
	maps.Copy(params, url.Values{
		"print_pretty_type_names": {"0"}, "describe_compact_output": {"0"}, "describe_include_subcolumns": {"0"},
		"describe_include_virtual_columns": {"0"},
	})
	key := a.key(withoutFilterValues(q.SQL), params)
	known, found := a.answers.columns.Get(key)
	if !found {
		rows, err := consult[engine.Described](a, q, engine.Request{SQL: "DESCRIBE (" + q.SQL + ")", Params: params})
		if known.unknownName = cherr.Has(err, cherr.UnknownIdentifier); err != nil && !known.unknownName {
			return nil, err
		}
		for _, row := range rows {
			known.columns = append(known.columns, stage.Column{Name: row.Name, Type: row.Type})
		}
		if len(rows) <= rememberedAnswerColumns {
			a.answers.columns.Add(key, known)
		}
	}
	if known.unknownName {
		return nil, errUnknownName
	}
	return slices.Clone(known.columns), nil
}

// Select runs a small query under those of the user's settings that can give a value its meaning.
func (a asker) Select(q plan.Question) ([]string, error) {
	params := a.params(q.SQL, func(settings.Rule) bool { return false })
	for _, name := range []string{"session_timezone", "date_time_input_format", "cast_string_to_date_time_mode"} {
		if value, set := a.query.Settings[name]; set {
			params.Set(name, value)
		}
	}
	key := a.key(q.Like, params)
	if known, found := a.answers.estimates.Get(key); found && q.Like != "" && time.Now().Before(known.until) {
		return known.values, nil
	}
	values, err := consult[string](a, q, engine.Request{SQL: q.SQL, Params: params})
	if err == nil && q.Like != "" {
		a.answers.estimates.Add(key, estimate{values, time.Now().Add(estimateLife)})
	}
	return values, err
}

// params returns the statement's query parameters, and those of its settings that keep allows.
func (a asker) params(sql string, keep func(settings.Rule) bool) url.Values {
	params := a.query.ParamsFor(sql, engine.EmptyDatabase)
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		return !strings.HasPrefix(name, engine.ParameterPrefix) && name != "max_query_size" && !keep(settings.Lookup(name))
	})
	params.Set("log_queries", "0")
	return params
}

// key hashes a text with all that its answer depends on: the settings, the parameters that it uses, and the SQL functions.
func (a asker) key(text string, params url.Values) [sha256.Size]byte {
	params = maps.Clone(params)
	params.Del("max_query_size")
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		parameter, isParameter := strings.CutPrefix(name, engine.ParameterPrefix)
		return isParameter && (!strings.Contains(text, "{") || !strings.Contains(text, parameter))
	})
	var versions []uint64
	if functions := a.cfg.Functions.Synced(); functions != nil {
		for _, name := range functions.Called(text) {
			versions = append(versions, functions.FunctionVersion(name))
		}
	}
	return sha256.Sum256(fmt.Appendf(nil, "%q %s %v", text, params.Encode(), versions))
}

func consult[T any](a asker, q plan.Question, req engine.Request) ([]T, error) {
	for _, spec := range q.Snapshots {
		pin, err := a.cfg.Snapshots.Pin(a.ctx, spec)
		if err != nil {
			return nil, err
		}
		defer pin.Release()
	}
	return engine.Consult[T](a.ctx, a.cfg.Engine, req)
}

// withoutFilterValues returns a query without the literals and parameters that its WHERE clauses compare with. No column's type depends
// on those, unless an alias leads to them.
func withoutFilterValues(sql string) string {
	t := sqltext.Parse(sql)
	var edits []sqltext.Edit
	for i := 0; i < t.Len(); i++ {
		if t.At(i).Is("(") && t.At(i+1).Is("SELECT", "WITH") && !t.At(i-1).Is("FROM", "JOIN", "IN", "ALL") && i > 0 || t.Has(i-1, "FILTER", "(") {
			i = t.Skip(i) - 1 // A scalar's value can decide a type, and a FILTER is part of a column's name.
		}
		if !t.At(i).Is("WHERE", "PREWHERE") || !t.At(i+1).IsName() && !t.At(i+1).Is("(") {
			continue
		}
		end := i + 1
		for end < t.Len() && !t.At(end).Is(")", ",", "GROUP", "ORDER", "LIMIT", "HAVING", "SETTINGS", "UNION", "FROM", "SELECT") {
			end = t.Skip(end)
		}
		var values []sqltext.Edit
		for at := i + 1; at < end; at++ {
			switch token := t.At(at); {
			case token.Is("AS", "SELECT"):
				values, at = nil, end
			case token.Kind == sqltext.Number || token.Kind == sqltext.String || token.Is("{"):
				values = append(values, sqltext.Edit{From: at, To: t.Skip(at), With: "?"})
			}
		}
		if edits = append(edits, values...); len(values) > 0 {
			i = end - 1
		}
	}
	return t.Apply(edits)
}
