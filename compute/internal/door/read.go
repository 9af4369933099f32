package door

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
)

// Headers that say how a query was run.
const (
	versionHeader = "X-Tidehouse-Version"
	nodesHeader   = "X-Tidehouse-Nodes"
	staleHeader   = "X-Tidehouse-Stale"
)

// read runs a SELECT or its like, and streams the result.
func (c *call) read(ctx context.Context, s *resolve.Statement) error {
	// It makes the engine cancel the query as soon as the client leaves. But drivers ask whether their user is read-only.
	if !s.Settings.ReadOnly() && !asksForSettings(s.SQL) {
		s = s.Force("readonly", "2")
	}
	if c.External != nil && c.Caller.Rights != nil {
		s = s.WithoutExpressions()
	}
	q, err := c.Analyze(s)
	if err != nil {
		return err
	}
	for _, t := range q.Tables {
		if s.Settings.On("apply_mutations_on_fly") && pendingBy(t, cmp.Or(c.firstVersion, c.Head.Version)) {
			if model.MergesStopped(c.Head.Switches, t.State) {
				return cherr.Unsupported("apply_mutations_on_fly for a mutation that cannot be waited for")
			}
			return c.awaitMutations(ctx, t)
		}
	}
	mode := exec.Repeatable
	if c.External != nil || c.Consumed() || c.stale != nil { // Without metad, nobody drops a node that hangs.
		mode = exec.Once
	}
	if s.ReadBuckets != "" { // Its caller does the spreading.
		if mode, err = exec.Once, q.KeepBuckets(); err != nil {
			return err
		}
	}
	if q.Describes() {
		mode = exec.ShapeOnly
	}
	result := &resultStream{reply: c.Reply}
	err = c.Runner.Run(ctx, c.Source, q, mode, func(ctx context.Context, b *exec.Bound) error {
		c.NoteStart(q, b.Nodes)
		c.Hold.Narrow(c.Head, q.TableIDs()...)
		c.Hold.NoTickets()
		return c.streamTo(ctx, result, b.Request(""), b.Nodes)
	})
	return result.finish(err)
}

// stream runs a request once, and passes on its result.
func (c *call) stream(ctx context.Context, req engine.Request, nodes int) error {
	result := &resultStream{reply: c.Reply}
	return result.finish(c.streamTo(ctx, result, req, nodes))
}

func (c *call) streamTo(ctx context.Context, result *resultStream, req engine.Request, nodes int) error {
	if c.Wire != nil {
		summary, err := c.Wire.Read(ctx, c.Engine, req)
		if c.NoteSummary(summary); err != nil && c.Wire.Begun() {
			return exec.Delivered{Err: err}
		}
		return err
	}
	if req.Header = c.Header; c.External != nil {
		req.Data = c.External.From(0)
	}
	resp, err := c.Engine.Do(ctx, req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	resp.Header.Set(versionHeader, strconv.FormatUint(c.Source.Version, 10))
	resp.Header.Set(nodesHeader, strconv.Itoa(nodes))
	if c.stale != nil {
		resp.Header.Set(staleHeader, "1")
	}
	c.NoteSummary(engine.SummaryOf(resp.Header))
	err = result.send(resp.Header, engine.Result(resp), nodes > 1)
	if errors.As(err, &exec.Delivered{}) && ctx.Err() != nil {
		return exec.Delivered{Err: context.Cause(ctx)}
	}
	return err
}

// asksForSettings reports whether a query may read its own settings.
func asksForSettings(sql string) bool {
	l := sqltext.NewLexer(sql)
	for last, t := l.Next(), l.Next(); t.Kind != sqltext.End; last, t = t, l.Next() {
		if last.Is(".", "FROM", "SHOW", "CHANGED") && (t.Is("SETTINGS", "SETTING") || t.Value() == "settings") || t.Is("getSetting", "getSettingOrDefault") {
			return true
		}
	}
	return false
}
