package show

import (
	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// accountName reads the name of a user or role, which is the current user's if there is none.
func accountName(req command.Request, cur *sqltext.Cursor) string {
	if t := cur.Peek(); !cur.Accept("CURRENT_USER") && !t.Is("FORMAT", "SETTINGS") && (t.IsName() || t.Kind == sqltext.String) {
		cur.Pos++
		return t.Value()
	}
	return req.Caller.User()
}

func grants(req command.Request, cur *sqltext.Cursor) (command.Result, error) {
	cur.Accept("FOR")
	accounts := auth.AccountsAt(req.Head)
	a, err := accounts.VisibleTo(req.Caller, accountName(req, cur), true)
	if err != nil {
		return command.Result{}, err
	}
	return req.AnswerLines(cur, "GRANTS", accounts.Grants(a))
}

func createAccount(req command.Request, cur *sqltext.Cursor, role bool) (command.Result, error) {
	a, err := auth.AccountsAt(req.Head).VisibleTo(req.Caller, accountName(req, cur), role)
	if err != nil {
		return command.Result{}, err
	}
	return req.AnswerLines(cur, "statement", []string{auth.CreateStatement(a)})
}
