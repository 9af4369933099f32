package security

import (
	"bytes"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestAsOfHoldsForItsSubquery(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (k UInt64) ENGINE = MergeTree ORDER BY k", "CREATE VIEW v AS SELECT k FROM t",
		"CREATE DICTIONARY d (k UInt64, x UInt64) PRIMARY KEY k "+
			"SOURCE(CLICKHOUSE(QUERY 'SELECT k, k AS x FROM t')) LAYOUT(HASHED()) LIFETIME(0)",
		"INSERT INTO t VALUES (1)")
	first := VersionNow(t, e)
	Run(t, e, "INSERT INTO t VALUES (2)")
	second := VersionNow(t, e)
	Run(t, e, "DELETE FROM t WHERE k = 2", "INSERT INTO t VALUES (4)", "CREATE TABLE later (k UInt64) ENGINE = MergeTree ORDER BY k")
	// The sum of t is 1 at @1, 3 at @2, and 5 now.
	fill := strings.NewReplacer("@1", "SETTINGS as_of = "+first, "@2", "SETTINGS as_of = "+second, "$DB", e.Database)
	for sql, want := range map[string]string{
		"SELECT * FROM (SELECT * FROM t @2) EXCEPT SELECT * FROM t":                                            "2",
		"SELECT * FROM t @2 EXCEPT SELECT * FROM t":                                                            "2",
		"SELECT * FROM t EXCEPT (SELECT * FROM t @2)":                                                          "4",
		"SELECT sum(k) FROM t UNION ALL SELECT sum(k) FROM t @2":                                               "3\n3",
		"SELECT sum(k) FROM (SELECT k FROM t UNION ALL SELECT k FROM t @2)":                                    "8",
		"SELECT (SELECT sum(k) FROM t @1), (SELECT sum($DB.t.k) FROM $DB.t @2), sum(k) FROM t":                 "1\t3\t5",
		"SELECT k FROM t WHERE k NOT IN (SELECT k FROM t @2)":                                                  "4",
		"SELECT (SELECT 2 IN t @2), 2 IN t":                                                                    "1\t0",
		"SELECT old.k FROM (SELECT k FROM t @2) AS old LEFT ANTI JOIN t ON t.k = old.k":                        "2",
		"WITH t AS (SELECT k FROM t @2) SELECT sum(k), (SELECT sum(k) FROM $DB.t) FROM t":                      "3\t5",
		"WITH c AS (SELECT k FROM t) SELECT (SELECT sum(k) FROM t WHERE k NOT IN c @2)":                        "2",
		"SELECT (SELECT sum(k) FROM v @2), sum(k) FROM v":                                                      "3\t5",
		"SELECT (SELECT sum(k) FROM merge('^t$') @2), sum(k) FROM merge('^t$')":                                "3\t5",
		"SELECT (SELECT sum(k) FROM cluster(c, t) @2), sum(k) FROM t":                                          "3\t5",
		"SELECT (SELECT dictHas(d, 2) @2), dictHas(d, 2)":                                                      "1\t0",
		"SELECT (SELECT sum(k) + 10 * (SELECT sum(k) FROM t @1) FROM t @2), sum(k) FROM t":                     "13\t5",
		"SELECT (SELECT sum(k) FROM t SETTINGS as_of = DEFAULT), sum(k) FROM t @1":                             "5\t1",
		"SELECT (SELECT count() FROM system.tables WHERE database = '$DB' @1), count() FROM later":             "3\t0",
		"SELECT (SELECT version FROM system.catalog_version @1) < version FROM system.catalog_version":         "1",
		"SELECT groupArray(k) FROM view(SELECT k FROM t WHERE k > 1 @2) AS a WHERE k NOT IN (SELECT k FROM t)": "[2]",
	} {
		WantResult(t, e, fill.Replace(sql), want)
	}
	inURL := testcluster.Request{SQL: fill.Replace("SELECT (SELECT sum(k) FROM t @2), sum(k) FROM t"), Params: url.Values{"as_of": {first}}}
	reply := Succeed(t, e, inURL)
	Equal(t, "a subquery under the URL's as_of", reply.Body, "3\t1\n")
	Equal(t, "its nodes", reply.Nodes(), 1)

	WantError(t, Attempt(t, e, fill.Replace("SELECT * FROM later, (SELECT * FROM later @1) AS old")), CodeUnknownTable, "later")
	WantError(t, Attempt(t, e, fill.Replace("SELECT (SELECT 1 IN later @1) FROM later")), CodeUnknownTable, "later")
	WantError(t, Attempt(t, e, fill.Replace("CREATE VIEW w AS SELECT * FROM (SELECT * FROM t @1)")), CodeNotImplemented, "as_of")
	WantError(t, Attempt(t, e, fill.Replace("DELETE FROM t WHERE k IN (SELECT k FROM t @1)")), CodeBadArguments, "as_of")
	for _, narrowing := range []string{"changes_since = " + first, "read_buckets = '0'"} {
		WantError(t, Attempt(t, e, "SELECT * FROM t WHERE k IN (SELECT k FROM t SETTINGS "+narrowing+")"), CodeBadArguments, "subqueries")
	}

	const deleted = " SELECT * FROM (SELECT * FROM t @2) EXCEPT SELECT * FROM t"
	Equal(t, "the deleted rows", Run(t, e, fill.Replace("CREATE TABLE gone ENGINE = Memory AS"+deleted), "SELECT * FROM gone"), "2")
	Equal(t, "the rows put back", Run(t, e, fill.Replace("INSERT INTO t"+deleted), "SELECT sum(k) FROM t"), "7")
}

