package doctor

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	// crowded is well above the parts that one merge takes, and well below where inserts are delayed by default.
	crowded = 100
	// A consumer lags if it is behind by minLag messages, and by more than it committed in the last lagTime.
	minLag  = 10_000
	lagTime = time.Minute
)

// CrowdedAt is the number of parts in one partition and bucket from which a table's merges lag.
func (t Table) CrowdedAt() uint64 { return min(crowded, cmp.Or(t.DelayAt, crowded)) }

func merges(t Table) []Finding {
	if t.Crowding < t.CrowdedAt() {
		return nil
	}
	problem := fmt.Sprintf("%s has %s in one partition and bucket", t, plural(t.Crowding, "part"))
	if t.DelayAt > 0 {
		problem += fmt.Sprintf("; inserts are delayed from %d", t.DelayAt)
	}
	cause, advice := "behind", "Insert larger batches less often, raise --merge-threads, or add nodes. "+
		"If the nodes' logs say \"cannot merge\", mend that first."
	if t.MergesStopped {
		cause, advice = "stopped", "Its merges are stopped. Run SYSTEM START MERGES "+t.sql()+"."
	}
	return []Finding{t.warning("merges", cause, float64(t.Crowding), problem+".", advice)}
}

func consumers(t Table, now time.Time) (found []Finding) {
	var failing []*clusterv1.Consumption
	var lag, total, committed uint64 // lag leaves out what an error explains
	for _, p := range t.Partitions {
		total += model.Lag(p)
		if p.Error != "" {
			failing = append(failing, p)
		} else if !p.Idle {
			lag += model.Lag(p)
		}
	}
	if t.ConsumersStopped {
		return stoppedConsumers(t, total)
	}
	if len(failing) == 0 {
		lag = total
	}
	for _, e := range t.Events {
		if e.Event == "WRITE" && e.UnixMicros > now.Add(-lagTime).UnixMicro() {
			committed += e.Messages
		}
	}
	if len(failing) > 0 {
		problem := failure(t, failing)
		if total > 0 {
			problem = fmt.Sprintf("%s (The table is %s behind.)", problem, plural(total, "message"))
		}
		found = append(found, t.warning("consumers", "failing", float64(len(failing)), problem,
			"Mend what the error names; the consumer tries again by itself. "+
				"system.kafka_tables has every partition's error, and SYSTEM SEEK CONSUME passes over a message."))
	}
	if lag >= minLag && lag > committed {
		found = append(found, t.warning("consumers", "behind", float64(total),
			fmt.Sprintf("%s is %s behind, and committed %s in the last minute.", t, plural(total, "message"), plural(committed, "message")),
			fmt.Sprintf("If this lasts, add nodes or raise kafka_num_consumers, up to one consumer for each of its %s. "+
				"system.kafka_log shows whether polling or writing takes the time.",
				plural(len(t.Partitions), "partition"))))
	}
	return found
}

func stoppedConsumers(t Table, lag uint64) []Finding {
	if lag < minLag {
		return nil
	}
	return []Finding{t.warning("consumers", "stopped", float64(lag),
		fmt.Sprintf("%s is stopped, and %s behind.", t, plural(lag, "message")),
		"Run SYSTEM START CONSUME "+t.sql()+" before the topic's retention takes them.")}
}

func failure(t Table, failing []*clusterv1.Consumption) string {
	first := slices.MinFunc(failing, func(a, b *clusterv1.Consumption) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Node, b.Node))
	})
	if first.Topic == "" {
		return fmt.Sprintf("%s cannot read from Kafka: %s", t, excerpt(first.Error))
	}
	return fmt.Sprintf("%s has %s paused, such as %d of %s: %s", t, plural(len(failing), "partition"), first.Partition, first.Topic,
		excerpt(first.Error))
}
