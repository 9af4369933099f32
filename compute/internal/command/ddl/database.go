package ddl

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/alter"
	"github.com/tidehouse/tidehouse/compute/internal/read/lakes"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Databases handles CREATE and DROP DATABASE.
type Databases struct{ Meta *meta.Client }

// namespaceEngines are the database engines that all mean a plain namespace here.
var namespaceEngines = []string{"Atomic", "Ordinary", "Replicated", "Shared", "Memory"}

// Create handles CREATE DATABASE. A database that stands for an Iceberg catalog is created only if that answers.
func (h Databases) Create(ctx context.Context, req command.Request) (command.Result, error) {
	db, ifNotExists, err := planCreateDatabase(req.Scope)
	if err == nil && db.Lake != nil {
		err = lakes.Reach(ctx, db.Lake.Settings)
	}
	if err == nil {
		err = h.Meta.Commit(ctx, req.Head, &storev1.Op{Kind: &storev1.Op_CreateDatabase{CreateDatabase: db}})
	}
	return command.Result{}, command.IgnoreIf(ifNotExists, err, cherr.DatabaseExists)
}

func planCreateDatabase(sc scope.Scope) (db *storev1.Database, ifNotExists bool, err error) {
	cur := sc.Cursor()
	cur.Accept("CREATE", "DATABASE")
	ifNotExists = cur.Accept("IF", "NOT", "EXISTS")
	name, named := cur.Name()
	skipPlacement(cur)
	db = &storev1.Database{Name: name}
	if cur.Accept("ENGINE") {
		if err := readDatabaseEngine(sc, cur, db); err != nil {
			return nil, false, err
		}
	}
	parse.AtEnd(cur) // It passes the engine's SETTINGS.
	if cur.At(cur.Pos+1).Kind == sqltext.String && cur.Accept("COMMENT") {
		db.Comment = strings.ToValidUTF8(cur.Peek().Value(), "\uFFFD")
		cur.Pos++
	}
	if !named || !parse.AtEnd(cur) {
		return nil, false, parse.ErrUnknownForm
	}
	err = cmp.Or(checkName(name), sc.Caller.Need(auth.CreateDatabase, name, ""))
	if err == nil && (sc.Head.Databases[name] != nil || resolve.IsBuiltIn(name)) {
		err = cherr.New(cherr.DatabaseExists, "Database %s already exists", name)
	}
	return db, ifNotExists, err
}

// readDatabaseEngine passes an engine and its arguments.
func readDatabaseEngine(sc scope.Scope, cur *sqltext.Cursor, db *storev1.Database) (err error) {
	cur.Accept("=")
	switch name, named := cur.Name(); {
	case name == schema.CatalogEngine:
		db.Lake, err = readCatalog(sc, cur, db.Name)
	case named && !slices.Contains(namespaceEngines, name):
		err = cherr.Unsupported("Database engine %s", name)
	}
	if cur.Peek().Is("(") {
		cur.Pos = cur.Skip(cur.Pos)
	}
	return err
}

// readCatalog reads the arguments and settings of ENGINE = DataLakeCatalog, which begin at cur.
func readCatalog(sc scope.Scope, cur *sqltext.Cursor, database string) (*storev1.Lake, error) {
	if err := cmp.Or(sc.Caller.Need(auth.CreateDatabase, database, ""), sc.Caller.Need(auth.S3, "", "")); err != nil {
		return nil, err
	}
	settings, err := resolve.LakeArguments(sc.Statement, cur.Text, cur.Pos)
	if err != nil {
		return nil, err
	}
	if at := cur.Skip(cur.Pos); cur.At(at).Is("SETTINGS") {
		for _, s := range parse.SettingsAt(cur.Text, at) {
			settings[s.Name] = s.Value
		}
	}
	if settings["catalog_type"] == "" {
		return nil, cherr.New(cherr.BadArguments, "A %s needs SETTINGS catalog_type = 'rest'", schema.CatalogEngine)
	}
	return &storev1.Lake{Settings: settings}, nil
}

// Drop handles DROP DATABASE.
func (h Databases) Drop(ctx context.Context, req command.Request) (command.Result, error) {
	drop, ifExists, err := planDropDatabase(req.Scope)
	if err == nil {
		err = h.Meta.Commit(ctx, req.Head, &storev1.Op{Kind: &storev1.Op_DropDatabase{DropDatabase: drop}})
	}
	return command.Result{}, command.IgnoreIf(ifExists, err, cherr.UnknownDatabase, cherr.UnknownTable)
}

func planDropDatabase(sc scope.Scope) (drop *storev1.DropDatabase, ifExists bool, err error) {
	cur := sc.Cursor()
	cur.Accept("DROP", "DATABASE")
	ifExists = cur.Accept("IF", "EXISTS")
	ifEmpty := cur.Accept("IF", "EMPTY")
	name, named := cur.Name()
	if !named || !parse.AtEndOfDrop(cur) {
		return nil, false, parse.ErrUnknownForm
	}
	if resolve.IsBuiltIn(name) || name == "default" {
		return nil, false, cherr.New(cherr.AccessDenied, "Database %s cannot be dropped", name)
	}
	need := auth.DropDatabase | auth.DropTable | auth.DropView | auth.DropDictionary
	if err := cmp.Or(sc.Caller.Need(need, name, ""), sc.Head.NeedDatabase(name)); err != nil {
		return nil, ifExists, err
	}
	for _, t := range sc.Head.All() {
		if t.Def.Database != name {
			continue
		}
		if err := alter.CheckDropSize(sc, t); err != nil {
			return nil, false, err
		}
	}
	return &storev1.DropDatabase{Name: name, IfEmpty: ifEmpty}, ifExists, nil
}
