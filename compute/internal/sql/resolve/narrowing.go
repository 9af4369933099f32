package resolve

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// takeNarrowing moves the settings that choose among a table's parts or among plans from the statement's text and parameters to its Options.
// It changes the statement, and so is only for one that is being prepared.
func (s *Statement) takeNarrowing(clauses []parse.Setting) error {
	var ignoreTTL string
	for _, option := range []struct {
		name  string
		value *string
	}{
		{settings.ReadBuckets, &s.ReadBuckets}, {settings.ChangesSince, &s.ChangesSince}, {settings.ChangesIgnoreTTL, &ignoreTTL},
		{settings.SpreadBy, &s.SpreadBy},
	} {
		value, asked := s.Settings[option.name]
		if !asked {
			continue
		}
		if value == "" || slices.ContainsFunc(valuesOf(option.name, s.Params, clauses), func(other string) bool { return other != value }) {
			return cherr.New(cherr.BadArguments, "%s is empty, or has several values", option.name)
		}
		*s = *s.replace(option.name, settings.Placeholder, "1")
		*option.value = value
		delete(s.Settings, option.name)
	}
	if s.ChangesSince == "" && ignoreTTL != "" {
		return cherr.New(cherr.BadArguments, "%s needs %s", settings.ChangesIgnoreTTL, settings.ChangesSince)
	}
	switch s.SpreadBy {
	case "auto":
		s.SpreadBy = ""
	case "", settings.ByExchange, settings.ByBroadcast, settings.ByPartial:
	default:
		return cherr.New(cherr.BadArguments, "%s must be 'auto', 'exchange', 'broadcast' or 'partial'", settings.SpreadBy)
	}
	s.ChangesIgnoreTTL = settings.IsOn(ignoreTTL)
	return nil
}

// SoleTable returns the table that the query reads, if it reads just one, once, and that holds its own rows.
func (q *Query) SoleTable() *meta.Table {
	if len(q.Sources) != 1 || len(q.Tables) != 1 || q.Sources[0].Table != q.Tables[0] || q.Sources[0].Lake != nil || q.merges ||
		q.subquery ||
		len(q.tableMentions()) != 1 {
		return nil
	}
	return q.Tables[0]
}

// tableMentions returns the tokens at which the query reads a table of any kind, or anything else after FROM or JOIN.
func (q *Query) tableMentions() (found set[int]) {
	for _, at := range q.Shape.Tables {
		database, name, ok := TableName(q.Caller, &sqltext.Cursor{Text: q.text, Pos: at.Token}, q.catalog, q.Database)
		if at.InFrom || ok && q.catalog.Table(database, name) != nil {
			found.add(at.Token)
		}
	}
	return found
}
