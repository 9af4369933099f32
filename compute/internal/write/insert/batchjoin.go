package insert

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// maxBatchedBytes is the most data that an insert may have to join a batch.
const maxBatchedBytes = resolve.DefaultMaxSize

// batchableData returns the data of an insert that may join a batch, or else nil. The data must be in memory, since the insert
// runs a second time if its batch is dissolved.
func batchableData(in Input) *strings.Reader {
	data, inMemory := in.Rows.Data.(*strings.Reader)
	switch {
	case in.Client == nil || !inMemory || data.Len() > maxBatchedBytes:
		return nil
	case !in.Changes().AllowBatching():
		return nil
	case in.Tokens().Contains(func(t sqltext.Token) bool { return t.Is("SELECT") }):
		return nil
	}
	return data
}

// batchKey returns a key that is equal for the inserts that may share a batch, and the parameters that they have in common.
func batchKey(in Input) (key string, params url.Values) {
	params = url.Values{}
	maps.Copy(params, in.Params)
	for _, s := range in.Clauses() {
		if in.Tokens().At(s.To - 1).Is("DEFAULT") {
			params.Del(s.Name) // A URL has no way to say that.
		} else {
			params.Set(s.Name, s.Value)
		}
	}
	maps.DeleteFunc(params, func(name string, _ []string) bool {
		return settings.Lookup(name).Is(settings.OfRequest | settings.Label)
	})
	def := in.Table.Def
	return fmt.Sprintf("%s %d %q %q %s", def.Id, def.SchemaVersion, in.Client.Origin.User, in.Caller.Roles(), params.Encode()), params
}

// insertBatched runs a small insert: in a batch if another with its key is committing, and else alone.
func (p *Pipeline) insertBatched(ctx context.Context, in Input, q *resolve.Query, data *strings.Reader) (Result, error) {
	key, params := batchKey(in)
	b, finished := p.batcher.join(key, data.Len(), func(ctx context.Context) *batch { return p.newBatch(ctx, in, params) })
	if b == nil {
		defer finished()
		return p.insertAlone(ctx, in)
	}
	staging := b.staging()
	if staging == nil {
		b.adding.Done()
		return p.insertAlone(ctx, in)
	}
	// From here on the rows may be committed whatever becomes of the client, so the insert carries on to learn the outcome.
	m, header, err := p.addRows(context.WithoutCancel(ctx), in, q, data, staging)
	in.Client.Pass.Yield() // Other inserts need a slot to join the batch.
	b.adding.Done()
	if err != nil {
		return Result{}, err
	}
	<-b.done
	result, alone, err := b.outcome.resultFor(m, header)
	if !alone {
		in.NoteSummary(engine.SummaryOf(result.Header))
		return result, err
	}
	if err := in.Client.Pass.Resume(ctx); err != nil {
		return Result{}, err
	}
	return p.insertAlone(ctx, in)
}

// addRows has the engine parse an insert's data into its batch's staging table, and returns the engine's reply.
func (p *Pipeline) addRows(
	ctx context.Context, in Input, q *resolve.Query, data *strings.Reader, staging *stagingTable,
) (m *member, header http.Header, err error) {
	m = &member{}
	err = p.cfg.Runner.RunHere(ctx, in.Source, q, func(ctx context.Context, b *exec.Bound) (err error) {
		in.NoteStart(q, b.Nodes)
		req := b.Request(staging.name)
		req.Data = io.NewSectionReader(data, 0, data.Size())
		req.Params.Del("query_id") // KILL QUERY could not tell whether the rows were in.
		if staging.numbered != nil {
			m.columns = comparedColumns(q, in.Table.Def, p.cfg.Functions.Deterministic)
			req.Params.Set("query_id", staging.numbered.QueryID(staging.enter(m)))
		}
		header, err = p.cfg.Writer.Send(ctx, nil, req)
		return err
	})
	switch {
	case err == nil:
		m.state = included
	case mayLeaveRows(err):
		staging.spoiled.Store(true)
	}
	return m, header, err
}

// mayLeaveRows reports whether an insert that failed may have left rows in a staging table. A Memory table takes all of an insert
// or nothing, but these errors can come after it has.
func mayLeaveRows(err error) bool {
	return cherr.Has(cherr.From(err), cherr.TimeoutExceeded, cherr.MemoryLimitExceeded, cherr.QueryWasCancelled, cherr.Unknown)
}

// resultFor returns what one insert of the batch is told, or that it must run alone. header is the engine's reply to its data.
func (o batchOutcome) resultFor(m *member, header http.Header) (_ Result, alone bool, _ error) {
	if exception, ok := errors.AsType[*cherr.Error](o.err); ok {
		return Result{Header: header}, false, new(*exception) // The door changes the text of each insert's exception.
	}
	switch {
	case o.err != nil:
		return Result{Header: header}, false, o.err
	case o.dissolved:
		return Result{}, true, nil
	case m.state == included:
		return Result{Header: header, Version: o.version}, false, nil
	case m.state == duplicate:
		return Result{Header: engine.Summary{}.Header(), Version: o.version, Duplicate: true}, false, nil
	}
	return Result{}, true, nil
}