// tenants is a database whose table raw has a row for each of the tenants a and b, and one of views over it.
type tenants struct {
	testing.TB
	admin testcluster.Endpoint
	fill  *strings.Replacer
}

func newTenants(t testing.TB) *tenants {
	node := NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint
	s := &tenants{TB: t, admin: InNewDatabase(t, node)}
	s.fill = strings.NewReplacer("$DB", s.admin.Database, "$HID", NewDatabase(t, node), "$DEFINER", "SQL SECURITY DEFINER")
	s.run("CREATE TABLE $HID.raw (k UInt64, tenant String) ENGINE = MergeTree ORDER BY k", "INSERT INTO $HID.raw VALUES (1, 'a'), (2, 'b')")
	return s
}

func (s *tenants) run(statements ...string) {
	s.Helper()
	for _, sql := range statements {
		Run(s, s.admin, s.fill.Replace(sql))
	}
}

func (s *tenants) asOfNow() string { return " SETTINGS as_of = " + VersionNow(s, s.admin) }

func TestPastRowsAreReadThroughTodaysViews(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	const all, onlyA = " AS SELECT * FROM $HID.raw", " AS SELECT * FROM $HID.raw WHERE tenant = 'a'"
	const dictionary = " DICTIONARY dict (k UInt64, tenant String) PRIMARY KEY k LAYOUT(HASHED()) LIFETIME(0) " +
		"SOURCE(CLICKHOUSE(DB '$HID' TABLE 'raw'"
	s.run("CREATE VIEW narrowed $DEFINER"+all, "CREATE VIEW dropped $DEFINER"+all, "CREATE VIEW demoted $DEFINER"+all,
		"CREATE"+dictionary+"))",
		"CREATE VIEW $HID.inner"+all, "CREATE VIEW nested $DEFINER AS SELECT * FROM $HID.inner",
		"CREATE VIEW invoker AS SELECT * FROM narrowed",
		"CREATE VIEW $HID.wide"+all, "CREATE VIEW $HID.slim"+onlyA, "CREATE VIEW exchanged $DEFINER AS SELECT * FROM $HID.wide",
		"CREATE TABLE far AS $HID.raw ENGINE = Distributed(c, '$DB', narrowed)",
		"CREATE TABLE merged AS $HID.raw ENGINE = Merge('$DB', '^narrowed$')",
		"CREATE TABLE $HID.part ENGINE = MergeTree ORDER BY k"+onlyA, "CREATE TABLE $HID.source AS $HID.raw",
		"CREATE MATERIALIZED VIEW fed TO $HID.raw AS SELECT * FROM $HID.source",
		"CREATE TABLE $HID.allowed ENGINE = MergeTree ORDER BY tenant AS SELECT tenant FROM $HID.raw",
		"CREATE VIEW listed $DEFINER"+all+" WHERE tenant IN (SELECT tenant FROM $HID.allowed)",
		"CREATE MATERIALIZED VIEW stored ENGINE = Memory POPULATE"+all,
		"CREATE VIEW both $DEFINER"+onlyA+" UNION ALL SELECT * FROM $HID.source")
	reader := NewUser(t, s.admin, "reader", "", "SELECT, UNDROP TABLE ON $DB.*")
	then := s.asOfNow()
	WantResult(t, reader, "SELECT count() FROM listed"+then, "2")
	s.run("CREATE OR REPLACE VIEW narrowed $DEFINER"+onlyA, "DROP VIEW dropped", "CREATE OR REPLACE VIEW demoted"+all,
		"CREATE OR REPLACE"+dictionary+` WHERE 'tenant = \'a\''))`, "CREATE OR REPLACE VIEW $HID.inner"+onlyA,
		"EXCHANGE TABLES $HID.wide AND $HID.slim",
		"DROP VIEW fed", "CREATE MATERIALIZED VIEW fed TO $HID.part AS SELECT * FROM $HID.source",
		"CREATE OR REPLACE MATERIALIZED VIEW stored ENGINE = Memory POPULATE"+onlyA,
		"DELETE FROM $HID.allowed WHERE tenant = 'b'", "INSERT INTO $HID.raw VALUES (3, 'a')")

	for _, from := range []string{
		"narrowed", "nested", "invoker", "exchanged", "dict", "dictionary(dict)", "far", "merged", "merge('^narrowed$')",
		"cluster(c, narrowed)", "fed", "both",
	} {
		WantResult(t, reader, "SELECT groupArray((k, tenant)) FROM "+from+then, "[(1,'a')]")
	}
	WantResult(t, reader, "SELECT (SELECT groupArray(k) FROM narrowed"+then+"), dictHas(dict, 3)", "[1]\t1")
	WantResult(t, reader, "SELECT dictHas(dict, 1), dictHas(dict, 2), dictHas(dict, 3)"+then, "1\t0\t0")
	WantDenied(t, reader, "SELECT * FROM dropped"+then, "SELECT * FROM demoted"+then, "SELECT * FROM listed"+then,
		"SELECT * FROM stored"+then, "UNDROP TABLE dropped")

	// Those who could read the tables themselves get the definitions as they were.
	owner := NewUser(t, s.admin, "owner", "", "SELECT ON $DB.*", s.fill.Replace("SELECT ON $HID.*"))
	for _, e := range []testcluster.Endpoint{s.admin, owner} {
		for _, from := range []string{"narrowed", "dropped", "listed", "dict", "stored"} {
			WantResult(t, e, "SELECT arraySort(groupArray(k)) FROM "+from+then, "[1,2]")
		}
	}

	s.run("RENAME TABLE $HID.raw TO $HID.moved", "CREATE OR REPLACE VIEW narrowed $DEFINER AS SELECT * FROM $HID.moved WHERE tenant = 'a'")
	WantResult(t, reader, "SELECT groupArray(k) FROM narrowed"+then, "[1]")
}

