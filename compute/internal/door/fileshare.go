package door

import (
	"context"
	"net/url"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Produce does a share of another node's insert from files, with its user's grants and settings. That node's hold is
// from before this call, and so keeps the packs.
func (d *Door) Produce(ctx context.Context, share *clusterv1.ProduceRequest) *clusterv1.ProduceResponse {
	client := &Client{User: share.User, Agent: "tidehouse", Connected: true, confirmed: true, params: share.SessionParams}
	if share.AccountId != "" {
		client.account = &storev1.Account{Id: share.AccountId}
	}
	var resp *clusterv1.ProduceResponse
	params, err := url.ParseQuery(share.Params)
	if err == nil {
		req := Request{Client: client, Input: resolve.Input{SQL: string(share.Sql), Database: share.Database, Params: params}}
		err = d.recorded(ctx, req, func(ctx context.Context, req Request, entry *activity.Entry) (err error) {
			c := &call{Door: d, Request: req, Scope: scope.Scope{Hold: d.Meta.Hold(), Entry: entry, Views: d.EngineViews}}
			defer c.Hold.Release()
			resp, err = c.produceShare(ctx, string(share.FromPath), string(share.ToPath))
			return unmasked(err, share.Database)
		})
	}
	if err != nil {
		return &clusterv1.ProduceResponse{Exception: cherr.Encode(err)}
	}
	return resp
}

func (c *call) produceShare(ctx context.Context, from, to string) (_ *clusterv1.ProduceResponse, err error) {
	if c.Head, err = c.Meta.Current(ctx); err != nil {
		return nil, err
	}
	if c.Source, err = c.Head, c.prepare(); err != nil {
		return nil, err
	}
	return c.Inserts.ProduceShare(ctx, c.Scope, insert.Share{From: from, To: to})
}
