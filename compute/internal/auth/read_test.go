package auth

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

var routes = map[string]Route{
	"query": RouteQuery, "lookup": RouteLookup, "feed": RouteFeed, "publish": RoutePublish, "copy": RouteCopy, "undrop": RouteUndrop,
	"statistics": RouteStatistics, "definition": RouteDefinition, "prewarm": RoutePrewarm,
}

const (
	everyRoute   = "copy definition feed lookup prewarm publish query statistics undrop"
	selectRoutes = "copy definition feed lookup prewarm query statistics"
	showRoutes   = "definition prewarm"
)

// The versions of the tests: one that is read, and the current one.
const pastVersion, currentVersion = 5, 10

// versionWith returns the current version, whose accounts were last changed in another.
func versionWith(as Accounts, changed uint64, tables ...*storev1.Table) *meta.Head {
	catalog := metatest.Catalog{Version: currentVersion, Tables: tables}
	for name, a := range as {
		record := &storev1.Record{Key: "account/" + name, Version: changed, Kind: &storev1.Record_Account{Account: a}}
		catalog.Records = append(catalog.Records, record)
	}
	return catalog.Head()
}

// before returns an earlier version, which has no accounts of its own.
func before(today *meta.Head, tables ...*storev1.Table) *meta.Head {
	past := metatest.Catalog{Version: pastVersion, Tables: tables}.Head()
	past.Today = today
	return past
}

// accountsWith returns the user u, the role r and what the statements make of them. They are separated by semicolons.
func accountsWith(t *testing.T, statements string) Accounts {
	t.Helper()
	all := []string{"CREATE USER u", "CREATE ROLE r"}
	if statements != "" {
		all = append(all, strings.Split(statements, "; ")...)
	}
	return accountsAfter(t, all...)
}

func userU(t *testing.T, as Accounts) Principal {
	t.Helper()
	user, err := as.User("u")
	if err != nil {
		t.Fatal(err)
	}
	return user
}

// openRoutes names the routes by which a principal may read a table, in order.
func openRoutes(t *testing.T, p Principal, version *meta.Head, table *storev1.Table) string {
	t.Helper()
	var open []string
	for _, name := range slices.Sorted(maps.Keys(routes)) {
		switch err := p.AuthorizeRead(version, routes[name], table); {
		case err == nil:
			open = append(open, name)
		case !cherr.Has(err, cherr.AccessDenied, cherr.ConstraintViolation):
			t.Errorf("route %s fails with %v", name, err)
		}
	}
	return strings.Join(open, " ")
}

func TestEachRouteTakesItsGrant(t *testing.T) {
	table := metatest.Table("shop.t")
	for grants, want := range map[string]string{
		"":                                    "",
		"GRANT ALL ON shop.other TO u":        "",
		"GRANT ALL ON *.* TO r":               "",
		"GRANT S3 ON *.* TO u":                "",
		"GRANT SHOW ON shop.t TO u":           showRoutes,
		"GRANT INSERT ON shop.t TO u":         showRoutes,
		"GRANT dictGet ON shop.t TO u":        "definition lookup prewarm",
		"GRANT UNDROP TABLE ON shop.* TO u":   "definition prewarm undrop",
		"GRANT SELECT ON shop.t TO u":         selectRoutes,
		"GRANT SELECT ON shop.* TO u":         selectRoutes,
		"GRANT SELECT, S3 ON *.* TO u":        "copy definition feed lookup prewarm publish query statistics",
		"GRANT ALL ON *.* TO u":               everyRoute,
		"GRANT ALL ON *.* TO r; GRANT r TO u": everyRoute,
		"GRANT SELECT ON shop.* TO u; REVOKE SELECT ON shop.t FROM u":                        "",
		"CREATE ROLE inner; GRANT SELECT ON shop.t TO inner; GRANT inner TO r; GRANT r TO u": selectRoutes,
	} {
		as := accountsWith(t, grants)
		if got := openRoutes(t, userU(t, as), versionWith(as, 1, table), table); got != want {
			t.Errorf("after %q, the open routes are %q, want %q", grants, got, want)
		}
	}
}