// A spread query has its views written out in it, where the reader's own names must not reach them.
func TestAReadersLambdaReplacesNoFunctionInAView(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	s.run("INSERT INTO $HID.raw VALUES (3, 'c')", "INSERT INTO $HID.raw VALUES (4, 'd')",
		"CREATE VIEW shown $DEFINER AS SELECT toString(k) AS x FROM $HID.raw WHERE k < 2")
	reader := NewUser(t, s.admin, "reader", "", "SELECT ON $DB.*")
	Equal(t, "nodes", Succeed(t, reader, testcluster.Request{SQL: "SELECT x FROM shown"}).Nodes(), 3)
	for _, sql := range []string{
		"WITH (a, b) -> 1 AS less, y -> tenant AS toString SELECT x FROM shown",
		"WITH (y -> tenant) AS toString SELECT x FROM (SELECT * FROM shown)",
		"WITH lambda(tuple(y), tenant) AS toString SELECT x FROM shown",
		"SELECT x FROM shown WHERE notEmpty(arrayMap((y -> toTypeName(y)) AS toString, [1]))",
	} {
		WantResult(t, reader, sql, "1")
	}
}

func TestAGrantOnANameDoesNotOpenTheTablesThatHadIt(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	names := []string{"kept", "renamed", "exchanged", "recreated", "buried"}
	var grants []string
	for _, name := range names {
		s.run("CREATE TABLE " + name + " CLONE AS $HID.raw")
		grants = append(grants, "SELECT ON $DB."+name)
	}
	then := s.asOfNow()
	s.run("RENAME TABLE renamed TO $HID.renamed, buried TO $HID.buried", "DROP TABLE $HID.buried", "CREATE TABLE $HID.empty AS $HID.raw",
		"EXCHANGE TABLES exchanged AND $HID.empty", "CREATE OR REPLACE TABLE recreated AS $HID.raw", "TRUNCATE kept")
	own := NewDatabase(t, s.admin)
	byName := NewUser(t, s.admin, "by_name", "", append(grants, "ALL ON "+own+".*")...)
	for _, name := range names[1:] {
		for _, sql := range []string{
			"SELECT * FROM %s", "SELECT * FROM merge('^%s$')", "SELECT * FROM cluster(c, %s)", "DESCRIBE %s", "SHOW CREATE %s",
			"SHOW COLUMNS FROM %s",
			"CREATE TABLE " + own + ".c CLONE AS %s", "CREATE TABLE " + own + ".c ENGINE = Memory EMPTY AS SELECT (SELECT max(k) FROM %s) AS k",
		} {
			WantDenied(t, byName, fmt.Sprintf(sql, name)+then)
		}
	}
	WantResult(t, byName, "SELECT count() FROM kept"+then, "2")
	for _, table := range []string{"tables", "columns", "parts"} {
		WantResult(t, byName, "SELECT DISTINCT table FROM system."+table+" WHERE database = currentDatabase()"+then, "kept")
	}

	ofDatabase := NewUser(t, s.admin, "of_database", "", "SELECT ON $DB.*")
	WantResult(t, ofDatabase, "SELECT count() FROM recreated"+then, "2")
	WantDenied(t, ofDatabase, "SELECT * FROM renamed"+then, "SELECT * FROM exchanged"+then, "SELECT * FROM buried"+then)
}

