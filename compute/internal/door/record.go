package door

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"time"

	"github.com/google/uuid"

	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
)

// stopTimeout bounds the stopping of a cancelled statement in the engine.
const stopTimeout = 5 * time.Second

// recorded runs a request under a query id, so that system.processes and system.query_log show it and KILL QUERY can end it.
func (d *Door) recorded(ctx context.Context, req Request, run func(context.Context, Request, *activity.Entry) error) error {
	params := url.Values{}
	maps.Copy(params, req.Input.Params)
	id, text := cmp.Or(params.Get("query_id"), uuid.NewString()), resolve.Mask(req.Input.SQL)
	params.Set("query_id", id)
	req.Input.Params = params
	ctx, entry, err := d.Activity.Begin(ctx, &clusterv1.Query{
		Id: activity.Text(id), User: req.Client.User, Text: activity.Text(text), Node: d.Node,
		Address: req.Client.Address, Agent: activity.Text(req.Client.Agent), Native: req.Client.Connected,
	}, settings.IsOn(params.Get("replace_running_query")))
	if err != nil {
		return err
	}
	defer entry.End()
	if err = run(ctx, req, entry); err == nil {
		return nil
	}
	if ctx.Err() != nil {
		d.stopInEngine(ctx, id)
	}
	entry.Note(func(q *clusterv1.Query) {
		exception := cherr.From(err)
		if q.ErrorCode, q.Error = int32(exception.Code), activity.Text(exception.Text); text != req.Input.SQL {
			q.Error = "The message is not kept, since it may repeat a secret of the statement's"
		}
	})
	return err
}

// stopInEngine ends a cancelled statement. The engine notices a closed connection only in some.
func (d *Door) stopInEngine(ctx context.Context, id string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
	defer cancel()
	_ = d.Engine.Exec(ctx, "KILL QUERY WHERE query_id = "+sqltext.Quote(id)+" ASYNC")
}
