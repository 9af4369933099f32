package resolve

import (
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// staleChoice is where in a statement allow_stale_reads is on.
type staleChoice struct {
	// own is its value for the statement as a whole.
	own bool
	// at tells its value at a token of text, which is the statement as it was with the setting. It is nil unless a subquery sets it.
	at   func(token int) string
	text parse.Statement
}

func staleChoiceOf(s *Statement, whole, inner []parse.Setting) (staleChoice, error) {
	own, all := s.Params.Get(settings.AllowStaleReads), slices.Clone(s.Params[settings.AllowStaleReads])
	for i, c := range slices.Concat(whole, inner) {
		if c.Name != settings.AllowStaleReads {
			continue
		}
		all = append(all, c.Value)
		if i < len(whole) {
			own = c.Value
		}
	}
	for _, value := range all {
		if !slices.Contains([]string{"", "default", "0", "1", "false", "true"}, strings.ToLower(value)) {
			return staleChoice{}, cherr.New(cherr.BadArguments, "%s must be 0 or 1", settings.AllowStaleReads)
		}
	}
	choice := staleChoice{own: isTrue(own)}
	if slices.ContainsFunc(inner, func(c parse.Setting) bool { return c.Name == settings.AllowStaleReads }) {
		choice.text, choice.at = s.Statement, spansOf(s.Tokens()).values(inner, settings.AllowStaleReads, own)
	}
	return choice, nil
}

func isTrue(value string) bool { return value == "1" || strings.EqualFold(value, "true") }

// AllowsStale reports whether allow_stale_reads is on wherever a statement reads a table or a dictionary. It may then read the last
// known version while metad is unreachable. A statement that cannot be parsed may not.
func (r *Resolver) AllowsStale(ctx context.Context, s *Statement) bool {
	choice := s.stale
	if choice.at == nil {
		return choice.own
	}
	shape, err := r.Parser.Shape(ctx, choice.text, s.Settings)
	if err != nil || slices.ContainsFunc(shape.Tables, func(table parse.Reference) bool { return !isTrue(choice.at(table.Token)) }) {
		return false
	}
	t := choice.text.Tokens()
	for i := range t.Len() {
		if t.At(i+1).Is("(") && ReadsDictionary(t.At(i).Value()) && !isTrue(choice.at(i)) {
			return false
		}
	}
	return true
}