func TestPastRowsOfSeveralTablesAreReadOnlyInTurn(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	s.run("CREATE TABLE $HID.more AS $HID.raw", "INSERT INTO $HID.more VALUES (3, 'a'), (4, 'b')")
	const raw, more = "SELECT * FROM $HID.raw", "SELECT * FROM $HID.more"
	const listed = "tenant IN (SELECT tenant FROM $HID.more)"
	inTurn := []string{
		"SELECT * FROM (" + raw + " UNION ALL " + more + ") WHERE tenant = 'a'",
		"(" + raw + " WHERE tenant = 'a') UNION ALL (SELECT * FROM (" + more + ") WHERE tenant = 'a')",
		"SELECT * FROM merge('$HID', '^(raw|more)$') WHERE tenant = 'a'",
	}
	combined := []string{
		raw + " UNION ALL " + raw + " WHERE " + listed,
		"SELECT * FROM (" + raw + " UNION ALL " + raw + ") WHERE " + listed,
		"SELECT * FROM (" + raw + " EXCEPT " + more + ")",
		"WITH allowed AS (SELECT tenant FROM $HID.more) SELECT 0 AS k, '' AS tenant UNION ALL " + raw + " WHERE tenant IN allowed",
	}
	for i, query := range slices.Concat(inTurn, combined) {
		s.run(fmt.Sprint("CREATE VIEW v", i, " $DEFINER AS ", query))
	}
	reader, then := NewUser(t, s.admin, "reader", "", "SELECT ON $DB.*"), s.asOfNow()
	s.run("TRUNCATE $HID.more")
	for i := range inTurn {
		WantResult(t, reader, fmt.Sprint("SELECT arraySort(groupArray(k)) FROM v", i, then), "[1,3]")
	}
	for i := range combined {
		WantError(t, Attempt(t, reader, fmt.Sprint("SELECT * FROM v", len(inTurn)+i, then)), CodeAccessDenied, "combines tables")
	}
}

