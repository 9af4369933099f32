package resolve

import (
	"maps"
	"slices"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// accountRecords returns the users reader and owner and the role team, after some statements.
func accountRecords(t *testing.T, statements ...string) (records []*storev1.Record) {
	t.Helper()
	accounts := auth.Accounts{}
	for _, sql := range append([]string{"CREATE USER reader, owner", "CREATE ROLE team"}, statements...) {
		changed, err := accounts.Change(sqltext.NewCursor(sql), auth.DefaultUser(), "shop")
		if err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		maps.Copy(accounts, changed)
	}
	for name, a := range accounts {
		records = append(records, &storev1.Record{Key: "account/" + name, Kind: &storev1.Record_Account{Account: a}})
	}
	return records
}

func definedByOwner(def *storev1.Table) *storev1.Table {
	def.View.Definer = "owner"
	return def
}

// waysToTheSecret returns the table vault.secret, and the definitions in the database shop that lead to it.
func waysToTheSecret() []*storev1.Table {
	const column = "n UInt64"
	return []*storev1.Table{
		metatest.Table("vault.secret", column),
		metatest.View("shop.plain", "SELECT n FROM vault.secret", column),
		metatest.Alias("shop.spread", "Distributed", "vault.secret", column),
		metatest.Alias("shop.narrower", "Distributed", "vault.secret", "n UInt32"),
		metatest.Alias("shop.merged", "Merge", "vault.secret", column),
		definedByOwner(metatest.View("shop.lent", "SELECT n FROM vault.secret", column)),
		definedByOwner(metatest.Dictionary("shop.lookup", "vault.secret", column)),
		definedByOwner(metatest.MaterializedView("shop.filled", "shop.events", "vault.secret", column)),
	}
}

// The queries that reach vault.secret with the reader's own grants, and those that reach it with the grants of owner.
var (
	readersRoutes = []string{
		"SELECT n FROM vault.secret", "SELECT 1 IN vault.secret", "SELECT (SELECT n FROM vault.secret)", "SELECT n FROM plain",
		"SELECT n FROM spread", "SELECT n FROM narrower", "SELECT n FROM merged", "SELECT n FROM merge('vault', '^secret$')",
		"SELECT n FROM cluster('c', vault.secret)", "INSERT INTO other SELECT n FROM vault.secret",
	}
	definersRoutes = []string{
		"SELECT n FROM lent", "SELECT n FROM filled", "SELECT n FROM lookup", "SELECT dictGet('lookup', 'n', 1)",
		"SELECT n FROM dictionary('lookup')",
	}
)

// reaches reports whether a query gets at the parts of the table whose id is vault.secret. It may be refused, or leave the table out.
func reaches(t *testing.T, caller auth.Principal, version *meta.Head, sql string) bool {
	t.Helper()
	s, err := New(sql, "shop", nil)
	if err != nil {
		t.Fatal(err)
	}
	s.Caller = caller
	q, err := resolver.Analyze(t.Context(), s, resolver.CatalogAt(version))
	if err != nil {
		// Today's definition of a view may lead to a table that is newer than the version.
		if !cherr.Has(err, cherr.AccessDenied) && (version.Today == nil || !cherr.Has(err, cherr.UnknownTable)) {
			t.Errorf("%s: %v", sql, err)
		}
		return false
	}
	found := false
	q.eachSource(func(s Source) { found = found || s.Table != nil && s.Table.Def.Id == "vault.secret" })
	return found
}

func TestEveryRouteOfAQueryTakesAGrantOnTheTable(t *testing.T) {
	const front = "GRANT SELECT ON shop.* TO reader"
	const toReader, toOwner = "GRANT SELECT ON vault.secret TO reader", "GRANT SELECT ON vault.secret TO owner"
	for name, c := range map[string]struct {
		grants []string
		// open has the queries that reach the table now, openInPast those that do at an earlier version, and afterRename those that do at
		// a version since which it has got another name.
		open, openInPast, afterRename []string
	}{
		"no grant":          {grants: []string{front}},
		"another privilege": {grants: []string{front, "GRANT INSERT ON vault.secret TO reader, owner"}},
		"only the definer's": {
			grants: []string{front, toOwner}, open: definersRoutes, openInPast: definersRoutes,
		},
		"the definer's, without one on the definition": {grants: []string{toOwner}},
		"the definer's, who is denied history": {
			grants: []string{front, toOwner, "ALTER USER owner SETTINGS as_of = '' CONST"}, open: definersRoutes,
		},
		"only the reader's": {
			grants: []string{front, toReader}, open: readersRoutes, openInPast: slices.Concat(readersRoutes, definersRoutes),
		},
		"the reader's through a role": {
			grants: []string{front, "GRANT SELECT ON vault.secret TO team", "GRANT team TO reader"},
			open:   readersRoutes, openInPast: slices.Concat(readersRoutes, definersRoutes),
		},
		"the reader's on both names": {
			grants: []string{front, toReader, "GRANT SELECT ON vault.renamed TO reader"}, open: readersRoutes,
			openInPast: slices.Concat(readersRoutes, definersRoutes), afterRename: slices.Concat(readersRoutes, definersRoutes),
		},
	} {
		t.Run(name, func(t *testing.T) {
			records := accountRecords(t, c.grants...)
			today := metatest.Catalog{Version: 9, Tables: waysToTheSecret(), Records: records}.Head()
			past := metatest.Catalog{Version: 5, Tables: waysToTheSecret()}.Head()
			past.Today = today

			// The table has got another name, and a new one has taken its place.
			tables, successor := waysToTheSecret(), metatest.Table("vault.secret", "n UInt64")
			tables[0].Name, successor.Id = "renamed", "successor"
			beforeRename := metatest.Catalog{Version: 5, Tables: waysToTheSecret()}.Head()
			beforeRename.Today = metatest.Catalog{Version: 9, Tables: append(tables, successor), Records: records}.Head()

			reader, err := auth.UserAt(today, "reader")
			if err != nil {
				t.Fatal(err)
			}
			for _, v := range []struct {
				name    string
				version *meta.Head
				open    []string
			}{{"now", today, c.open}, {"in the past", past, c.openInPast}, {"before a rename", beforeRename, c.afterRename}} {
				for _, sql := range slices.Concat(readersRoutes, definersRoutes) {
					if got, want := reaches(t, reader, v.version, sql), slices.Contains(v.open, sql); got != want {
						t.Errorf("%s, %s: reaches the table is %t, want %t", sql, v.name, got, want)
					}
					if reaches(t, auth.Principal{}, v.version, sql) {
						t.Errorf("%s, %s: reaches the table for no user", sql, v.name)
					}
				}
			}
		})
	}
}

func TestAStatementWithoutAPrincipalIsRefusedThoughItReadsNoTable(t *testing.T) {
	for _, sql := range []string{"SELECT 1", "SELECT * FROM system.processes"} {
		s, err := New(sql, "default", nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := resolver.Analyze(t.Context(), s, resolver.CatalogAt(metatest.Head())); !cherr.Has(err, cherr.AccessDenied) {
			t.Errorf("%s: got %v", sql, err)
		}
	}
}

func TestAMaterializedViewReadsInsertedRowsWithItsDefinersGrants(t *testing.T) {
	events := metatest.Table("shop.events", "n UInt64")
	view := definedByOwner(metatest.MaterializedView("shop.filled", "shop.events", "", "n UInt64"))
	for _, c := range []struct {
		grant    string
		inserter auth.Principal
		allowed  bool
	}{
		{"GRANT SELECT ON shop.events TO owner", auth.Background(events), true},
		{"GRANT SELECT ON shop.events TO owner", auth.Principal{}, false},
		{"GRANT INSERT ON shop.* TO owner", auth.DefaultUser(), false},
	} {
		head := metatest.Catalog{Tables: []*storev1.Table{events, view}, Records: accountRecords(t, c.grant)}.Head()
		_, err := resolver.AnalyzeFeed(t.Context(), head.ByID(view.Id), head.ByID(events.Id), c.inserter, resolver.CatalogAt(head))
		if c.allowed && err != nil || !c.allowed && !cherr.Has(err, cherr.AccessDenied) {
			t.Errorf("after %s, for user %q: got %v", c.grant, c.inserter.User(), err)
		}
	}
}

func TestARefusalDoesNotTellWhetherTheTableExists(t *testing.T) {
	head := metatest.Catalog{Tables: waysToTheSecret(), Records: accountRecords(t)}.Head()
	reader, err := auth.UserAt(head, "reader")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"secret", "missing"} {
		if _, err := TableToRead(head, reader, auth.RouteCopy, "vault", name); !cherr.Has(err, cherr.AccessDenied) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	if _, err := TableToRead(head, auth.DefaultUser(), auth.RouteCopy, "vault", "missing"); !cherr.Has(err, cherr.UnknownTable) {
		t.Errorf("got %v", err)
	}
}
