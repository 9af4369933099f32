package resolve

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// FileInsert is INSERT … SELECT … FROM s3(…) [WHERE …], with no clause that relates one row to another.
// If its Functions do not either, it can be run for each file apart.
type FileInsert struct {
	// Functions are the names that it calls.
	Functions []string

	text *sqltext.Text
	// source is the position of the word s3. The condition runs from after the keyword at where to end, unless they are equal.
	source, where, end int
}

// notRowWise are keywords, and functions whose answers depend on the rows beside or on the node.
var notRowWise = []string{
	"SELECT", "WITH", "FROM", "DISTINCT", "TOP", "OVER", "APPLY", "JOIN", "GROUP", "HAVING", "WINDOW", "QUALIFY", "ORDER", "LIMIT",
	"OFFSET", "FETCH",
	"UNION", "EXCEPT", "INTERSECT", "FORMAT", "INTO", "SETTINGS", "runningAccumulate", "runningConcurrency", "runningDifference",
	"runningDifferenceStartingWithFirstValue", "neighbor", "rowNumberInAllBlocks", "rowNumberInBlock", "blockNumber", "blockSize",
	// These read the clock, and need no brackets.
	"now", "today", "curdate", "current_date", "current_timestamp", "localtime", "localtimestamp",
}

// FileInsert returns the statement as one, or nil if it has another shape, names only one file, or has a setting that keeps it on
// one node. A limit on its result or on what it reads does so too, since each node would apply that to its own files.
func (s *Statement) FileInsert() *FileInsert {
	t := s.Tokens()
	last := t.Len()
	for t.At(last - 1).Is(";") {
		last--
	}
	selected := t.Find(0, last, "SELECT")
	from := t.Find(selected, last, "FROM")
	if !t.Has(0, "INSERT", "INTO") || t.At(from+1).Text != "s3" || !t.At(from+2).Is("(") ||
		s.Changes().SpreadObstacle() != "" || s.Changes().With(settings.OfResult|settings.BoundsReading) != "" ||
		t.At(from+3).Kind != sqltext.String || !strings.ContainsAny(t.At(from+3).Value(), "*?{") || t.Find(0, selected, "WITH") < selected {
		return nil
	}
	if strings.Contains(t.At(from+3).Value(), "::") { // The rows of an archive have other paths than the archive.
		return nil
	}
	f := &FileInsert{text: t, source: from + 1, where: t.Skip(from + 2)}
	if t.At(f.where).Is("AS") {
		f.where += 2
	}
	f.end = t.Find(f.where, last, "SETTINGS")
	if clause := parse.SettingsAt(t, f.end); f.end < last && (len(clause) == 0 || clause[len(clause)-1].To != last) ||
		f.where != f.end && !t.At(f.where).Is("WHERE") {
		return nil
	}
	for _, span := range [][2]int{{selected + 1, from}, {f.where + 1, f.end}} {
		for i := span[0]; i < span[1]; i++ {
			token := t.At(i)
			if token.Is(";") || token.IsName() &&
				slices.ContainsFunc(notRowWise, func(word string) bool { return strings.EqualFold(word, token.Value()) }) {
				return nil
			}
			if token.IsName() && t.At(i+1).Is("(") && !token.Is("AND", "OR", "NOT", "IN", "BETWEEN", "WHEN", "THEN", "ELSE") {
				f.Functions = append(f.Functions, token.Value())
			}
		}
	}
	for i := f.source; i < t.Skip(from+2); i++ {
		if t.At(i).Is("SELECT") { // Each node would run it anew.
			return nil
		}
	}
	return f
}

// Listing returns a query for the path and size of each file, in order, that reads none. formats are the engine's.
func (f *FileInsert) Listing(formats []string) string {
	arguments := f.text.List(f.source+2, f.text.Skip(f.source+1)-1)
	isFormat := func(argument string) bool {
		name := sqltext.Parse(argument).At(0).Value()
		return name == "auto" || slices.ContainsFunc(formats, func(format string) bool { return strings.EqualFold(format, name) })
	}
	if at := slices.IndexFunc(arguments, isFormat); at > 0 {
		arguments = arguments[:at]
	}
	return "SELECT _path, ifNull(_size, 0) AS bytes FROM s3(" + strings.Join(arguments, ", ") + ", 'One') ORDER BY _path"
}

// Between returns the statement for the files whose paths are from one up to another. An empty one is no bound.
// Adjoining ranges take each row once, even if files have come since they were listed, or have a column called _path.
func (f *FileInsert) Between(from, to string) string {
	const path = "ifNull(toString(_path), '')"
	condition := path + " >= " + sqltext.Quote(from)
	if to != "" {
		condition += " AND " + path + " < " + sqltext.Quote(to)
	}
	if f.where < f.end {
		condition += " AND (" + f.text.Slice(f.where+1, f.end) + "\n)"
	}
	return f.text.Slice(0, f.where) + " WHERE " + condition + " " + f.text.Slice(f.end, f.text.Len())
}
