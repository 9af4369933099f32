package kafka

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongKafkaCountsEachMessageOnceThroughFaults(t *testing.T) {
	SkipUnlessLong(t)
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	const badEvery, atOnce = 97, 50
	proxy := NewProxy(t, NewStorage(t))
	c := StartCluster(t, testcluster.Options{Nodes: 3, Storage: &proxy.Storage})
	e, k := c.Endpoint, NewTopic(t, "faults", 6, "")
	k.Pipeline(e, "n UInt64", "JSONEachRow", ", kafka_handle_error_mode = 'dead_letter_queue', kafka_num_consumers = 2", "n")
	Run(t, e, "CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree PARTITION BY k ORDER BY k SETTINGS buckets = 2 AS SELECT n % 3 AS k, sum(n) AS total FROM q GROUP BY k")

	kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-b", k.Brokers, "-t", k.TopicName, "-X", "sticky.partitioning.linger.ms=0")
	input, err := kcat.StdinPipe()
	Check(t, err)
	Check(t, kcat.Start())
	var sent, sum int
	pace := time.Tick(50 * time.Millisecond)
	producer := Repeat(t, func(context.Context) (err error) {
		<-pace
		for range atOnce {
			if sent++; sent%badEvery == 0 {
				_, err = fmt.Fprintf(input, "{\"n\": \"bad %d\"}\n", sent)
			} else {
				sum += sent
				_, err = fmt.Fprintf(input, "{\"n\": %d}\n", sent)
			}
		}
		return err
	})
	flows := func(after string) {
		t.Helper()
		t.Log(after)
		goal := producer.Rounds.Load() * atOnce
		Eventually(t, Answers(e, fmt.Sprintf("SELECT countIf(n <= %d) = %d FROM t", goal, goal-goal/badEvery), "1"))
		producer.Advance(10)
	}
	flows("the start")
	for i := range 3 {
		victim := NodesOf(t, c.Admin, 3)[i]
		Check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
		flows("killing " + victim.ID)

		// The frozen node has a batch on its way to S3, which others then commit.
		victim = NodesOf(t, c.Admin, 3)[(i+1)%3]
		lift := proxy.Inject(testcluster.Stall, testcluster.Writes("packs/"))
		producer.Advance(20)
		thaw := Freeze(t, victim.PID, EnginePID(t, victim.PID))
		lift()
		NodesOf(t, c.Admin, 2)
		flows("freezing " + victim.ID)
		thaw()
		NodesOf(t, c.Admin, 3)
		flows("waking it")
	}
	for _, nodes := range []int{5, 1, 3} {
		Scale(t, c, nodes)
		flows(fmt.Sprint("scaling to ", nodes))
	}
	lift := proxy.Inject(testcluster.Refuse, func(testcluster.S3Request) bool { return true })
	producer.Advance(600)
	producer.Advance(600) // A minute in all.
	lift()
	flows("a minute without S3")

	producer.Stop()
	Check(t, input.Close())
	Check(t, kcat.Wait())
	good, bad := sent-sent/badEvery, sent/badEvery
	Eventually(t, Answers(e, "SELECT sum(next_offset) FROM system.kafka_tables", fmt.Sprint(sent)))
	WantResult(t, e, "SELECT count(), uniqExact(n), sum(n), (SELECT sum(total) FROM sums) FROM t", fmt.Sprintf("%[1]d\t%[1]d\t%[2]d\t%[2]d", good, sum))
	WantResult(t, e, "SELECT count(), uniqExact(raw_message) FROM system.dead_letter_queue", fmt.Sprintf("%[1]d\t%[1]d", bad))
	t.Logf("%d good messages and %d bad ones", good, bad)
	CleanFsck(t, c.Admin)
}
