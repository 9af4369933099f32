package door

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) create(ctx context.Context) error {
	cur := c.Cursor()
	mustExist := cur.Accept("REPLACE")
	cur.Accept("CREATE")
	replace := mustExist || cur.Accept("OR", "REPLACE")
	if !replace && cur.Accept("DATABASE") {
		return c.createDatabase(ctx, cur)
	}
	if !replace && cur.Accept("SNAPSHOT") {
		return c.createSnapshot(ctx, cur)
	}
	if cur.Accept("PUBLICATION") {
		return c.done(c.createPublication(ctx, cur, replace))
	}
	if cur.Accept("FUNCTION") {
		return c.createFunction(ctx, replace)
	}
	temporary := cur.Has(cur.Pos+1, "TABLE") && cur.Accept("TEMPORARY")
	kind := readKind(cur)
	if kind == "" {
		return parse.ErrUnknownForm
	}
	ifNotExists, current := cur.Accept("IF", "NOT", "EXISTS"), c.Database
	if temporary {
		if err := c.Caller.Need(auth.CreateTemporaryTable, "", ""); err != nil {
			return err
		}
		if current = c.Caller.Temporary; current == "" {
			return c.openTemporary(ctx)
		}
		c.Statement = c.WithParam("default_table_engine", cmp.Or(c.Settings["default_temporary_table_engine"], "Memory"))
	}
	database, name, ok := cur.TableName(current)
	if !ok {
		return parse.ErrUnknownForm
	}
	if temporary && database != current {
		return cherr.New(cherr.BadDatabaseForTemporaryTable, "Temporary tables cannot be inside a database")
	}
	skipPlacement(cur)
	if err := c.checkNewName(privileges[kind].create, database, name); err != nil {
		return err
	}
	var ops []*storev1.Op
	switch old, err := c.Head.NeedTable(database, name); {
	case c.Head.Detached(database, name) != nil:
		return c.done(cherr.New(cherr.TableExists, "Table %s.%s already exists (detached)", database, name), when(ifNotExists, cherr.TableExists)...)
	case err != nil && mustExist:
		return err
	case old != nil && replace:
		if err := c.Caller.Need(privileges[schema.KindOf(old.Def)].drop, database, name); err != nil {
			return err
		}
		if kind == schema.Dictionary { // As on one server, a view may take a table's place.
			if err := checkKind(old.Def, kind); err != nil {
				return err
			}
		}
		ops = append(ops, dropTable(old.Def, false))
	case old != nil:
		return c.done(cherr.New(cherr.TableExists, "Table %s.%s already exists", database, name), when(ifNotExists, cherr.TableExists)...)
	}
	var err error
	if kind == schema.Table {
		err = c.createTable(ctx, cur, database, name, ops)
	} else {
		err = c.createView(ctx, kind, database, name, ops)
	}
	if replace && cherr.Has(err, cherr.TableExists) {
		return scope.ErrRace
	}
	return c.done(err, when(ifNotExists, cherr.TableExists)...)
}

var privileges = map[schema.Kind]struct{ create, drop auth.Privilege }{
	schema.Table:            {auth.CreateTable, auth.DropTable},
	schema.View:             {auth.CreateView, auth.DropView},
	schema.MaterializedView: {auth.CreateView, auth.DropView},
	schema.Dictionary:       {auth.CreateDictionary, auth.DropDictionary},
}

// readKind reads TABLE, VIEW or the like, if that comes next.
func readKind(cur *sqltext.Cursor) schema.Kind {
	for kind := range privileges {
		if cur.Accept(strings.Fields(string(kind))...) {
			return kind
		}
	}
	return ""
}

func createOp(def *storev1.Table) *storev1.Op {
	return &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: def}}
}

