package harness

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// Topic is one on a broker of the test's own. Its name is also the group's.
type Topic struct {
	testing.TB
	TopicName, Brokers string
	Options            []kgo.Opt
	Client             *kgo.Client
	Admin              *kadm.Client
	Broker             *kfake.Cluster
}

// NewTopic starts a broker, which with a password demands SASL.
func NewTopic(t testing.TB, name string, partitions int32, password string, options ...kfake.Opt) *Topic {
	t.Helper()
	k, serving := &Topic{TB: t, TopicName: name}, []kfake.Opt{kfake.NumBrokers(1), kfake.SeedTopics(partitions, name)}
	if password != "" {
		serving = append(serving, kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-256", "reader", password))
		k.Options = []kgo.Opt{kgo.SASL(scram.Auth{User: "reader", Pass: password}.AsSha256Mechanism())}
	}
	broker, err := kfake.NewCluster(append(serving, options...)...)
	Check(t, err)
	t.Cleanup(broker.Close)
	k.Broker, k.Brokers = broker, broker.ListenAddrs()[0]
	k.Client = k.Connect()
	k.Admin = kadm.NewClient(k.Client)
	return k
}

// RunKafkaAdd runs `tidehouse kafka add` for the table t.
func (k *Topic) RunKafkaAdd(e testcluster.Endpoint, flags ...string) (string, error) {
	args := []string{"kafka", "add", "--brokers", k.Brokers, "--topic", k.TopicName, "--http", e.Addr,
		"--database", e.Database, "--table", "t", "--apply"}
	return Lab.Run(k.Context(), nil, append(args, flags...)...)
}

// MustRunKafkaAdd is RunKafkaAdd for a command that must succeed.
func (k *Topic) MustRunKafkaAdd(e testcluster.Endpoint, flags ...string) {
	k.Helper()
	if output, err := k.RunKafkaAdd(e, flags...); err != nil {
		k.Fatalf("%v\n%s", err, output)
	}
}

// Connect returns a new client of the broker.
func (k *Topic) Connect(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(append(options, k.Options...), kgo.SeedBrokers(k.Brokers), kgo.DefaultProduceTopic(k.TopicName),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(50*time.Millisecond), kgo.ProducerLinger(0))...)
	Check(k, err)
	k.Cleanup(client.Close)
	return client
}

// Produce writes messages to a partition, and waits until the broker has them.
func (k *Topic) Produce(partition int32, values ...string) {
	k.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	Check(k, k.Client.ProduceSync(k.Context(), records...).FirstErr())
}

// Pipeline creates the Kafka table q, and a view that selects from it into t.
func (k *Topic) Pipeline(e testcluster.Endpoint, columns, format, settings, selected string) {
	k.Helper()
	Run(k, e, fmt.Sprintf("CREATE TABLE q (%s) ENGINE = Kafka('%s', '%s', '%[3]s', '%s') SETTINGS kafka_flush_interval_ms = 20%s",
		columns, k.Brokers, k.TopicName, format, settings),
		"CREATE MATERIALIZED VIEW t ENGINE = MergeTree ORDER BY tuple() AS SELECT "+selected+" FROM q")
}

// WithTopic returns a new database on three nodes, and a topic of its name.
func WithTopic(t *testing.T, partitions int32) (testcluster.Endpoint, *Topic) {
	t.Parallel()
	e := InNewDatabase(t, SpreadCluster(t).Endpoint)
	t.Cleanup(func() { _, _ = e.Query(context.WithoutCancel(t.Context()), "DROP TABLE q") })
	return e, NewTopic(t, e.Database, partitions, "")
}

// AllNumbers selects the column n of the table t, in order.
const AllNumbers = "SELECT arraySort(groupArray(n)) FROM t"

// NewRegistry starts a schema registry, whose schema 1 is a record of the number n. With a password, it demands that.
func NewRegistry(t testing.TB, password string) *httptest.Server {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, given, _ := r.BasicAuth(); {
		case given != password:
			http.Error(w, "a wrong password", http.StatusUnauthorized)
		case !strings.HasSuffix(r.URL.Path, "/ids/1"):
			http.NotFound(w, r)
		default:
			fmt.Fprintf(w, `{"schema": %q}`, `{"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}`)
		}
	}))
	t.Cleanup(registry.Close)
	return registry
}
