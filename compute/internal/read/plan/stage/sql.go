package stage

import (
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// SQL is text with gaps for the engine's names of what it reads. It never changes.
type SQL []Piece

// Piece is some text, or else one of the pointers.
type Piece struct {
	Text string
	// Written is the user's text, if Text is the value that the planner has fixed for it: a query parameter's, or the time.
	Written   string
	Parameter bool

	Table    *Table
	Database *Database
	Gather   *Gather
	Exchange *Exchange
	// Target stands for the table that an INSERT fills.
	Target bool
}

// Table is a table or a view. With Share, it has only the buckets of the node that reads it.
type Table struct {
	Source resolve.Source
	Share  bool
}

// Database is the one that holds, whole, all the sources of a query that have this name for their database.
type Database struct {
	Query *resolve.Query
	Name  string
}

// Gather is a stage whose rows the receiving node reads as they are made.
type Gather struct {
	Columns []Column
	SQL     SQL
	Nodes   Nodes
	// Work says in a few words what the stage does.
	Work string
}

// Exchange is a stage that runs to its end first, and leaves its rows in a table on each node.
type Exchange struct {
	Columns []Column
	SQL     SQL
	Senders Nodes
	// Shard is an expression over the columns that gives a row's node. If it is empty, every node gets every row.
	Shard string
	// Bytes estimates what one node receives.
	Bytes uint64
	Work  string
}

// join concatenates strings, pieces and SQL.
func join(parts ...any) (sql SQL) {
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			sql = append(sql, Piece{Text: part})
		case Piece:
			sql = append(sql, part)
		default:
			sql = append(sql, part.(SQL)...)
		}
	}
	return sql
}

// list joins elements with a separator. It puts lead before them, unless there are none.
func list(lead, separator string, elements []SQL) (sql SQL) {
	for _, e := range elements {
		sql = append(append(sql, Piece{Text: lead}), e...)
		lead = separator
	}
	return sql
}

// isSpread reports whether it reads any stage, or less than a whole table.
func (s SQL) isSpread() bool {
	return slices.ContainsFunc(s, func(p Piece) bool { return p.Gather != nil || p.Exchange != nil || p.Table != nil && p.Table.Share })
}

// columnName is that of a stage's column. Names by position are unique, need no quotes, and cannot be a user's.
func columnName(index int) string { return engine.Prefix + "c" + strconv.Itoa(index+1) }

// byPosition returns a query's rows, with the names of columnName for so many columns.
func byPosition(query SQL, columns int) SQL {
	names := make([]SQL, columns)
	for i := range names {
		names[i] = join(columnName(i))
	}
	return join("(", query, ") AS "+engine.Prefix+"rows", list("(", ", ", names), ")")
}

// emptyValues has the only value of each type that no table can have a column of, and standIns the types that carry them.
var (
	emptyValues = map[string]string{"Nullable(Nothing)": "NULL", "Array(Nothing)": "[]"}
	standIns    = map[string]string{"Nullable(Nothing)": "Nullable(UInt8)", "Array(Nothing)": "Array(UInt8)"}
)

// stageColumns returns those of the table that holds a stage's rows.
func stageColumns(columns []Column) ([]Column, error) {
	stored := make([]Column, len(columns))
	for i, c := range columns {
		stored[i] = Column{columnName(i), c.Type}
		if standIn, found := standIns[c.Type]; found {
			stored[i].Type = standIn
		} else if !storable(c.Type) {
			return nil, obstacle("a column of the type %.100s", c.Type)
		}
	}
	return stored, nil
}

// userColumns returns the expressions that give a stage's columns their own names again.
func userColumns(columns []Column) []SQL {
	items, first := make([]SQL, len(columns)), map[string]int{}
	for i, c := range columns {
		if _, seen := first[c.Name]; !seen {
			first[c.Name] = i
		}
		value, empty := emptyValues[c.Type]
		if !empty {
			value = columnName(first[c.Name]) // One name cannot stand for two expressions.
		}
		items[i] = join(value + " AS " + sqltext.Name(c.Name))
	}
	return items
}

// readColumns returns the query that reads a stage.
func readColumns(columns []Column, stage Piece) SQL {
	return join(list("SELECT ", ", ", userColumns(columns)), " FROM ", stage)
}
