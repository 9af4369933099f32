package door

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// roleParam names an active role in a URL. Among a session's settings it holds those of SET ROLE, in JSON.
const roleParam = "role"

// withActiveRoles narrows a user to the roles that its request names, or else to those that its session does.
func withActiveRoles(user auth.Principal, head *meta.Head, request url.Values, session map[string][]byte) (auth.Principal, error) {
	if names, asked := request[roleParam]; asked {
		return user.WithRoles(names), auth.AccountsAt(head).NeedRoles(user, names)
	}
	stored, set := session[roleParam]
	if !set {
		return user, nil
	}
	var names []string
	err := json.Unmarshal(stored, &names)
	return user.WithRoles(names), err
}

// setRole is the handler of SET ROLE.
func (s *clientSession) setRole(ctx context.Context, req command.Request) (command.Result, error) {
	names, all, err := chosenRoles(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	next := map[string][]byte{}
	maps.Copy(next, s.record.Params)
	delete(next, roleParam)
	if !all {
		next[roleParam], _ = json.Marshal(names) // Strings always encode.
	}
	return command.Result{}, s.keepSettings(ctx, req.Head, next)
}

// chosenRoles returns the roles that a SET ROLE leaves active. With all, those are whichever the user has or comes to have.
func chosenRoles(s scope.Scope) (names []string, all bool, err error) {
	cur := s.Cursor()
	cur.Accept("SET", "ROLE")
	except := cur.Accept("ALL", "EXCEPT")
	all = !except && (cur.Accept("DEFAULT") || cur.Accept("ALL"))
	names = []string{}
	for more := except || !all && !cur.Accept("NONE"); more; more = cur.Accept(",") {
		if !cur.Peek().IsName() && cur.Peek().Kind != sqltext.String {
			return nil, false, parse.ErrUnknownForm
		}
		names = append(names, cur.Peek().Value())
		cur.Pos++
	}
	if err := auth.AccountsAt(s.Head).NeedRoles(s.Caller, names); err != nil {
		return nil, false, err
	}
	if cur.Pos < cur.Len() {
		return nil, false, parse.ErrUnknownForm
	}
	if except {
		return slices.DeleteFunc(s.Caller.OwnRoles(), func(name string) bool { return slices.Contains(names, name) }), false, nil
	}
	return names, all, nil
}
