package cluster

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	reflectionv1 "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/status"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	adminv1 "github.com/tidehouse/tidehouse/proto/tidehouse/admin/v1"
)

func dial(t testing.TB, admin testcluster.Admin) *grpc.ClientConn {
	t.Helper()
	conn, err := admin.Dial()
	Check(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

// ownersOf returns the node of each bucket, in the map for a bucket count.
func ownersOf(t testing.TB, admin testcluster.Admin, buckets uint32) (owners []string) {
	t.Helper()
	client := adminv1.NewAdminServiceClient(dial(t, admin))
	Eventually(t, func(ctx context.Context) error {
		reply, err := client.BucketMap(ctx, &adminv1.BucketMapRequest{})
		for _, m := range reply.GetMaps() {
			if owners = m.Owners; m.Buckets == buckets {
				return nil
			}
		}
		return fmt.Errorf("no map of %d buckets in %v (%w)", buckets, reply, err)
	})
	return owners
}

func TestAdminAPIHasReflectionAndHealth(t *testing.T) {
	t.Parallel()
	conn, service := dial(t, DefaultCluster(t).Admin), adminv1.AdminService_ServiceDesc.ServiceName
	for _, name := range []string{"", service} {
		reply, err := healthv1.NewHealthClient(conn).Check(t.Context(), &healthv1.HealthCheckRequest{Service: name})
		Check(t, err)
		Equal(t, "health of "+name, reply.Status, healthv1.HealthCheckResponse_SERVING)
	}
	stream, err := reflectionv1.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	Check(t, err)
	ask := func(req *reflectionv1.ServerReflectionRequest) string {
		Check(t, stream.Send(req))
		reply, err := stream.Recv()
		Check(t, err)
		return reply.String()
	}
	Contains(t, "the services", ask(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_ListServices{}}), service)
	file := ask(&reflectionv1.ServerReflectionRequest{MessageRequest: &reflectionv1.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: service}})
	Contains(t, "the description", file, "Status", "BucketMap", "Scale", "Drain", "Watch")
}

func TestBucketMapSaysWhoOwnsEachPart(t *testing.T) {
	t.Parallel()
	c := SpreadCluster(t)
	counts := CountEach(ownersOf(t, c.Admin, 32))
	for _, n := range NodesOf(t, c.Admin, 3) {
		Equal(t, "buckets of "+n.ID, counts[n.ID], n.Buckets)
	}
	e := InNewDatabase(t, c.Endpoint)
	Run(t, e, "CREATE TABLE t (n UInt64) ENGINE = ReplacingMergeTree ORDER BY n SETTINGS buckets = 5", "INSERT INTO t SELECT * FROM numbers(1000)")
	owners := ownersOf(t, c.Admin, 5)
	Equal(t, "nodes that own some of 5 buckets", len(CountEach(owners)), 3)
	Eventually(t, Answers(e, "SELECT replaceAll(toString(groupArray(node)), '''', '') FROM (SELECT DISTINCT bucket, node FROM system.parts WHERE database = currentDatabase() ORDER BY bucket) FORMAT TSVRaw",
		fmt.Sprintf("[%s,%s,%s,%s,%s]", owners[0], owners[1], owners[2], owners[3], owners[4])))
}

func TestDrainMovesOnlyThatNodesBuckets(t *testing.T) {
	t.Parallel()
	c := StartCluster(t, testcluster.Options{Nodes: 3, Flags: SplitAll})
	ctx, cancel := context.WithTimeout(t.Context(), StatementTimeout)
	defer cancel()
	admin := adminv1.NewAdminServiceClient(dial(t, c.Admin))
	watch, err := admin.Watch(ctx, &adminv1.WatchRequest{})
	Check(t, err)
	first, err := watch.Recv()
	Check(t, err)
	Equal(t, "nodes in the first message", len(first.Status.Nodes), 3)

	books, before := FillLedger(t, c.Endpoint), ownersOf(t, c.Admin, 32)
	reader := Repeat(t, books.Verifier(c.Endpoint))
	reader.Advance(1)
	const leaver = "node-2"
	drained, err := admin.Drain(ctx, &adminv1.DrainRequest{NodeId: leaver})
	Check(t, err)
	if slices.ContainsFunc(drained.Status.Nodes, func(n *adminv1.Node) bool { return n.Id == leaver }) {
		t.Errorf("Drain returned before the node had left: %v", drained.Status)
	}
	reader.Advance(2)
	reader.Stop()
	for bucket, owner := range ownersOf(t, c.Admin, 32) {
		if owner == leaver || before[bucket] != leaver && before[bucket] != owner {
			t.Errorf("bucket %d went from %s to %s", bucket, before[bucket], owner)
		}
	}
	WantBalanced(t, NodesOf(t, c.Admin, 2))

	for last := first.Status; len(last.Nodes) != 2 || last.Version <= first.Status.Version; {
		next, err := watch.Recv()
		Check(t, err)
		if next.Status.Epoch < last.Epoch || next.Status.Version < last.Version {
			t.Fatalf("Watch went back from %v to %v", last, next.Status)
		}
		last = next.Status
	}

	_, err = admin.Drain(ctx, &adminv1.DrainRequest{NodeId: "nobody"})
	Equal(t, "draining an unknown node", status.Code(err), codes.NotFound)
	_, err = admin.Scale(ctx, &adminv1.ScaleRequest{})
	Equal(t, "scaling to no nodes", status.Code(err), codes.InvalidArgument)
}
