package frontdoor

import (
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/access"
	"github.com/tidehouse/tidehouse/compute/internal/activity"
	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/meta"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// call is a request being run against one version of the catalog.
type call struct {
	*Door
	Request
	*statement.Statement
	hold *meta.Hold
	// head is the current version, and source the one whose tables the statement reads.
	head, source *meta.Head
	// stale is set if metad is away, to the version that is read then. head is then the newest that the node knows.
	stale *meta.Head
	entry *activity.Entry
	// session is the call's own copy. inherited is the settings that it and the user's profile give.
	session   *storev1.Session
	inherited url.Values
}

// catalog returns the names that the statement reads.
func (c *call) catalog() statement.Catalog { return c.Runner.Catalog(c.source) }

func (c *call) analyze(s *statement.Statement) (*statement.Query, error) {
	q, err := statement.Analyze(s, c.catalog())
	if err == nil {
		err = c.visit.mayRead(q)
	}
	return q, err
}

// tableName reads the name of an existing table, which may be a temporary one.
func (c *call) tableName(cur *sqltext.Cursor) (database, name string, ok bool) {
	return c.Caller.TableName(cur, c.head, c.Database)
}

// table returns a table of the current version on which the user has privileges.
func (c *call) table(p access.Privilege, database, name string) (*meta.Table, error) {
	return statement.NeedTable(c.head, c.Caller, p, database, name)
}

// done replies to a statement without a result, unless it failed with another error than those to be ignored.
func (c *call) done(err error, ignored ...cherr.Code) error {
	if err != nil && !cherr.Has(err, ignored...) {
		return err
	}
	return c.Reply(nil, nil)
}

// when returns the codes if the condition holds.
func when(condition bool, codes ...cherr.Code) []cherr.Code {
	if condition {
		return codes
	}
	return nil
}
