package security

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// hiddenValue is in the one row of the table that withHidden's user has no grant on.
const hiddenValue = "h1dden"

// withHidden returns the default user and one who may do anything in its own database, and nothing in the first's.
func withHidden(t testing.TB) (admin, user testcluster.Endpoint, fill *strings.Replacer) {
	node := NodesOf(t, SpreadCluster(t).Admin, 3)[0].Endpoint
	admin = InNewDatabase(t, node)
	own := NewDatabase(t, node)
	Run(t, admin,
		"CREATE TABLE hidden (k UInt64, s String) ENGINE = MergeTree PARTITION BY s ORDER BY k", "INSERT INTO hidden SELECT 1, 'h1' || 'dden'",
		"CREATE DICTIONARY dict (k UInt64, s String) PRIMARY KEY k SOURCE(CLICKHOUSE(TABLE 'hidden')) LAYOUT(FLAT()) LIFETIME(0)",
		"CREATE VIEW "+own+".invoker AS SELECT * FROM hidden",
		"CREATE TABLE "+own+".distributed AS hidden ENGINE = Distributed(c, currentDatabase(), hidden)",
		"CREATE TABLE "+own+".merged AS hidden ENGINE = Merge(currentDatabase(), 'hid')",
		"CREATE TABLE "+own+".t AS hidden", "INSERT INTO "+own+".t VALUES (2, 'own')")
	user = NewUser(t, admin, "user", "", "ALL ON "+own+".*", "CREATE TEMPORARY TABLE ON *.*").In(own)
	return admin, user, strings.NewReplacer("$DB", admin.Database, "$OWN", own)
}

