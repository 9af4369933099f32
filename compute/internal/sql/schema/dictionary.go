package schema

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ReadDictionary reads what follows the name in CREATE DICTIONARY. The view's database is the dictionary's own.
func ReadDictionary(c *sqltext.Cursor, database, current string) (view *storev1.View, comment string, err error) {
	end := c.Len()
	if c.At(end-2).Text == "COMMENT" && c.At(end-1).Kind == sqltext.String {
		comment, end = strings.ToValidUTF8(c.At(end-1).Value(), "\uFFFD"), end-2
	}
	c = sqltext.NewCursor(c.Slice(c.Pos, end))
	source, lifetime := c.Find(0, c.Len(), "SOURCE", "("), c.Find(0, c.Len(), "LIFETIME", "(")
	layout := c.At(c.Find(0, c.Len(), "LAYOUT", "(") + 2).Text
	switch {
	case source == c.Len():
		return nil, "", cherr.New(cherr.BadArguments, "A dictionary needs a SOURCE")
	case !c.At(source + 2).Is("CLICKHOUSE"):
		return nil, "", cherr.Unsupported("Dictionary source %s", c.At(source+2).Text)
	case strings.Contains(layout, "SSD"):
		return nil, "", cherr.Unsupported("Dictionary layout %s", layout)
	}
	for i := range c.Skip(0) {
		if c.At(i).Is("EXPRESSION") && c.At(i+1).Kind == sqltext.String {
			return nil, "", cherr.Unsupported("An attribute's EXPRESSION in quotes")
		}
	}
	arguments, hide := readPairs(c.Text, source+3, current)
	if !slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, arguments["HOST"]) || arguments["NAME"] != "" {
		return nil, "", cherr.Unsupported("A dictionary over another server's table")
	}
	// The engine gets no source and no lifetime, since Tidehouse loads the dictionary anew whenever its source has changed.
	clauses := []sqltext.Edit{{From: source, To: c.Skip(source + 1)}}
	if lifetime < c.Len() {
		clauses = append(clauses, sqltext.Edit{From: lifetime, To: c.Skip(lifetime + 1), With: "LIFETIME(0)"})
	}
	d := &storev1.Dictionary{Declared: c.Apply(hide), Clauses: c.Apply(clauses)}
	view = &storev1.View{Dictionary: d, Query: sqltext.Escape(arguments["QUERY"]), Database: cmp.Or(arguments["DB"], database)}
	if view.Query == "" {
		d.Table = &storev1.Reference{Database: view.Database, Name: arguments["TABLE"]}
		view.Query = "SELECT 1 FROM " + sqltext.Name(d.Table.Database, d.Table.Name)
		if where := arguments["WHERE"]; where != "" {
			view.Query += " WHERE " + sqltext.Escape(where)
		}
		if d.Table.Name == "" {
			return nil, "", cherr.New(cherr.BadArguments, "A dictionary's source needs a TABLE or a QUERY")
		}
	}
	return view, comment, resolve.CheckBody(c.Slice(0, c.Skip(0)))
}

// readPairs reads the keys and values in the brackets that open at a position. It also returns the edit that hides a password.
func readPairs(t *sqltext.Text, open int, current string) (pairs map[string]string, hide []sqltext.Edit) {
	pairs = map[string]string{}
	for at := open + 1; at < t.Skip(open)-1; at += 2 {
		key, value := strings.ToUpper(t.At(at).Value()), t.At(at+1)
		pairs[key] = value.Value()
		if key == "PASSWORD" {
			hide = append(hide, sqltext.Edit{From: at + 1, To: at + 2, With: "'[HIDDEN]'"})
		}
		if value.Is("currentDatabase") {
			pairs[key] = current
		}
		if t.At(at + 2).Is("(") {
			at = t.Skip(at+2) - 2
		}
	}
	return pairs, hide
}

// Lifetime returns the most seconds that may pass before a dictionary is loaded anew, or 0 for no limit.
func Lifetime(d *storev1.Dictionary) (seconds int64) {
	t := sqltext.Parse(d.Declared)
	open := t.Find(0, t.Len(), "LIFETIME", "(") + 1
	for i := open; i < min(t.Len(), t.Skip(open)); i++ {
		n, _ := strconv.ParseInt(t.At(i).Text, 10, 64)
		seconds = max(seconds, n)
	}
	return seconds
}
