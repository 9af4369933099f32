package ddl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/compute/internal/write/insert"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Create handles CREATE and REPLACE of tables, views and dictionaries. For CREATE TEMPORARY TABLE, the principal must have its
// temporary database already.
type Create struct {
	Engine *engine.Engine
	Meta   *meta.Client
	Tables TableDefiner
	Views  ViewDefiner
	// Inserts gives a table its first rows, for AS SELECT and POPULATE.
	Inserts *insert.Pipeline
}

// creation is a CREATE that has been read up to the end of the new name.
type creation struct {
	tableName
	object                          model.Object
	replace, temporary, ifNotExists bool
	// rest is at what follows the name.
	rest *sqltext.Cursor
	// drops are the steps that remove what is replaced. They go first in the edit.
	drops []*storev1.Op
}

// Handle is a command.Handler.
func (h Create) Handle(ctx context.Context, req command.Request) (command.Result, error) {
	c, err := planCreate(req.Scope)
	if c == nil {
		return command.Result{}, err
	}
	if c.temporary {
		req.Statement = req.WithParam("default_table_engine", cmp.Or(req.Settings["default_temporary_table_engine"], "Memory"))
	}
	var result command.Result
	if c.object == model.ObjectTable {
		err = h.table(ctx, req, c)
	} else {
		result, err = h.view(ctx, req, c)
	}
	if c.replace && cherr.Has(err, cherr.TableExists) { // Another statement has taken the name meanwhile.
		return command.Result{}, scope.ErrRace
	}
	return result, command.IgnoreIf(c.ifNotExists, err, cherr.TableExists)
}

// CreatesTemporary reports whether a statement that begins with CREATE or REPLACE is for a temporary table.
func CreatesTemporary(cur *sqltext.Cursor) bool {
	return cur.Has(1, "TEMPORARY", "TABLE") || cur.Has(1, "OR", "REPLACE", "TEMPORARY", "TABLE")
}

// planCreate reads a statement up to its name, and makes sure that the user may take that. It returns nil if there is nothing to do.
func planCreate(sc scope.Scope) (*creation, error) {
	cur := sc.Cursor()
	c := &creation{rest: cur}
	mustExist := cur.Accept("REPLACE")
	cur.Accept("CREATE")
	c.replace = mustExist || cur.Accept("OR", "REPLACE")
	c.temporary = cur.Has(cur.Pos+1, "TABLE") && cur.Accept("TEMPORARY")
	if c.object = schema.ReadObject(cur); c.object == "" {
		return nil, parse.ErrUnknownForm
	}
	c.ifNotExists = cur.Accept("IF", "NOT", "EXISTS")
	if err := c.readName(sc); err != nil {
		return nil, err
	}
	if err := checkNewName(sc, privileges[c.object].create, c.tableName); err != nil {
		return nil, err
	}
	old, missing := sc.Head.NeedTable(c.database, c.name)
	switch detached := sc.Head.Detached(c.database, c.name) != nil; {
	case c.ifNotExists && (detached || old != nil && !c.replace):
		return nil, nil
	case detached:
		return nil, cherr.New(cherr.TableExists, "Table %s already exists (detached)", c.tableName)
	case old == nil && mustExist:
		return nil, missing
	case old == nil:
		return c, nil
	case !c.replace:
		return nil, cherr.New(cherr.TableExists, "Table %s already exists", c.tableName)
	}
	if err := sc.Caller.Need(privileges[model.KindOf(old.Def).Object()].drop, c.database, c.name); err != nil {
		return nil, err
	}
	if c.object == model.ObjectDictionary { // As on one server, a table and a view may take the place of anything.
		if err := schema.CheckObject(old.Def, c.object); err != nil {
			return nil, err
		}
	}
	c.drops = []*storev1.Op{model.DropStep(old.Def, false)}
	return c, nil
}

// readName reads the new name. That of a temporary table is in the session's own database.
func (c *creation) readName(sc scope.Scope) error {
	current := sc.Database
	if c.temporary {
		if err := sc.Caller.Need(auth.CreateTemporaryTable, "", ""); err != nil {
			return err
		}
		if current = sc.Caller.Temporary; current == "" {
			return cherr.New(cherr.NoSession, "A temporary table needs a session: give the request a session_id")
		}
	}
	var ok bool
	if c.database, c.name, ok = c.rest.TableName(current); !ok {
		return parse.ErrUnknownForm
	}
	if c.temporary && c.database != current {
		return cherr.New(cherr.BadDatabaseForTemporaryTable, "Temporary tables cannot be inside a database")
	}
	skipPlacement(c.rest)
	return nil
}

// table commits a new table, with its first rows, in one edit.
func (h Create) table(ctx context.Context, req command.Request, c *creation) error {
	sc := req.Scope
	if c.rest.Accept("CLONE", "AS") {
		steps, err := planClone(sc, c.rest, c.tableName)
		if err != nil {
			return err
		}
		return h.Meta.Commit(ctx, sc.Head, append(c.drops, steps...)...)
	}
	spec, err := readTableSpec(sc, c.rest, h.Meta.Format())
	if err != nil {
		return err
	}
	def, err := h.Tables.define(ctx, sc, c.tableName, spec)
	if err != nil {
		return err
	}
	steps := append(slices.Clip(c.drops), model.CreateStep(def))
	if spec.fill == "" {
		return h.commitEmpty(ctx, sc, def, steps)
	}
	if err := sc.Caller.Need(auth.Insert, c.database, c.name); err != nil {
		return err
	}
	return h.fill(ctx, req, "INSERT INTO "+sqltext.Name(c.database, c.name)+" "+spec.fill, &meta.Table{Def: def}, steps)
}

// fill runs an INSERT … SELECT into a table, and commits its parts in one edit after other steps.
func (h Create) fill(ctx context.Context, req command.Request, sql string, table *meta.Table, first []*storev1.Op) error {
	in := insert.Input{Scope: req.With(req.WithSQL(sql)), Table: table, Rows: insert.Rows{Data: req.Data, Wire: req.Wire}}
	return h.Inserts.Fill(ctx, in, first...)
}

// view commits a new view of any kind, or a dictionary.
func (h Create) view(ctx context.Context, req command.Request, c *creation) (command.Result, error) {
	sc := req.Scope
	cur, err := command.Formatted(ctx, h.Engine, sc.SQL, strings.TrimPrefix(string(c.object), "MATERIALIZED "))
	if err != nil {
		return command.Result{}, err
	}
	cur.Accept("IF", "NOT", "EXISTS")
	cur.TableName("")
	skipPlacement(cur)
	var def *storev1.Table
	switch c.object {
	case model.ObjectMaterializedView:
		return h.materialized(ctx, req, c, cur)
	case model.ObjectDictionary:
		def, err = h.Views.defineDictionary(ctx, sc, c.tableName, cur)
	default:
		def, err = h.Views.definePlain(ctx, sc, c.tableName, cur)
	}
	if err != nil {
		return command.Result{}, err
	}
	return command.Result{}, h.Meta.Commit(ctx, sc.Head, append(c.drops, model.CreateStep(def))...)
}