// createView commits a new view of any kind, or a dictionary, in one edit after other steps.
func (c *call) createView(ctx context.Context, kind schema.Kind, database, name string, ops []*storev1.Op) error {
	cur, err := c.formatted(ctx, strings.TrimPrefix(string(kind), "MATERIALIZED "))
	if err != nil {
		return err
	}
	cur.Accept("IF", "NOT", "EXISTS")
	cur.TableName("")
	skipPlacement(cur)
	var def *storev1.Table
	var v schema.ViewClauses
	if kind == schema.Dictionary {
		def, err = c.defineDictionary(ctx, cur, database, name)
	} else if v, err = schema.ReadView(cur, c.Database); err == nil && kind == schema.View {
		def, err = c.defineView(ctx, v, database, name)
	} else if err == nil {
		return c.createMaterialized(ctx, v, database, name, ops)
	}
	if err != nil {
		return err
	}
	return c.Meta.Commit(ctx, c.Head, append(ops, createOp(def))...)
}

// createTable commits a new table, with its first rows, in one edit after other steps.
func (c *call) createTable(ctx context.Context, cur *sqltext.Cursor, database, name string, ops []*storev1.Op) error {
	if cur.Accept("CLONE", "AS") {
		clone, err := c.clone(cur, database, name)
		if err != nil {
			return err
		}
		return c.Meta.Commit(ctx, c.Head, append(ops, clone...)...)
	}
	spec, err := c.readTableSpec(cur)
	if err != nil {
		return err
	}
	def, err := c.define(ctx, database, name, spec)
	if err != nil {
		return err
	}
	ops = append(ops, createOp(def))
	if spec.fill == "" {
		return c.Meta.Commit(ctx, c.Head, ops...)
	}
	if err := c.Caller.Need(auth.Insert, database, name); err != nil {
		return err
	}
	err = c.fill(ctx, c.WithSQL("INSERT INTO "+sqltext.Name(database, name)+" "+spec.fill), &meta.Table{Def: def}, ops...)
	return err
}

// skipPlacement passes UUID and ON CLUSTER, which DDL from another cluster may hold.
func skipPlacement(cur *sqltext.Cursor) {
	if cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("UUID") {
		cur.Pos++
	}
	parse.SkipCluster(cur)
}

// checkNewName makes sure that the user has privileges for a name, and that a table can have it.
func (c *call) checkNewName(p auth.Privilege, database, name string) error {
	if resolve.IsBuiltIn(database) {
		return cherr.New(cherr.AccessDenied, "Database %s is read-only", database)
	}
	if err := c.Caller.Need(p, database, name); err != nil {
		return err
	}
	if err := c.Head.NeedDatabase(database); err != nil {
		return err
	}
	if c.Head.Lake(database) != nil {
		return cherr.Unsupported("Creating anything in a %s", schema.CatalogEngine)
	}
	return checkName(name)
}

func checkName(name string) error {
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return cherr.New(cherr.BadArguments, "A name must be from 1 to 255 bytes of UTF-8")
	}
	return nil
}

// databaseEngines all mean a plain namespace here.
var databaseEngines = []string{"Atomic", "Ordinary", "Replicated", "Shared", "Memory"}

func (c *call) createDatabase(ctx context.Context, cur *sqltext.Cursor) error {
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, ok := cur.Name()
	skipPlacement(cur)
	db := &storev1.Database{Name: name}
	if cur.Accept("ENGINE") {
		cur.Accept("=")
		if engine, named := cur.Name(); engine == schema.CatalogEngine {
			if err := c.readCatalog(ctx, cur, db); err != nil {
				return err
			}
		} else if named && !slices.Contains(databaseEngines, engine) {
			return cherr.Unsupported("Database engine %s", engine)
		}
		if cur.Peek().Is("(") {
			cur.Pos = cur.Skip(cur.Pos)
		}
	}
	if parse.AtEnd(cur); cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("COMMENT") {
		db.Comment = strings.ToValidUTF8(cur.Peek().Value(), "\uFFFD")
		cur.Pos++
	}
	if !ok || !parse.AtEnd(cur) {
		return parse.ErrUnknownForm
	}
	err := cmp.Or(checkName(name), c.Caller.Need(auth.CreateDatabase, name, ""))
	if err == nil && (c.Head.Databases[name] != nil || resolve.IsBuiltIn(name)) {
		err = cherr.New(cherr.DatabaseExists, "Database %s already exists", name)
	}
	if err == nil {
		err = c.Meta.Commit(ctx, c.Head, &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: db}})
	}
	return c.done(err, when(ifNotExists, cherr.DatabaseExists)...)
}
