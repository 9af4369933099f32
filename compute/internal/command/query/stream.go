package query

import (
	"context"
	"errors"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
)

// Stream has the engine run what was made of a request, on so many nodes, and passes the result on to the client.
// Its error is exec.Delivered once part of the result is out.
func Stream(ctx context.Context, e *engine.Engine, req command.Request, run engine.Request, nodes int) error {
	if req.Wire != nil {
		summary, err := req.Wire.Read(ctx, e, run)
		req.NoteSummary(summary)
		if err != nil && req.Wire.Begun() {
			return exec.Delivered{Err: err}
		}
		return err
	}
	run.Header = req.Header
	if req.External != nil {
		run.Data = req.External.From(0)
	}
	resp, err := e.Do(ctx, run)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	resp.Header.Set(command.VersionHeader, strconv.FormatUint(req.Source.Version, 10))
	resp.Header.Set(command.NodesHeader, strconv.Itoa(nodes))
	if req.Stale {
		resp.Header.Set(command.StaleHeader, "1")
	}
	req.NoteSummary(engine.SummaryOf(resp.Header))
	err = req.Output.Send(resp.Header, engine.Result(resp), nodes > 1)
	if errors.As(err, &exec.Delivered{}) && ctx.Err() != nil {
		return exec.Delivered{Err: context.Cause(ctx)}
	}
	return err
}
