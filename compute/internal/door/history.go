package door

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// chooseVersions finds and holds the versions that the statement and its subqueries read: the current one, unless as_of names another.
func (c *call) chooseVersions(ctx context.Context) (err error) {
	c.Source = cmp.Or(c.stale, c.Head)
	if sqltext.NewLexer(c.SQL).Next().Is("SET", "COMMIT", "ROLLBACK") {
		return nil // A session must be able to leave an as_of that has expired or is denied.
	}
	if c.Source, err = c.versionAsOf(ctx, c.AsOf); err != nil || len(c.InnerAsOf) == 0 {
		return err
	}
	c.Moments = map[string]resolve.Moment{}
	for _, moment := range c.InnerAsOf {
		head, err := c.versionAsOf(ctx, moment)
		if err != nil {
			return err
		}
		c.Moments[moment] = resolve.Moment{Head: head, Catalog: c.CatalogAt(head)}
	}
	return nil
}

// versionAsOf returns the version that a value of as_of names, if the user may read it.
func (c *call) versionAsOf(ctx context.Context, moment string) (*meta.Head, error) {
	profile := c.Caller.Profile()
	if err := profile.CheckAsOf(moment); err != nil {
		return nil, err
	}
	if moment == "" {
		return cmp.Or(c.stale, c.Head), nil
	}
	if profile[settings.AsOf].GetConstant() { // It is the one that the user is kept to.
		return c.findVersion(ctx, settings.AsOf, moment)
	}
	return c.versionAt(ctx, settings.AsOf, moment)
}

// versionAt returns and holds the version that a setting's value names, if the user may read it.
func (c *call) versionAt(ctx context.Context, setting, moment string) (*meta.Head, error) {
	past, err := c.findVersion(ctx, setting, moment)
	if err != nil {
		return nil, err
	}
	return past, c.Caller.Profile().CheckVersion(past.Version)
}

// findVersion is versionAt for any user. The version is under today's access rules.
func (c *call) findVersion(ctx context.Context, setting, moment string) (past *meta.Head, err error) {
	if past, err = c.holdVersion(ctx, setting, moment); err == nil {
		past.Today = c.Head
	}
	return past, err
}

func (c *call) holdVersion(ctx context.Context, setting, moment string) (*meta.Head, error) {
	if version, err := strconv.ParseUint(moment, 10, 64); err == nil {
		return c.Hold.At(ctx, version)
	}
	if s := c.snapshot(moment); s != nil {
		return c.Hold.At(ctx, s.Version)
	}
	if at, ok := parseTime(moment); ok {
		return c.Hold.Past(ctx, &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_UnixMillis{UnixMillis: at.UnixMilli()}})
	}
	return nil, cherr.New(cherr.BadArguments, "%s must be a version, a snapshot's name or a time such as '2026-01-31 12:00:00' (UTC), not %s", setting, sqltext.Quote(moment))
}

