// Package query runs the statements that the engine answers over a snapshot: SELECT, DESCRIBE and EXPLAIN.
package query

import (
	"context"
	"slices"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Handlers runs queries on one node.
type Handlers struct {
	Engine *engine.Engine
	Runner *exec.Runner
}

// Select runs a SELECT or its like, and streams the result.
func (h Handlers) Select(ctx context.Context, req command.Request) (command.Result, error) {
	p, err := planSelect(ctx, req)
	if err != nil || p.waitFor != nil {
		return command.Result{WaitFor: p.waitFor}, err
	}
	err = h.Runner.Try(ctx, req.Source, p.query, p.mode, req.Attempt, func(ctx context.Context, b *exec.Bound) error {
		req.NoteStart(p.query, b.Nodes)
		req.Hold.Narrow(req.Head, p.query.TableIDs()...)
		req.Hold.NoTickets()
		return Stream(ctx, h.Engine, req, b.Request(""), b.Nodes)
	})
	return command.Result{Sent: true}, err
}

// selectPlan is what to run and how, or else the table whose mutations must end first.
type selectPlan struct {
	query   *resolve.Query
	mode    exec.Mode
	waitFor *meta.Table
}

func planSelect(ctx context.Context, req command.Request) (selectPlan, error) {
	s := req.Statement
	// Under readonly, the engine cancels a query as soon as its client leaves. A query that reads its own settings is left as it is,
	// since drivers find out that way whether their user is read-only.
	if !s.Settings.ReadOnly() && !asksForSettings(s.Tokens()) {
		s = s.Force("readonly", "2")
	}
	if req.External != nil && !req.Caller.IsDefault() {
		s = s.WithoutExpressions()
	}
	q, err := req.Analyze(ctx, s)
	if err != nil {
		return selectPlan{}, err
	}
	if s.Settings.On("apply_mutations_on_fly") {
		if t, err := firstMutating(q.Tables, req); t != nil || err != nil {
			return selectPlan{waitFor: t}, err
		}
	}
	if s.ReadBuckets != "" {
		if err := q.KeepBuckets(); err != nil {
			return selectPlan{}, err
		}
	}
	return selectPlan{query: q, mode: modeFor(q, req)}, nil
}

// firstMutating returns a table whose mutations were pending when the statement first began, and still are.
func firstMutating(tables []*meta.Table, req command.Request) (*meta.Table, error) {
	at := slices.IndexFunc(tables, func(t *meta.Table) bool { return command.PendingBy(t, req.FirstVersion) })
	switch {
	case at < 0:
		return nil, nil
	case model.MergesStopped(req.Head.Switches, tables[at].State):
		return nil, cherr.Unsupported("apply_mutations_on_fly for a mutation that cannot be waited for")
	}
	return tables[at], nil
}

func modeFor(q *resolve.Query, req command.Request) exec.Mode {
	switch {
	case q.Describes():
		return exec.ShapeOnly
	case req.External != nil, req.Consumed(): // Only this node has the client's tables.
		return exec.Once
	case req.Stale: // Without metad, nobody drops a node that hangs.
		return exec.Once
	case q.ReadBuckets != "": // The client does the spreading.
		return exec.Once
	}
	return exec.Repeatable
}

// asksForSettings reports whether a query may read its own settings.
func asksForSettings(text *sqltext.Text) bool {
	for i := 1; i < text.Len(); i++ {
		t := text.At(i)
		named := text.At(i-1).Is(".", "FROM", "SHOW", "CHANGED") && (t.Is("SETTINGS", "SETTING") || t.Value() == "settings")
		if named || t.Is("getSetting", "getSettingOrDefault") {
			return true
		}
	}
	return false
}
