package resolve

import (
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// takeNarrowing moves the settings that choose among a table's parts from the statement's text and parameters to its fields.
func (s *Statement) takeNarrowing(clauses []parse.Setting) (*Statement, error) {
	names := [...]string{readBucketsSetting, "changes_since", "changes_ignore_ttl"}
	var values [len(names)]string
	for i, name := range names {
		value, asked := s.Settings[name]
		if !asked {
			continue
		}
		differs := slices.ContainsFunc(s.Params[name], func(other string) bool { return other != value }) ||
			slices.ContainsFunc(clauses, func(other parse.Setting) bool { return other.Name == name && other.Value != value })
		if value == "" || differs {
			return nil, cherr.New(cherr.BadArguments, "%s is empty, or has several values", name)
		}
		s, values[i] = s.replace(name, NoSetting, "1"), value
		delete(s.Settings, name)
	}
	if s.ReadBuckets, s.ChangesSince, s.ChangesIgnoreTTL = values[0], values[1], values[2]; s.ChangesSince == "" && s.ChangesIgnoreTTL != "" {
		return nil, cherr.New(cherr.BadArguments, "changes_ignore_ttl needs changes_since")
	}
	return s, nil
}

// SoleTable returns the table that the query reads, if it reads just one, once, and that holds its own rows.
func (q *Query) SoleTable() *meta.Table {
	if len(q.Sources) != 1 || len(q.Tables) != 1 || q.Sources[0].Table != q.Tables[0] || q.Sources[0].Lake != nil || q.merges || q.subquery ||
		len(q.tableMentions()) != 1 {
		return nil
	}
	return q.Tables[0]
}

// tableMentions returns the tokens at which the query reads a table of any kind, or anything else after FROM or JOIN.
func (q *Query) tableMentions() (found set[int]) {
	for _, at := range tablePositions(q.text) {
		database, name, ok := TableName(q.Caller, &sqltext.Cursor{Text: q.text, Pos: at.index}, q.catalog, q.Database)
		if at.from || ok && q.catalog.Table(database, name) != nil {
			found.add(at.index)
		}
	}
	return found
}
