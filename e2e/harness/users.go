package harness

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// NewUser creates a user for this test, with grants in which $DB is the endpoint's database.
func NewUser(t testing.TB, admin testcluster.Endpoint, name, options string, grants ...string) testcluster.Endpoint {
	t.Helper()
	user := admin
	user.User, user.Password = admin.Database+"_"+name, "password of "+name
	Run(t, admin, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s' %s", user.User, user.Password, options))
	for _, grant := range grants {
		Run(t, admin, "GRANT "+strings.ReplaceAll(grant, "$DB", admin.Database)+" TO "+user.User)
	}
	return user
}

// WantDenied checks that each statement fails with ACCESS_DENIED.
func WantDenied(t testing.TB, e testcluster.Endpoint, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		if reply := Do(t, e, testcluster.Request{SQL: sql}); reply.Code != CodeAccessDenied {
			t.Errorf("%s: want ACCESS_DENIED, got code %d: %.300s", sql, reply.Code, reply.Body)
		}
	}
}
