package storage

import (
	"fmt"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

// question is a statement for a cluster that has opened a fixture. The fixture stores it with the answer of the build that wrote it.
type question struct {
	SQL            string
	User, Password string `json:",omitempty"`
	// Awaited says that the answer comes from background work, so the statement is repeated until it gives Want.
	Awaited bool `json:",omitempty"`
	// InBackup says that a cluster restored from the fixture's backup gives the same answer.
	InBackup bool `json:",omitempty"`

	// Want is the result, and Code the error code, of which 0 is success.
	Want string
	Code int `json:",omitempty"`
}

func awaited(sql, want string) question { return question{SQL: sql, Want: want, Awaited: true} }

// statements returns questions whose answers are yet to be recorded.
func statements(texts ...string) (questions []question) {
	for _, sql := range texts {
		questions = append(questions, question{SQL: sql})
	}
	return questions
}

const (
	insertWithEarlyToken = "INSERT INTO shop.wide SETTINGS insert_deduplication_token = 'early' VALUES (50)"
	insertWithLateToken  = "INSERT INTO shop.sales SETTINGS insert_deduplication_token = 'late' VALUES ('2026-03-01', 100, 'z', 1.5, [], 'late')"
	consumedRows         = "SELECT arraySort(groupArray(n)) FROM feeds.consumed"
	followedRows         = "SELECT arraySort(groupArray(n)) FROM feeds.followed"
	salesChecksum        = "SELECT count(), sum(price), sum(cityHash64(*)) FROM shop.sales"
)

var (
	fixtureKafka = fmt.Sprintf("ENGINE = Kafka('%s', '%s', '%%s', 'JSONEachRow') SETTINGS kafka_flush_interval_ms = 20", fixtureBrokerAddr, fixtureTopic)
	fixtureLake  = fmt.Sprintf("IcebergS3('%s/lake', '%s', '%s')", fixtureOutside.URL(), fixtureOutside.AccessKey, fixtureOutside.SecretKey)
)

// checkpointedScript fills the cluster before its last checkpoint.
var checkpointedScript = append(statements(
	"SYSTEM STOP COLLECTION", // History would otherwise expire as soon as the fixture is opened.
	"CREATE DATABASE shop COMMENT 'of the fixture'",
	"CREATE TABLE shop.sales (day Date, id UInt32, item LowCardinality(String), price Decimal(9, 2), tags Array(String), "+
		"INDEX i price TYPE minmax, PROJECTION p (SELECT item, count() GROUP BY item)) "+
		"ENGINE = MergeTree PARTITION BY toYYYYMM(day) ORDER BY id SETTINGS buckets = 2",
	"CREATE MATERIALIZED VIEW shop.daily ENGINE = AggregatingMergeTree ORDER BY day SETTINGS buckets = 2 "+
		"AS SELECT day, uniqState(item) AS items FROM shop.sales GROUP BY day",
	"INSERT INTO shop.sales SELECT toDate('2026-01-30') + number % 4, number, char(97 + number % 3), number / 4, ['x'] FROM numbers(40)",
	"CREATE TABLE shop.stock (item String, n Int32) ENGINE = ReplacingMergeTree ORDER BY item SETTINGS buckets = 2",
	"INSERT INTO shop.stock VALUES ('a', 1), ('b', 2), ('c', 3)",
	"CREATE TABLE shop.wide (n UInt64 CODEC(NONE)) ENGINE = MergeTree ORDER BY () SETTINGS min_bytes_for_wide_part = 0",
	"INSERT INTO shop.wide SELECT number % 7 FROM numbers(10000)",
	insertWithEarlyToken,
	"CREATE TABLE shop.aging (day Date, n UInt8) ENGINE = MergeTree ORDER BY n TTL day + INTERVAL 1 DAY SETTINGS buckets = 1",
	"INSERT INTO shop.aging VALUES ('2000-01-01', 1), ('2100-01-01', 2)",
	"OPTIMIZE TABLE shop.aging FINAL",
	"CREATE TABLE shop.notes (s String) ENGINE = Memory",
	"INSERT INTO shop.notes VALUES ('kept')",
	"CREATE TABLE shop.front AS shop.stock ENGINE = Distributed('default', shop, stock)",
	"CREATE SNAPSHOT opening",
	"ALTER TABLE shop.sales DELETE WHERE id = 7 SETTINGS mutations_sync = 2",

	"CREATE TABLE shop.waiting (n UInt8) ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1",
	"INSERT INTO shop.waiting VALUES (1), (2), (3)",
	"SYSTEM STOP MERGES shop.waiting",
	"ALTER TABLE shop.waiting UPDATE n = n * 10 WHERE n > 1 SETTINGS mutations_sync = 0",
	"CREATE TABLE shop.dropped ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1 AS SELECT 11 AS n",
	"DROP TABLE shop.dropped",
	"CREATE TABLE shop.detached ENGINE = MergeTree ORDER BY n SETTINGS buckets = 1 AS SELECT 12 AS n",
	"DETACH TABLE shop.detached",

	"CREATE ROLE clerk SETTINGS max_threads = 3",
	"GRANT SELECT ON shop.stock TO clerk",
	"CREATE USER ann IDENTIFIED BY 'fixture' DEFAULT ROLE clerk",

	"CREATE DATABASE feeds",
	"CREATE TABLE feeds.queue (n UInt8) "+fmt.Sprintf(fixtureKafka, "reading")+", kafka_handle_error_mode = 'dead_letter_queue'",
	"CREATE MATERIALIZED VIEW feeds.consumed ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1 AS SELECT n FROM feeds.queue",
	"CREATE TABLE feeds.published (n Int32) ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1",
	"INSERT INTO feeds.published VALUES (1), (2)",
	"PUBLISH TABLE feeds.published TO "+fixtureLake,
	"CREATE PUBLICATION outgoing FOR TABLE feeds.published TO "+fixtureLake+" SETTINGS publish_interval_ms = 100",
	"CREATE TABLE feeds.lake ENGINE = "+fixtureLake+" SETTINGS iceberg_follow_interval_ms = 50",
	"CREATE MATERIALIZED VIEW feeds.followed ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1 AS SELECT n FROM feeds.lake",
), awaited(consumedRows, "[1,2]"), awaited(followedRows, "[1,2]"))

// loggedScript goes on after the last checkpoint, so what it does is only in the log.
var loggedScript = append(statements(
	"ALTER TABLE shop.sales ADD COLUMN note String DEFAULT 'none'",
	insertWithLateToken,
	"INSERT INTO shop.stock VALUES ('a', 10)",
	"OPTIMIZE TABLE shop.stock FINAL",
	"INSERT INTO shop.stock VALUES ('b', 20)",
	"INSERT INTO shop.wide VALUES (100)",
	"ALTER TABLE shop.aging MODIFY COLUMN n UInt8 COMMENT 'a number'",
	"CREATE TABLE shop.retyped ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1 AS SELECT 13 AS n",
	"ALTER TABLE shop.retyped MODIFY COLUMN n String",
	"RENAME TABLE shop.retyped TO shop.renamed",
	"ALTER TABLE shop.waiting DELETE WHERE n = 30 SETTINGS mutations_sync = 0",
	"CREATE TABLE shop.copy CLONE AS shop.sales",
	"ALTER TABLE shop.copy DETACH PARTITION 202601",
	"CREATE VIEW shop.dear DEFINER = default SQL SECURITY DEFINER AS SELECT id FROM shop.sales WHERE price > 9",
	"GRANT SELECT ON shop.dear TO ann",
	"CREATE DICTIONARY shop.counts (item String, n Int32) PRIMARY KEY item "+
		"SOURCE(CLICKHOUSE(QUERY 'SELECT * FROM shop.stock FINAL')) LAYOUT(COMPLEX_KEY_HASHED()) LIFETIME(0)",
	"CREATE FUNCTION twice AS (x) -> 2 * x",
	"CREATE SNAPSHOT brief",
	"DROP SNAPSHOT brief",

	"CREATE TABLE feeds.stopped (n UInt8) "+fmt.Sprintf(fixtureKafka, "resting")+", kafka_skip_broken_messages = 1",
	"SYSTEM STOP CONSUME feeds.stopped",
	"SYSTEM SEEK CONSUME feeds.stopped PARTITION 0 TO OFFSET 2",
	"CREATE MATERIALIZED VIEW feeds.resumed ENGINE = MergeTree ORDER BY () SETTINGS buckets = 1 AS SELECT n FROM feeds.stopped",
	"INSERT INTO feeds.published VALUES (3)",
), awaited(consumedRows, "[1,2,3]"), awaited(followedRows, "[1,2,3]"))

// fixtureMessages reach the topic before checkpointedScript, before loggedScript, and after the cluster has stopped.
var fixtureMessages = [3][]string{{`{"n":1}`, `{"n":"bad"}`, `{"n":2}`}, {`{"n":3}`}, {`{"n":4}`}}

// fixtureQuestions are asked in order, and some change data.
var fixtureQuestions = []question{
	{SQL: salesChecksum, InBackup: true},
	{SQL: "SELECT item, count() FROM shop.sales GROUP BY item ORDER BY item SETTINGS force_optimize_projection = 1", InBackup: true},
	{SQL: "SELECT count() FROM shop.sales WHERE price > 9 SETTINGS force_data_skipping_indices = 'i'", InBackup: true},
	{SQL: "SELECT day, uniqMerge(items) FROM shop.daily GROUP BY day ORDER BY day", InBackup: true},
	{SQL: "SELECT (SELECT sum(n) FROM shop.wide), (SELECT groupArray(n) FROM shop.aging), (SELECT s FROM shop.notes)", InBackup: true},
	{SQL: "SELECT n, toTypeName(n) FROM shop.renamed", InBackup: true},
	{SQL: "SELECT * FROM shop.front FINAL ORDER BY item", InBackup: true},
	{SQL: "SELECT twice(sum(id)), dictGet('shop.counts', 'n', 'b') FROM shop.dear", InBackup: true},
	{SQL: "SELECT database, name, engine FROM system.tables WHERE database IN ('shop', 'feeds') ORDER BY ALL", InBackup: true},
	{SQL: "SELECT comment FROM system.databases WHERE name = 'shop'", InBackup: true},
	{SQL: "SHOW CREATE TABLE shop.sales", InBackup: true},
	{SQL: "SHOW CREATE TABLE shop.aging", InBackup: true},

	{SQL: "SHOW GRANTS FOR ann", InBackup: true},
	{SQL: "SELECT *, getSetting('max_threads') FROM shop.stock FINAL ORDER BY item", User: "ann", Password: "fixture", InBackup: true},
	{SQL: "SELECT count() FROM shop.dear", User: "ann", Password: "fixture", InBackup: true},
	{SQL: "SELECT count() FROM shop.sales", User: "ann", Password: "fixture", Code: 497, InBackup: true},
	{SQL: "SELECT 1", User: "ann", Password: "wrong", Code: CodeAuthentication, InBackup: true},

	{SQL: "SELECT count() FROM shop.copy", InBackup: true},
	{SQL: "ALTER TABLE shop.copy ATTACH PARTITION 202601", InBackup: true},
	{SQL: "SELECT count() FROM shop.copy", InBackup: true},
	{SQL: "ATTACH TABLE shop.detached", InBackup: true},
	{SQL: "SELECT * FROM shop.detached", InBackup: true},

	{SQL: "SELECT name FROM system.snapshots"},
	{SQL: salesChecksum + " SETTINGS as_of = 'opening'"},
	{SQL: "SELECT count() FROM shop.sales SETTINGS as_of = 5"},
	{SQL: "SELECT * FROM shop.wide SETTINGS changes_since = 'opening'"},
	{SQL: "UNDROP TABLE shop.dropped"},
	{SQL: "SELECT * FROM shop.dropped"},

	{SQL: "SELECT table, command, is_done FROM system.mutations WHERE table IN ('sales', 'waiting') ORDER BY ALL"},
	{SQL: "SELECT arraySort(groupArray(n)) FROM shop.waiting"},
	{SQL: "SYSTEM START MERGES shop.waiting"},
	awaited("SELECT arraySort(groupArray(n)) FROM shop.waiting", "[1,20]"),

	{SQL: insertWithEarlyToken},
	{SQL: insertWithLateToken},
	{SQL: "SELECT (SELECT count() FROM shop.sales), (SELECT count() FROM shop.wide WHERE n = 50)"},
	{SQL: "INSERT INTO shop.sales VALUES ('2026-01-30', 101, 'y', 1, [], '')"},
	{SQL: "SELECT day, uniqMerge(items) FROM shop.daily GROUP BY day ORDER BY day"},
	{SQL: "INSERT INTO shop.stock VALUES ('c', 30)"},
	{SQL: "OPTIMIZE TABLE shop.stock FINAL"},
	{SQL: "SELECT * FROM shop.stock ORDER BY item"},

	// A lost position would show as repeated rows, and a lost pipeline as missing ones.
	{SQL: consumedRows, Want: "[1,2,3,4]", Awaited: true, InBackup: true},
	{SQL: "SELECT table, kafka_offset, raw_message FROM system.dead_letter_queue"},
	{SQL: "SELECT count() FROM feeds.resumed", InBackup: true},
	{SQL: "SYSTEM START CONSUME feeds.stopped", InBackup: true},
	{SQL: "SELECT arraySort(groupArray(n)) FROM feeds.resumed", Want: "[2,3,4]", Awaited: true, InBackup: true},
	{SQL: "INSERT INTO feeds.published VALUES (4)"},
	awaited(followedRows, "[1,2,3,4]"),
	awaited("SELECT name, state, rows, error FROM system.publications", "outgoing\tpublishing\t4\t"),
	{SQL: "SYSTEM START COLLECTION"},
}
