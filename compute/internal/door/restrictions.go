package door

import (
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// restrictions is what may forbid a statement because of how or where it came. Its own settings may forbid it too.
type restrictions struct {
	// byMethod says that it came by an HTTP method that allows no change.
	byMethod bool
	// readOnlyGroup names the node's compute group, if that is read-only.
	readOnlyGroup string
	inTransaction bool
}

// refuse holds a statement's traits against its settings and circumstances. Grants are for its handler to check.
func (r restrictions) refuse(s *resolve.Statement) error {
	switch {
	case s.Kind == parse.Empty:
		return cherr.New(cherr.SyntaxError, "Empty query")
	case s.ReadBuckets != "" && !s.Is(parse.TakesReadBuckets):
		return resolve.ErrReadBuckets()
	case r.inTransaction && (s.Kind == parse.Unknown || s.Is(parse.Changes) && !s.Is(parse.Stageable)):
		return command.ErrNotStageable()
	case s.Kind == parse.Unknown:
		return parse.ErrUnknownForm
	case s.ReadsPast() && !s.Is(parse.TakesAsOf):
		return cherr.New(cherr.BadArguments, "as_of is for statements that read or clone; the past cannot be changed")
	case r.readOnly(s) && !s.Is(parse.RunsReadOnly), r.readOnlyGroup != "" && !s.Is(parse.RunsOnReadOnlyGroup):
		return r.errReadOnly(s.Caller.User())
	case s.Settings.Off("allow_ddl") && s.Is(parse.DDL):
		return cherr.New(cherr.QueryIsProhibited, "Cannot execute query. DDL queries are prohibited for the user %s", s.Caller.User())
	case s.Is(parse.Defines):
		return secrets.CheckUnmasked(s.Tokens())
	}
	return nil
}

func (r restrictions) readOnly(s *resolve.Statement) bool { return r.byMethod || s.Settings.ReadOnly() }

// errIfReadOnly returns the error for a handler to give, if a statement that was let through turns out to change something. It is
// nil if the statement may.
func (r restrictions) errIfReadOnly(s *resolve.Statement) error {
	if !s.Is(parse.Changes) || !r.readOnly(s) && (r.readOnlyGroup == "" || s.Kind == parse.Kill) {
		return nil
	}
	return r.errReadOnly(s.Caller.User())
}

func (r restrictions) errReadOnly(user string) error {
	hint := ""
	if r.readOnlyGroup != "" {
		hint = ". Compute group " + r.readOnlyGroup + " is read-only: send changes to a node of another"
	} else if r.byMethod {
		hint = ". For queries over HTTP, method GET implies readonly. You should use method POST for modifying queries"
	}
	return cherr.New(cherr.ReadOnly, "%s: Cannot execute query in readonly mode%s", user, hint)
}