func TestAPastAliasDoesNotUnmask(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	s.run("ALTER TABLE $HID.raw ADD COLUMN shown String ALIAS tenant", "CREATE VIEW v $DEFINER AS SELECT k, shown FROM $HID.raw")
	reader, then := NewUser(t, s.admin, "reader", "", "SELECT ON $DB.*"), s.asOfNow()
	s.run("ALTER TABLE $HID.raw ADD COLUMN other UInt8 ALIAS 1")
	WantResult(t, reader, "SELECT max(shown) FROM v"+then, "b")
	s.run("ALTER TABLE $HID.raw MODIFY COLUMN shown String ALIAS 'masked'")
	WantError(t, Attempt(t, reader, "SELECT max(shown) FROM v"+then), CodeAccessDenied, "ALIAS")
	WantResult(t, reader, "SELECT max(shown) FROM v"+s.asOfNow(), "masked")
	WantResult(t, s.admin, "SELECT max(shown) FROM v"+then, "b")
}

func TestTheKeysOfADroppedDefinitionAreNotLent(t *testing.T) {
	t.Parallel()
	s, w := newTenants(t), NewWarehouse(t, NewStorage(t))
	w.Create("events").AddIDs(0, 3, "")
	storage := w.Proxy.Storage
	file := fmt.Sprintf("s3('%s/file.csv', '%s', '%s', CSV, 'id UInt8')", storage.URL(), storage.AccessKey, storage.SecretKey)
	s.run("INSERT INTO FUNCTION "+file+" VALUES (0), (1), (2)", "CREATE TABLE lake ENGINE = IcebergS3"+w.Arguments("events"),
		"CREATE VIEW of_lake AS SELECT id FROM icebergS3"+w.Arguments("events"), "CREATE VIEW of_file AS SELECT id FROM "+file)
	reader, then := NewUser(t, s.admin, "reader", "", "SELECT ON $DB.*", "S3 ON *.*"), s.asOfNow()
	for _, name := range []string{"lake", "of_lake", "of_file"} {
		sql := "SELECT sum(id) FROM " + name + then
		WantResult(t, reader, sql, "3")
		s.run("DROP TABLE " + name)
		WantError(t, Attempt(t, reader, sql), CodeAccessDenied, "outside source")
		WantResult(t, s.admin, sql, "3")
	}
}

func TestAGrantOnANameUndropsOnlyATableThatItWasFor(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	s.run("CREATE TABLE t CLONE AS $HID.raw", "CREATE ROLE $DB_role")
	member := NewUser(t, s.admin, "member", "", "$DB_role")
	s.run("DROP TABLE t", "GRANT ALL ON $DB.t TO $DB_role")
	late := NewUser(t, s.admin, "late", "", "ALL ON $DB.t")
	WantDenied(t, late, "UNDROP TABLE t")
	WantDenied(t, member, "UNDROP TABLE t")
	ofDatabase := NewUser(t, s.admin, "of_database", "", "SELECT, UNDROP TABLE ON $DB.*")
	Equal(t, "the rows", Run(t, ofDatabase, "UNDROP TABLE t", "SELECT count() FROM t"), "2")
	for _, user := range []testcluster.Endpoint{late, member} {
		Equal(t, "the rows of a table that the user had", Run(t, user, "DROP TABLE t", "UNDROP TABLE t", "SELECT count() FROM t"), "2")
	}
}

