package schema

import (
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ViewClauses is what follows the name in CREATE [MATERIALIZED] VIEW.
type ViewClauses struct {
	To *storev1.Reference
	// Columns is without its brackets, and Storage is ENGINE and its clauses. Either may be empty.
	Columns, Storage string
	Populate         bool
	// Security is "DEFINER", "INVOKER" or empty. Definer is empty if the statement names none, or CURRENT_USER.
	Security, Definer string
	Comment, Query    string
}

// ReadView reads what follows the name in CREATE [MATERIALIZED] VIEW. database is the current one.
func ReadView(c *sqltext.Cursor, database string) (v ViewClauses, err error) {
	if c.Peek().Is("REFRESH") {
		return v, cherr.Unsupported("A refreshable materialized view")
	}
	if c.Has(c.Pos, "TO", "INNER", "UUID") {
		c.Pos += 4
	} else if c.Accept("TO") {
		v.To = &storev1.Reference{}
		v.To.Database, v.To.Name, _ = c.TableName(database)
	}
	if open := c.Pos; c.Peek().Is("(") {
		c.Pos = c.Skip(open)
		v.Columns = c.Slice(open+1, c.Pos-1)
	}
	end := c.Find(c.Pos, c.Len(), "AS")
	v.Query = c.Slice(end+1, c.Len())
	if c.At(end-2).Text == "COMMENT" && c.At(end-1).Kind == sqltext.String {
		v.Comment, end = strings.ToValidUTF8(c.At(end-1).Value(), "\uFFFD"), end-2
	}
	if c.Has(end-3, "SQL", "SECURITY") {
		v.Security, end = c.At(end-1).Text, end-3
	}
	if c.At(end-3).Text == "DEFINER" {
		if v.Security == "" {
			v.Security = "DEFINER"
		}
		if !c.At(end - 1).Is("CURRENT_USER") {
			v.Definer = c.At(end - 1).Value()
		}
		end -= 3
	}
	v.Populate = c.At(end-1).Text == "POPULATE"
	if v.Populate || c.At(end-1).Text == "EMPTY" {
		end--
	}
	v.Storage = c.Slice(c.Pos, end)
	if v.Security == "NONE" {
		return v, cherr.Unsupported("SQL SECURITY NONE")
	}
	return v, nil
}

// StandIn returns the schema of a table that is declared with an engine outside the MergeTree family. An unsorted MergeTree
// stands in for that engine wherever the table is created.
func StandIn(elements, declaredEngine string) *storev1.Schema {
	return &storev1.Schema{Elements: elements, Engine: "MergeTree", OrderBy: "tuple()", DeclaredEngine: declaredEngine}
}

// PlainColumns reads a list of names and types.
func PlainColumns(elements string) (columns []*storev1.Column) {
	list := sqltext.Parse(elements)
	for _, element := range list.List(0, list.Len()) {
		t := sqltext.Parse(element)
		columns = append(columns, &storev1.Column{Name: t.At(0).Value(), Type: t.Slice(1, t.Len())})
	}
	return columns
}
