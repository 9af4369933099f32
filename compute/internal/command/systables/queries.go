package systables

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/internal/model"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// statementColumns are those that system.processes and system.query_log share.
const statementColumns = "query_id String, user String, query String, query_kind String, current_database String, " +
	"host String EPHEMERAL, address IPv6 DEFAULT toIPv6OrDefault(host), port UInt16, interface UInt8, agent String EPHEMERAL, " +
	"http_user_agent String DEFAULT if(interface = 2, agent, ''), client_name String DEFAULT if(interface = 1, agent, ''), " +
	"read_rows UInt64, read_bytes UInt64, written_rows UInt64, written_bytes UInt64, node String, " +
	"normalized_query_hash UInt64 DEFAULT normalizedQueryHash(query), is_initial_query UInt8 DEFAULT 1, " +
	"initial_query_id String DEFAULT query_id, initial_user String DEFAULT user"

func statementValues(q *clusterv1.Query, more ...any) []any {
	const native, http = 1, 2
	host, port := splitAddress(q.Address)
	protocol := http
	if q.Native {
		protocol = native
	}
	values := []any{
		q.Id, q.User, q.Text, activity.Kind(q.Text), q.Database, host, port, protocol, q.Agent, q.ReadRows, q.ReadBytes, q.WrittenRows,
		q.WrittenBytes, q.Node,
	}
	return append(values, more...)
}

// statements returns the caller's own statements, or with a grant on the table everybody's.
func (r request) statements(ctx context.Context, table string, ended bool) ([]*clusterv1.Query, error) {
	req := &clusterv1.QueriesRequest{Ended: ended}
	if r.Caller.Need(auth.Select, model.SystemDatabase, table) != nil && (ended || r.Caller.Need(auth.KillQuery, "", "") != nil) {
		req.User = r.Caller.User()
	}
	return r.Peers.Queries(ctx, req)
}

const processColumns = statementColumns + ", elapsed Float64, is_cancelled UInt8, total_rows_approx UInt64, memory_usage Int64"

func processes(ctx context.Context, r request, add func(...any)) error {
	list, err := r.statements(ctx, "processes", false)
	for _, q := range list {
		add(statementValues(q, float64(q.ElapsedMicros)/1e6, q.Cancelled, q.TotalRows, q.MemoryBytes)...)
	}
	return err
}

const logColumns = statementColumns + ", " +
	"type Enum8('QueryStart' = 1, 'QueryFinish' = 2, 'ExceptionBeforeStart' = 3, 'ExceptionWhileProcessing' = 4), " +
	"started Int64 EPHEMERAL, micros Int64 EPHEMERAL, hostname String DEFAULT node, " +
	"query_start_time_microseconds DateTime64(6) DEFAULT fromUnixTimestamp64Micro(started), " +
	"query_start_time DateTime DEFAULT query_start_time_microseconds, " +
	"event_time_microseconds DateTime64(6) DEFAULT fromUnixTimestamp64Micro(started + micros), " +
	"event_time DateTime DEFAULT event_time_microseconds, event_date Date DEFAULT event_time, " +
	"query_duration_ms UInt64 DEFAULT intDiv(micros, 1000), result_rows UInt64, result_bytes UInt64, memory_usage UInt64, " +
	"exception_code Int32, exception String, tables Array(String), log_comment String, nodes UInt32, is_slow UInt8, is_full_scan UInt8, " +
	"used_sorting_key UInt8, selected_parts UInt64, total_parts UInt64, selected_marks UInt64"

func logValues(q *clusterv1.Query, kind string) []any {
	s := q.Scan
	return statementValues(q, kind, q.StartedUnixMicros, q.ElapsedMicros, q.ResultRows, q.ResultBytes, q.MemoryBytes, q.ErrorCode, q.Error,
		q.Tables, q.LogComment, q.Nodes, q.Slow, activity.FullScan(q), s.GetKeySearches() > 0, s.GetParts(), s.GetTotalParts(),
		s.GetMarks())
}

func queryLog(ctx context.Context, r request, add func(...any)) error {
	list, err := r.statements(ctx, "query_log", true)
	for _, q := range list {
		kind := "QueryFinish"
		switch {
		case q.ErrorCode != 0 && q.Nodes == 0:
			kind = "ExceptionBeforeStart"
		case q.ErrorCode != 0:
			kind = "ExceptionWhileProcessing"
		}
		if kind != "ExceptionBeforeStart" {
			add(logValues(&clusterv1.Query{
				Id: q.Id, User: q.User, Text: q.Text, Database: q.Database, Address: q.Address, Agent: q.Agent, Native: q.Native,
				Node: q.Node, StartedUnixMicros: q.StartedUnixMicros, Tables: q.Tables, LogComment: q.LogComment, Nodes: q.Nodes,
			}, "QueryStart")...)
		}
		if q.Ended {
			add(logValues(q, kind)...)
		}
	}
	return err
}