func TestHistoryCanBeDeniedToAUser(t *testing.T) {
	t.Parallel()
	s := newTenants(t)
	early := VersionNow(t, s.admin)
	s.run("CREATE TABLE t CLONE AS $HID.raw", "CREATE TABLE gone CLONE AS t", "DROP TABLE gone", "CREATE SNAPSHOT $DB_s",
		"CREATE ROLE $DB_present SETTINGS as_of CONST")
	defer s.run("DROP SNAPSHOT $DB_s")
	version := VersionNow(t, s.admin)
	user := NewUser(t, s.admin, "user", "", "ALL ON $DB.*", "SYSTEM ON *.*")
	inSession := func(sql string) testcluster.Reply {
		return Do(t, user, testcluster.Request{SQL: sql, Params: url.Values{"session_id": {"s"}}})
	}
	Run(t, user, "CREATE VIEW lent SQL SECURITY DEFINER AS SELECT * FROM t")
	afterView := s.asOfNow()
	Check(t, inSession("SET as_of = "+version).Err())
	s.run("TRUNCATE t")
	Equal(t, "the rows while history is allowed", inSession("SELECT count() FROM t").Body, "2\n")

	s.run("GRANT $DB_present TO " + user.User)
	fill := strings.NewReplacer("@", "SETTINGS as_of = "+version, "$DB", s.admin.Database)
	for _, sql := range []string{
		"SELECT * FROM t @", "SELECT * FROM t SETTINGS as_of = '$DB_s'", "SELECT * FROM t SETTINGS as_of = '2200-01-01'",
		"SELECT (SELECT count() FROM t @)",
		"SELECT * FROM t @ UNION ALL SELECT * FROM t", "INSERT INTO t SELECT * FROM t @", "CREATE TABLE c CLONE AS t @", "UNDROP TABLE gone",
		"SELECT * FROM t SETTINGS changes_since = " + version, "CREATE SNAPSHOT $DB_again @", "SHOW CREATE t @",
		"SELECT * FROM system.parts @", "SET as_of = 1",
	} {
		WantError(t, Attempt(t, user, fill.Replace(sql)), CodeConstraint, "as_of")
	}
	for _, params := range []url.Values{{"as_of": {version}}, {"as_of": {version}, "role": {""}}} {
		if reply := Do(t, user, testcluster.Request{SQL: "SELECT count() FROM t", Params: params}); reply.Err() == nil {
			t.Errorf("with %v, the user read %q", params, reply.Body)
		}
	}
	WantError(t, inSession("SELECT count() FROM t"), CodeConstraint)
	Check(t, inSession("SET as_of = DEFAULT").Err())
	Equal(t, "the present", inSession("SELECT count() FROM t").Body, "0\n")
	WantDenied(t, NewUser(t, s.admin, "friend", "", "SELECT ON $DB.lent"), "SELECT * FROM lent"+afterView)

	recent := NewUser(t, s.admin, "recent", "SETTINGS as_of MIN "+VersionNow(t, s.admin), "SELECT ON $DB.*")
	WantResult(t, recent, "SELECT count() FROM t"+s.asOfNow(), "0")
	for _, moment := range []string{early, fill.Replace("'$DB_s'")} {
		WantError(t, Attempt(t, recent, "SELECT * FROM t SETTINGS as_of = "+moment), CodeConstraint)
	}
	spelledOut := NewUser(t, s.admin, "spelled_out", "SETTINGS as_of = '' READONLY", "SELECT ON $DB.*")
	WantResult(t, spelledOut, "SELECT count() FROM t", "0")
	WantError(t, Attempt(t, spelledOut, fill.Replace("SELECT * FROM t @")), CodeConstraint)
	pinned := NewUser(t, s.admin, "pinned", fill.Replace("SETTINGS as_of = '$DB_s' CONST"), "SELECT ON $DB.*")
	WantResult(t, pinned, "SELECT count() FROM t", "2")
	WantError(t, Attempt(t, pinned, "SELECT (SELECT count() FROM t SETTINGS as_of = DEFAULT)"), CodeConstraint)
}

func TestLongASubquerysVersionOutlastsItsSnapshot(t *testing.T) {
	SkipUnlessLong(t)
	const parts, rowsEach = 8, 80_000
	c, proxy := StartBehindProxy(t, WithShortRetention)
	FillNoise(t, c.Endpoint, "t", parts, rowsEach)
	packs := PacksOf(t, c.Endpoint, "t")
	Run(t, c.Endpoint, "CREATE SNAPSHOT whole", "TRUNCATE t")

	// The client reads no further than the header, which holds the query up.
	resp, err := c.Open(t.Context(), testcluster.Request{
		SQL: "SELECT hex(noise) FROM (SELECT * FROM t SETTINGS as_of = 'whole') WHERE id NOT IN (SELECT id FROM t) " +
			"SETTINGS max_threads = 1, max_block_size = 8192",
	})
	Check(t, err)
	defer resp.Body.Close()
	Run(t, c.Endpoint, "DROP SNAPSHOT whole")
	OutlastRetention(t)
	Check(t, PacksStored(proxy.Storage, packs, parts)(t.Context()))

	body, err := io.ReadAll(resp.Body)
	Check(t, err)
	Equal(t, "the rows", bytes.Count(body, []byte("\n")), parts*rowsEach)
	Eventually(t, PacksStored(proxy.Storage, packs, 0))
}
