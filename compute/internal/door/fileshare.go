package door

import (
	"context"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Produce does a share of another node's insert. That node has admitted the statement, and its hold is from before this call, and so
// keeps the packs.
func (d *Door) Produce(ctx context.Context, backend *Backend, share *clusterv1.ProduceRequest) *clusterv1.ProduceResponse {
	var resp *clusterv1.ProduceResponse
	var err error
	if share.Output != nil {
		resp, err = backend.Inserts.ProduceOutput(ctx, share.Output)
	} else {
		resp, err = d.produceFiles(ctx, backend, share)
	}
	if err != nil {
		return &clusterv1.ProduceResponse{Exception: cherr.Encode(err)}
	}
	return resp
}

// produceFiles does a share of an insert from files, with its user's grants and settings.
func (d *Door) produceFiles(ctx context.Context, backend *Backend, share *clusterv1.ProduceRequest) (*clusterv1.ProduceResponse, error) {
	req, err := shareRequest(share)
	if err != nil {
		return nil, err
	}
	var resp *clusterv1.ProduceResponse
	x := &execution{door: d, backend: backend, req: req, parsed: parse.New(req.Input.SQL)}
	err = x.recorded(ctx, func(ctx context.Context) (err error) {
		resp, err = x.produce(ctx, insert.Share{From: string(share.FromPath), To: string(share.ToPath)})
		return engine.UnmaskError(err, share.Database)
	})
	return resp, err
}

// shareRequest returns the request that the other node got. That node has checked the password.
func shareRequest(share *clusterv1.ProduceRequest) (Request, error) {
	client := &Client{User: share.User, Agent: "tidehouse", Connected: true, confirmed: true, params: share.SessionParams}
	if share.AccountId != "" {
		client.account = &storev1.Account{Id: share.AccountId}
	}
	params, err := url.ParseQuery(share.Params)
	return Request{Client: client, Input: resolve.Input{SQL: string(share.Sql), Database: share.Database, Params: params}}, err
}

func (x *execution) produce(ctx context.Context, share insert.Share) (*clusterv1.ProduceResponse, error) {
	a := x.newAttempt()
	defer a.Hold.Release()
	head, err := x.door.Meta.Current(ctx)
	if err != nil {
		return nil, err
	}
	a.Head, a.Source = head, head
	if err := a.prepare(); err != nil {
		return nil, err
	}
	return x.backend.Inserts.ProduceShare(ctx, a.Scope, share)
}
