package door

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// roleParam names an active role in a URL. Among a session's settings it holds those of SET ROLE, in JSON.
const roleParam = "role"

// chooseRoles narrows a user's rights to the roles that the request or else its session names, and takes those out of params.
func (c *call) chooseRoles(rights auth.Principal, params url.Values) (auth.Principal, error) {
	params.Del(roleParam)
	c.inherited.Del(roleParam)
	if names, asked := c.Input.Params[roleParam]; asked {
		return rights.WithRoles(names), auth.AccountsAt(c.Head).NeedRoles(rights, names)
	}
	stored, set := c.session.Params[roleParam]
	if !set {
		return rights, nil
	}
	var names []string
	err := json.Unmarshal(stored, &names)
	return rights.WithRoles(names), err
}

// setRole runs SET ROLE, from after those words.
func (c *call) setRole(ctx context.Context, cur *sqltext.Cursor) error {
	next := map[string][]byte{}
	maps.Copy(next, c.session.Params)
	delete(next, roleParam)
	except := cur.Accept("ALL", "EXCEPT")
	if except || !cur.Accept("DEFAULT") && !cur.Accept("ALL") {
		names := []string{}
		for more := except || !cur.Accept("NONE"); more; more = cur.Accept(",") {
			if !cur.Peek().IsName() && cur.Peek().Kind != sqltext.String {
				return parse.ErrUnknownForm
			}
			names = append(names, cur.Peek().Value())
			cur.Pos++
		}
		if err := auth.AccountsAt(c.Head).NeedRoles(c.Caller, names); err != nil {
			return err
		}
		if except {
			names = slices.DeleteFunc(c.Caller.OwnRoles(), func(name string) bool { return slices.Contains(names, name) })
		}
		next[roleParam], _ = json.Marshal(names) // Strings always encode.
	}
	if cur.Pos < cur.Len() {
		return parse.ErrUnknownForm
	}
	return c.keepSettings(ctx, next)
}
