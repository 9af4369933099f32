package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

// awaitLag waits until the system table and the metrics show a lag, and the autoscalers' signal its active part.
func awaitLag(t *testing.T, w MonitoredCluster, states string, lag, active int) {
	t.Helper()
	Eventually(t, Answers(w.Endpoint, "SELECT arraySort(groupUniqArray(state)), sum(lag) FROM system.kafka_tables",
		fmt.Sprint(states, "\t", lag)))
	conn, err := w.Admin.Dial()
	Check(t, err)
	defer conn.Close()
	Eventually(t, func(ctx context.Context) error {
		status, err := adminv1.NewAdminServiceClient(conn).Status(ctx, &adminv1.StatusRequest{})
		var signal uint64
		for _, n := range status.GetStatus().GetNodes() {
			signal += n.GetLoad().GetKafkaLag()
		}
		metrics := MetricsOf(t, w)
		got := []int{int(metrics.Sum("kafka_lag_messages")), int(metrics.Sum("kafka_active_lag_messages")), int(signal)}
		if want := []int{lag, active, active}; err == nil && !slices.Equal(got, want) {
			err = fmt.Errorf("the lag, its active part and the autoscalers' signal are %v, want %v", got, want)
		}
		return err
	})
}

func TestKafkaLagIsTrueWhileNothingIsFetched(t *testing.T) {
	t.Parallel()
	proxy := NewProxy(t, NewStorage(t))
	opts, addr, err := WithMetrics(testcluster.Options{Storage: &proxy.Storage})
	Check(t, err)
	w, k := MonitoredCluster{Cluster: StartCluster(t, opts), Metrics: addr}, NewTopic(t, "lagging", 2, "")
	e, ones := w.Endpoint, func(n int) []string { return slices.Repeat([]string{"1"}, n) }

	k.Produce(0, ones(5)...)
	old := k.Connect(kgo.ConsumerGroup(k.TopicName), kgo.ConsumeTopics(k.TopicName), kgo.DisableAutoCommit(), kgo.FetchMaxWait(50*time.Millisecond))
	Check(t, old.CommitRecords(t.Context(), old.PollRecords(t.Context(), 1).Records()...))
	k.Produce(1, ones(3)...)
	k.Pipeline(e, "n UInt8", "CSV", "", "n")
	t.Log("no offsets yet, since the group has a member")
	awaitLag(t, w, "['failing']", 4+3, 0)
	old.Close()

	t.Log("paused at a bad message")
	k.Produce(0, "bad")
	awaitLag(t, w, "['consuming','paused']", 1, 0)
	for range 3 { // The client fetches ahead once more before it pauses.
		k.Produce(0, ones(100)...)
	}
	awaitLag(t, w, "['consuming','paused']", 301, 0)
	WantResult(t, e, "SELECT problem LIKE '%301 messages behind%' FROM system.doctor WHERE check = 'consumers'", "1")

	t.Log("S3 takes no packs")
	lift := proxy.Inject(testcluster.Stall, testcluster.Writes("packs"))
	k.Produce(1, "1")
	Eventually(t, func(context.Context) error {
		stalled := proxy.Requests(func(r testcluster.S3Request) bool { return testcluster.Writes("packs")(r) && r.Status == 0 })
		if len(stalled) == 0 {
			return errors.New("no batch is being committed")
		}
		return nil
	})
	k.Produce(1, ones(49)...)
	awaitLag(t, w, "['consuming','paused']", 351, 50)
	lift()
	awaitLag(t, w, "['consuming','paused']", 301, 0)

	t.Log("stopped, and shared with a new node")
	Run(t, e, "SYSTEM STOP CONSUME q")
	k.Produce(1, ones(10_000)...)
	_, err = w.Admin.Scale(t.Context(), 2)
	Check(t, err)
	Eventually(t, Answers(e, "SELECT uniqExact(node) FROM system.kafka_tables", "2"))
	awaitLag(t, w, "['stopped']", 10_301, 0)
	WantResult(t, e, "SELECT cause, value FROM system.doctor WHERE check = 'consumers'", "stopped\t10301")

	t.Log("retention has taken what was waiting in one partition")
	var cut kadm.Offsets
	cut.AddOffset(k.TopicName, 1, 10_053, -1)
	_, err = k.Admin.DeleteRecords(t.Context(), cut)
	Check(t, err)
	awaitLag(t, w, "['stopped']", 301, 0)

	t.Log("the broker is gone")
	k.Broker.Close()
	Eventually(t, Answers(e, "SELECT count(), count(lag) FROM system.kafka_tables", "2\t0"))
	Equal(t, "the last known lag", MetricsOf(t, w).Sum("kafka_lag_messages"), 301)
}
