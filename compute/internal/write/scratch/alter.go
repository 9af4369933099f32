package scratch

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/retry"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Change runs a user's ALTER commands, each in brackets, on the table. after is its definition from then on.
func (ws *Workspace) Change(ctx context.Context, commands string, params url.Values, after *storev1.Table) error {
	steps := parse.Steps(commands)
	for len(steps) > 0 {
		err := ws.begin(ctx, steps[0], params)
		if invalid(err) && len(steps) > 1 {
			// It has changed nothing. Some steps are valid only with a later one, as dropping a column is with dropping its index.
			steps = append([]string{steps[0] + ", " + steps[1]}, steps[2:]...)
			continue
		}
		if err == nil {
			err = ws.await(ctx)
		}
		if err != nil {
			return err
		}
		steps = steps[1:]
	}
	// The engine leaves a part's expiry as it was when, for one, only a column of a TTL's WHERE has changed.
	if schema.HasTTL(after.Schema) && parse.ChangesValues(commands) {
		return ws.recalculateTTL(ctx, after.Schema)
	}
	return nil
}

// invalid reports whether the engine has refused commands for what they say. Joining steps for any other failure would risk
// the wrong results that they are there to avoid.
func invalid(err error) bool {
	_, refused := errors.AsType[*cherr.Error](err)
	return refused && !cherr.Has(err, cherr.MemoryLimitExceeded, cherr.NotEnoughSpace, cherr.TooManyQueries, cherr.TimeoutExceeded,
		cherr.QueryWasCancelled)
}

// Alter runs ALTER commands and waits for their mutations.
func (ws *Workspace) Alter(ctx context.Context, commands string, params url.Values) error {
	if err := ws.begin(ctx, commands, params); err != nil {
		return err
	}
	return ws.await(ctx)
}

func (ws *Workspace) begin(ctx context.Context, commands string, params url.Values) error {
	params.Set("mutations_sync", "0")
	params.Set("alter_sync", "0")
	return ws.engine.Run(ctx, engine.Request{SQL: "ALTER TABLE " + ws.table() + " " + commands, Params: params})
}

// await returns once the table's mutations are done, or one has failed. The engine would retry that one for ever.
func (ws *Workspace) await(ctx context.Context) error {
	delays := retry.Delays(2*time.Millisecond, 200*time.Millisecond)
	delays.Multiplier = 1.5 // A statement waits for this, so the last delay must stay small beside the work.
	for {
		if !retry.Wait(ctx, delays) {
			return context.Cause(ctx)
		}
		state, err := engine.One(engine.Select[struct {
			Begun   uint64 `ch:"begun"`
			Done    uint64 `ch:"done"`
			Failure string `ch:"failure"`
		}](ctx, ws.engine, "SELECT uniqExact(mutation_id) AS begun, uniqExactIf(mutation_id, is_done) AS done, "+
			"maxIf(latest_fail_reason, NOT is_done) AS failure FROM system.mutations WHERE database = '"+ws.database+"'"))
		switch {
		case err != nil:
			return err
		case state.Failure != "":
			return cherr.Parse(state.Failure)
		case state.Done == state.Begun:
			return ws.checkMutations(state.Done)
		}
	}
}

// refreshTTL has expiry worked out anew if a part's stems from other TTL clauses. The engine would trust it,
// even in MATERIALIZE TTL, and delete rows that the present ones keep.
func (ws *Workspace) refreshTTL(ctx context.Context) error {
	s := ws.def.Schema
	stale := func(p *storev1.Part) bool { return p.Ttl != nil && p.Ttl.Clause != schema.TTLClause(s) }
	if !schema.HasTTL(s) || !slices.ContainsFunc(ws.sources, stale) {
		return nil
	}
	return ws.recalculateTTL(ctx, s)
}

// recalculateTTL has the engine work out when each part's rows expire, and delete none.
func (ws *Workspace) recalculateTTL(ctx context.Context, s *storev1.Schema) error {
	const only = "materialize_ttl_recalculate_only"
	restore := fmt.Sprintf("MODIFY SETTING %s = %d", only, schema.Number(s, only, 0))
	for _, command := range []string{"MODIFY SETTING " + only + " = 1", "MATERIALIZE TTL", restore} {
		if err := ws.Alter(ctx, command, url.Values{}); err != nil {
			return err
		}
	}
	return nil
}
