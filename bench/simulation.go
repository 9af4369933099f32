package main

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	"github.com/tidehouse/tidehouse/internal/watched"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	heartbeatEvery  = 250 * time.Millisecond
	insertsPerMerge = 9
	nodesPerTable   = simulatedNodes / simulatedTables
)

// simulation is nodes that make the calls of real ones to metad, and have no data.
type simulation struct {
	nodes []*simulatedNode
	stop  func()
}

// simulatedNode has its own connection, and writes to a bucket that no other does.
type simulatedNode struct {
	client         clusterv1.MetaServiceClient
	table          *storev1.Table
	bucket         uint32
	version, epoch atomic.Uint64
	// changed is the version of its last commit.
	changed uint64
	parts   int
	acks    []time.Duration
}

// startSimulation returns once the catalog has all its parts. The caller stops it in any case.
func startSimulation(ctx context.Context, metad testcluster.Admin) (sim simulation, err error) {
	alive, end := context.WithCancel(ctx)
	var beating sync.WaitGroup
	sim.stop = func() { end(); beating.Wait() }
	var table *storev1.Table
	for i := range simulatedNodes {
		conn, err := metad.Dial()
		if err != nil {
			return sim, err
		}
		n := &simulatedNode{client: clusterv1.NewMetaServiceClient(conn), bucket: uint32(i % nodesPerTable)}
		beating.Go(func() { defer conn.Close(); n.beat(alive, fmt.Sprint("node-", i)) })
		if n.bucket == 0 {
			table = &storev1.Table{Id: layout.NewID(), Database: "default", Name: fmt.Sprint("t", i), Buckets: layout.DefaultBuckets, Schema: &storev1.Schema{Engine: "MergeTree"}}
			if err := n.commit(ctx, &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: table}}); err != nil {
				return sim, err
			}
			table.SchemaVersion = n.changed
		}
		n.table, sim.nodes = table, append(sim.nodes, n)
	}
	var g errgroup.Group
	g.SetLimit(2)
	for _, n := range sim.nodes {
		g.Go(func() error { return n.fill(ctx) })
	}
	return sim, g.Wait()
}

func (n *simulatedNode) beat(ctx context.Context, id string) {
	member := &storev1.Member{Id: id, Started: time.Now().UnixNano(), State: storev1.MemberState_MEMBER_STATE_READY, NewestFormat: seal.Newest}
	for tick := time.Tick(heartbeatEvery); watched.Receive(ctx, tick); {
		epoch := n.epoch.Load()
		resp, _ := n.client.Heartbeat(ctx, &clusterv1.HeartbeatRequest{ // A real node carries on after a failure too.
			Member: member, KnownEpoch: epoch, LoadedEpoch: epoch, PreparedEpoch: epoch, OldestNeeded: n.version.Load(),
		})
		n.epoch.Store(max(epoch, resp.GetPlacement().GetEpoch()))
	}
}

// fill adds the node's share of the parts, over all buckets of its table.
func (n *simulatedNode) fill(ctx context.Context) (err error) {
	const perCommit = 1000
	for err == nil && n.parts < simulatedParts/simulatedNodes {
		parts := make([]*storev1.Part, perCommit)
		for i := range parts {
			parts[i] = n.newPart(fmt.Sprint(20240000 + i))
			parts[i].Bucket = uint32((n.parts + i) % layout.DefaultBuckets)
		}
		err = n.insert(ctx, parts...)
	}
	n.acks = nil
	return err
}

// work inserts one part at a time, and merges what it has inserted.
func (n *simulatedNode) work(ctx context.Context, until time.Time) error {
	for time.Now().Before(until) {
		var before uint64
		for i := range insertsPerMerge {
			if err := n.insert(ctx, n.newPart("20260101")); err != nil {
				return err
			}
			if i == 0 {
				before = n.version.Load()
			}
		}
		if err := n.merge(ctx, before); err != nil {
			return err
		}
	}
	return nil
}

func (n *simulatedNode) newPart(partition string) *storev1.Part {
	return &storev1.Part{
		Bucket: n.bucket, PartitionId: partition, UserPartitionId: partition, UserPartition: partition, Rows: 20e6, Bytes: 1e9, UnixSeconds: time.Now().Unix(),
		Location: &storev1.Location{Pack: layout.PackName(n.ticket(), 1), Offset: 1e9, Length: 1e6},
		Figures: &storev1.PartFigures{
			Marks: 2500, DataCompressedBytes: 1e9, DataUncompressedBytes: 4e9, PrimaryKeySize: 3e4, MarksBytes: 1e6, MinDate: 20000, MaxDate: 20000, Wide: true,
		},
	}
}

func (n *simulatedNode) insert(ctx context.Context, parts ...*storev1.Part) error {
	n.parts += len(parts)
	return n.commit(ctx, &storev1.Op{Kind: &storev1.Op_AddParts{AddParts: &storev1.AddParts{TableId: n.table.Id, SchemaVersion: n.table.SchemaVersion, Parts: parts}}})
}

// merge swaps the parts that the node has added since a version for one.
func (n *simulatedNode) merge(ctx context.Context, since uint64) error {
	resp, err := n.client.Tail(ctx, &clusterv1.TailRequest{TableId: n.table.Id, Buckets: map[uint32]*clusterv1.BucketSpan{n.bucket: {Known: since, Wanted: n.changed}}})
	added := resp.GetBuckets()[n.bucket].GetAdded()
	if err != nil || len(added) != insertsPerMerge {
		return fmt.Errorf("the tail has %d parts (%w)", len(added), err)
	}
	merged := n.newPart(added[0].PartitionId)
	merged.MinSequence, merged.MaxSequence, merged.Level = added[0].MinSequence, added[len(added)-1].MaxSequence, 1
	swap := &storev1.SwapParts{TableId: n.table.Id, SchemaVersion: n.table.SchemaVersion, Added: []*storev1.Part{merged}}
	for _, p := range added {
		swap.Removed = append(swap.Removed, p.Id)
	}
	n.parts -= len(added) - 1
	return n.commit(ctx, &storev1.Op{Kind: &storev1.Op_SwapParts{SwapParts: swap}})
}

func (n *simulatedNode) ticket() *storev1.Ticket {
	return &storev1.Ticket{Base: n.version.Load(), Nonce: layout.NewID()}
}

// commit first asks for the current version, as each statement does.
func (n *simulatedNode) commit(ctx context.Context, op *storev1.Op) error {
	start := time.Now()
	current, err := n.client.Current(ctx, &clusterv1.CurrentRequest{KnownVersion: n.version.Load(), KnownEpoch: n.epoch.Load()})
	if err != nil {
		return err
	}
	n.version.Store(current.Version)
	resp, err := n.client.Commit(ctx, &clusterv1.CommitRequest{Edit: &storev1.Edit{Ticket: n.ticket(), Ops: []*storev1.Op{op}}})
	if err == nil && resp.GetRefused() != nil {
		err = fmt.Errorf("a commit was refused: %s", resp.GetRefused().Message)
	}
	n.changed, n.acks = resp.GetCommitted(), append(n.acks, time.Since(start))
	return err
}