func TestNoRouteLeadsToATableWithoutAGrant(t *testing.T) {
	t.Parallel()
	admin, user, fill := withHidden(t)
	for _, sql := range []string{
		"SELECT * FROM $DB.hidden", "SELECT * FROM t, $DB.hidden AS h", "SELECT (1, 'x') IN $DB.hidden", "SELECT (SELECT max(s) FROM $DB.hidden)",
		fmt.Sprint("SELECT * FROM $DB.hidden SETTINGS as_of = ", Succeed(t, admin, testcluster.Request{SQL: "SELECT 1"}).Version()),
		"SELECT * FROM view(SELECT * FROM $DB.hidden)", "SELECT * FROM cluster(c, $DB.hidden)", "SELECT * FROM $DB.nothing",
		"SELECT * FROM invoker", "SELECT * FROM distributed", "SELECT * FROM merge('^invoker$')",
		"SELECT dictGet('$DB.dict', 's', 1)", "SELECT * FROM $DB.dict", "SELECT * FROM dictionary('$DB.dict')",
		"DESCRIBE $DB.hidden", "SHOW CREATE $DB.hidden", "SHOW COLUMNS FROM $DB.hidden", "EXISTS $DB.hidden", "EXPLAIN SELECT * FROM $DB.hidden", "USE $DB",
		"SELECT * FROM remote('127.0.0.1:1', $DB.hidden)", "SELECT * FROM url('http://127.0.0.1:1/')", "SELECT * FROM s3('http://127.0.0.1:1/b/k')",
		"INSERT INTO FUNCTION url('http://127.0.0.1:1/') SELECT 1",
		"CREATE VIEW v AS SELECT * FROM $DB.hidden", "CREATE VIEW v DEFINER = default AS SELECT 1",
		"CREATE MATERIALIZED VIEW v ENGINE = Memory AS SELECT * FROM $DB.hidden", "CREATE MATERIALIZED VIEW v TO $DB.hidden AS SELECT * FROM t",
		"CREATE DICTIONARY d (k UInt64, s String) PRIMARY KEY k SOURCE(CLICKHOUSE(DB '$DB' TABLE 'hidden' USER 'default')) LAYOUT(FLAT()) LIFETIME(0)",
		"CREATE TABLE c CLONE AS $DB.hidden", "CREATE TABLE c AS $DB.hidden", "CREATE TABLE c ENGINE = Memory AS SELECT * FROM $DB.hidden",
		"INSERT INTO t SELECT * FROM $DB.hidden", "INSERT INTO t VALUES (3, (SELECT max(s) FROM $DB.hidden))", "INSERT INTO t VALUES (3, dictGet('$DB.dict', 's', 1))",
		"ALTER TABLE t UPDATE k = 1 WHERE s IN (SELECT s FROM $DB.hidden)", "ALTER TABLE t ATTACH PARTITION ALL FROM $DB.hidden",
		"ALTER TABLE t MOVE PARTITION 'own' TO TABLE $DB.hidden", "RENAME TABLE $DB.hidden TO mine", "EXCHANGE TABLES t AND $DB.hidden",
		"INSERT INTO $DB.hidden VALUES (2, '')", "INSERT INTO distributed VALUES (2, '')", "DELETE FROM $DB.hidden WHERE 1", "DELETE FROM distributed WHERE 1",
		"OPTIMIZE TABLE distributed", "TRUNCATE $DB.hidden", "DROP TABLE IF EXISTS $DB.hidden", "DETACH TABLE $DB.hidden", "UNDROP TABLE $DB.gone", "DROP DATABASE $DB",
		"CREATE DATABASE $DB_more", "CREATE SNAPSHOT $DB", "SYSTEM STOP MERGES", "CREATE FUNCTION $DB AS x -> x",
		"CREATE USER $DB_more", "GRANT SELECT ON $DB.* TO $DB_user", "GRANT SELECT ON $OWN.* TO $DB_user", "SHOW GRANTS FOR default",
		"SELECT * FROM _th_empty.t", "SELECT * FROM `_th\\x5Fempty`.t",
	} {
		WantDenied(t, user, fill.Replace(sql))
	}
	WantDenied(t, user.In(admin.Database), "SELECT * FROM hidden", "SELECT dictGet('dict', 's', 1)")
	WantDenied(t, user, fill.Replace("CREATE TABLE alias AS t ENGINE = Buffer($DB, hidden, 1, 1, 1, 1, 1, 1, 1)"), "CREATE TABLE alias AS distributed", "CREATE TABLE alias AS merged")

	// These answer, or fail in other ways, and say nothing of the table.
	for _, sql := range []string{
		"SELECT * FROM merge('$DB', '')", "SELECT * FROM merged", "SHOW TABLES FROM $DB", "SELECT * FROM system.parts", "SELECT * FROM system.dictionaries",
		"SELECT name FROM system.tables", "SELECT table FROM system.columns", "SELECT table_name FROM information_schema.tables",
		"SELECT query FROM system.query_log WHERE user = 'default'", "ALTER TABLE t DELETE WHERE throwIf(k IN (SELECT k FROM merge('$DB', '')), 'h1' || 'dden')",
	} {
		reply := Do(t, user, testcluster.Request{SQL: fill.Replace(sql)})
		if strings.Contains(reply.Body, hiddenValue) || reply.Code == 0 && strings.Contains(reply.Body, "hidden") {
			t.Errorf("%s: %.300s", sql, reply.Body)
		}
	}
	WantResult(t, user, "SHOW DATABASES", "INFORMATION_SCHEMA\n"+user.Database+"\ninformation_schema\nsystem")
	WantResult(t, user, "SELECT * FROM t", "2\town")
	WantResult(t, user.In(admin.Database), "WITH hidden AS (SELECT 7) SELECT * FROM hidden", "7")
	WantResult(t, admin, "SELECT * FROM hidden", "1\t"+hiddenValue)
}

func TestMutationReadsWithItsUsersGrants(t *testing.T) {
	t.Parallel()
	admin := InNewDatabase(t, SpreadCluster(t).Endpoint)
	Run(t, admin, "CREATE TABLE hidden ENGINE = Memory AS SELECT 1 AS k", "CREATE TABLE t ENGINE = MergeTree ORDER BY k AS SELECT number AS k, 0 AS v FROM numbers(3)")
	user := NewUser(t, admin, "user", "", "ALTER ON $DB.t")
	if Do(t, user, testcluster.Request{SQL: "ALTER TABLE t UPDATE v = k IN hidden WHERE 1 SETTINGS validate_mutation_query = 0"}).Err() == nil {
		t.Error("the mutation read a table without a grant")
	}
	Run(t, user, "DELETE FROM t WHERE k = 2")
	WantResult(t, admin, "SELECT count(), sum(v) FROM t", "2\t0")
}

