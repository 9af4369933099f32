package door

import (
	"cmp"
	"context"
	"maps"
	"net/url"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/secrets"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// recorded runs the request under a query id, so that system.processes and system.query_log show it and KILL QUERY can end it.
func (x *execution) recorded(ctx context.Context, run func(context.Context) error) error {
	params := url.Values{}
	maps.Copy(params, x.req.Input.Params)
	params.Set("query_id", cmp.Or(params.Get("query_id"), uuid.NewString()))
	x.req.Input.Params = params

	client, shown := x.req.Client, secrets.Mask(x.parsed.Tokens())
	ctx, entry, err := x.door.Activity.Begin(ctx, &clusterv1.Query{
		Id: activity.Text(x.queryID()), User: client.User, Text: activity.Text(shown), Node: x.door.Node,
		Address: client.Address, Agent: activity.Text(client.Agent), Native: client.Connected,
	}, settings.IsOn(params.Get("replace_running_query")))
	if err != nil {
		return err
	}
	defer entry.End()
	x.entry = entry
	if err = run(ctx); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		x.backend.Engine.KillQuery(ctx, x.queryID())
	}
	exception := cherr.From(err)
	message := activity.Text(exception.Text)
	if shown != x.parsed.SQL {
		message = "The message is not kept, since it may repeat a secret of the statement's"
	}
	entry.Note(func(q *clusterv1.Query) { q.ErrorCode, q.Error = int32(exception.Code), message })
	return err
}

func (x *execution) queryID() string { return x.req.Input.Params.Get("query_id") }
