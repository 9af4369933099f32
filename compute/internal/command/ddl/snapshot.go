package ddl

import (
	"cmp"
	"context"
	"strconv"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Snapshots handles CREATE and DROP SNAPSHOT. A snapshot is a name that keeps a version of the whole catalog.
type Snapshots struct{ Meta *meta.Client }

// Create handles CREATE SNAPSHOT, which names the version that the statement reads.
func (h Snapshots) Create(ctx context.Context, req command.Request) (command.Result, error) {
	step, ifNotExists, err := planCreateSnapshot(req.Scope)
	if err == nil {
		err = h.Meta.Commit(ctx, req.Head, step)
	}
	return command.Result{}, command.IgnoreIf(ifNotExists, err, cherr.TableExists)
}

func planCreateSnapshot(sc scope.Scope) (step *storev1.Op, ifNotExists bool, err error) {
	cur := sc.Cursor()
	cur.Accept("CREATE", "SNAPSHOT")
	ifNotExists = cur.Accept("IF", "NOT", "EXISTS")
	name, err := readSnapshotName(sc, cur)
	if err == nil && sc.Snapshot(name) != nil {
		err = cherr.New(cherr.TableExists, "Snapshot %s already exists", name)
	}
	snapshot := &storev1.NamedSnapshot{Name: name, Version: sc.Source.Version}
	return &storev1.Op{Kind: &storev1.Op_CreateSnapshot{CreateSnapshot: snapshot}}, ifNotExists, err
}

// Drop handles DROP SNAPSHOT.
func (h Snapshots) Drop(ctx context.Context, req command.Request) (command.Result, error) {
	step, ifExists, err := planDropSnapshot(req.Scope)
	if err == nil {
		err = h.Meta.Commit(ctx, req.Head, step)
	}
	return command.Result{}, command.IgnoreIf(ifExists, err, cherr.UnknownTable)
}

func planDropSnapshot(sc scope.Scope) (step *storev1.Op, ifExists bool, err error) {
	cur := sc.Cursor()
	cur.Accept("DROP", "SNAPSHOT")
	ifExists = cur.Accept("IF", "EXISTS")
	name, err := readSnapshotName(sc, cur)
	if err == nil && sc.Snapshot(name) == nil {
		err = cherr.New(cherr.UnknownTable, "Snapshot %s does not exist", name)
	}
	return &storev1.Op{Kind: &storev1.Op_DropSnapshot{DropSnapshot: &storev1.DropSnapshot{Name: name}}}, ifExists, err
}

// readSnapshotName reads the name that ends CREATE or DROP SNAPSHOT, and checks that the user may manage snapshots.
func readSnapshotName(sc scope.Scope, cur *sqltext.Cursor) (string, error) {
	token := cur.Peek()
	cur.Pos++
	parse.SkipCluster(cur)
	if !token.IsName() && token.Kind != sqltext.String || !parse.AtEnd(cur) {
		return "", cherr.New(cherr.SyntaxError,
			"Syntax error: expected CREATE SNAPSHOT [IF NOT EXISTS] name [SETTINGS as_of = …] or DROP SNAPSHOT [IF EXISTS] name")
	}
	name := token.Value()
	_, isTime := scope.ParseTime(name)
	if _, err := strconv.ParseUint(name, 10, 64); err == nil || isTime {
		return "", cherr.New(cherr.BadArguments, "A snapshot's name cannot look like a version or a time")
	}
	return name, cmp.Or(checkName(name), sc.Caller.Need(auth.System, "", ""))
}
