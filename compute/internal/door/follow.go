package door

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/source/iceberg"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	"github.com/tidehouse/tidehouse/internal/storage/credential"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// askLake runs SQL that ends in the name of an Iceberg table, which need not be committed. r is nil for its present.
func askLake[T any](ctx context.Context, d *Door, sql string, def *storev1.Table, r *clusterv1.LakeReading, mode exec.Mode) (rows []T, err error) {
	head := d.Meta.Known()
	s := &resolve.Statement{Statement: parse.New(sql + " " + sqltext.Name(def.Name)), Caller: auth.Background(def), Database: def.Database, Followed: r}
	q, err := resolve.Analyze(s, withTable{head, &meta.Table{Def: def}})
	if err != nil {
		return nil, err
	}
	err = d.Runner.Run(ctx, head, q, mode, func(ctx context.Context, b *exec.Bound) (err error) {
		req := b.Request("")
		req.Params.Set("print_pretty_type_names", "0")
		rows, err = engine.Ask[T](ctx, d.Engine, req)
		return err
	})
	return rows, err
}

// withTable is a catalog in which every name means one table.
type withTable struct {
	resolve.Catalog
	table *meta.Table
}

func (w withTable) Table(_, _ string) *meta.Table { return w.table }

// LakeColumns returns the columns that the engine gives an Iceberg table.
func (d *Door) LakeColumns(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (columns []*storev1.Column, err error) {
	rows, err := askLake[engine.Described](ctx, d, "DESCRIBE TABLE", def, r, exec.ShapeOnly)
	for _, row := range rows {
		columns = append(columns, &storev1.Column{Name: row.Name, Type: sqltext.Escape(row.Type)})
	}
	return columns, err
}

// LakeRows counts the rows of an Iceberg table.
func (d *Door) LakeRows(ctx context.Context, def *storev1.Table, r *clusterv1.LakeReading) (int64, error) {
	rows, err := engine.One(askLake[uint64](ctx, d, "SELECT count() FROM", def, r, exec.Repeatable))
	return int64(rows), err
}

// Append commits an Iceberg table's next definition with what its views make of a batch.
func (d *Door) Append(ctx context.Context, def *storev1.Table, b *iceberg.Batch) (err error) {
	c := &call{Door: d, Scope: scope.Scope{Hold: d.Meta.Hold(), Views: d.EngineViews, Statement: &resolve.Statement{Caller: auth.Background(def), Database: def.Database}}}
	defer c.Hold.Release()
	if c.Head, err = d.Meta.Current(ctx); err != nil {
		return err
	}
	c.Source = c.Head
	table := c.Head.ByID(def.Id)
	if table == nil || table.Def.SchemaVersion != def.SchemaVersion || len(c.Head.ViewsOf(def)) == 0 {
		return nil // The follower will see that for itself.
	}
	list := func(names []string) string {
		quoted := make([]string, len(names))
		for i, name := range names {
			quoted[i] = sqltext.Name(name)
		}
		return strings.Join(quoted, ", ")
	}
	name := sqltext.Name(def.Name)
	s := &resolve.Statement{Caller: auth.Background(table.Def), Database: def.Database, Followed: b.Reading, Statement: parse.New("INSERT INTO " + name + " (" + list(b.To) + ") SELECT " + list(b.From) + " FROM " + name)}
	ticket := c.Meta.Begin(c.Head)
	defer ticket.Close()
	made, err := c.Inserts.Produce(ctx, ticket, insert.Input{Scope: c.With(s), Table: table, Consuming: true})
	if err == nil {
		err = c.Inserts.Commit(ctx, ticket, c.Scope, made, model.AlterStep(def))
	}
	return unmasked(err, def.Database)
}

// followed returns the Iceberg table of SYSTEM … CONSUME and passes its name, or returns nil.
func (c *call) followed(cur *sqltext.Cursor) *storev1.Table {
	rest := sqltext.Cursor{Text: cur.Text, Pos: 3}
	parse.SkipCluster(&rest)
	database, name, _ := rest.TableName(c.Database)
	t := c.Head.Table(database, name)
	if parse.SkipCluster(&rest); t == nil || t.Def.Lake == nil {
		return nil
	}
	*cur = rest
	return t.Def
}

// steerFollowing runs SYSTEM STOP, START, RESTART or SEEK CONSUME. Each makes a new definition, under which no batch
// that was begun before can commit.
func (c *call) steerFollowing(ctx context.Context, def *storev1.Table, cur *sqltext.Cursor) error {
	switch verb := cur.At(1); {
	case verb.Is("STOP") && parse.AtEnd(cur):
		def = iceberg.Edit(def, func(at *storev1.Following) { at.Stopped = true })
	case verb.Is("START", "RESTART") && parse.AtEnd(cur):
		columns, err := c.LakeColumns(ctx, def, nil)
		if err != nil {
			return err
		}
		def = iceberg.Edit(iceberg.WithColumns(def, columns), func(at *storev1.Following) { at.Stopped, at.Error = false, "" })
	case verb.Is("SEEK") && cur.Accept("TO"):
		id, err := seekSnapshot(ctx, def, cur)
		if err != nil {
			return err
		}
		def = iceberg.Edit(def, func(at *storev1.Following) { at.SnapshotId, at.UnixMillis, at.Error = id, time.Now().UnixMilli(), "" })
	default:
		return errSteering()
	}
	return c.Meta.Commit(ctx, c.Head, model.AlterStep(def))
}

func errSteering() error {
	return cherr.New(cherr.SyntaxError, "Syntax error: expected SYSTEM STOP or START CONSUME table, or SYSTEM SEEK CONSUME table TO EARLIEST, LATEST or SNAPSHOT id")
}

// seekSnapshot reads where to go on from. That is nil for the beginning.
func seekSnapshot(ctx context.Context, def *storev1.Table, cur *sqltext.Cursor) (*int64, error) {
	last := cur.Pos == cur.Len()-1
	id, err := strconv.ParseInt(cur.Slice(cur.Pos+1, cur.Len()), 10, 64)
	switch {
	case last && cur.Peek().Is("EARLIEST"):
		return nil, nil
	case last && cur.Peek().Is("LATEST"), err == nil && cur.Peek().Is("SNAPSHOT"):
	default:
		return nil, errSteering()
	}
	if err := cherr.MissingSecrets(credential.OfTable(def)); err != nil {
		return nil, err
	}
	switch ids, err := lakes.Snapshots(ctx, def.Lake.Settings); {
	case err != nil, last && len(ids) == 0:
		return nil, err
	case last:
		return &ids[0], nil
	case !slices.Contains(ids, id):
		return nil, cherr.New(cherr.BadArguments, "Snapshot %d is neither the table's current one nor a retained ancestor of it", id)
	}
	return &id, nil
}
