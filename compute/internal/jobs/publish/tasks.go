package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/peers"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// task is one file to be written: of parts, or of small files that are in an Iceberg partition.
type task struct {
	parts      []*storev1.Part
	smallFiles []string
	partition  map[int]any
	// bytes is the size of what is read.
	bytes uint64
}

// findNodes notes which nodes may share the round's work.
func (r *round) findNodes() {
	r.placement = r.Meta.Placement.Get()
	r.sharing = sharing{
		nodes:    append([]string{r.Node}, peers.Usable(r.placement, r.Node)...),
		owners:   meta.Map(r.placement, r.Node, int(r.source.def.Buckets)).GetOwners(),
		splitMin: r.SplitMinBytes, fileBytes: r.fileBytes, minFiles: r.minFiles,
	}
}

// writeAll has the nodes write a file for each task, and returns those in order, with nil for one without rows.
//
// Each try has a name of its own, so a node that was given up on cannot touch a file that is committed. What it leaves is swept.
func (r *round) writeAll(ctx context.Context, tasks []task) ([]iceberg.DataFile, error) {
	common, err := r.commonRequest()
	if err != nil {
		return nil, err
	}
	var total uint64
	for _, t := range tasks {
		total += t.bytes
	}
	able := r.sharing.nodesFor(total)
	schedule := peers.NewSchedule(able)
	for _, t := range tasks {
		schedule.Add(r.sharing.nodeFor(able, t.parts), t.bytes+uint64(len(t.parts)+len(t.smallFiles))*peers.ItemWeight)
	}
	type result struct {
		index int
		file  iceberg.DataFile
	}
	results, _, err := peers.Dispatch(ctx, schedule, func(ctx context.Context, node string, i int) (result, error) {
		f, err := r.writeOn(ctx, node, proto.CloneOf(common), tasks[i])
		return result{i, f}, err
	})
	files := make([]iceberg.DataFile, len(tasks))
	for _, done := range results {
		files[done.index] = done.file
	}
	return files, err
}

// commonRequest returns what the requests for all of the round's files have in common.
func (r *round) commonRequest() (*clusterv1.PublishRequest, error) {
	a, partitioning := r.table.Files.Access(), r.table.Spec()
	schema, schemaErr := json.Marshal(r.schema)
	spec, specErr := json.Marshal(&partitioning)
	return &clusterv1.PublishRequest{
		Table: r.source.def, Except: r.except, Binary: r.binary, PartitionsApart: r.partitionsApart, Schema: schema, Spec: spec,
		Access: &clusterv1.S3Access{
			Endpoint: a.Endpoint, Region: a.Region, AccessKey: a.AccessKey, SecretKey: a.SecretKey, SessionToken: a.SessionToken,
		},
	}, errors.Join(schemaErr, specErr)
}

// writeOn completes a request for a task, and has a node write the file. It returns nil if that has no rows.
func (r *round) writeOn(ctx context.Context, node string, req *clusterv1.PublishRequest, t task) (_ iceberg.DataFile, err error) {
	defer r.recoverInto(&err)
	name := r.newName("data", ".parquet")
	bucket, key, err := r.table.Files.Split(name)
	if err != nil {
		return nil, err
	}
	req.File, req.Parts, req.SmallFiles = "s3://"+bucket+"/"+key, t.parts, t.smallFiles
	write := r.write
	if node != r.Node {
		write = func(ctx context.Context, req *clusterv1.PublishRequest) (*clusterv1.PublishResponse, error) {
			return r.askPeer(ctx, node, req)
		}
	}
	written, err := write(ctx, req)
	if err != nil || written.Size == 0 {
		return nil, err
	}
	footer, err := metadata.NewFileMetaData(written.Footer, nil)
	if err != nil {
		return nil, err
	}
	if len(t.parts) > 0 {
		t.partition = partitionOf(r.table.Spec(), r.schema, written.Partition)
	}
	return table.DataFileFromMetadata(table.DataFileArgs{
		Schema: r.schema, Spec: r.table.Spec(), Format: iceberg.ParquetFile, Metadata: footer, FilePath: name, FileSize: int64(written.Size),
		Content: iceberg.EntryContentData, PartitionValues: t.partition, Properties: metricsModes(footer, r.schema),
		FormatVersion: formatVersion,
	})
}

// askPeer has another node write a file, and makes sure that this one finds it: an address may mean another server there.
func (r *round) askPeer(ctx context.Context, node string, req *clusterv1.PublishRequest) (*clusterv1.PublishResponse, error) {
	peer, err := r.Peers.Client(meta.Member(r.placement, node))
	if err != nil {
		return nil, err
	}
	written, err := peer.Publish(ctx, req)
	if err == nil && written.Size > 0 && !r.finds(req.File, written.Size) {
		err = fmt.Errorf("its file of %d bytes is not to be found", written.Size)
	}
	if err != nil && ctx.Err() == nil && status.Code(err) != codes.Unimplemented {
		r.Log.Warn("another node failed to write a file for publishing, which this one takes over",
			"database", r.source.def.Database, "table", r.source.def.Name, "peer", node, "error", err)
	}
	return written, err
}

func (r *round) finds(name string, size uint64) bool {
	bucket, key, err := r.table.Files.Split(name)
	if err != nil {
		return false
	}
	found, err := r.table.Files.Head(bucket, key)
	return err == nil && uint64(found.Size) == size
}