func TestDefinersViewShowsOnlyWhatItSelects(t *testing.T) {
	t.Parallel()
	admin, user, fill := withHidden(t)
	Run(t, admin, fill.Replace("CREATE VIEW $OWN.keys SQL SECURITY DEFINER AS SELECT k FROM hidden"), fill.Replace("GRANT dictGet ON dict TO $DB_user"))
	WantResult(t, user, "SELECT * FROM keys", "1")
	WantResult(t, user, fill.Replace("SELECT dictHas('$DB.dict', 1)"), "1")
	Run(t, admin.In(user.Database), "CREATE VIEW who SQL SECURITY DEFINER AS SELECT currentUser() AS name",
		"CREATE MATERIALIZED VIEW writers ENGINE = Memory AS SELECT currentUser() AS name FROM t")
	Run(t, user, "INSERT INTO t VALUES (3, 'own')")
	WantResult(t, user, "SELECT * FROM who UNION ALL SELECT * FROM writers", user.User+"\n"+user.User)
	for _, sql := range []string{"CREATE TABLE audit (name String DEFAULT currentUser()) ENGINE = Memory", "ALTER TABLE hidden ADD COLUMN name String DEFAULT currentUser()"} {
		WantError(t, Do(t, admin, testcluster.Request{SQL: sql}), CodeNotImplemented)
	}
	// While the view is being read, its table is in the engine under some name. Nothing may tell or take it.
	for _, sql := range []string{
		"EXPLAIN SELECT * FROM keys", "EXPLAIN PIPELINE SELECT * FROM keys", "EXPLAIN QUERY TREE SELECT * FROM keys", "EXPLAIN SYNTAX SELECT * FROM keys",
		"EXPLAIN ESTIMATE SELECT * FROM keys", "SELECT * FROM (EXPLAIN json = 1 SELECT * FROM keys)", "SELECT hex(explain) FROM (EXPLAIN SELECT * FROM keys)",
		"SELECT throwIf(k) FROM keys", "SELECT * FROM keys, hidden", "SELECT * FROM keys, merge('hid') AS m", "SELECT 1 IN $OWN.keys FORMAT JSON",
		"SELECT throwIf(number = 3e6 AND k) FROM numbers(4e6) AS n, keys", "SELECT * FROM keys WHERE dictHas(concat('_t', 'h_', toString(k)), 1)",
	} {
		response, err := user.Open(t.Context(), testcluster.Request{SQL: fill.Replace(sql)})
		Check(t, err)
		body := readSome(response)
		if leak := regexp.MustCompile(`_th_[a-z]_|5F74685F|` + hiddenValue).FindString(body); leak != "" {
			t.Errorf("%s shows %s: %s", sql, leak, body[max(0, len(body)-500):])
		}
	}
	WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT * FROM keys, format(Values, 'n UInt8', '((SELECT 1))') AS f"}), 344)

	owner := NewUser(t, admin, "owner", "", "SELECT, CREATE VIEW ON $DB.*")
	Run(t, owner, "CREATE VIEW owned SQL SECURITY DEFINER AS SELECT k FROM hidden")
	WantError(t, Do(t, admin, testcluster.Request{SQL: "DROP USER " + owner.User}), CodeHasDependent, "owned")
	Run(t, admin, "REVOKE SELECT ON hidden FROM "+owner.User)
	WantDenied(t, admin, "SELECT * FROM owned")
}

// readSome returns as much of a response as arrives.
func readSome(response *http.Response) string {
	defer response.Body.Close()
	var body strings.Builder
	_, _ = io.Copy(&body, response.Body)
	return body.String()
}

