package door

import (
	"context"
	"maps"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/account"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// setter runs SET.
type setter struct {
	session  *clientSession
	defaults settings.Defaults
	engine   *engine.Engine
}

func (h setter) set(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	if cur.Has(1, "DEFAULT", "ROLE", "ALL") {
		return command.Result{}, nil // All of a user's roles are always default ones.
	}
	entries := parse.SettingsAt(cur.Text, 0)
	if len(entries) == 0 || entries[len(entries)-1].To != cur.Len() {
		return command.Result{}, parse.ErrUnknownForm
	}
	if err := req.Caller.Profile().CheckChanges(h.defaults, h.session.inherited, entries); err != nil {
		return command.Result{}, err
	}
	next, changed, err := applySet(h.session.record.Params, cur.Text, entries, h.defaults)
	if err != nil {
		return command.Result{}, err
	}
	if err := (account.Handlers{Engine: h.engine, Defaults: h.defaults}).CheckSettings(ctx, changed); err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.session.keepSettings(ctx, req.Head, next)
}

// applySet returns a session's settings after the entries of a SET, and the values that those give.
func applySet(
	before map[string][]byte, t *sqltext.Text, entries []parse.Setting, defaults settings.Defaults,
) (next map[string][]byte, changed url.Values, err error) {
	next, changed = map[string][]byte{}, url.Values{}
	maps.Copy(next, before)
	for _, entry := range entries {
		name := defaults.ProperName(entry.Name)
		switch value := t.At(entry.From + 2); {
		case value.Is("DEFAULT"):
			delete(next, name)
			changed.Set(name, defaults[name].Value)
		case value.Is("{") && t.At(entry.From+3).IsName():
			return nil, nil, cherr.Unsupported("A parameter as a value in SET")
		default:
			next[name] = []byte(entry.Value)
			changed.Set(name, entry.Value)
		}
	}
	return next, changed, nil
}
