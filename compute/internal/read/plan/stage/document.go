package stage

import (
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

// document is the text of the statement, or of a view that it reads.
type document struct {
	*parse.Text
	query *resolve.Query
	// splices apply wherever the text is rendered.
	splices edits
	// named has the names of all its common table expressions, and aliases all its aliases.
	named, aliases map[string]bool
	// namesLambda says that it may give a lambda a name. That then replaces any function of that name, in all its subqueries too.
	namesLambda bool
	// sets has the tokens after IN that may name a table.
	sets map[int]bool
}

// edits replace spans of tokens. Each is under its first token, and hides those that begin inside it.
type edits map[int]edit

type edit struct {
	to   int
	with SQL
}

func (e edits) set(s parse.Span, with ...any) { e[s.From] = edit{s.To, join(with...)} }

func (p *planner) newDocument(q *resolve.Query) (*document, error) {
	if err := p.checkDocument(q); err != nil {
		return nil, err
	}
	d := &document{
		Text: q.Shape.Roles(q.Tokens()), query: q, splices: edits{}, named: map[string]bool{}, aliases: map[string]bool{}, sets: map[int]bool{},
	}
	for i := range d.Len() {
		if d.Alias(i) {
			d.aliases[d.At(i).Value()] = true
		}
	}
	for _, c := range q.Shape.CTEs {
		d.named[d.At(c.Name).Value()] = true
	}
	for _, r := range q.Shape.Tables {
		d.sets[r.Token] = !r.InFrom
	}
	namesakes := hasNamesakes(q)
	for _, s := range q.Splices() {
		switch span := (parse.Span{From: s.From, To: s.To}); {
		case s.Target:
			d.splices.set(span, Piece{Target: true})
		case s.Qualifies: // The table will have another database, or be a subquery of the same name.
			if namesakes {
				return nil, obstacle("the database's name to tell two tables apart")
			}
			d.splices.set(parse.Span{From: s.From, To: s.To + 1})
		case s.Database != "":
			d.splices.set(span, s.Before, Piece{Database: &Database{q, s.Database}}, s.With)
		default:
			d.splices.set(span, s.With)
		}
	}
	d.namesLambda = d.findNamedLambda()
	for i := 0; d.namesLambda && i < d.Len(); i++ {
		// The engine puts its own function, or a SQL function's body, in place of such a call as it creates a stage's view.
		name := d.At(i).Value()
		_, isBuiltin := p.Functions.Builtin[strings.ToLower(name)]
		if _, aggregates := p.Functions.aggregate(name); d.Function(i) && d.aliases[name] &&
			(isBuiltin || aggregates || p.Functions.Defined[name] != "") {
			return nil, obstacle("a lambda that may have the name of the function %.100s", name)
		}
	}
	d.fixTime(p.Now)
	if q == p.root {
		return d, d.fixParameters(p)
	}
	return d, nil
}

// checkDocument returns the obstacle in a query as a whole, if there is one, and notes its settings.
func (p *planner) checkDocument(q *resolve.Query) error {
	changes := q.Changes()
	p.changes = append(p.changes, changes...)
	p.zoned = p.changed(zoneSetting)
	switch {
	case q.Shape.Root() == nil:
		return obstacle("no table")
	case !utf8.ValidString(q.SQL):
		return obstacle("text that is not UTF-8")
	case q.Merges():
		return obstacle("merge() or a table that is read through it")
	case q.Outside:
		return obstacle("an outside source")
	case changes.SpreadObstacle() != "":
		return obstacle("the setting %s", changes.SpreadObstacle())
	}
	for _, s := range q.Sources {
		switch {
		case s.Kind == resolve.ScopeKind:
			return obstacle("%s in a subquery", settings.AsOf)
		case s.Dictionary != nil && Volatile(s.Inner, p.Functions.Volatile): // Each node loads its own.
			return obstacle("a dictionary whose query is not deterministic")
		}
	}
	if err := parse.CheckNodes(q.Shape.Root()); err != nil {
		return obstacle("%v", err)
	}
	return nil
}

// findNamedLambda reports whether an alias follows a lambda in any element of a list, with or without brackets around that lambda.
func (d *document) findNamedLambda() bool {
	type level struct{ isCall, hasLambda bool }
	levels := []level{{}}
	for i := range d.Len() {
		switch top := &levels[len(levels)-1]; {
		case d.Arrow(i), d.At(i).IsName() && strings.EqualFold(d.At(i).Value(), "lambda") && d.At(i+1).Is("("):
			top.hasLambda = true
		case top.hasLambda && (d.Alias(i) || d.At(i).Is("AS")):
			return true
		case d.At(i).Is(","):
			top.hasLambda = false
		case d.At(i).Is("(", "["):
			levels = append(levels, level{isCall: d.Function(i-1) || d.At(i).Is("[")})
		case d.At(i).Is(")", "]") && len(levels) > 1:
			levels = levels[:len(levels)-1]
			levels[len(levels)-1].hasLambda = levels[len(levels)-1].hasLambda || top.hasLambda && !top.isCall
		}
	}
	return false
}

func hasNamesakes(q *resolve.Query) bool {
	seen := map[string]bool{}
	return slices.ContainsFunc(q.Sources, func(s resolve.Source) bool {
		had := seen[s.Name]
		seen[s.Name] = true
		return had
	})
}

// editAt returns the edit or the splice that starts at a token and ends within a span.
func (d *document) editAt(token int, within parse.Span, e edits) (edit, bool) {
	if found, ok := e[token]; ok && found.to <= within.To {
		return found, true
	}
	found, ok := d.splices[token]
	return found, ok && found.to <= within.To
}

// render returns the text of a span, with some edits.
func (d *document) render(s parse.Span, e edits) (sql SQL) {
	copied := s.From
	for i := s.From; i < s.To; i++ {
		found, ok := d.editAt(i, s, e)
		if !ok {
			continue
		}
		sql = append(append(sql, Piece{Text: d.Slice(copied, i) + " "}), found.with...)
		if !d.At(found.to).Is(".") && !strings.HasPrefix(d.At(found.to).Text, ".") {
			sql = append(sql, Piece{Text: " "})
		}
		copied, i = found.to, found.to-1
	}
	return append(sql, Piece{Text: d.Slice(copied, s.To)})
}

// changes reports whether any of some edits is in a span.
func (e edits) changes(s parse.Span) bool {
	for i := s.From; i < s.To; i++ {
		if _, found := e[i]; found {
			return true
		}
	}
	return false
}

// mentions adds the names in a span to a set, whatever they stand for.
func (d *document) mentions(s parse.Span, names map[string]bool) {
	for i := s.From; i < s.To; i++ {
		if d.At(i).IsName() {
			names[d.At(i).Value()] = true
		}
	}
}

// settingsIn returns the entries of the SETTINGS clauses in a span that hold for a stage too. ofResult names one that does not.
func (d *document) settingsIn(s parse.Span) (entries []string, ofResult string) {
	for i := d.FindKeyword(s, "SETTINGS"); i < s.To; i = d.FindKeyword(parse.Span{From: i + 1, To: s.To}, "SETTINGS") {
		clause := parse.SettingsAt(d.Text.Text, i)
		if name := settings.ChangesOf(clause).With(settings.OfResult); name != "" {
			ofResult = name
		}
		for _, entry := range clause {
			if !settings.Lookup(entry.Name).Is(settings.OfResult) && entry.Name != "readonly" {
				entries = append(entries, d.render(parse.Span{From: entry.From, To: entry.To}, nil).text())
			}
		}
	}
	return entries, ofResult
}

// text returns SQL that names nothing of the engine's.
func (s SQL) text() string {
	var b strings.Builder
	for _, p := range s {
		b.WriteString(p.Text)
	}
	return b.String()
}

func settingsClause(entries []string) string {
	if len(entries) == 0 {
		return ""
	}
	return " SETTINGS " + strings.Join(entries, ", ")
}
