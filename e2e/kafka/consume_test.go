package kafka

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

const (
	ownStates = " FROM system.kafka_tables WHERE database = currentDatabase()"
	ownLetter = " FROM system.dead_letter_queue WHERE database = currentDatabase()"
)

func TestKafkaRowsLandWithTheirFactsAndBadOnesAsLetters(t *testing.T) {
	e, k := WithTopic(t, 3)
	k.Produce(0, `{"n":1}`, `{"n":2}{"n":3}`, `{"n":`, `{"n":4}`, ``, `[{"n":5}, {"n":6}]`, `{"n":"x, fetching schema"}`)
	Check(t, k.Client.ProduceSync(t.Context(), &kgo.Record{
		Partition: 2, Key: []byte("key"), Value: []byte(`{"n":7}`), Timestamp: time.UnixMilli(1e12 + 5), Headers: []kgo.RecordHeader{{Key: "h", Value: []byte("v")}},
	}).FirstErr())
	k.Pipeline(e, "n UInt8", "JSONEachRow", ", kafka_handle_error_mode = 'dead_letter_queue'", "*, _partition AS p, _offset AS o, _key AS k, _timestamp_ms AS at, _headers.value AS h")
	Eventually(t, Answers(e, "SELECT arraySort(groupArray((n, p, o))) FROM t", "[(1,0,0),(2,0,1),(3,0,1),(4,0,3),(5,0,5),(6,0,5),(7,2,0)]"))
	WantResult(t, e, "SELECT k, at, h FROM t WHERE n = 7", "key\t2001-09-09 01:46:40.005\t['v']")
	WantResult(t, e, "SELECT table, kafka_partition, kafka_offset, raw_message, error != ''"+ownLetter+" ORDER BY 3", "q\t0\t2\t{\"n\":\t1\nq\t0\t6\t{\"n\":\"x, fetching schema\"}\t1")
	Eventually(t, Answers(e, "SELECT count(), uniqExact(node), sum(next_offset), sum(lag)"+ownStates+" AND state = 'consuming'", "3\t3\t8\t0"))
	WantResult(t, e, "SELECT sum(rows), sum(messages) FROM system.kafka_log WHERE database = currentDatabase() AND event_type = 'WRITE'", "7\t8")
	Eventually(t, func(ctx context.Context) error {
		offsets, err := k.Admin.FetchOffsets(ctx, k.TopicName)
		if at, _ := offsets.Lookup(k.TopicName, 0); err == nil && at.At != 7 {
			err = fmt.Errorf("the group is at %d", at.At)
		}
		return err
	})
	WantError(t, Do(t, e, testcluster.Request{SQL: "SELECT * FROM q"}), 620)
	WantError(t, Do(t, e, testcluster.Request{SQL: "ALTER TABLE q MODIFY SETTING kafka_format = 'RawBLOB'"}), 36, "single column")
	WantError(t, Do(t, e, testcluster.Request{SQL: "INSERT INTO q VALUES (1)"}), CodeNotImplemented)

	// Under a new type one of the letters is good.
	Run(t, e, "ALTER TABLE q MODIFY COLUMN n String", "ALTER TABLE t MODIFY QUERY SELECT toUInt8OrDefault(n, 99) AS n, _offset AS o FROM q", "SYSTEM REPLAY DEAD LETTERS q")
	WantResult(t, e, "SELECT (SELECT o FROM t WHERE n = 99), groupArray(kafka_offset)"+ownLetter, "6\t[2]")
	_, err := k.Admin.CreatePartitions(t.Context(), 1, k.TopicName)
	Check(t, err)
	k.Client = k.Connect()
	k.Produce(3, `{"n":8}`)
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4,5,6,7,8,99]"))

	// The offsets are the group's, so a table that is made anew goes on from them.
	Run(t, e, "DROP TABLE q")
	k.Produce(0, `{"n":9}`)
	Run(t, e, fmt.Sprintf("CREATE TABLE q (n String) ENGINE = Kafka('%s', '%s', '%[2]s', 'JSONEachRow')", k.Brokers, k.TopicName))
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4,5,6,7,8,9,99]"))
}

