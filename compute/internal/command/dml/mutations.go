package dml

import (
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Mutations handles the statements that are other forms of ALTER TABLE … DELETE and UPDATE.
type Mutations struct {
	Engine  *engine.Engine
	Applier alter.Applier
}

// Delete handles DELETE FROM. It removes the rows for good, as ALTER TABLE … DELETE does.
func (h Mutations) Delete(ctx context.Context, req command.Request) (command.Result, error) {
	s, err := alter.Read(ctx, h.Engine, req, "DELETE", "FROM")
	if err != nil {
		return command.Result{}, err
	}
	s.WorkParams["mutations_sync"] = s.WorkParams["lightweight_deletes_sync"]
	return h.Applier.Apply(ctx, s, alter.NewCommands("DELETE "+s.Body()))
}

// Update handles UPDATE … SET, which always waits for its mutation.
func (h Mutations) Update(ctx context.Context, req command.Request) (command.Result, error) {
	s, err := alter.Read(ctx, h.Engine, req, "UPDATE")
	if err != nil {
		return command.Result{}, err
	}
	delete(s.WorkParams, "mutations_sync")
	body := sqltext.NewCursor(s.Body())
	body.Accept("SET")
	return h.Applier.Apply(ctx, s, alter.NewCommands("UPDATE "+body.Rest()))
}
