// Package publication handles the statements that publish a table to Iceberg: PUBLISH, which does so once, and those that create,
// drop, stop and start a publication, which a background job keeps up to date.
package publication

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

// Handlers has one for each statement about publishing.
type Handlers struct {
	Meta      *meta.Client
	Publisher publish.Publisher
}

// Publish handles PUBLISH TABLE, and answers with what it has published.
func (h Handlers) Publish(ctx context.Context, req command.Request) (command.Result, error) {
	cur := req.Cursor()
	cur.Accept("PUBLISH")
	def, err := readPublication(req.Scope, cur)
	if err != nil {
		return command.Result{}, err
	}
	req.Hold.Narrow(req.Head) // The publisher holds what it reads.
	report, err := h.Publisher.Once(ctx, def)
	if err != nil {
		return command.Result{}, asBadArguments(err)
	}
	const columns = "toInt64(%d) AS snapshot_id, toUInt64(%d) AS version, toUInt64(%d) AS rows, toUInt64(%d) AS files, " +
		"toUInt64(%d) AS written_rows"
	p := report.Published
	return req.AnswerWith(cur, fmt.Sprintf(columns, p.SnapshotId, p.Version, p.Rows, p.Files, report.Written))
}

// Create handles CREATE [OR REPLACE] PUBLICATION.
func (h Handlers) Create(ctx context.Context, req command.Request) (command.Result, error) {
	def, err := planCreate(req.Scope)
	if def == nil {
		return command.Result{}, err
	}
	if err := h.Publisher.Check(ctx, def); err != nil {
		return command.Result{}, asBadArguments(err)
	}
	// The publication that it replaces may have noted its progress meanwhile, which is no conflict.
	head, err := h.Meta.Current(ctx)
	if err != nil {
		return command.Result{}, err
	}
	if head.Records.Publications[def.Name].GetId() != req.Head.Records.Publications[def.Name].GetId() {
		return command.Result{}, scope.ErrRace
	}
	return command.Result{}, h.Meta.Commit(ctx, head, head.Records.PutPublication(def.Name, def))
}

// Drop handles DROP PUBLICATION.
func (h Handlers) Drop(ctx context.Context, req command.Request) (command.Result, error) {
	def, err := planDrop(req.Scope)
	if def == nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, req.Head.Records.PutPublication(def.Name, nil))
}

// Switch handles SYSTEM STOP and START PUBLICATION.
func (h Handlers) Switch(ctx context.Context, req command.Request) (command.Result, error) {
	def, err := planSwitch(req.Scope)
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, req.Head, req.Head.Records.PutPublication(def.Name, def))
}

// asBadArguments recodes a refusal as unsupported. The door would replace that with the syntax error of the engine, which knows
// none of these statements.
func asBadArguments(err error) error {
	var exception *cherr.Error
	if errors.As(err, &exception) && exception.Code == cherr.NotImplemented && exception.Header == nil {
		_, text, _ := strings.Cut(exception.Text, "DB::Exception: ")
		return cherr.New(cherr.BadArguments, "%s", strings.TrimSuffix(text, ". (NOT_IMPLEMENTED)"))
	}
	return err
}