func TestKafkaPartitionPausesAndSaysWhy(t *testing.T) {
	e, k := WithTopic(t, 6)
	k.Produce(0, "1", "bad", "2")
	k.Produce(3, "3", "66", "4")
	k.Pipeline(e, "n UInt8", "CSV", "", "n + throwIf(n = 66, 'no sixty-six') AS n")
	const paused = "SELECT partition, next_offset, extract(error, 'is bad|no sixty-six|are gone')" + ownStates + " AND state = 'paused' ORDER BY 1"
	Eventually(t, Answers(e, paused, "0\t1\tis bad\n3\t1\tno sixty-six"))
	k.Produce(1, "5")
	Eventually(t, Answers(e, AllNumbers, "[1,3,5]"))
	Run(t, e, "ALTER TABLE q MODIFY SETTING kafka_skip_broken_messages = 1", "SYSTEM SEEK CONSUME q PARTITION 3 TO OFFSET 2")
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4,5]"))

	Run(t, e, "SYSTEM STOP CONSUME q")
	WantResult(t, e, "SELECT DISTINCT state"+ownStates, "stopped")
	k.Produce(1, "6", "7")
	var cut kadm.Offsets
	cut.AddOffset(k.TopicName, 1, 2, -1)
	_, err := k.Admin.DeleteRecords(t.Context(), cut)
	Check(t, err)
	Run(t, e, "SYSTEM START CONSUME q")
	Eventually(t, Answers(e, paused, "1\t1\tare gone"))
	Run(t, e, "SYSTEM SEEK CONSUME q PARTITION 1 TO EARLIEST")
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4,5,7]"))
	WantError(t, Do(t, e, testcluster.Request{SQL: "SYSTEM SEEK CONSUME q PARTITION 1 TO OFFSET 0"}), 36, "from 2 to 3")

	// A new topic of the same name has other messages at the old offsets.
	Run(t, e, "SYSTEM STOP CONSUME q")
	_, err = k.Admin.DeleteTopic(t.Context(), k.TopicName)
	Check(t, err)
	_, err = k.Admin.CreateTopic(t.Context(), 1, 1, nil, k.TopicName)
	Check(t, err)
	k.Client = k.Connect()
	k.Produce(0, "8", "9", "10", "11")
	Run(t, e, "SYSTEM START CONSUME q")
	Eventually(t, Answers(e, paused, "0\t3\tare gone"))
	Run(t, e, "SYSTEM SEEK CONSUME q TO EARLIEST")
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4,5,7,8,9,10,11]"))
}

func TestKafkaCutOverWaitsForTheGroupAndSkipsAbortedMessages(t *testing.T) {
	t.Parallel()
	const password = "the broker's own"
	e, ctx := InNewDatabase(t, DefaultCluster(t).Endpoint), t.Context()
	k := NewTopic(t, e.Database, 1, password)
	k.Produce(0, "1", "2")
	old := k.Connect(kgo.ConsumerGroup(k.TopicName), kgo.ConsumeTopics(k.TopicName), kgo.DisableAutoCommit(), kgo.FetchMaxWait(50*time.Millisecond))
	Check(t, old.CommitRecords(ctx, old.PollRecords(ctx, 1).Records()...))
	writer := k.Connect(kgo.TransactionalID("writer"))
	for value, end := range map[string]kgo.TransactionEndTry{"3": kgo.TryAbort, "4": kgo.TryCommit, "x": kgo.TryCommit} {
		Check(t, writer.BeginTransaction())
		Check(t, writer.ProduceSync(ctx, kgo.StringRecord(value)).FirstErr())
		Check(t, writer.EndTransaction(ctx, end))
	}
	k.Pipeline(e, "n UInt8", "TSV", ", kafka_handle_error_mode = 'stream', kafka_security_protocol = 'sasl_plaintext', kafka_sasl_mechanism = 'SCRAM-SHA-256', "+
		"kafka_sasl_username = 'reader', kafka_sasl_password = 'the broker''s own'", "n, _raw_message AS raw, _error != '' AS bad")
	Eventually(t, Answers(e, "SELECT DISTINCT state, error LIKE '%1 live members%'"+ownStates, "failing\t1"))
	WantResult(t, e, "SELECT count() FROM t", "0")
	old.Close()
	Eventually(t, Answers(e, "SELECT * FROM t ORDER BY n", "0\tx\t1\n2\t\t0\n4\t\t0"))
	Eventually(t, Answers(e, "SELECT next_offset, lag"+ownStates, "8\t0"))
	WantError(t, Do(t, e, testcluster.Request{SQL: "ALTER TABLE q MODIFY SETTING kafka_broker_list = '127.0.0.1:1'"}), 36, "again")
	for _, change := range []string{"kafka_sasl_mechanism = 'PLAIN'", "kafka_security_protocol = 'sasl_ssl', param_secret = 'x'"} {
		WantError(t, Do(t, e, testcluster.Request{SQL: "ALTER TABLE q MODIFY SETTING " + change}), 36, "again")
	}
	shown := Run(t, e, "SHOW CREATE q") + Run(t, e, "SELECT * FROM system.tables") + Run(t, e, "SELECT * FROM system.query_log") + DefaultCluster(t).Logs()
	if Run(t, e, "DROP TABLE q"); strings.Contains(shown, "s own") || strings.Contains(Run(t, e, "SELECT * FROM system.columns WHERE database = currentDatabase()"), "_offset") {
		t.Error("the password or a virtual column shows")
	}
}

