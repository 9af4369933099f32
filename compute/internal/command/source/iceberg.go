package source

import (
	"context"
	"slices"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// steerIceberg is Consume for an Iceberg table. cur stands after the table's name.
func (h Handlers) steerIceberg(ctx context.Context, head *meta.Head, def *storev1.Table, verb sqltext.Token, cur *sqltext.Cursor) error {
	switch {
	case verb.Is("STOP") && parse.AtEnd(cur):
		def = iceberg.Edit(def, func(at *storev1.Following) { at.Stopped = true })
	case verb.Is("START", "RESTART") && parse.AtEnd(cur):
		columns, err := h.Iceberg.LakeColumns(ctx, def, nil)
		if err != nil {
			return err
		}
		def = iceberg.Edit(iceberg.WithColumns(def, columns), func(at *storev1.Following) { at.Stopped, at.Error = false, "" })
	case verb.Is("SEEK"):
		id, err := findSnapshot(ctx, def, cur)
		if err != nil {
			return err
		}
		return h.Meta.Commit(ctx, head, h.Meta.AdvanceTableCursor(def, id))
	default:
		return errIcebergSyntax()
	}
	return h.Meta.Commit(ctx, head, model.AlterStep(def))
}

func errIcebergSyntax() error {
	return cherr.New(cherr.SyntaxError,
		"Syntax error: expected SYSTEM STOP or START CONSUME table, or SYSTEM SEEK CONSUME table TO EARLIEST, LATEST or SNAPSHOT id")
}

// findSnapshot returns the id of the snapshot after which a SEEK has the table's views go on. That is nil for the beginning.
func findSnapshot(ctx context.Context, def *storev1.Table, cur *sqltext.Cursor) (*int64, error) {
	target, ok := readSeekTarget(cur)
	if !ok {
		return nil, errIcebergSyntax()
	}
	if target.earliest {
		return nil, nil
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return nil, err
	}
	ids, err := lakes.Snapshots(ctx, def.Lake.Settings)
	if err != nil {
		return nil, err
	}
	return target.among(ids)
}

// seekTarget is EARLIEST, LATEST, or else the snapshot with an id.
type seekTarget struct {
	earliest, latest bool
	id               int64
}

// readSeekTarget reads TO …, which must be the end of the statement.
func readSeekTarget(cur *sqltext.Cursor) (target seekTarget, ok bool) {
	if cur.Accept("TO", "SNAPSHOT") {
		id, err := strconv.ParseInt(cur.Slice(cur.Pos, cur.Len()), 10, 64)
		return seekTarget{id: id}, err == nil
	}
	target.earliest = cur.Accept("TO", "EARLIEST")
	target.latest = !target.earliest && cur.Accept("TO", "LATEST")
	return target, (target.earliest || target.latest) && cur.Pos == cur.Len()
}

// among returns a target other than EARLIEST from the ids of a table's snapshot and its ancestors, newest first. The latest is nil
// for a table that has none.
func (t seekTarget) among(ids []int64) (*int64, error) {
	switch {
	case t.latest && len(ids) == 0:
		return nil, nil
	case t.latest:
		return &ids[0], nil
	case !slices.Contains(ids, t.id):
		return nil, cherr.New(cherr.BadArguments, "Snapshot %d is neither the table's current one nor a retained ancestor of it", t.id)
	}
	return &t.id, nil
}