func parseTime(text string) (time.Time, bool) {
	for _, form := range []string{time.DateTime, time.RFC3339, "2006-01-02T15:04:05", time.DateTime + "Z07:00", time.DateOnly} {
		if at, err := time.Parse(form, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

func (c *call) snapshot(name string) *storev1.NamedSnapshot {
	if i := slices.IndexFunc(c.Head.Snapshots, func(s *storev1.NamedSnapshot) bool { return s.Name == name }); i >= 0 {
		return c.Head.Snapshots[i]
	}
	return nil
}

// snapshotName reads the name that ends CREATE or DROP SNAPSHOT.
func snapshotName(cur *sqltext.Cursor) (string, error) {
	name := cur.Peek()
	cur.Pos++
	if parse.SkipCluster(cur); !name.IsName() && name.Kind != sqltext.String || !parse.AtEnd(cur) {
		return "", cherr.New(cherr.SyntaxError, "Syntax error: expected CREATE SNAPSHOT [IF NOT EXISTS] name [SETTINGS as_of = …] or DROP SNAPSHOT [IF EXISTS] name")
	}
	_, isTime := parseTime(name.Value())
	if _, err := strconv.ParseUint(name.Value(), 10, 64); err == nil || isTime {
		return "", cherr.New(cherr.BadArguments, "A snapshot's name cannot look like a version or a time")
	}
	return name.Value(), checkName(name.Value())
}

func (c *call) createSnapshot(ctx context.Context, cur *sqltext.Cursor) error {
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, err := snapshotName(cur)
	if err = cmp.Or(err, c.Caller.Need(auth.System, "", "")); err == nil && c.snapshot(name) != nil {
		err = cherr.New(cherr.TableExists, "Snapshot %s already exists", name)
	}
	if err == nil {
		err = c.Meta.Commit(ctx, c.Head, &storev1.Op{Kind: &storev1.Op_CreateSnapshot{CreateSnapshot: &storev1.NamedSnapshot{Name: name, Version: c.Source.Version}}})
	}
	return c.done(err, when(ifNotExists, cherr.TableExists)...)
}

func (c *call) dropSnapshot(ctx context.Context, cur *sqltext.Cursor) error {
	ifExists := cur.Accept("IF", "EXISTS")
	name, err := snapshotName(cur)
	if err = cmp.Or(err, c.Caller.Need(auth.System, "", "")); err == nil && c.snapshot(name) == nil {
		err = cherr.New(cherr.UnknownTable, "Snapshot %s does not exist", name)
	}
	if err == nil {
		err = c.Meta.Commit(ctx, c.Head, &storev1.Op{Kind: &storev1.Op_DropSnapshot{DropSnapshot: &storev1.DropSnapshot{Name: name}}})
	}
	return c.done(err, when(ifExists, cherr.UnknownTable)...)
}

// cloneOps returns the steps that make a new table of one at a version. The two share their packs.
func cloneOps(source *storev1.Table, version uint64, database, name string, detachedToo bool) []*storev1.Op {
	def := proto.CloneOf(source)
	def.Id, def.Database, def.Name = layout.NewID(), database, name
	ops := []*storev1.Op{createOp(def)}
	for _, detached := range []bool{false, true} {
		if !detached || detachedToo {
			ops = append(ops, moveOp(&storev1.MoveParts{TableId: source.Id, At: &version, Keep: true, TargetId: def.Id, FromDetached: detached, ToDetached: detached}))
		}
	}
	return ops
}

// clone reads the end of CREATE TABLE … CLONE AS.
func (c *call) clone(cur *sqltext.Cursor, database, name string) ([]*storev1.Op, error) {
	fromDatabase, from, ok := c.TableName(cur)
	clause := parse.SettingsAt(cur.Text, cur.Pos)
	if !ok || !parse.AtEnd(cur) || len(clause) > 1 || len(clause) == 1 && clause[0].Name != settings.Placeholder {
		return nil, cherr.Unsupported("CLONE AS with an engine or settings other than as_of")
	}
	t, err := resolve.NeedTable(c.Catalog(), c.Caller, auth.Select, fromDatabase, from)
	if err != nil {
		return nil, err
	}
	if t.Def.View != nil || t.Def.Target != nil || t.Def.Kafka != nil || t.Def.Lake != nil {
		return nil, cherr.Unsupported("CLONE AS a table of engine %s", schema.EngineName(t.Def))
	}
	return cloneOps(t.Def, c.Source.Version, database, name, false), nil
}

func (c *call) undrop(ctx context.Context) error {
	cur := c.Cursor()
	if !cur.Accept("UNDROP", "TABLE") {
		return parse.ErrUnknownForm
	}
	database, name, ok := cur.TableName(c.Database)
	if parse.SkipCluster(cur); !ok || !parse.AtEnd(cur) {
		return parse.ErrUnknownForm
	}
	if err := c.checkNewName(auth.Undrop, database, name); err != nil {
		return err
	}
	if c.Head.Table(database, name) != nil {
		return cherr.New(cherr.TableExists, "Cannot undrop table: %s.%s already exists", database, name)
	}
	past, err := c.Hold.Past(ctx, &clusterv1.PastRequest{Moment: &clusterv1.PastRequest_BeforeDrop{BeforeDrop: &clusterv1.TableName{Database: database, Name: name}}})
	if cherr.Has(err, cherr.BadArguments) || err == nil && past.Table(database, name) == nil {
		return cherr.New(cherr.UnknownTable, "No table %s.%s was dropped within the retention", database, name)
	}
	if err != nil {
		return err
	}
	def := past.Table(database, name).Def
	if err := cmp.Or(c.Caller.Profile().CheckVersion(past.Version), c.hadGrant(def, past.Version), c.mayRevive(def)); err != nil {
		return err
	}
	return c.done(c.Meta.Commit(ctx, c.Head, cloneOps(def, past.Version, database, name, true)...))
}

// hadGrant refuses a table that was last there at a version, if the user's grant on its name may have been given since, for
// another table. A grant on the whole database is meant for all.
func (c *call) hadGrant(def *storev1.Table, version uint64) error {
	rights := c.Caller
	if rights.HasAsDatabase(auth.Undrop, auth.Scope{Database: def.Database, Table: def.Name}) ||
		!rights.ChangedSince(c.Head.Records, version) {
		return nil
	}
	return cherr.New(cherr.AccessDenied, "%s: Not enough privileges. The user or its roles have changed since %s.%s was dropped, "+
		"so it's necessary to have the grant UNDROP TABLE on the whole database", rights.User(), def.Database, def.Name)
}

// mayRevive refuses a dropped definition that leads further than the user could make one lead today.
func (c *call) mayRevive(def *storev1.Table) error {
	if definer := def.View.GetDefiner(); definer != "" && definer != c.Client.User {
		_, gone := auth.UserAt(c.Head, definer)
		return cmp.Or(c.Caller.Need(auth.Manage, "", ""), gone)
	}
	switch {
	case def.Kafka != nil:
		return c.Caller.Need(auth.Kafka, "", "")
	case def.Lake != nil:
		return c.Caller.Need(auth.S3, "", "")
	case def.View == nil:
		return c.mayAlias(&tableSpec{alias: def.Schema.DeclaredEngine, target: def.Target})
	}
	return nil
}