func TestKafkaReadsBinaryFormats(t *testing.T) {
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/ids/1") {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"schema": %q}`, `{"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}`)
	}))
	t.Cleanup(registry.Close)
	const proto = `, format_schema_source = 'string', format_schema_message_name = 'M', kafka_schema = 'syntax = "proto3"; message M { int64 n = 1; }'`
	t.Parallel()
	for format, c := range map[string]struct {
		settings string
		messages []string
	}{
		"ProtobufSingle": {proto, []string{"\x08\x01", "\x08", "\xff\xff", "\x08\x02"}},
		"Protobuf":       {proto, []string{"\x05\x08", "\x02\x08\x01\x02\x08\x02", "\x01\x08"}},
		"AvroConfluent":  {", format_avro_schema_registry_url = '" + registry.URL + "'", []string{"\x00\x00\x00\x00\x01\x02", "\x00\x00\x00\x00\x01", "\x00\x00\x00\x00\x09\x02", "\x00\x00\x00\x00\x01\x04"}},
	} {
		t.Run(format, func(t *testing.T) {
			e, k := WithTopic(t, 1)
			k.Produce(0, c.messages...)
			k.Pipeline(e, "n Int64", format, ", kafka_handle_error_mode = 'dead_letter_queue'"+c.settings, "n")
			Eventually(t, Answers(e, "SELECT ("+AllNumbers+"), count()"+ownLetter, "[1,2]\t2"))
		})
	}
}

// Each of these has another of the error codes by which a bad message is known.
func TestKafkaKnowsABadValueOfEachType(t *testing.T) {
	e, k := WithTopic(t, 1)
	columns, messages := []string{"n UInt8"}, []string{`{"n": "x"}`, `{"n": -1}`, `{"n": 1, "n": 2}`}
	for kind, value := range map[string]string{
		"Bool": `"x"`, "Decimal(4, 2)": "99999", "Date": `"x"`, "DateTime": `"x"`, "UUID": `"x"`, "IPv4": `"x"`, "IPv6": `"x"`, "Enum8('a' = 1)": `"x"`,
		"String": `"\u12"`, "FixedString(2)": `"xyz"`, "Array(UInt8)": "7", "Map(UInt8, UInt8)": "7", "Tuple(UInt8, UInt8)": "[1]", "JSON(a UInt8)": `{"a": "x"}`,
	} {
		columns, messages = append(columns, fmt.Sprintf("c%d %s", len(columns), kind)), append(messages, fmt.Sprintf(`{"c%d": %s}`, len(columns), value))
	}
	k.Produce(0, append(messages, `{"n": 1}`)...)
	k.Pipeline(e, strings.Join(columns, ", "), "JSONEachRow", ", kafka_handle_error_mode = 'dead_letter_queue'", "n")
	Eventually(t, Answers(e, "SELECT ("+AllNumbers+"), count()"+ownLetter, fmt.Sprint("[1]\t", len(messages))))
}

func TestKafkaNoticesALogThatWasCutWhileItStood(t *testing.T) {
	e, k := WithTopic(t, 1)
	k.Produce(0, "1", "2")
	k.Pipeline(e, "n UInt8", "CSV", "", "n")
	Eventually(t, Answers(e, AllNumbers, "[1,2]"))
	Run(t, e, "SYSTEM STOP CONSUME q")
	k.Broker.ShufflePartitionLeaders()
	k.Produce(0, "3")
	Run(t, e, "SYSTEM START CONSUME q")
	Eventually(t, Answers(e, AllNumbers, "[1,2,3]"))

	// The next leader says that the last one's messages ended before the 3.
	Run(t, e, "SYSTEM STOP CONSUME q")
	k.Broker.ShufflePartitionLeaders()
	k.Produce(0, "4")
	k.Broker.ControlKey(int16(kmsg.OffsetForLeaderEpoch), func(req kmsg.Request) (kmsg.Response, error, bool) {
		k.Broker.KeepControl()
		resp := req.ResponseKind().(*kmsg.OffsetForLeaderEpochResponse)
		resp.Topics = []kmsg.OffsetForLeaderEpochResponseTopic{{Topic: k.TopicName, Partitions: []kmsg.OffsetForLeaderEpochResponseTopicPartition{{EndOffset: 2}}}}
		return resp, nil, true
	})
	Run(t, e, "SYSTEM START CONSUME q")
	Eventually(t, Answers(e, "SELECT state, next_offset, error LIKE '%was cut%'"+ownStates, "paused\t3\t1"))
	WantResult(t, e, AllNumbers, "[1,2,3]")
	Run(t, e, "SYSTEM SEEK CONSUME q TO OFFSET 3")
	Eventually(t, Answers(e, AllNumbers, "[1,2,3,4]"))
}
