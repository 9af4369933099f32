package cluster

import (
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func scaleGroup(t *testing.T, c *testcluster.Cluster, req *adminv1.ScaleRequest) []testcluster.Node {
	t.Helper()
	s, err := c.Admin.ScaleGroup(t.Context(), req)
	Check(t, err)
	nodes := slices.DeleteFunc(s.Nodes, func(n testcluster.Node) bool { return n.Group != req.Group })
	Equal(t, "nodes in group "+req.Group, len(nodes), int(req.Nodes))
	if len(nodes) > 0 {
		WantBalanced(t, nodes)
	}
	return nodes
}

func TestAReadOnlyGroupReadsTheSameDataAndDoesNoOtherWork(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Flags: SplitAll})
	writer, books := NodesOf(t, c.Admin, 1), FillLedger(t, c.Endpoint)
	readers := scaleGroup(t, c, &adminv1.ScaleRequest{Group: "dashboards", Nodes: 2, ReadOnly: true})
	books.WantOn(t, readers)
	books.WantOn(t, writer)
	reader := readers[0].Endpoint
	WantResult(t, reader, "SELECT cluster, count() FROM system.clusters GROUP BY 1 ORDER BY 1", "dashboards\t2\ndefault\t1")
	for _, sql := range []string{
		"INSERT INTO accounts VALUES (1, 1)", "WITH 1 AS x INSERT INTO accounts SELECT x, x", "DROP TABLE accounts", "OPTIMIZE TABLE accounts",
		"SYSTEM STOP MERGES", "CREATE USER eve", "DELETE FROM accounts WHERE 1",
	} {
		WantError(t, Do(t, reader, testcluster.Request{SQL: sql}), CodeReadOnly, "dashboards")
	}
	Run(t, reader, "SYSTEM PREWARM entries")

	k := NewTopic(t, "grouped", 4, "")
	k.Pipeline(c.Endpoint, "n UInt8", "CSV", "", "n")
	for partition := range int32(4) {
		k.Produce(partition, "1")
	}
	Eventually(t, Answers(reader, "SELECT count() FROM t", "4"))
	WantResult(t, reader, "SELECT DISTINCT node FROM system.kafka_log", writer[0].ID)

	// With only read-only nodes, nothing moves. Then any group that may write takes the work on.
	scaleGroup(t, c, &adminv1.ScaleRequest{Group: "default"})
	k.Produce(0, "2")
	books.WantOn(t, readers)
	WantResult(t, reader, "SELECT count() FROM t", "4")
	scaleGroup(t, c, &adminv1.ScaleRequest{Group: "dashboards"})
	ingest := scaleGroup(t, c, &adminv1.ScaleRequest{Group: "ingest", Nodes: 1})
	Eventually(t, Answers(ingest[0].Endpoint, "SELECT count() FROM t", "5"))
	books.WantOn(t, ingest)

	for code, req := range map[codes.Code]*adminv1.ScaleRequest{
		codes.InvalidArgument: {Group: "../x", Nodes: 1}, codes.FailedPrecondition: {Group: "ingest", Nodes: 2, ReadOnly: true},
	} {
		_, err := c.Admin.ScaleGroup(t.Context(), req)
		Equal(t, "the code for "+req.String(), status.Code(err), code)
	}
}
