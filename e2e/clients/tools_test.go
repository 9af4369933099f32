package clients

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/ClickHouse/ch-go/compress"
	"github.com/ClickHouse/clickhouse-go/v2"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// These tests ask for what the JDBC driver, Grafana's plugin and Superset ask for, in statements of their own.

// toolSetup is one database on a cluster and on a stock server.
type toolSetup struct {
	admin, reader, stock testcluster.Endpoint
	native, stockNative  string
}

func newToolSetup(t *testing.T) toolSetup {
	c, stock := SpreadCluster(t), Reference(t)
	plain, err := SharedPlain()
	Check(t, err)
	database := NewDatabase(t, c.Endpoint, stock)
	s := toolSetup{admin: c.In(database), stock: stock.In(database), native: c.Native, stockNative: plain.Native}
	for _, e := range []testcluster.Endpoint{s.admin, s.stock} {
		Run(t, e, `CREATE TABLE events (id UInt64, at DateTime64(3), kind LowCardinality(String) COMMENT 'what happened', price Nullable(Decimal(9, 2)),
				code FixedString(2) DEFAULT 'xx', labels Map(String, String), doc JSON, INDEX by_kind kind TYPE set(9) GRANULARITY 2)
				ENGINE = MergeTree ORDER BY (id, at) COMMENT 'all events'`,
			`INSERT INTO events (id, at, kind, price, labels, doc)
				SELECT number, 1700000000 + number * 60, ['a', 'b', 'it''s'][number % 3 + 1], number, map('host', toString(number % 2)), '{"a": {"b": 1}}' FROM numbers(30)`,
			"CREATE TABLE latest (id UInt64, n UInt8) ENGINE = ReplacingMergeTree ORDER BY id", "INSERT INTO latest SELECT number, number % 4 FROM numbers(20)",
			"CREATE VIEW cheap AS SELECT id, kind FROM events WHERE price < 10")
	}
	s.reader = NewUser(t, s.admin, "reader", "SETTINGS readonly = 1", "SELECT ON $DB.*")
	return s
}

// decoded takes a result out of its compressed frames, which servers may cut differently.
func decoded(t *testing.T, r testcluster.Request, reply testcluster.Reply) testcluster.Reply {
	t.Helper()
	if r.Params.Get("compress") == "1" {
		body, err := io.ReadAll(compress.NewReader(strings.NewReader(reply.Body)))
		if !errors.Is(err, io.EOF) { // The reader wraps it.
			Check(t, err)
		}
		reply.Body = string(body)
	}
	return reply
}

// same wants the stock server's answer to each statement for each user, with the headers that drivers read.
func (s toolSetup) same(t *testing.T, r testcluster.Request, users []testcluster.Endpoint, statements ...string) {
	t.Helper()
	for _, sql := range statements {
		r.SQL = strings.ReplaceAll(sql, "$DB", s.admin.Database)
		want := decoded(t, r, Succeed(t, s.stock, r))
		for _, user := range users {
			got := decoded(t, r, Do(t, user, r))
			if got.Code != 0 || got.Body != want.Body {
				t.Errorf("%s, as %q:\n got: %.1500q\nwant: %.1500q", r.SQL, user.User, got.Body, want.Body)
				continue
			}
			for _, name := range []string{"X-ClickHouse-Format", "X-ClickHouse-Timezone", "Content-Encoding"} {
				Equal(t, name+" of "+r.SQL, strings.TrimPrefix(got.Header.Get(name), "Etc/"), strings.TrimPrefix(want.Header.Get(name), "Etc/"))
			}
		}
	}
}

