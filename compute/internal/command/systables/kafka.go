package systables

import (
	"cmp"
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const kafkaTableColumns = "database String, table String, consumer_group String, state String, node String, topic String, " +
	"partition Nullable(Int32), next_offset Nullable(Int64), end_offset Nullable(Int64), lag Nullable(Int64), error String"

func kafkaTables(ctx context.Context, r request, add func(...any)) error {
	states, err := r.Peers.Consumers(ctx, &clusterv1.ConsumersRequest{})
	slices.SortFunc(states, func(a, b *clusterv1.Consumption) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Partition, b.Partition), cmp.Compare(a.Node, b.Node))
	})
	for _, t := range r.tables(auth.RouteStatistics) {
		def, idle := t.Def, "starting"
		if !model.KindOf(def).IsKafka() {
			continue
		}
		row := func(values ...any) {
			add(append([]any{def.Database, def.Name, def.Kafka.Settings["kafka_group_name"]}, values...)...)
		}
		own := slices.DeleteFunc(slices.Clone(states), func(s *clusterv1.Consumption) bool { return s.TableId != def.Id })
		if def.Kafka.Stopped {
			own, idle = slices.DeleteFunc(own, func(s *clusterv1.Consumption) bool { return s.Topic == "" }), "stopped"
		} else if model.KindOf(def) == model.KafkaView || len(r.Head.ViewsOf(def)) == 0 {
			own, idle = nil, "no_views"
		}
		if len(own) == 0 {
			row(idle, "", "", nil, nil, nil, nil, "")
		}
		failures, waiting := map[string]string{}, map[string]bool{} // by node
		for _, s := range own {
			if s.Topic == "" {
				failures[s.Node] = s.Error
			}
			waiting[s.Node] = waiting[s.Node] || s.Idle
		}
		for _, s := range own {
			if s.Topic != "" {
				state, problem := partitionState(s, def.Kafka.Stopped, failures[s.Node])
				next, end, lag := offsetsOf(s)
				row(state, s.Node, s.Topic, s.Partition, next, end, lag, problem)
			} else if !waiting[s.Node] { // Otherwise the rows of the partitions that wait have the error.
				row("failing", s.Node, "", nil, nil, nil, nil, s.Error)
			}
		}
	}
	return err
}

// partitionState returns a partition's state and error. failure is what keeps its node from reading the table, if anything does.
func partitionState(s *clusterv1.Consumption, stopped bool, failure string) (state, problem string) {
	switch {
	case stopped:
		return "stopped", ""
	case s.Error != "":
		return "paused", s.Error
	case s.Idle && failure != "":
		return "failing", failure
	case s.Idle:
		return "starting", ""
	}
	return "consuming", ""
}

// offsetsOf returns a partition's offsets and lag, each of them nil if it is not known.
func offsetsOf(s *clusterv1.Consumption) (next, end, lag any) {
	if s.Next >= 0 && (!s.Unmeasured || !s.Idle) {
		next = s.Next
	}
	if !s.Unmeasured {
		end, lag = s.End, model.Lag(s)
	}
	return next, end, lag
}

const kafkaLogColumns = "database String, table String, node String, event_type Enum8('POLL' = 1, 'WRITE' = 2, 'EXCEPTION' = 3), " +
	"micros Int64 EPHEMERAL, event_time_microseconds DateTime64(6) DEFAULT fromUnixTimestamp64Micro(micros), " +
	"event_time DateTime DEFAULT event_time_microseconds, duration_ms UInt64, messages UInt64, bytes UInt64, rows UInt64, topic String, " +
	"partition Nullable(Int32), offset Nullable(Int64), exception String"

func kafkaLog(ctx context.Context, r request, add func(...any)) error {
	events, err := r.Peers.Consumers(ctx, &clusterv1.ConsumersRequest{Events: true})
	for _, e := range events {
		var partition, offset any
		if e.Topic != "" {
			partition, offset = e.Partition, e.Next
		}
		if t := r.Head.ByID(e.TableId); t != nil && r.has(auth.RouteStatistics, t) {
			add(t.Def.Database, t.Def.Name, e.Node, e.Event, e.UnixMicros, e.ElapsedMicros/1000, e.Messages, e.Bytes, e.Rows, e.Topic,
				partition, offset, e.Error)
		}
	}
	return err
}
