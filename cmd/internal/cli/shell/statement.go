package shell

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/sqlclient"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// clientFor returns the client that runs a statement.
func clientFor(st sqltext.Piece, c sqlclient.Client) sqlclient.Client {
	if st.Vertical {
		c.Format = "Vertical"
	}
	return c
}

// begins reports whether these keywords are the first of sql.
func begins(sql string, words ...string) bool {
	l := sqltext.NewLexer(sql)
	for _, word := range words {
		if !l.Next().Is(word) {
			return false
		}
	}
	return true
}

// awaitsData reports whether sql is an INSERT that ends where its rows would begin, and returns it up to there.
func awaitsData(sql string) (head string, ok bool) {
	tokens := sqltext.Lex(sql)
	if n := len(tokens); n > 0 && tokens[n-1].Is(";") {
		sql, tokens = sql[:tokens[n-1].Start], tokens[:n-1]
	}
	n := len(tokens)
	if n < 3 || !tokens[0].Is("INSERT") || (!tokens[n-2].Is("FORMAT") && !tokens[n-1].Is("VALUES")) {
		return "", false
	}
	has := func(word string) bool {
		return slices.ContainsFunc(tokens, func(t sqltext.Token) bool { return t.Is(word) })
	}
	// A SELECT reads what the client sends only through input().
	return strings.TrimSpace(sql), !has("SELECT") || has("INPUT")
}

// showsTable reports whether sql gives a result for people, in which the server puts only the first rows.
func showsTable(sql, defaultFormat string) bool {
	if !sqltext.IsRead([]byte(sql)) {
		return false
	}
	format, t := defaultFormat, sqltext.Parse(sql)
	for i := 0; i < t.Len(); i = t.Skip(i) {
		if t.At(i).Is("FORMAT") && t.At(i+1).IsName() && (i+2 == t.Len() || t.At(i+2).Is("SETTINGS")) {
			format = t.At(i + 1).Value()
		}
	}
	format = strings.ToLower(format)
	return format == "vertical" || format == "null" || strings.HasPrefix(format, "pretty") && !strings.Contains(format, "json")
}