func TestToolsConnectAndBrowse(t *testing.T) {
	t.Parallel()
	s := newToolSetup(t)
	for name, test := range map[string]func(*testing.T){
		"JDBC": s.jdbc, "Grafana": s.grafana, "Superset": s.superset, "dashboards": s.dashboards, "system columns": s.systemColumns,
		"constraints": s.constraints, "filters": s.filters,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func (s toolSetup) jdbc(t *testing.T) {
	both := []testcluster.Endpoint{s.admin, s.reader}
	v2 := testcluster.Request{Params: url.Values{"compress": {"1"}}, Header: http.Header{
		"X-Clickhouse-Format": {"RowBinaryWithNamesAndTypes"}, "X-Clickhouse-Database": {s.admin.Database}, "Content-Type": {"text/plain; charset=UTF-8"},
	}}
	v1 := v2
	v1.Params = url.Values{"compress": {"1"}, "extremes": {"0"}}
	s.same(t, v1, both,
		`SELECT version(), (SELECT value FROM system.settings WHERE name = 'max_insert_block_size') AS a,
			(SELECT value FROM system.settings WHERE name = 'implicit_transaction') AS b, ifNull((SELECT value FROM system.settings WHERE name = 'custom_jdbc_config'), '') AS c`,
		"SELECT name FROM system.databases WHERE name LIKE '$DB' ORDER BY name",
		`SELECT t.name, t.engine, d.engine, t.comment, t.is_temporary, empty(t.data_paths) AS remote
			FROM system.tables t INNER JOIN system.databases d ON d.name = t.database WHERE t.database LIKE '$DB' ORDER BY t.database, t.name`,
		"SELECT table, sum(rows), uniqExact(name) > 0 FROM system.parts WHERE active = 1 AND database LIKE '$DB' GROUP BY database, table ORDER BY table",
		"SELECT table, name, type, expr FROM system.data_skipping_indices WHERE database LIKE '$DB'",
		"SELECT name, case_insensitive, is_aggregate FROM system.functions WHERE name LIKE 'sum%' ORDER BY name",
		"SELECT name FROM system.table_functions WHERE name LIKE 'n%' AND name NOT IN (SELECT name FROM system.functions) ORDER BY name",
		"SELECT * FROM `$DB`.`events` WHERE 0", "DESC (SELECT id, price FROM events)")
	s.same(t, v2, both,
		"SELECT 1 FORMAT TabSeparated", "DESCRIBE TABLE events FORMAT TSKV",
		`SELECT t.name, t.engine, d.engine FROM system.tables t JOIN system.databases d ON system.databases.name = system.tables.database
			WHERE t.database LIKE '$DB' AND t.engine NOT LIKE 'System%' AND t.is_temporary = 0 ORDER BY 1`,
		"SELECT name FROM system.tables WHERE database = 'system' AND name IN ('one', 'parts') AND engine LIKE 'System%' ORDER BY 1",
		`SELECT table, name, system.columns.type, position(type, 'Nullable(') AS nullable, system.columns.position, system.columns.comment, system.columns.default_expression,
			numeric_scale, numeric_precision_radix, character_octet_length FROM system.columns WHERE database LIKE '$DB' ORDER BY table, position`,
		`SELECT system.tables.name, trim(piece) FROM system.tables ARRAY JOIN splitByChar(',', primary_key) AS piece
			WHERE system.tables.database ILIKE '$DB' AND system.tables.primary_key != '' ORDER BY 1, 2`,
		`SELECT name, alias_to, f.case_insensitive, v.c2 FROM system.data_type_families f
			LEFT JOIN (SELECT * FROM VALUES (('Int8', 3), ('Date', 10))) AS v ON v.c1 = f.name ORDER BY name`,
		"SELECT name, description, origin FROM system.functions WHERE name LIKE 'toDate%' ORDER BY name")
	v2.Params = url.Values{"max_result_rows": {"5"}, "result_overflow_mode": {"break"}}
	s.same(t, v2, both[:1], "SELECT id FROM latest ORDER BY id LIMIT 3", "SHOW TABLES")

	hello := "SELECT currentUser() user, timezone() timezone, toUInt8(ifnull((SELECT value FROM system.settings WHERE name = 'readonly'), '0')) AS readonly"
	WantResult(t, s.admin, hello, "default\tUTC\t0")
	byHeader := testcluster.Request{SQL: hello, Header: http.Header{"X-Clickhouse-User": {s.reader.User}, "X-Clickhouse-Key": {s.reader.Password}}}
	Equal(t, hello, Succeed(t, s.admin, byHeader).Body, s.reader.User+"\tUTC\t1\n")
	WantResult(t, s.reader, "SELECT DISTINCT database FROM system.columns ORDER BY 1", "INFORMATION_SCHEMA\n"+s.admin.Database+"\ninformation_schema\nsystem")
	WantResult(t, s.reader, "SELECT cluster, host_address, host_name, replica_num > 0, shard_num, shard_weight FROM system.clusters WHERE is_local = 1",
		"default\t127.0.0.1\t127.0.0.1\t1\t1\t1")
}

// openLikeGrafana connects as the plugin does. With a deadline, the driver also sends max_execution_time.
func openLikeGrafana(t *testing.T, e testcluster.Endpoint, native string, settings clickhouse.Settings) *sql.DB {
	options := &clickhouse.Options{
		Protocol: clickhouse.HTTP, Addr: []string{e.Addr}, Compression: &clickhouse.Compression{Method: clickhouse.CompressionGZIP},
		Auth: clickhouse.Auth{Database: e.Database, Username: e.User, Password: e.Password}, Settings: settings,
		HttpHeaders: map[string]string{"X-Grafana-User": "viewer"},
		ClientInfo:  clickhouse.ClientInfo{Products: []struct{ Name, Version string }{{"grafana", "12"}}, Comment: []string{"grafana_panel:1"}},
	}
	if native != "" {
		options.Protocol, options.Addr, options.Compression.Method = clickhouse.Native, []string{native}, clickhouse.CompressionLZ4
	}
	db := clickhouse.OpenDB(options)
	t.Cleanup(func() { db.Close() })
	return db
}

// queryLikeGrafana returns the names and types of a result's columns, and its rows.
func queryLikeGrafana(t *testing.T, db *sql.DB, query string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	rows, err := db.QueryContext(clickhouse.Context(ctx), query)
	if err != nil {
		return "", err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	Check(t, err)
	var text strings.Builder
	values, targets := make([]any, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		targets[i] = &values[i]
		fmt.Fprintln(&text, column.Name(), column.DatabaseTypeName())
	}
	for rows.Next() {
		Check(t, rows.Scan(targets...))
		fmt.Fprintln(&text, values...)
	}
	return text.String(), rows.Err()
}

func (s toolSetup) grafana(t *testing.T) {
	limit := clickhouse.Settings{"limit": 1000}
	viewer := NewUser(t, s.admin, "viewer", "SETTINGS readonly = 1, max_execution_time CHANGEABLE_IN_READONLY, additional_table_filters CHANGEABLE_IN_READONLY", "SELECT ON $DB.*")
	stock := openLikeGrafana(t, s.stock, s.stockNative, limit)
	ways := map[string]*sql.DB{
		"native": openLikeGrafana(t, s.admin, s.native, limit), "HTTP": openLikeGrafana(t, s.admin, "", limit),
		"native, read-only": openLikeGrafana(t, viewer, s.native, nil), "HTTP, read-only": openLikeGrafana(t, viewer, "", nil),
	}
	for _, db := range ways {
		Check(t, db.PingContext(t.Context()))
	}
	for _, query := range []string{
		"SELECT version()", "SHOW DATABASES LIKE '$DB'", `SHOW TABLES FROM "$DB"`, `DESC TABLE "$DB"."events"`, `DESC TABLE "cheap"`,
		"SELECT table, name, type FROM system.columns WHERE database IN ('$DB') ORDER BY table, name",
		`SELECT name, alias_to, is_aggregate, case_insensitive, origin, categories, syntax, arguments, returned_value, description, examples
			FROM system.functions WHERE name LIKE 'arrayS%' ORDER BY name`,
		`SELECT DISTINCT arrayJoin(mapKeys("labels")) AS k FROM (SELECT "labels" FROM "$DB"."events" LIMIT 100)`,
		`SELECT DISTINCT arrayJoin(JSONAllPaths("doc")) AS p FROM "$DB"."events"`,
		`SELECT toStartOfInterval(toDateTime(at), INTERVAL 600 second) AS time, count() FROM "$DB"."events" WHERE at >= fromUnixTimestamp64Milli(1700000100000)
			GROUP BY time ORDER BY time settings additional_table_filters={'$DB.events' : ' kind IN (\'a\', \'b\') AND labels[\'host\'] = \'1\' '}`,
	} {
		query = strings.ReplaceAll(query, "$DB", s.admin.Database)
		want, err := queryLikeGrafana(t, stock, query)
		Check(t, err)
		for way, db := range ways {
			got, err := queryLikeGrafana(t, db, query)
			Equal(t, way+": "+query, fmt.Sprint(got, err), fmt.Sprint(want, nil))
		}
	}
	_, err := queryLikeGrafana(t, openLikeGrafana(t, s.reader, s.native, nil), "SELECT 1")
	WantCode(t, err, CodeReadOnly, "max_execution_time")
}

// dashboards covers the panels that come with Grafana's plugin.
func (s toolSetup) dashboards(t *testing.T) {
	s.same(t, testcluster.Request{}, []testcluster.Endpoint{s.admin, s.reader},
		"SELECT engine, count(), sum(total_rows) FROM system.tables WHERE database IN ('$DB') AND notLike(engine, 'System%') GROUP BY engine ORDER BY engine",
		`SELECT name, table.database, c.n FROM system.tables table LEFT JOIN (SELECT database, table, count() AS n FROM system.columns GROUP BY ALL) AS c
			ON c.table = table.name AND c.database = table.database WHERE database IN ('$DB') ORDER BY name`,
		"SELECT table, uniq(partition), sum(rows), min(bytes_on_disk * data_uncompressed_bytes * marks) > 0 FROM system.parts parts WHERE parts.database = '$DB' AND active GROUP BY 1 ORDER BY 1",
		"SELECT table, partition_id, name, disk, level FROM system.detached_parts WHERE database = '$DB'",
		"SELECT is_leader, is_readonly, absolute_delay, queue_size, inserts_in_queue, merges_in_queue FROM system.replicas")
	WantResult(t, s.reader, "SELECT name, path, 1 - free_space / total_space FROM system.disks", "default\tpacks/\t0")
	WantResult(t, s.reader, `SELECT DISTINCT initial_user, query_kind, query_duration_ms + memory_usage + read_rows + result_bytes + written_rows >= 0 FROM system.query_log
		WHERE type = 'QueryFinish' AND event_time >= query_start_time AND normalized_query_hash = normalizedQueryHash(query) AND query LIKE '%disks'`, s.reader.User+"\tSelect\t1")

	e := InNewDatabase(t, s.admin)
	Run(t, e, "CREATE TABLE t (n UInt8) ENGINE = MergeTree ORDER BY n", "SYSTEM STOP MERGES t", "INSERT INTO t VALUES (1)", "ALTER TABLE t DELETE WHERE n = 2 SETTINGS mutations_sync = 0")
	WantResult(t, e, "SELECT parts_to_do, parts_to_do_names FROM system.mutations WHERE database = currentDatabase()",
		Run(t, e, "SELECT 1, groupArray(name) FROM system.parts WHERE database = currentDatabase()"))
}

// superset sends what clickhouse-connect does for it: the driver names only the settings that system.settings calls writable.
func (s toolSetup) superset(t *testing.T) {
	for _, user := range []testcluster.Endpoint{s.admin, s.reader} {
		r := testcluster.Request{Params: url.Values{"client_protocol_version": {"54405"}, "wait_end_of_query": {"1"}, "session_id": {s.admin.Database}}}
		wanted := url.Values{
			"date_time_input_format": {"best_effort"}, "cast_string_to_dynamic_use_inference": {"1"}, "cancel_http_readonly_queries_on_client_close": {"1"},
			"enable_http_compression": {"1"}, "send_progress_in_http_headers": {"1"}, "http_headers_progress_interval_ms": {"120000"},
		}
		for name := range strings.FieldsSeq(Run(t, user, "SELECT name FROM system.settings WHERE NOT readonly LIMIT 10000")) {
			if wanted.Has(name) {
				r.Params[name] = wanted[name]
			}
		}
		Equal(t, "may send settings", r.Params.Has("date_time_input_format"), user == s.admin)
		s.same(t, r, []testcluster.Endpoint{user},
			"SHOW DATABASES LIKE '$DB'\n FORMAT Native", "SHOW TABLES FROM $DB\n FORMAT Native", "EXISTS TABLE `$DB`.`events`\n FORMAT Native", "EXISTS TABLE `nothing`",
			"DESCRIBE TABLE `$DB`.`events`\n FORMAT Native", "SELECT engine_full FROM system.tables WHERE database = '$DB' ORDER BY name\n FORMAT Native",
			"SELECT count() FROM (SELECT name FROM system.functions WHERE origin = 'System' UNION ALL SELECT name FROM system.table_functions LIMIT 10000) WHERE name LIKE 'n%'",
			"SELECT * FROM (SELECT id, price FROM `$DB`.`events`) LIMIT 0\n FORMAT Native",
			"SELECT toMonday(toDateTime(`at`)) AS `at_1`, count(*) AS `count_2` FROM `$DB`.`events` GROUP BY toMonday(toDateTime(`at`)) ORDER BY `count_2` DESC\n LIMIT 100\n FORMAT Native")
	}
}

// systemColumns wants system.columns and DESCRIBE to agree on system tables, and all that they list to be readable.
func (s toolSetup) systemColumns(t *testing.T) {
	WantResult(t, s.reader, "SELECT name FROM system.tables WHERE database = 'system' AND name NOT IN (SELECT table FROM system.columns WHERE database = 'system')", "")
	for _, table := range []string{"query_log", "tables", "detached_parts", "roles", "formats"} {
		where := " FROM system.columns WHERE database = 'system' AND table = '" + table + "'"
		WantResult(t, s.reader, "SELECT name, type, default_kind, default_expression, comment, '', ''"+where, Run(t, s.reader, "DESCRIBE system."+table))
		Run(t, s.reader, "SELECT "+Run(t, s.reader, "SELECT groupConcat(', ')(name)"+where)+" FROM system."+table+" LIMIT 1")
	}
}

func (s toolSetup) constraints(t *testing.T) {
	const limits = "priority = 2 MIN 1 MAX 4 CHANGEABLE_IN_READONLY, max_block_size = 999 CONST, max_result_rows = 5000"
	const query = "SELECT name, value, min, system.settings.max, readonly FROM system.settings WHERE name IN ('priority', 'max_block_size', 'max_result_rows', 'readonly') ORDER BY name"
	writer, reader := NewUser(t, s.admin, "limited", "SETTINGS "+limits), NewUser(t, s.admin, "limited_reader", "SETTINGS readonly = 1, "+limits)
	WantResult(t, writer, query, "max_block_size\t999\t\\N\t\\N\t1\nmax_result_rows\t5000\t\\N\t\\N\t0\npriority\t2\t1\t4\t0\nreadonly\t0\t\\N\t\\N\t0")
	WantResult(t, reader, query+" SETTINGS priority = 3", "max_block_size\t999\t\\N\t\\N\t1\nmax_result_rows\t5000\t\\N\t\\N\t1\npriority\t3\t1\t4\t0\nreadonly\t1\t\\N\t\\N\t1")
	free := NewUser(t, s.admin, "free", "SETTINGS priority = 2, max_block_size = 999, max_result_rows = 5000")
	for _, rest := range []string{"SELECT * FROM system.settings LIMIT 0 FORMAT TSVWithNamesAndTypes", "SELECT name, value FROM system.settings WHERE changed ORDER BY name"} {
		WantResult(t, writer, rest, Run(t, free, rest))
	}
}

func (s toolSetup) filters(t *testing.T) {
	other := NewDatabase(t, s.admin, s.stock)
	fill := strings.NewReplacer("$OTHER", other, "$DB", s.admin.Database, "$F", " SETTINGS additional_table_filters = ")
	for _, e := range []testcluster.Endpoint{s.admin.In(other), s.stock.In(other)} {
		Run(t, e, "CREATE TABLE events ENGINE = Memory AS SELECT number AS id FROM numbers(9)", "CREATE TABLE sums (id UInt64) ENGINE = MergeTree ORDER BY id",
			"CREATE MATERIALIZED VIEW feed TO sums AS SELECT id FROM events", "INSERT INTO events VALUES (1), (20)",
			"CREATE TABLE merged AS events ENGINE = Merge(currentDatabase(), '^(events|sums)$')",
			"CREATE DICTIONARY dict (id UInt64, n UInt8) PRIMARY KEY id SOURCE(CLICKHOUSE(QUERY 'SELECT number AS id, 1 AS n FROM numbers(9)')) LAYOUT(FLAT()) LIFETIME(0)")
	}
	for _, sql := range []string{
		"SELECT count() FROM events $F {'events': 'id < 4'}", "SELECT id FROM latest FINAL ORDER BY id LIMIT 2 $F {'$DB.latest': 'n = 3'}",
		"SELECT count() FROM events AS e $F {'e': 'id IN (1, 2, NULL)', '$DB.events': 'id < 9'}", "SELECT count() FROM events $F {'nothing': 'id < 4'}",
		"SELECT count() FROM events AS a, $OTHER.events AS b $F {'events': 'id < 4'}", "SELECT count() FROM events AS a, $OTHER.events AS b $F {'$OTHER.events': 'id < 4'}",
		"SELECT count() FROM latest WHERE id IN (SELECT id FROM events) $F {'$DB.events': 'kind ILIKE \\'IT%\\''}",
		"SELECT count() FROM cheap $F {'$DB.cheap': 'kind = \\'a\\''}", "SELECT count() FROM $OTHER.feed $F {'$OTHER.feed': 'id > 5'}",
		"SELECT count() FROM $OTHER.merged $F {'$OTHER.merged': 'id > 5'}", "SELECT count() FROM $OTHER.dict $F {'$OTHER.dict': 'id > 5'}",
		"SELECT count() FROM merge('$OTHER', '^(events|sums)$') $F {'$OTHER.sums': 'id > 5'}",
		"SELECT name FROM system.databases $F {'system.databases': 'name = \\'$DB\\''}", "SELECT id FROM events ORDER BY id SETTINGS additional_result_filter = 'id < 2'",
	} {
		s.same(t, testcluster.Request{}, []testcluster.Endpoint{s.admin}, fill.Replace(sql))
	}
	for _, sql := range []string{
		"SELECT * FROM cheap $F {'events': 'price = 1'}", "SELECT * FROM cheap $F {'': 'price = 1'}", "SELECT * FROM $OTHER.feed $F {'$OTHER.sums': '0'}",
		"SELECT * FROM events $F {'events': 'id IN (SELECT 1)'}", "SELECT * FROM events $F {'events': 'id IN latest'}", "SELECT * FROM events $F [('events', '0')]",
		"SELECT * FROM events $F {'events': 'kind = currentUser()'}", "SELECT * FROM events $F {'events': 'dictHas(\\'$OTHER.dict\\', id)'}",
		"INSERT INTO $OTHER.sums SELECT id FROM events $F {'events': '0'}", "CREATE VIEW $OTHER.v AS SELECT id FROM events $F {'events': '0'}",
		"SELECT * FROM events $F {'events': 'id IN (format(Values, \\'(1)\\'))'}", "SELECT 1 AS n SETTINGS additional_result_filter = 'n IN (SELECT 1)'",
	} {
		WantError(t, Do(t, s.admin, testcluster.Request{SQL: fill.Replace(sql)}), CodeNotImplemented)
	}
	WantDenied(t, s.admin, "SELECT 1 AS n SETTINGS additional_result_filter = 'n IN _th_empty.t'", fill.Replace("SELECT * FROM events $F {'events': 'id IN _th_empty.t'}"))
}

// The JDBC driver sends SET ROLE, and then names the roles in each URL.
func TestChosenRolesNarrowTheGrants(t *testing.T) {
	t.Parallel()
	admin := InNewDatabase(t, SpreadCluster(t).Endpoint)
	a, b, inner := admin.Database+"_a", admin.Database+"_b", admin.Database+"_inner"
	Run(t, admin, "CREATE TABLE a (n UInt8) ENGINE = Memory", "CREATE TABLE b AS a", "CREATE ROLE "+a+", "+inner, "CREATE ROLE "+b+" SETTINGS readonly = 1",
		"GRANT SELECT ON a TO "+inner, "GRANT "+inner+" TO "+a, "GRANT SELECT ON b TO "+b)
	user := NewUser(t, admin, "user", "", a, b)
	ask := func(sql string, params url.Values) testcluster.Reply {
		return Do(t, user, testcluster.Request{SQL: sql, Params: params})
	}
	Equal(t, "with one role", ask("SHOW TABLES", url.Values{"role": {a}}).Body, "a\n")
	Equal(t, "with both", ask("SHOW TABLES", url.Values{"role": {a, b}}).Body, "a\nb\n")
	WantError(t, ask("SELECT * FROM b", url.Values{"role": {a}}), CodeAccessDenied)
	WantError(t, ask("SET max_threads = 77", url.Values{"role": {a}}), CodeReadOnly)
	WantError(t, ask("SELECT 1", url.Values{"role": {inner}}), 512)
	WantError(t, ask("SET ROLE nobody", nil), 511)
	session := url.Values{"session_id": {"s"}}
	for roles, want := range map[string]string{b: "b\n", "NONE": "", "DEFAULT": "a\nb\n", "ALL EXCEPT " + b: "a\n", a + ", '" + b + "'": "a\nb\n"} {
		Check(t, ask("SET ROLE "+roles, session).Err())
		Equal(t, "after SET ROLE "+roles, ask("SHOW TABLES", session).Body, want)
	}
}