func TestPrincipalsThatAreNoPlainUser(t *testing.T) {
	table, temporary := metatest.Table("shop.t"), metatest.Table(model.TemporaryPrefix+"mine.t")
	letters, standard := metatest.Table(model.DeadLetterDatabase+"."+model.DeadLetterTable), metatest.Table("information_schema.tables")
	as := accountsWith(t, "GRANT SELECT ON shop.t, SELECT ON system.dead_letter_queue TO r; GRANT r TO u")
	user := userU(t, as)
	inSession := func(p Principal, database string) Principal {
		p.Temporary = database
		return p
	}
	for name, c := range map[string]struct {
		principal Principal
		table     *storev1.Table
		want      string
	}{
		"the zero value":                        {Principal{}, table, ""},
		"the zero value, on a standard view":    {Principal{}, standard, ""},
		"the zero value, in a session":          {Principal{Temporary: temporary.Database}, temporary, ""},
		"the zero value, with a role":           {Principal{}.WithRoles([]string{"r"}), table, ""},
		"the default user":                      {DefaultUser(), table, everyRoute},
		"the default user, with no role":        {DefaultUser().WithRoles(nil), table, everyRoute},
		"the default user, in another session":  {inSession(DefaultUser(), model.TemporaryPrefix+"other"), temporary, ""},
		"a user, with its role on":              {user.WithRoles([]string{"r"}), table, selectRoutes},
		"a user, with its role off":             {user.WithRoles(nil), table, ""},
		"a user, on a standard view":            {user.WithRoles(nil), standard, selectRoutes},
		"a user, on dead letters":               {user, letters, selectRoutes},
		"a user, in its session":                {inSession(user, temporary.Database), temporary, selectRoutes + " undrop"},
		"background work, on its table":         {Background(table), table, selectRoutes},
		"background work, on another":           {Background(metatest.Table("shop.other")), table, ""},
		"background work, on its dead letters":  {Background(table, letters), letters, selectRoutes},
		"background work, without dead letters": {Background(table), letters, ""},
	} {
		if got := openRoutes(t, c.principal, versionWith(as, 1, table), c.table); got != c.want {
			t.Errorf("%s: the open routes are %q, want %q", name, got, c.want)
		}
	}
}

func TestAnUnknownRouteIsRefusedEvenToTheDefaultUser(t *testing.T) {
	table := metatest.Table("shop.t")
	for _, route := range []Route{0, Route(len(routes) + 1)} {
		if err := DefaultUser().AuthorizeRead(metatest.Head(table), route, table); !cherr.Has(err, cherr.AccessDenied) {
			t.Errorf("route %d: got %v", route, err)
		}
	}
}