func TestGrantsAndPasswordsHoldOnEveryNodeAtOnce(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	admin := InNewDatabase(t, nodes[0].Endpoint)
	user, role := NewUser(t, admin, "user", ""), admin.Database+"_role"
	user.Addr = nodes[1].Addr
	Run(t, admin, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", "CREATE TABLE u AS t", "CREATE ROLE "+role, "GRANT SELECT, INSERT ON * TO "+role)
	WantDenied(t, user, "SELECT * FROM t")
	Run(t, admin, "GRANT "+role+" TO "+user.User, "REVOKE INSERT ON u FROM "+role)
	WantResult(t, user, "SELECT currentUser(), currentRoles(), count() FROM u", fmt.Sprintf("%s\t['%s']\t0", user.User, role))
	Run(t, user, "INSERT INTO t VALUES (1)")
	WantDenied(t, user, "INSERT INTO u VALUES (1)", "ALTER TABLE t DELETE WHERE 1", "DROP TABLE t")
	WantResult(t, user, "SHOW GRANTS FOR "+role, fmt.Sprintf("GRANT SELECT, INSERT ON %[1]s.* TO %[2]s\nREVOKE INSERT ON %[1]s.u FROM %[2]s", admin.Database, role))
	Run(t, admin, "DROP ROLE "+role, "CREATE ROLE "+role, "GRANT SELECT ON * TO "+role)
	WantDenied(t, user, "SELECT * FROM t")

	Run(t, admin, "ALTER USER "+user.User+" IDENTIFIED WITH sha256_password BY 'another one'")
	WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT 1"}), CodeAuthentication)
	user.Password = "another one"
	WantResult(t, user, "SELECT 1", "1")
	Do(t, admin, testcluster.Request{SQL: "CREATE USER x IDENTIFIED BY 'another one' VALID UNTIL 'never"})
	shown := Run(t, admin, "SELECT * FROM system.query_log WHERE query ILIKE '%IDENTIFIED%'") + Run(t, admin, "SHOW CREATE USER "+user.User) + SpreadCluster(t).Logs()
	if Contains(t, "the log", shown, "ALTER USER "+user.User); strings.Contains(shown, "another one") || strings.Contains(shown, "password of") {
		t.Error("a password shows")
	}
	Run(t, admin, "DROP USER "+user.User)
	WantError(t, Do(t, user, testcluster.Request{SQL: "SELECT 1"}), CodeAuthentication)
}

func TestReadOnlyUserKeepsItsLimits(t *testing.T) {
	t.Parallel()
	admin := WithNumbers(t)
	user := NewUser(t, admin, "reader", "SETTINGS readonly = 1, max_threads = 2 MAX 4 CHANGEABLE_IN_READONLY", "ALL ON $DB.*")
	WantResult(t, user, "SELECT getSetting('readonly'), getSetting('max_threads')", "1\t2")
	WantResult(t, user, "SELECT getSetting('max_threads') SETTINGS max_threads = 4", "4")
	for sql, code := range map[string]int{
		"SELECT 1 SETTINGS max_threads = 5": CodeConstraint, "SELECT (SELECT 1 SETTINGS max_threads = 5)": CodeConstraint, "SET max_threads = 5": CodeConstraint,
		"SELECT 1 SETTINGS max_block_size = 5": CodeReadOnly, "SET readonly = 0": CodeReadOnly, "TRUNCATE t SETTINGS readonly = 0": CodeReadOnly,
		"INSERT INTO t SELECT * FROM t": CodeReadOnly, "DROP TABLE t": CodeReadOnly,
	} {
		WantError(t, Do(t, user, testcluster.Request{SQL: sql}), code)
	}
	WantError(t, Do(t, user, testcluster.Request{SQL: "DROP TABLE t", Params: url.Values{"readonly": {"0"}}}), CodeReadOnly)
}

func TestOutsideSourcesNeedTheirGrant(t *testing.T) {
	t.Parallel()
	admin := InNewDatabase(t, SpreadCluster(t).Endpoint)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "1\n2\n") }))
	defer web.Close()
	storage := NewStorage(t)
	object := fmt.Sprintf("s3('%s/export.csv', '%s', '%s', CSV, 'n UInt8')", storage.URL(), storage.AccessKey, storage.SecretKey)
	page := fmt.Sprintf("url('%s', CSV, 'n UInt8')", web.URL)
	user := NewUser(t, admin, "user", "", "ALL ON $DB.*", "URL ON *.*")
	Run(t, user, "CREATE TABLE t ENGINE = MergeTree ORDER BY n AS SELECT * FROM "+page, "INSERT INTO t SELECT n * 10 FROM "+page)
	WantDenied(t, user, "SELECT * FROM "+page+" AS p, "+object+" AS o", "INSERT INTO FUNCTION "+object+" SELECT * FROM t")
	Run(t, admin, "GRANT S3 ON *.* TO "+user.User)
	Run(t, user, "INSERT INTO FUNCTION "+object+" SELECT * FROM t", "CREATE VIEW exported AS SELECT * FROM "+object)
	WantResult(t, user, "SELECT sum(n) FROM exported", "33")
	if shown := Run(t, user, "SHOW CREATE exported") + Run(t, user, "SELECT * FROM system.tables") + Run(t, user, "SELECT * FROM system.query_log"); strings.Contains(shown, storage.SecretKey) {
		t.Error("the key shows")
	}
	for _, address := range []string{"file:///etc/hostname", "config.xml"} {
		WantError(t, Do(t, admin, testcluster.Request{SQL: "SELECT * FROM url('" + address + "', LineAsString)"}), CodeNotImplemented)
	}
}

