package publication

import (
	"maps"
	"slices"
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

// errSyntax does not repeat the statement, which holds keys.
func errSyntax() error {
	return cherr.New(cherr.SyntaxError, "Syntax error: expected PUBLISH, or CREATE [OR REPLACE] PUBLICATION [IF NOT EXISTS] name FOR, "+
		"and then TABLE table [EXCEPT (columns)] TO IcebergS3(url [, access_key_id, secret_access_key]) [SETTINGS …]")
}

// readPublication reads from the keyword TABLE up to any FORMAT, and checks the user's grants.
func readPublication(sc scope.Scope, cur *sqltext.Cursor) (*storev1.Publication, error) {
	def, ok := readSource(cur, sc.Database)
	if !ok || !cur.Accept("TO", "IcebergS3") || !cur.Peek().Is("(") {
		return nil, errSyntax()
	}
	var err error
	if def.Settings, err = resolve.LakeArguments(sc.Statement, cur.Text, cur.Pos); err != nil {
		return nil, asBadArguments(err)
	}
	cur.Pos = cur.Skip(cur.Pos)
	if cur.Peek().Is("SETTINGS") {
		for _, s := range parse.SettingsAt(cur.Text, cur.Pos) {
			def.Settings[s.Name], cur.Pos = s.Value, s.To
		}
	}
	if rest := cur.Len() - cur.Pos; rest != 0 && (rest != 2 || !cur.Peek().Is("FORMAT")) {
		return nil, errSyntax()
	}
	for _, text := range slices.Concat(def.Except, slices.Collect(maps.Values(def.Settings))) {
		if !utf8.ValidString(text) {
			return nil, cherr.New(cherr.BadArguments, "The names and settings for publishing must be UTF-8")
		}
	}
	def.User = sc.Caller.User()
	if _, err := publish.SourceTable(sc.Head, sc.Caller, def); err != nil {
		return nil, err
	}
	return def, nil
}

// readSource reads TABLE table [EXCEPT (columns)].
func readSource(cur *sqltext.Cursor, current string) (*storev1.Publication, bool) {
	if !cur.Accept("TABLE") {
		return nil, false
	}
	database, name, ok := cur.TableName(current)
	def := &storev1.Publication{Source: &storev1.Reference{Database: database, Name: name}}
	if !ok || !cur.Accept("EXCEPT", "(") {
		return def, ok
	}
	for more := true; more; more = cur.Accept(",") {
		column, ok := cur.Name()
		if !ok {
			return nil, false
		}
		def.Except = append(def.Except, column)
	}
	return def, cur.Accept(")")
}

// planCreate returns the publication that CREATE PUBLICATION defines, or nil if there is nothing to do.
func planCreate(sc scope.Scope) (*storev1.Publication, error) {
	cur := sc.Cursor()
	replace := cur.Accept("REPLACE") || cur.Accept("CREATE", "OR", "REPLACE")
	cur.Accept("CREATE")
	cur.Accept("PUBLICATION")
	ifNotExists := cur.Accept("IF", "NOT", "EXISTS")
	name, ok := cur.Name()
	parse.SkipCluster(cur)
	if !ok || !cur.Accept("FOR") {
		return nil, errSyntax()
	}
	if name == "" || len(name) > 255 || !utf8.ValidString(name) {
		return nil, cherr.New(cherr.BadArguments, "A publication's name must be 1 to 255 bytes of UTF-8")
	}
	def, err := readPublication(sc, cur)
	if err != nil {
		return nil, err
	}
	if _, given := def.Settings[publish.TakeOverSetting]; given {
		return nil, cherr.New(cherr.BadArguments, "%s is only for PUBLISH TABLE, since two publications would take turns for ever",
			publish.TakeOverSetting)
	}
	switch old := sc.Head.Records.Publications[name]; {
	case old == nil:
	case replace:
		if err := checkOwner(sc.Caller, old); err != nil {
			return nil, err
		}
	case ifNotExists:
		return nil, nil
	default:
		return nil, cherr.New(cherr.TableExists, "Publication %s already exists", name)
	}
	def.Id, def.Name = layout.NewID(), name
	return def, nil
}

// planDrop returns the publication that DROP PUBLICATION removes, or nil if there is nothing to do.
func planDrop(sc scope.Scope) (*storev1.Publication, error) {
	cur := sc.Cursor()
	cur.Accept("DROP", "PUBLICATION")
	ifExists := cur.Accept("IF", "EXISTS")
	def, err := readExisting(sc, cur, ifExists)
	if def == nil {
		return nil, err
	}
	if err := checkOwner(sc.Caller, def); err != nil {
		return nil, err
	}
	return def, nil
}

// planSwitch returns a publication as SYSTEM STOP or START PUBLICATION leaves it.
func planSwitch(sc scope.Scope) (*storev1.Publication, error) {
	if err := sc.Caller.Need(auth.System, "", ""); err != nil {
		return nil, err
	}
	cur := sc.Cursor()
	stop := cur.Accept("SYSTEM", "STOP", "PUBLICATION")
	if !stop && !cur.Accept("SYSTEM", "START", "PUBLICATION") {
		return nil, parse.ErrUnknownForm
	}
	def, err := readExisting(sc, cur, false)
	if err != nil {
		return nil, err
	}
	def = proto.CloneOf(def)
	def.Stopped = stop
	return def, nil
}

// checkOwner lets a publication be dropped or replaced by the user who made it, or by an operator.
func checkOwner(user auth.Principal, def *storev1.Publication) error {
	if def.User == user.User() {
		return nil
	}
	return user.Need(auth.System, "", "")
}

// readExisting returns the publication whose name ends a statement. With ifExists it returns nil if there is none.
func readExisting(sc scope.Scope, cur *sqltext.Cursor, ifExists bool) (*storev1.Publication, error) {
	name, ok := cur.Name()
	parse.SkipCluster(cur)
	if !ok || !parse.AtEnd(cur) {
		return nil, cherr.New(cherr.SyntaxError, "Syntax error: expected a publication's name")
	}
	def := sc.Head.Records.Publications[name]
	if def == nil && !ifExists {
		return nil, cherr.New(cherr.UnknownTable, "Publication %s does not exist", name)
	}
	return def, nil
}
