package resolve

import (
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
)

// ReadsDictionary reports whether a function takes the name of a dictionary as its first argument.
func ReadsDictionary(function string) bool {
	return strings.HasPrefix(function, "dictGet") || function == "dictHas" || function == "dictIsIn"
}

// dictionaryDatabase is a dictionary's key among the names that Render takes. It stands alone in a database
// of the engine's, so that it is loaded anew only when its own source changes.
func dictionaryDatabase(t *meta.Table) string { return "\x00" + t.Def.Id }

func (q *Query) dictionaryCalls() error {
	selecting := false
	for i, t := 0, q.text; i < t.Len(); i++ {
		selecting = selecting || t.At(i).Is("SELECT")
		if t.At(i).IsName() && t.At(i+1).Is("(") && ReadsDictionary(t.At(i).Value()) {
			if err := q.at(i).dictionaryArgument(i+1, selecting); err != nil {
				return err
			}
		}
	}
	return nil
}

// dictionaryArgument rewrites the name after an opening bracket. An alias keeps the name of a result's column.
func (q *Query) dictionaryArgument(open int, alias bool) error {
	c := sqltext.Cursor{Text: q.text, Pos: open + 1}
	database, name, ok := c.TableName(q.Database)
	written := q.text.Slice(open+1, c.Pos)
	if !ok || !c.Peek().Is(",", ")") {
		if written, c.Pos, ok = q.constant(open + 1); !ok {
			return cherr.Unsupported("A dictionary's name that is not a constant")
		}
		if first, rest, dotted := strings.Cut(written, "."); dotted {
			database, name = first, rest
		} else {
			database, name = q.Database, written
		}
	}
	t := q.catalog.Table(database, name)
	if err := q.Caller.AuthorizeName(auth.RouteLookup, database, name); err != nil {
		return err
	}
	if t == nil || model.KindOf(t.Def) != model.Dictionary {
		return cherr.New(cherr.BadArguments, "Dictionary (%s) not found", sqltext.Name(written))
	}
	h := hole{Edit: sqltext.Edit{From: open + 1, To: c.Pos, With: sqltext.Quote("." + name)[1:]}, before: "'",
		database: dictionaryDatabase(t)}
	if alias {
		h.before, h.With = "('", h.With+" AS "+sqltext.Name(sqltext.Quote(written))+")"
	}
	q.holes = append(q.holes, h)
	return q.useDictionary(t)
}

func (q *Query) useDictionary(t *meta.Table) error {
	if q.named[[2]string{dictionaryDatabase(t), t.Def.Name}] {
		return nil
	}
	source, err := q.authorizedSource(t, q.Caller, auth.RouteLookup, q.dictionarySource)
	if err != nil {
		return err
	}
	source.Database, source.Name = dictionaryDatabase(t), t.Def.Name
	q.Sources = append(q.Sources, source)
	q.named.add([2]string{source.Database, source.Name})
	return nil
}

func (q *Query) dictionarySource(t *meta.Table, caller auth.Principal) (Source, error) {
	if model.KindOf(t.Def) != model.Dictionary {
		return Source{}, cherr.New(cherr.BadArguments, "Dictionary (%s) not found", sqltext.Name(t.Def.Name))
	}
	if err := cherr.MissingSecrets(credential.OfTable(t.Def)); err != nil {
		return Source{}, err
	}
	definer, err := caller.Behind(q.catalog.Base(), t.Def)
	if err != nil {
		return Source{}, err
	}
	source, err := q.derive("DICTIONARY", t.Def.View.Query, t.Def.View.Database, definer, (*Query).analyze)
	source.Dictionary = t
	return source, err
}
