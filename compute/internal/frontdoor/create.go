package frontdoor

import (
	"context"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/tidehouse/tidehouse/compute/internal/cherr"
	"github.com/tidehouse/tidehouse/compute/internal/statement"
	"github.com/tidehouse/tidehouse/internal/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func (c *call) create(ctx context.Context) error {
	cur := c.cursor()
	mustExist := cur.Accept("REPLACE")
	cur.Accept("CREATE")
	replace := mustExist || cur.Accept("OR", "REPLACE")
	if !replace && cur.Accept("DATABASE") {
		return c.createDatabase(ctx, cur)
	}
	if !replace && cur.Accept("SNAPSHOT") {
		return c.createSnapshot(ctx, cur)
	}
	if !cur.Accept("TABLE") {
		return errUnparsed
	}
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	database, name, ok := cur.TableName(c.Database)
	if !ok {
		return errUnparsed
	}
	skipPlacement(cur)
	if err := c.checkNewName(database, name); err != nil {
		return err
	}
	var ops []*storev1.Op
	switch old, err := c.head.NeedTable(database, name); {
	case err != nil && mustExist:
		return err
	case old != nil && replace:
		ops = append(ops, dropTable(old.Def, false))
	case old != nil:
		return c.done(cherr.New(cherr.TableExists, "Table %s.%s already exists", database, name), when(ifNotExists, cherr.TableExists)...)
	}
	err := c.createTable(ctx, cur, database, name, ops)
	if replace && cherr.Has(err, cherr.TableExists) {
		return errRace
	}
	return c.done(err, when(ifNotExists, cherr.TableExists)...)
}

// createTable commits a new table, with its first rows, in one edit after other steps.
func (c *call) createTable(ctx context.Context, cur *sqltext.Cursor, database, name string, ops []*storev1.Op) error {
	if cur.Accept("CLONE", "AS") {
		clone, err := c.clone(cur, database, name)
		if err != nil {
			return err
		}
		return c.Meta.Commit(ctx, c.head, append(ops, clone...)...)
	}
	spec, err := readTableSpec(cur, c.Database)
	if err != nil {
		return err
	}
	def, err := c.define(ctx, database, name, spec)
	if err != nil {
		return err
	}
	ops = append(ops, &storev1.Op{Kind: &storev1.Op_CreateTable{CreateTable: def}})
	if spec.fill == "" {
		return c.Meta.Commit(ctx, c.head, ops...)
	}
	_, err = c.fill(ctx, c.WithSQL("INSERT INTO "+sqltext.Name(database, name)+" "+spec.fill), def, ops...)
	return err
}

// skipPlacement passes UUID and ON CLUSTER, which DDL from another cluster may hold.
func skipPlacement(cur *sqltext.Cursor) {
	if cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("UUID") {
		cur.Pos++
	}
	skipCluster(cur)
}

func (c *call) checkNewName(database, name string) error {
	if database == statement.SystemDatabase {
		return cherr.New(cherr.AccessDenied, "Database %s is read-only", database)
	}
	if err := c.head.NeedDatabase(database); err != nil {
		return err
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
var databaseEngines = []string{"Atomic", "Ordinary", "Replicated", "Shared"}

func (c *call) createDatabase(ctx context.Context, cur *sqltext.Cursor) error {
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, ok := cur.Name()
	skipPlacement(cur)
	if cur.Accept("ENGINE") {
		cur.Accept("=")
		if engine, named := cur.Name(); named && !slices.Contains(databaseEngines, engine) {
			return cherr.Unsupported("Database engine %s", engine)
		}
		if cur.Peek().Is("(") {
			cur.Pos = cur.Skip(cur.Pos)
		}
	}
	db := &storev1.Database{Name: name}
	if atEnd(cur); cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("COMMENT") {
		db.Comment = strings.ToValidUTF8(cur.Peek().Value(), "\uFFFD")
		cur.Pos++
	}
	if !ok || !atEnd(cur) {
		return errUnparsed
	}
	err := checkName(name)
	if c.head.Databases[name] != nil || name == statement.SystemDatabase || strings.EqualFold(name, "information_schema") {
		err = cherr.New(cherr.DatabaseExists, "Database %s already exists", name)
	}
	if err == nil {
		err = c.Meta.Commit(ctx, c.head, &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: db}})
	}
	return c.done(err, when(ifNotExists, cherr.DatabaseExists)...)
}
