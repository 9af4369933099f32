package migrate

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// definition is the clauses of a table of the MergeTree family, as SQL.
type definition struct {
	// elements and engine have their brackets, and keys and ttl their keywords.
	elements, engine, keys, ttl string
	settings                    []string
	comment                     string
}

// parseDefinition reads a CREATE or ATTACH statement as ClickHouse prints it, for a table or a materialized view with an engine.
func parseDefinition(sql string) (d definition, err error) {
	t := sqltext.Parse(sql)
	end := t.Find(0, t.Len(), ";")
	open := t.Find(0, end, "(")
	at := t.Skip(open)
	if !t.At(0).Is("CREATE", "ATTACH") || !t.Has(at, "ENGINE", "=") || end < t.Len()-1 {
		return d, errors.New("it is not one table with columns and an ENGINE; for a view with TO, use the table that holds the rows")
	}
	if name := t.At(at + 2).Text; !strings.HasSuffix(name, "MergeTree") {
		return d, fmt.Errorf("its engine is %s, and only the MergeTree family has parts", name)
	}
	keys := at + 3
	if t.At(keys).Is("(") {
		keys = t.Skip(keys)
	}
	end = min(t.Find(keys, end, "AS"), t.Find(keys, end, "DEFINER", "="), t.Find(keys, end, "SQL", "SECURITY"))
	if t.At(end-2).Is("COMMENT") && t.At(end-1).Kind == sqltext.String {
		d.comment, end = t.At(end-1).Text, end-2
	}
	settings := findClause(t, keys, end, "SETTINGS")
	ttl := findClause(t, keys, settings, "TTL")
	d.elements, d.engine, d.keys, d.ttl = t.Slice(open, at), t.Slice(at+2, keys), t.Slice(keys, ttl), t.Slice(ttl, settings)
	if strings.Contains(t.Slice(open, settings), "'[HIDDEN]'") {
		return d, errors.New("a key in it is hidden, so its columns would be computed wrongly")
	}
	d.settings = t.List(settings+1, end)
	// Settings that say where another server kept the parts mean nothing here.
	return d.without("storage_policy", "disk", "table_disk"), nil
}

// findClause tells a keyword from a column of the same name, which would follow an operator or another keyword.
func findClause(t *sqltext.Text, from, to int, keyword string) int {
	for ; from < to; from = t.Skip(from) {
		last := t.At(from - 1)
		operand := last.Kind == sqltext.Punct && !last.Is(")", "]") ||
			slices.Contains([]string{"BY", "KEY", "WHERE", "SET", "AND", "OR", "NOT"}, last.Text)
		if t.At(from).Text == keyword && !operand {
			return from
		}
	}
	return to
}

func (d definition) without(settings ...string) definition {
	d.settings = slices.DeleteFunc(slices.Clone(d.settings),
		func(s string) bool { return slices.Contains(settings, sqltext.NewLexer(s).Next().Value()) })
	return d
}

func (d definition) with(settings ...string) definition {
	for _, s := range settings {
		d = d.without(sqltext.NewLexer(s).Next().Value())
		d.settings = append(d.settings, s)
	}
	return d
}

// stock returns the definition without the settings that only Tidehouse knows.
func (d definition) stock() definition { return d.without("buckets", "bucket_by", replicatedSetting) }

// A table with replicatedSetting drops repeated inserts within replicatedWindow, and any other within plainWindow.
const (
	replicatedSetting = "replicated_deduplication"
	replicatedWindow  = "replicated_deduplication_window"
	plainWindow       = "non_replicated_deduplication_window"
)

// setting returns a setting's value, as SQL.
func (d definition) setting(name, otherwise string) string {
	for _, s := range d.settings {
		if t := sqltext.Parse(s); t.At(0).Value() == name {
			return t.Slice(2, t.Len())
		}
	}
	return otherwise
}

// exported is stock for a table that goes on dropping repeated inserts, on a server that may have no Keeper.
func (d definition) exported() definition {
	if d.setting(replicatedSetting, "0") == "0" {
		return d.stock()
	}
	return d.stock().with(plainWindow + " = " + d.setting(replicatedWindow, "10000"))
}

func (d definition) create(name string) string {
	sql := "CREATE TABLE " + name + " " + d.elements + " ENGINE = " + d.engine + " " + d.keys
	if d.ttl != "" {
		sql += " " + d.ttl
	}
	if len(d.settings) > 0 {
		sql += " SETTINGS " + strings.Join(d.settings, ", ")
	}
	if d.comment != "" {
		sql += " COMMENT " + d.comment
	}
	return sql
}

// storedType returns a type less what may change without its parts being rewritten: an enum's names, a time zone,
// and the version of an aggregate state.
func storedType(name string) string {
	t := sqltext.Parse(name)
	var kept []string
	for i := 0; i < t.Len(); i++ {
		switch token := t.At(i); {
		case token.Is("(") && t.At(i-1).Is("Enum8", "Enum16", "DateTime"):
			i = t.Skip(i) - 1
		case token.Is(",") && t.At(i-3).Is("DateTime64") && t.At(i-2).Is("("),
			token.Kind == sqltext.Number && t.Has(i-2, "AggregateFunction", "("):
			i++
		default:
			kept = append(kept, token.Text)
		}
	}
	return strings.Join(kept, " ")
}
