package kafka

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestKafkaAddIngestsFromTheDevelopmentBroker(t *testing.T) {
	var broker string
	Check(t, testcluster.FreeAddrs(&broker))
	c := StartCluster(t, testcluster.Options{Flags: []string{"--kafka", broker}})
	producer, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic("visits"), kgo.AllowAutoTopicCreation())
	Check(t, err)
	defer producer.Close()
	records := []*kgo.Record{kgo.StringRecord(`{"at": "2026`), kgo.StringRecord(`{"ms": "slow"}`)}
	for i := range 100 {
		records = append(records, kgo.StringRecord(fmt.Sprintf(`{"at": "2026-01-02T03:%02d:00Z", "page": "/%d", "ms": %d}`, i/10, i%2, i)))
	}
	Check(t, producer.ProduceSync(t.Context(), records...).FirstErr())

	add := []string{"kafka", "add", "--brokers", broker, "--topic", "visits", "--http", c.Addr, "--rollup", "5m", "--apply"}
	if output, err := Lab.Run(t.Context(), nil, add...); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	Eventually(t, Answers(c.Endpoint, "SELECT count() FROM visits", "100"))
	Eventually(t, Answers(c.Endpoint, "SELECT count() FROM system.dead_letter_queue", "2"))
	WantResult(t, c.Endpoint, `SELECT count(), avg(ms), max(ms) FROM visits WHERE page = '/1'
		GROUP BY toStartOfInterval(at, INTERVAL 5 MINUTE) AS period ORDER BY period
		SETTINGS force_optimize_projection = 1`, "25\t25\t49\n25\t75\t99")

	output, err := Lab.Run(t.Context(), nil, add...)
	WantFailure(t, output, err, "`visits` already exists")
	WantResult(t, c.Endpoint, "SHOW TABLES", "visits\nvisits_queue\nvisits_view")
}
