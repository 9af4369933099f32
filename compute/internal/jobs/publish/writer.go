package publish

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"

	"github.com/apache/iceberg-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/lake"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// fileWriter makes one Parquet file on this node, for a round that may run on another.
type fileWriter struct {
	Publisher
	source *source
	schema *iceberg.Schema
	spec   iceberg.PartitionSpec
	files  *lake.Files
	name   string
}

// WriteForPeer makes and uploads a file for another node, which has checked the grants and holds the parts. Of a failure it tells
// only the code, since the text may have keys or rows, and the other node tries the file itself.
func (p Publisher) WriteForPeer(ctx context.Context, req *clusterv1.PublishRequest) (*clusterv1.PublishResponse, error) {
	written, err := p.write(ctx, req)
	if err != nil {
		return nil, status.Errorf(codes.Aborted, "it could not write the file, with error code %d", cherr.From(err).Code)
	}
	return written, nil
}

// write makes and uploads a file. If ctx ends meanwhile it deletes that again, since the round will never hear of it.
func (p Publisher) write(ctx context.Context, req *clusterv1.PublishRequest) (written *clusterv1.PublishResponse, err error) {
	defer p.recoverInto(&err)
	w := &fileWriter{Publisher: p, schema: &iceberg.Schema{}, name: req.File}
	if err := errors.Join(json.Unmarshal(req.Schema, w.schema), json.Unmarshal(req.Spec, &w.spec)); err != nil {
		return nil, err
	}
	o := options{except: req.Except, binary: req.Binary, partitionsApart: req.PartitionsApart}
	if w.source, err = newSource(req.Table, o); err != nil {
		return nil, err
	}
	a := req.Access
	access := lake.Access{
		Endpoint: a.GetEndpoint(), Region: a.GetRegion(),
		AccessKey: a.GetAccessKey(), SecretKey: a.GetSecretKey(), SessionToken: a.GetSessionToken(),
	}
	if w.files, err = lake.NewFiles(ctx, access); err != nil {
		return nil, err
	}
	if len(req.Parts) > 0 {
		written, err = w.fromParts(ctx, req.Parts)
	} else {
		written, err = w.fromFiles(ctx, req.SmallFiles)
	}
	if ctx.Err() != nil {
		discard(ctx, access, req.File)
		return nil, context.Cause(ctx)
	}
	return written, err
}

// recoverInto turns a panic into an error. iceberg-go panics at some schemas and manifests, which must not end the node.
func (p Publisher) recoverInto(err *error) {
	if problem := recover(); problem != nil {
		p.Log.Error("publishing panicked", "stack", string(debug.Stack()))
		*err = fmt.Errorf("%v", problem)
	}
}

func (w *fileWriter) fromParts(ctx context.Context, parts []*storev1.Part) (written *clusterv1.PublishResponse, err error) {
	err = w.Mounts.WithParts(ctx, w.source.def, parts, func(from string) error {
		partition, err := w.partitionValues(ctx, from)
		if err != nil {
			return err
		}
		if written, err = w.writeFile(ctx, engine.Request{SQL: w.source.query(from), Params: queryParams()}); err != nil {
			return err
		}
		written.Partition = partition
		return nil
	})
	var exception *cherr.Error
	if errors.As(err, &exception) {
		exception.Text = engine.Unmask(exception.Text, nil, w.source.def.Database)
	}
	return written, err
}

// fromFiles can read columns by name, since a state's files differ only in lacking columns that are NULL in them.
func (w *fileWriter) fromFiles(ctx context.Context, names []string) (*clusterv1.PublishResponse, error) {
	folder, err := w.files.URL(w.name[:strings.LastIndex(w.name, "/")+1])
	if err != nil {
		return nil, err
	}
	var columns []string
	for _, c := range w.source.columns {
		columns = append(columns, sqltext.Name(c.Name)+" "+c.cast)
	}
	a, keys := w.files.Access(), "NOSIGN"
	if a.AccessKey != "" {
		keys = sqltext.Quote(a.AccessKey) + ", " + sqltext.Quote(a.SecretKey)
	}
	if a.SessionToken != "" {
		keys += ", " + sqltext.Quote(a.SessionToken)
	}
	req := engine.Request{Outside: true, Params: queryParams(), SQL: fmt.Sprintf("SELECT * FROM s3(%s, %s, 'Parquet', %s)",
		sqltext.Quote(folder+"{"+strings.Join(names, ",")+"}"), keys, sqltext.Quote(strings.Join(columns, ", ")))}
	req.Params.Set("use_hive_partitioning", "0")
	req.Params.Set("flatten_nested", "0")
	req.Params.Set("input_format_parquet_allow_missing_columns", "1")
	written, err := w.writeFile(ctx, req)
	if err != nil { // As plain text, so that keys in it are hidden. Those that a catalog gave out are known only here.
		text := err.Error()
		for _, secret := range []string{a.SecretKey, a.SessionToken} {
			if secret != "" {
				text = strings.ReplaceAll(text, secret, "[HIDDEN]")
			}
		}
		return nil, errors.New(text)
	}
	return written, nil
}
