package operate

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

const lineageQuery = "SELECT concatWithSeparator(' ', source_kind, source, relation, target_kind, target) AS edge FROM system.lineage " +
	"WHERE currentDatabase() IN (source_database, target_database) ORDER BY edge FORMAT TSVRaw"

func TestLineageShowsWhatFeedsWhat(t *testing.T) {
	e, k := WithTopic(t, 1)
	server, err := SharedPlain()
	Check(t, err)
	Run(t, e, fmt.Sprintf("CREATE TABLE queue (k UInt64) ENGINE = Kafka('%s', '%s', '%[2]s', 'CSV')", k.Brokers, k.TopicName), "SYSTEM STOP CONSUME queue",
		"CREATE TABLE facts (k UInt64) ENGINE = MergeTree ORDER BY k", "CREATE TABLE names AS facts", "CREATE TABLE gone AS facts",
		"CREATE DICTIONARY d (k UInt64) PRIMARY KEY k SOURCE(CLICKHOUSE(TABLE 'names' PASSWORD 'hush')) LAYOUT(HASHED()) LIFETIME(0)",
		"CREATE MATERIALIZED VIEW pipe TO facts AS SELECT k FROM queue WHERE dictHas('d', k) AND k IN names",
		"CREATE VIEW v AS WITH names AS (SELECT * FROM gone) SELECT * FROM names UNION ALL SELECT * FROM facts", "CREATE VIEW w AS SELECT * FROM v", "DROP TABLE gone",
		"CREATE TABLE wide AS facts ENGINE = Merge(currentDatabase(), '^(facts|wide)$')", "CREATE TABLE spread AS facts ENGINE = Distributed(c, currentDatabase(), facts)",
		fmt.Sprintf("CREATE VIEW far AS SELECT * FROM remote('%s', system, one, 'default', '') UNION ALL SELECT * FROM url('http://%s/?query=SELECT+0&password=', TSV, 'dummy UInt8')", server.Native, server.HTTP))
	WantResult(t, e, lineageQuery, strings.Join([]string{
		"dictionary d read_by materialized_view pipe",
		"function remote('" + server.Native + "') read_by view far",
		"function url('[HIDDEN]') read_by view far",
		"kafka_table queue feeds materialized_view pipe",
		"materialized_view pipe feeds table facts",
		"table facts read_by table spread",
		"table facts read_by table wide",
		"table facts read_by view v",
		"table names read_by dictionary d",
		"table names read_by materialized_view pipe",
		"table spread feeds table facts",
		"topic " + k.TopicName + " feeds kafka_table queue",
		"view v read_by view w",
	}, "\n"))

	user := NewUser(t, e, "reader", "", "SELECT ON $DB.pipe", "SELECT ON $DB.facts", "SELECT ON $DB.w")
	WantResult(t, user, lineageQuery, "materialized_view pipe feeds table facts")
	Run(t, e, "DROP TABLE queue")
}

func TestLineageShowsIcebergTables(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	w.Create("events")
	catalog, address := e.Database+"_lake", w.Proxy.Storage.URL()+"/ns/events"
	Run(t, e, "CREATE DATABASE "+catalog+" ENGINE = "+w.Engine(), "CREATE TABLE events ENGINE = IcebergS3"+w.Arguments("events"),
		"CREATE MATERIALIZED VIEW copy ENGINE = MergeTree ORDER BY tuple() AS SELECT id FROM events",
		"CREATE VIEW v AS SELECT id FROM icebergS3"+w.Arguments("events")+" UNION ALL SELECT id FROM "+catalog+".`ns.events`")
	WantResult(t, e, lineageQuery, strings.Join([]string{
		"iceberg " + address + " feeds lake_table events",
		"iceberg " + address + " read_by view v",
		"lake_table events feeds materialized_view copy",
		"lake_table ns.events read_by view v",
	}, "\n"))
	Run(t, e, "DROP DATABASE "+catalog, "DROP TABLE events")
}

func TestLineageShowsPublishedTables(t *testing.T) {
	t.Parallel()
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewStorage(t))
	Run(t, e, "CREATE TABLE t (id Int32) ENGINE = MergeTree ORDER BY id", "CREATE PUBLICATION "+e.Database+" FOR TABLE t"+PublishTarget{Warehouse: w, Endpoint: e, Name: "out", InCatalog: false}.To())
	const query = "SELECT source_kind, relation, target_kind, target FROM system.lineage WHERE currentDatabase() IN (source, target) ORDER BY source_kind"
	WantResult(t, e, query, "publication\tfeeds\ticeberg\t"+w.Proxy.Storage.URL()+"/ns/out\ntable\tfeeds\tpublication\t"+e.Database)
	WantResult(t, NewUser(t, e, "onlooker", "", "SHOW ON $DB.*"), query, "")
	Run(t, e, "DROP PUBLICATION "+e.Database)
}