func TestTheZeroValueMayDoNothing(t *testing.T) {
	var nobody Principal
	as := accountsWith(t, "")
	if nobody.IsDefault() || Background().IsDefault() || !DefaultUser().IsDefault() {
		t.Error("only DefaultUser is the default user")
	}
	_, behind := nobody.Behind(versionWith(as, 1), &storev1.Table{View: &storev1.View{Definer: Default}})
	_, visible := as.VisibleTo(nobody, "u", false)
	_, granted := as.Change(sqltext.NewCursor("GRANT USAGE ON *.* TO u"), nobody, "shop")
	for name, err := range map[string]error{"Need": nobody.Need(0, "", ""), "Behind": behind, "VisibleTo": visible, "Change": granted} {
		if !cherr.Has(err, cherr.AccessDenied) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestThePastIsReadUnderTodaysGrants(t *testing.T) {
	table, view := metatest.Table("shop.t"), metatest.MaterializedView("shop.t", "raw.events", "")
	renamed := metatest.Table("vault.secret")
	renamed.Id = table.Id
	replacement := metatest.Table("shop.t")
	replacement.Id = "another"
	inVault := &clusterv1.TableName{Database: "vault", Name: "t"}
	const onName, onDatabase = "GRANT SELECT ON shop.t TO u", "GRANT SELECT ON shop.* TO u"
	const byNameAlone = "feed" // Its rows are always an insert's, never the past's.
	const noRows = "definition feed prewarm"
	for name, c := range map[string]struct {
		then, now *storev1.Table
		lastName  *clusterv1.TableName
		grants    string
		want      string
	}{
		"kept, without a grant":              {table, table, nil, "", ""},
		"kept":                               {table, table, nil, onName, selectRoutes},
		"kept, through a role":               {table, table, nil, "GRANT SELECT ON shop.t TO r; GRANT r TO u", selectRoutes},
		"renamed, on the old name":           {table, renamed, nil, onDatabase, byNameAlone},
		"renamed, on the new name":           {table, renamed, nil, "GRANT SELECT ON vault.secret TO u", ""},
		"renamed, on both":                   {table, renamed, nil, onName + "; GRANT SELECT ON vault.secret TO u", selectRoutes},
		"renamed, with dictGet on the new":   {table, renamed, nil, onName + "; GRANT dictGet ON vault.secret TO u", noRows},
		"replaced, on the name":              {table, replacement, nil, onName, byNameAlone},
		"replaced, on the database":          {table, replacement, nil, onDatabase, selectRoutes},
		"moved and dropped":                  {table, replacement, inVault, onDatabase, byNameAlone},
		"dropped who knows where":            {table, replacement, &clusterv1.TableName{}, onDatabase, byNameAlone},
		"dropped who knows where, on *.*":    {table, replacement, &clusterv1.TableName{}, "GRANT SELECT, SHOW ON *.* TO u", selectRoutes},
		"a dropped view, without its source": {view, replacement, nil, onDatabase, noRows},
		"a dropped view, with its source":    {view, replacement, nil, onDatabase + "; GRANT SELECT ON raw.events TO u", selectRoutes},
	} {
		past := before(versionWith(accountsWith(t, c.grants), 1, c.now), c.then)
		if c.lastName != nil {
			past.LastNames = map[string]*clusterv1.TableName{c.then.Id: c.lastName}
		}
		if got := openRoutes(t, userU(t, AccountsAt(past)), past, c.then); got != c.want {
			t.Errorf("%s: the open routes are %q, want %q", name, got, c.want)
		}
		if got := openRoutes(t, DefaultUser(), past, c.then); got != everyRoute {
			t.Errorf("%s: the default user's open routes are %q", name, got)
		}
		if got := openRoutes(t, Principal{}, past, c.then); got != "" {
			t.Errorf("%s: the zero value's open routes are %q", name, got)
		}
	}
}

func TestUndropTakesAGrantThatWasMeantForTheTable(t *testing.T) {
	table := metatest.Table("shop.t")
	const onName, onDatabase = "GRANT UNDROP TABLE ON shop.t TO u", "GRANT UNDROP TABLE ON shop.* TO u"
	for _, c := range []struct {
		grants  string
		changed uint64
		want    cherr.Code
	}{
		{onName, pastVersion, 0},
		{onName, pastVersion + 1, cherr.AccessDenied},
		{onDatabase, pastVersion + 1, 0},
		{"GRANT SELECT ON shop.* TO u", 1, cherr.AccessDenied},
		{onDatabase + "; ALTER USER u SETTINGS as_of = '' CONST", 1, cherr.ConstraintViolation},
		{onDatabase + "; ALTER USER u SETTINGS as_of MIN 6", 1, cherr.ConstraintViolation},
		{onDatabase + "; ALTER USER u SETTINGS as_of MIN 5", 1, 0},
	} {
		as := accountsWith(t, c.grants)
		err := userU(t, as).AuthorizeRead(before(versionWith(as, c.changed), table), RouteUndrop, table)
		if codeOf(err) != c.want {
			t.Errorf("after %q in version %d: got %v, want code %d", c.grants, c.changed, err, c.want)
		}
	}
}

func codeOf(err error) cherr.Code {
	if err == nil {
		return 0
	}
	return cherr.From(err).Code
}

func TestWhoseGrantsCountBehindADefinition(t *testing.T) {
	as := accountsWith(t, "CREATE USER owner; CREATE USER recent SETTINGS as_of MIN 6")
	today := versionWith(as, 1)
	past, reader := before(today), userU(t, as)
	reader.Temporary = model.TemporaryPrefix + "mine"
	for name, c := range map[string]struct {
		reader    Principal
		version   *meta.Head
		definer   string
		user      string
		authority Authority
		code      cherr.Code
	}{
		"a plain view":                     {reader, today, "", "u", OwnGrants, 0},
		"a definer's view":                 {reader, today, "owner", "owner", OwnGrants, 0},
		"a view whose definer is gone":     {reader, today, "gone", "", OwnGrants, cherr.UnknownUser},
		"a view whose definer is a role":   {reader, today, "r", "", OwnGrants, cherr.UnknownUser},
		"a past plain view":                {reader, past, "", "u", OwnGrants, 0},
		"a past definer's view":            {reader, past, "owner", "u", InPlaceOfDefiner, 0},
		"today's view over the past":       {reader.ViaCurrentDefinition(), past, "owner", "owner", CurrentDefiner, 0},
		"a plain view inside that":         {reader.ViaCurrentDefinition(), past, "", "u", CurrentDefiner, 0},
		"a definer who is denied the past": {reader.ViaCurrentDefinition(), past, "recent", "", OwnGrants, cherr.AccessDenied},
	} {
		got, err := c.reader.Behind(c.version, &storev1.Table{View: &storev1.View{Definer: c.definer}})
		if got.User() != c.user || got.Authority() != c.authority || got.Temporary != "" || codeOf(err) != c.code {
			t.Errorf("%s: got user %q, authority %d, session %q and %v; want user %q, authority %d, no session and code %d",
				name, got.User(), got.Authority(), got.Temporary, err, c.user, c.authority, c.code)
		}
	}
}
