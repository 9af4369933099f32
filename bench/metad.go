package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

const (
	simulatedNodes  = 100
	simulatedTables = 10
	simulatedParts  = 1_000_000
	// commitSpell is long enough to have a checkpoint in it.
	commitSpell = 35 * time.Second
)

// metad has simulated nodes commit to a real metad and etcd as fast as they can, and then kills that metad.
func (r *rig) metad(ctx context.Context, rep *report) error {
	s3, err := distant(r.minio)
	if err != nil {
		return err
	}
	defer s3.Close()
	etcd, err := r.lab.Etcd(ctx)
	if err != nil {
		return err
	}
	defer etcd.Kill()
	m, err := r.lab.Metad(ctx, etcd, s3.Storage)
	if err != nil {
		return err
	}
	defer m.Kill()
	sim, err := startSimulation(ctx, m.Admin)
	defer sim.stop()
	if err != nil {
		return err
	}
	log.Print("committing")
	before, err := testcluster.CPUTime(ctx, m.PID())
	s3.Reset()
	start := time.Now()
	var g errgroup.Group
	for _, n := range sim.nodes {
		g.Go(func() error { return n.work(ctx, start.Add(commitSpell)) })
	}
	if err := errors.Join(err, g.Wait()); err != nil {
		return err
	}
	seconds, acks, parts := time.Since(start).Seconds(), []time.Duration(nil), 0
	for _, n := range sim.nodes {
		acks, parts = append(acks, n.acks...), parts+n.parts
	}
	after, err := testcluster.CPUTime(ctx, m.PID())
	peak, failure := testcluster.PeakRSS(m.PID())
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	rep.add("metad, 100 nodes and 1 million parts", float64(len(acks))/seconds, "commits a second", atLeast(2000), "%s, on %.2f cores, with %.1f PUTs a second",
		percentiles(acks), (after-before).Seconds()/seconds, float64(len(s3.Requests(testcluster.S3Request.IsWrite)))/seconds)
	rep.add("metad, peak memory", float64(peak)/1e6, "MB", target{}, "with %d parts present, and those that were merged", parts)

	sim.stop()
	m.Kill()
	took, err := r.timeRestart(ctx, etcd, s3.Storage, parts)
	rep.add("metad, restart after kill -9", took.Seconds(), "s", target{}, "up to 3 s of it is the old lease")
	return err
}

// timeRestart starts another metad, and checks that it has every part.
func (r *rig) timeRestart(ctx context.Context, etcd *testcluster.Etcd, s testcluster.Storage, want int) (time.Duration, error) {
	start := time.Now()
	m, err := r.lab.Metad(ctx, etcd, s)
	if err != nil {
		return 0, err
	}
	defer m.Kill()
	conn, err := m.Dial()
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	current, err := clusterv1.NewMetaServiceClient(conn).Current(ctx, &clusterv1.CurrentRequest{})
	took, parts := time.Since(start), 0
	for _, t := range current.GetTables() {
		for _, b := range t.Buckets {
			parts += int(b.Parts)
		}
	}
	if err == nil && parts != want {
		err = fmt.Errorf("metad has %d of %d parts after its restart", parts, want)
	}
	return took, err
}
