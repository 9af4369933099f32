// Package schema turns table definitions into SQL and back. It does no I/O, and reads only SQL that the
// engine has formatted.
package schema

import (
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// clause is a part of CREATE TABLE after the engine.
type clause struct {
	keywords string
	body     *string
}

// keyClauses lists the clauses that hold expressions, in the order in which the engine prints them.
func keyClauses(s *storev1.Schema) []clause {
	return []clause{
		{"PARTITION BY", &s.PartitionBy}, {"PRIMARY KEY", &s.PrimaryKey}, {"ORDER BY", &s.OrderBy}, {"SAMPLE BY", &s.SampleBy}, {"TTL", &s.Ttl},
	}
}

// Parse splits a table's create_table_query into its clauses.
func Parse(create string) (*storev1.Schema, error) {
	c, s := sqltext.NewCursor(sqltext.Escape(create)), &storev1.Schema{}
	open := c.Find(0, c.Len(), "(")
	c.Pos = c.Skip(open)
	s.Elements = c.Slice(open+1, c.Pos-1)
	if !c.Accept("ENGINE", "=") {
		return nil, fmt.Errorf("no engine in the definition %s", create)
	}
	s.Engine, _ = c.Name()
	if open := c.Pos; c.Peek().Is("(") {
		c.Pos = c.Skip(open)
		s.EngineArgs = c.List(open+1, c.Pos-1)
	}
	if c.Find(c.Pos, c.Len(), "UNIQUE", "KEY") < c.Len() {
		return nil, cherr.Unsupported("UNIQUE KEY")
	}
	for _, k := range keyClauses(s) {
		if start := c.Pos + len(strings.Fields(k.keywords)); c.Accept(strings.Fields(k.keywords)...) {
			for c.Pos = c.Skip(c.Pos); c.Pos < c.Len() && !startsClause(c.Text, c.Pos); {
				c.Pos = c.Skip(c.Pos)
			}
			*k.body = c.Slice(start, c.Pos)
		}
	}
	if c.Peek().Is("SETTINGS") {
		for _, setting := range parse.SettingsAt(c.Text, c.Pos) {
			s.Settings = append(s.Settings, &storev1.Setting{Name: setting.Name, Value: c.Slice(setting.From+2, setting.To)})
			c.Pos = setting.To
		}
	}
	if c.Accept("COMMENT") {
		s.Comment = strings.ToValidUTF8(c.Peek().Value(), "\uFFFD")
		c.Pos++
	}
	if c.Pos != c.Len() {
		return nil, cherr.Unsupported("In a table's definition, %s", c.Rest())
	}
	return s, nil
}

// startsClause tells a clause's keyword from a column of the same name, which would follow an operator.
func startsClause(t *sqltext.Text, i int) bool {
	last := t.At(i - 1)
	if last.Kind == sqltext.Punct && !last.Is(")", "]") || last.Is("AND", "OR", "NOT", "WHERE", "BY", "SET") {
		return false
	}
	switch t.At(i).Text {
	case "PARTITION", "ORDER", "SAMPLE", "PRIMARY", "TTL", "SETTINGS", "COMMENT":
		return true
	}
	return false
}

// KeyElements splits a key, which is one expression or a tuple, into its expressions.
func KeyElements(key string) []string {
	t, open := sqltext.Parse(key), 0
	if t.At(0).Is("tuple") {
		open = 1
	}
	if t.At(open).Is("(") && t.Skip(open) == t.Len() {
		return t.List(open+1, t.Len()-1)
	}
	return t.List(0, t.Len())
}
