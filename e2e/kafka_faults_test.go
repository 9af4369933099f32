package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestLongKafkaCountsEachMessageOnceThroughFaults(t *testing.T) {
	skipUnlessLong(t)
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	const badEvery, atOnce = 97, 50
	proxy := newProxy(t, newStorage(t))
	c := up(t, testcluster.Options{Nodes: 3, Storage: &proxy.Storage})
	e, k := c.Endpoint, newTopic(t, "faults", 6, "")
	k.pipeline(e, "n UInt64", "JSONEachRow", ", kafka_handle_error_mode = 'dead_letter_queue', kafka_num_consumers = 2", "n")
	run(t, e, "CREATE MATERIALIZED VIEW sums ENGINE = SummingMergeTree PARTITION BY k ORDER BY k SETTINGS buckets = 2 AS SELECT n % 3 AS k, sum(n) AS total FROM q GROUP BY k")

	kcat := exec.CommandContext(t.Context(), "kcat", "-P", "-b", k.brokers, "-t", k.name, "-X", "sticky.partitioning.linger.ms=0")
	input, err := kcat.StdinPipe()
	check(t, err)
	check(t, kcat.Start())
	var sent, sum int
	pace := time.Tick(50 * time.Millisecond)
	producer := repeat(t, func(context.Context) (err error) {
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
		goal := producer.rounds.Load() * atOnce
		eventually(t, answers(e, fmt.Sprintf("SELECT countIf(n <= %d) = %d FROM t", goal, goal-goal/badEvery), "1"))
		producer.advance(10)
	}
	flows("the start")
	for i := range 3 {
		victim := nodesOf(t, c.Admin, 3)[i]
		check(t, syscall.Kill(victim.PID, syscall.SIGKILL))
		flows("killing " + victim.ID)

		// The frozen node has a batch on its way to S3, which others then commit.
		victim = nodesOf(t, c.Admin, 3)[(i+1)%3]
		lift := proxy.Inject(testcluster.Stall, testcluster.Writes("packs/"))
		producer.advance(20)
		thaw := freeze(t, victim.PID, engineOf(t, victim.PID))
		lift()
		nodesOf(t, c.Admin, 2)
		flows("freezing " + victim.ID)
		thaw()
		nodesOf(t, c.Admin, 3)
		flows("waking it")
	}
	for _, nodes := range []int{5, 1, 3} {
		scale(t, c, nodes)
		flows(fmt.Sprint("scaling to ", nodes))
	}
	lift := proxy.Inject(testcluster.Refuse, func(testcluster.S3Request) bool { return true })
	producer.advance(600)
	producer.advance(600) // A minute in all.
	lift()
	flows("a minute without S3")

	producer.stop()
	check(t, input.Close())
	check(t, kcat.Wait())
	good, bad := sent-sent/badEvery, sent/badEvery
	eventually(t, answers(e, "SELECT sum(next_offset) FROM system.kafka_tables", fmt.Sprint(sent)))
	wantResult(t, e, "SELECT count(), uniqExact(n), sum(n), (SELECT sum(total) FROM sums) FROM t", fmt.Sprintf("%[1]d\t%[1]d\t%[2]d\t%[2]d", good, sum))
	wantResult(t, e, "SELECT count(), uniqExact(raw_message) FROM system.dead_letter_queue", fmt.Sprintf("%[1]d\t%[1]d", bad))
	t.Logf("%d good messages and %d bad ones", good, bad)
	cleanFsck(t, c.Admin)
}
