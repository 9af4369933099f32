package door

import (
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func changesAccounts(sql string) bool {
	return sqltext.NewLexer(sql).Next().Is("GRANT", "REVOKE", "CREATE", "ALTER", "DROP") && auth.Changes(sqltext.Parse(sql))
}

// changeAccounts runs a statement about users, roles or grants.
func (c *call) changeAccounts(ctx context.Context) error {
	records := c.Head.Records
	changed, err := records.Accounts.Change(c.Cursor(), c.Caller.Rights, c.Database)
	if err != nil || len(changed) == 0 {
		return c.done(err)
	}
	var ops []*storev1.Op
	for _, name := range slices.Sorted(maps.Keys(changed)) {
		if err := c.checkAccount(ctx, name, changed[name]); err != nil {
			return err
		}
		ops = append(ops, records.PutAccount(name, changed[name]))
	}
	return c.done(c.Meta.Commit(ctx, c.Head, ops...))
}

// checkAccount refuses an account whose statements could not run, or with nil the end of one that views need.
func (c *call) checkAccount(ctx context.Context, name string, a *storev1.Account) error {
	if a == nil {
		for _, t := range c.Head.All() {
			if t.Def.View.GetDefiner() == name {
				return cherr.New(cherr.HasDependents, "User `%s` is the definer of %s.%s", name, t.Def.Database, t.Def.Name)
			}
		}
	}
	if auth.LimitsHistory(a) && !auth.LimitsHistory(c.Head.Records.Accounts[name]) && c.Meta.Format() < 2 {
		return cherr.New(cherr.NotImplemented, "A constraint on %s needs stored format 2, since older nodes ignore it: run `tidehouse upgrade`", auth.AsOf)
	}
	params := url.Values{}
	for _, s := range a.GetSettings() {
		value, _ := c.Runner.Setting(s.Name)
		if s.Name = c.Runner.SettingName(s.Name); s.Value != nil {
			value = s.GetValue()
		}
		params.Set(s.Name, value)
	}
	if len(params) == 0 {
		return nil
	}
	return c.checkSettings(ctx, params)
}

// accountName reads the name of a user or role, which is the current user's if there is none.
func (c *call) accountName(cur *sqltext.Cursor) string {
	if t := cur.Peek(); !cur.Accept("CURRENT_USER") && !t.Is("FORMAT", "SETTINGS") && (t.IsName() || t.Kind == sqltext.String) {
		cur.Pos++
		return t.Value()
	}
	return c.Client.User
}

func (c *call) showGrants(ctx context.Context, cur *sqltext.Cursor) error {
	cur.Accept("FOR")
	accounts := c.Head.Records.Accounts
	a, err := accounts.Shown(c.accountName(cur), true, c.Caller.Rights)
	if err != nil {
		return err
	}
	return c.answerLines(ctx, cur, "GRANTS", accounts.Grants(a))
}

func (c *call) showCreateAccount(ctx context.Context, cur *sqltext.Cursor, role bool) error {
	a, err := c.Head.Records.Accounts.Shown(c.accountName(cur), role, c.Caller.Rights)
	if err != nil {
		return err
	}
	return c.answerLines(ctx, cur, "statement", []string{auth.Declared(a)})
}
