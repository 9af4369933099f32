package door

import (
	"context"
	"errors"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/observe/activity"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

const (
	// timeGrace lets the engine end a statement first, which may be with a partial result.
	timeGrace = 2 * time.Second
	// forever is as good as no limit, in seconds, and fits a Duration.
	forever = 1e9
)

// errQueued asks for a statement that has waited to begin anew, at the current version. Nothing of it has been read or done.
var errQueued = errors.New("the statement keeps waiting in the queue")

// gated runs a request with a pass through the node's gate.
func (d *Door) gated(parent context.Context, req Request, entry *activity.Entry) error {
	id := req.Input.Params.Get("query_id")
	ctx, pass := d.Gate.Begin(parent, req.Client.User, id)
	defer pass.End()
	pass.Watch(req.Account)
	req.pass = pass
	err := d.retry(ctx, req, entry)
	if err != nil && ctx.Err() != nil && parent.Err() == nil {
		d.stopInEngine(ctx, id)
	}
	return err
}

// admit waits for the statement's turn, unless it needs none.
func (c *call) admit(ctx context.Context) error {
	if c.Is(parse.SkipsQueue) {
		return nil
	}
	limits := admission.Limits{
		ForUser: c.amount(settings.QueriesForUser), UserMemory: c.amount(settings.UserMemory), Wait: admission.DefaultWait,
	}
	if millis := settings.Amount(c.Settings["queue_max_wait_ms"]); millis >= 0 {
		limits.Wait = seconds(millis / 1000)
	}
	// The engine counts only its own part of the work, and anew for each try.
	if most := c.Caller.Profile().Limit(settings.QueryTime); most > 0 {
		limits.Time = seconds(most) + timeGrace
	}
	waited, err := c.pass.Admit(ctx, limits)
	if err == nil && waited {
		return errQueued
	}
	return err
}

func (c *call) amount(setting string) uint64 {
	if n := settings.Amount(c.Settings[setting]); n > 0 {
		return uint64(min(n, 1<<62))
	}
	return 0
}

func seconds(n float64) time.Duration { return time.Duration(min(n, forever) * float64(time.Second)) }

// spillInTime makes the statement of a user with a memory limit spill before it meets that. Its own settings come first.
func (c *call) spillInTime(profile auth.Profile) {
	if profile.Limit(settings.QueryMemory) == 0 {
		return
	}
	for name, value := range c.Engine.Spilling(int64(c.amount(settings.QueryMemory))) {
		if !c.Params.Has(name) {
			c.Statement = c.WithParam(name, value)
		}
	}
}
