package storage

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// feedPartitions is enough for each of two nodes to read some.
const feedPartitions = 4

// feeds are a Kafka topic and an Iceberg table that a cluster follows. Each holds the numbers from 0 on, once.
type feeds struct {
	t *testing.T
	// producer sends one message in each round.
	producer *Loop
	lake     *IcebergTable
	lakeRows int
	// lakeStorage holds the Iceberg table's files.
	lakeStorage testcluster.Storage
}

func startFeeds(t *testing.T, e testcluster.Endpoint) *feeds {
	topic, warehouse := NewTopic(t, "feed", feedPartitions, ""), NewWarehouse(t, NewStorage(t))
	f := &feeds{t: t, lake: warehouse.Create("feed"), lakeStorage: warehouse.Proxy.Storage}
	f.appendToLake()
	Run(t, e,
		fmt.Sprintf("CREATE TABLE topic (id Int32) ENGINE = Kafka('%s', 'feed', 'feed', 'CSV')", topic.Brokers),
		"CREATE MATERIALIZED VIEW consumed ENGINE = MergeTree ORDER BY id SETTINGS buckets = 2 AS SELECT id FROM topic",
		"CREATE TABLE lake ENGINE = IcebergS3"+warehouse.Arguments("feed")+FollowOften,
		"CREATE MATERIALIZED VIEW followed ENGINE = MergeTree ORDER BY id SETTINGS buckets = 2 AS SELECT id FROM lake")
	pace, next := time.Tick(20*time.Millisecond), 0
	f.producer = Repeat(t, func(ctx context.Context) error {
		<-pace
		message := &kgo.Record{Partition: int32(next % feedPartitions), Value: []byte(strconv.Itoa(next))}
		next++
		return topic.Client.ProduceSync(ctx, message).FirstErr()
	})
	return f
}

func (f *feeds) appendToLake() {
	f.lake.AddIDs(f.lakeRows, f.lakeRows+3, "")
	f.lakeRows += 3
}

// giveLakeKeys gives the Iceberg table its secrets again, as a cluster needs that has lost its generated encryption key.
func (f *feeds) giveLakeKeys(e testcluster.Endpoint) {
	Run(f.t, e, fmt.Sprintf("ALTER TABLE lake MODIFY SETTING access_key_id = '%s', secret_access_key = '%s'",
		f.lakeStorage.AccessKey, f.lakeStorage.SecretKey))
}

// advance adds to both sources, and waits until the cluster has exactly one row for each number that they hold by then.
func (f *feeds) advance(e testcluster.Endpoint) {
	f.t.Helper()
	f.appendToLake()
	f.producer.Advance(feedPartitions)
	for table, rows := range map[string]int{"consumed": int(f.producer.Rounds.Load()), "followed": f.lakeRows} {
		sql := fmt.Sprintf("SELECT countIf(id < %d), count() - uniqExact(id) FROM %s", rows, table)
		Eventually(f.t, Answers(e, sql, fmt.Sprint(rows, "\t0")))
	}
}