func TestQueriesShowAndDieOnEveryNode(t *testing.T) {
	t.Parallel()
	nodes := NodesOf(t, SpreadCluster(t).Admin, 3)
	admin := InNewDatabase(t, nodes[0].Endpoint)
	Run(t, admin, "CREATE TABLE t (n UInt64) ENGINE = Null")
	owner, other := NewUser(t, admin, "owner", "", "INSERT ON $DB.t"), NewUser(t, admin, "other", "")
	owner.Addr = nodes[1].Addr
	for i, sql := range []string{"SELECT sum(sleepEachRow(0.01)) FROM system.numbers", "INSERT INTO t SELECT number + sleepEachRow(0.01) FROM system.numbers"} {
		id, ended := fmt.Sprint(admin.Database, "_", i), make(chan testcluster.Reply, 1)
		request := testcluster.Request{SQL: sql + " SETTINGS max_block_size = 1", Params: url.Values{"query_id": {id}}}
		go func() {
			reply, _ := owner.Do(t.Context(), request)
			ended <- reply
		}()
		where := " WHERE query_id = '" + id + "'"
		Eventually(t, Answers(admin, "SELECT user, node, current_database FROM system.processes"+where+" AND read_rows > 0", owner.User+"\t"+nodes[1].ID+"\t"+admin.Database))
		WantResult(t, other, "SELECT count() FROM system.processes"+where, "0")
		WantResult(t, other, "KILL QUERY"+where, "")
		WantResult(t, other, "KILL QUERY WHERE ('"+id+"' AS query_id) != ''", "")
		WantError(t, Do(t, other, testcluster.Request{SQL: "KILL QUERY WHERE 0) OR (1 TEST"}), 62)
		other.Addr, request.Params = owner.Addr, url.Values{"query_id": {id}, "replace_running_query": {"1"}}
		WantError(t, Do(t, other, request), 216)
		Contains(t, "the result", Run(t, admin, "KILL QUERY"+where+" SYNC"), "finished\t"+id+"\t"+owner.User+"\t"+sql)
		WantError(t, <-ended, 394)
		WantResult(t, admin, "SELECT type, exception_code FROM system.query_log"+where+" ORDER BY type", "QueryStart\t0\nExceptionWhileProcessing\t394")
		// The engine would refuse the id if it still ran the statement.
		Eventually(t, func(ctx context.Context) error {
			reply, err := owner.Do(ctx, testcluster.Request{SQL: "SELECT 1", Params: url.Values{"query_id": {id}}})
			return errors.Join(err, reply.Err())
		})
	}
}
