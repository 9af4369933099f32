package door

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/jobs/publish"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/layout"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Publisher returns the node's.
func (d *Door) Publisher() publish.Publisher {
	return publish.Publisher{Engine: d.Engine, Meta: d.Meta, Mounts: d.Mounts, Log: d.Log}
}

// errPublishSyntax does not repeat the statement, which holds keys.
func errPublishSyntax() error {
	return cherr.New(cherr.SyntaxError, "Syntax error: expected PUBLISH, or CREATE [OR REPLACE] PUBLICATION [IF NOT EXISTS] name FOR, "+
		"and then TABLE table [EXCEPT (columns)] TO IcebergS3(url [, access_key_id, secret_access_key]) [SETTINGS …]")
}

// asBadArguments keeps a refusal from being replaced by the syntax error of the engine, which knows none of these statements.
func asBadArguments(err error) error {
	var exception *cherr.Error
	if errors.As(err, &exception) && exception.Code == cherr.NotImplemented && exception.Header == nil {
		_, text, _ := strings.Cut(exception.Text, "DB::Exception: ")
		return cherr.New(cherr.BadArguments, "%s", strings.TrimSuffix(text, ". (NOT_IMPLEMENTED)"))
	}
	return err
}

// readPublication reads from the keyword TABLE up to any FORMAT, and checks the caller's grants.
func (c *call) readPublication(cur *sqltext.Cursor) (*storev1.Publication, error) {
	if !cur.Accept("TABLE") {
		return nil, errPublishSyntax()
	}
	database, name, ok := cur.TableName(c.Database)
	def := &storev1.Publication{Source: &storev1.Reference{Database: database, Name: name}}
	if cur.Accept("EXCEPT", "(") {
		for more := ok; more; more = ok && cur.Accept(",") {
			name, ok = cur.Name()
			def.Except = append(def.Except, name)
		}
		ok = ok && cur.Accept(")")
	}
	if !ok || !cur.Accept("TO", "IcebergS3") || !cur.Peek().Is("(") {
		return nil, errPublishSyntax()
	}
	var err error
	if def.Settings, err = resolve.LakeArguments(c.Statement, cur.Text, cur.Pos); err != nil {
		return nil, asBadArguments(err)
	}
	if cur.Pos = cur.Skip(cur.Pos); cur.Peek().Is("SETTINGS") {
		for _, s := range parse.SettingsAt(cur.Text, cur.Pos) {
			def.Settings[s.Name], cur.Pos = s.Value, s.To
		}
	}
	if rest := cur.Len() - cur.Pos; rest != 0 && (rest != 2 || !cur.Peek().Is("FORMAT")) {
		return nil, errPublishSyntax()
	}
	for _, text := range slices.Concat(def.Except, slices.Collect(maps.Values(def.Settings))) {
		if !utf8.ValidString(text) {
			return nil, cherr.New(cherr.BadArguments, "The names and settings for publishing must be UTF-8")
		}
	}
	if err := publish.Allow(c.Caller, def); err != nil {
		return nil, err
	}
	_, err = c.Head.NeedTable(def.Source.Database, def.Source.Name)
	return def, err
}

func (c *call) publishOnce(ctx context.Context) error {
	cur := c.Cursor()
	cur.Accept("PUBLISH")
	def, err := c.readPublication(cur)
	if err != nil {
		return err
	}
	c.Hold.Narrow(c.Head) // Each round holds what it reads.
	report, err := c.Publisher().Once(ctx, def)
	if err != nil {
		return asBadArguments(err)
	}
	p := report.Published
	return c.answer(ctx, cur, fmt.Sprintf("toInt64(%d) AS snapshot_id, toUInt64(%d) AS version, toUInt64(%d) AS rows, toUInt64(%d) AS files, toUInt64(%d) AS written_rows",
		p.SnapshotId, p.Version, p.Rows, p.Files, report.Written))
}

// createPublication takes the statement from after the keyword PUBLICATION.
func (c *call) createPublication(ctx context.Context, cur *sqltext.Cursor, replace bool) error {
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, ok := cur.Name()
	if parse.SkipCluster(cur); !ok || !cur.Accept("FOR") {
		return errPublishSyntax()
	}
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return cherr.New(cherr.BadArguments, "A publication's name must be 1 to 255 bytes of UTF-8")
	}
	def, err := c.readPublication(cur)
	if err != nil {
		return err
	}
	if _, given := def.Settings[publish.TakeOverSetting]; given {
		return cherr.New(cherr.BadArguments, "%s is only for PUBLISH TABLE, since two publications would take turns for ever", publish.TakeOverSetting)
	}
	switch old := c.Head.Records.Publications[name]; {
	case old == nil:
	case replace:
		err = c.mayRemove(old)
	case ifNotExists:
		return nil
	default:
		err = cherr.New(cherr.TableExists, "Publication %s already exists", name)
	}
	if err != nil {
		return err
	}
	def.Id, def.Name, def.User = layout.NewID(), name, c.Caller.User()
	if err := c.Publisher().Check(ctx, def); err != nil {
		return asBadArguments(err)
	}
	// The one that it replaces may have noted its progress meanwhile.
	head, err := c.Meta.Current(ctx)
	if err != nil {
		return err
	}
	if head.Records.Publications[name].GetId() != c.Head.Records.Publications[name].GetId() {
		return scope.ErrRace
	}
	return c.Meta.Commit(ctx, head, head.Records.PutPublication(name, def))
}

// mayRemove lets a publication be dropped or replaced by the user who made it, or by an operator.
func (c *call) mayRemove(def *storev1.Publication) error {
	if def.User == c.Caller.User() {
		return nil
	}
	return c.Caller.Need(auth.System, "", "")
}

// namedPublication reads the name that ends a statement. It returns nil if there is none such and ifExists is set.
func (c *call) namedPublication(cur *sqltext.Cursor, ifExists bool) (*storev1.Publication, error) {
	name, ok := cur.Name()
	if parse.SkipCluster(cur); !ok || !parse.AtEnd(cur) {
		return nil, cherr.New(cherr.SyntaxError, "Syntax error: expected a publication's name")
	}
	def := c.Head.Records.Publications[name]
	if def == nil && !ifExists {
		return nil, cherr.New(cherr.UnknownTable, "Publication %s does not exist", name)
	}
	return def, nil
}

func (c *call) dropPublication(ctx context.Context, cur *sqltext.Cursor) error {
	def, err := c.namedPublication(cur, cur.Accept("IF", "EXISTS"))
	if def == nil {
		return err
	}
	if err := c.mayRemove(def); err != nil {
		return err
	}
	return c.Meta.Commit(ctx, c.Head, c.Head.Records.PutPublication(def.Name, nil))
}

// steerPublication runs SYSTEM STOP or START PUBLICATION.
func (c *call) steerPublication(ctx context.Context, cur *sqltext.Cursor) error {
	cur.Pos = 3
	def, err := c.namedPublication(cur, false)
	if err != nil {
		return err
	}
	def = proto.CloneOf(def)
	def.Stopped = cur.At(1).Is("STOP")
	return c.Meta.Commit(ctx, c.Head, c.Head.Records.PutPublication(def.Name, def))
}
