package main

import (
	"context"
	"fmt"
	"html"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// cacheBytes is each system's cache of S3. It holds the whole table.
const cacheBytes = 16 << 30

// rig is Tidehouse and its two baselines, on one engine and one MinIO.
type rig struct {
	options
	workload
	lab     *testcluster.Lab
	minio   *testcluster.S3Server
	cluster *testcluster.Cluster
	// ours is the first node's own port, which is what a Service leads to. The front address of `up` is one more hop.
	ours, local, disk system
	localPID          int
	// loads is nil until the workload's table is there.
	loads []loaded
	stops []func()
}

// start starts all. The caller closes the rig in any case.
func (r *rig) start(ctx context.Context) (err error) {
	if r.minio, err = r.lab.MinIO(ctx); err != nil {
		return err
	}
	r.ours.name, r.local.name, r.disk.name = "Tidehouse", "local", "S3 disk"
	for _, s := range []*system{&r.ours, &r.disk} {
		if s.s3, err = distant(r.minio); err != nil {
			return err
		}
		r.stops = append(r.stops, func() { _ = s.s3.Close() })
	}
	for s, config := range map[*system]string{&r.local: "", &r.disk: s3DiskConfig(r.disk.s3.Storage)} {
		plain, err := r.lab.Plain(ctx, tuning.Server+config)
		if err != nil {
			return err
		}
		s.endpoint, r.stops = plain.Endpoint, append(r.stops, plain.Stop)
		if *s = s.with(tuning.Profile); s == &r.local {
			r.localPID = plain.PID()
		}
	}
	r.cluster, err = r.lab.Up(ctx, testcluster.Options{Storage: &r.ours.s3.Storage, Flags: []string{"--cache-bytes", fmt.Sprint(cacheBytes)}})
	if err != nil {
		return err
	}
	return r.scale(ctx, 1)
}

func (r *rig) close() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}

func (r *rig) scale(ctx context.Context, nodes int) error {
	status, err := r.cluster.Admin.Scale(ctx, nodes)
	if err == nil {
		r.ours.endpoint = status.Nodes[0].Endpoint
	}
	return err
}

// all returns the systems as Tidehouse would set them for data that is not cached.
func (r *rig) all() []system { return []system{r.ours, r.local, r.disk} }

// warm returns them as it would for data that is. It chooses its own settings for each query.
func (r *rig) warm() []system {
	return []system{r.ours, r.local.with(tuning.WarmReads), r.disk.with(tuning.WarmReads)}
}

// needTable loads the workload's table, once.
func (r *rig) needTable(ctx context.Context) (err error) {
	if r.loads == nil {
		r.loads, err = load(ctx, r.lab, r.all(), r.workload, r.rows)
	}
	return err
}

// s3DiskConfig puts every MergeTree table on ClickHouse's own S3 disk, under a cache like Tidehouse's.
func s3DiskConfig(s testcluster.Storage) string {
	var sizes strings.Builder
	for name, size := range tuning.Cache(cacheBytes) {
		fmt.Fprintf(&sizes, "<%s>%d</%[1]s>", name, size)
	}
	return fmt.Sprintf(`<storage_configuration>
  <disks>
    <remote>
      <type>s3</type><endpoint>%s/</endpoint><region>us-east-1</region>
      <access_key_id>%s</access_key_id><secret_access_key>%s</secret_access_key>
    </remote>
    <remote_cached><type>cache</type><disk>remote</disk><path>hot</path><cache_policy>SLRU</cache_policy>%s</remote_cached>
  </disks>
  <policies><s3><volumes><main><disk>remote_cached</disk></main></volumes></s3></policies>
</storage_configuration>
<merge_tree><storage_policy>s3</storage_policy></merge_tree>`, html.EscapeString(s.URL()), html.EscapeString(s.AccessKey), html.EscapeString(s.SecretKey), sizes.String())
}
