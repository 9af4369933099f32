package ddl

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// tableSpec is what follows the name in CREATE TABLE, with the edits that make it fit for one engine that is in no cluster.
type tableSpec struct {
	text  *sqltext.Text
	start int
	edits []sqltext.Edit
	// own are the table settings that only Tidehouse knows.
	own []*storev1.Setting
	// fill is the SELECT that gives the table its first rows, if any.
	fill string
	// like is the table whose definition is copied, if any, and likeAt is where it is named.
	like   tableName
	likeAt sqltext.Edit
	// hasEngine says that there is an ENGINE clause, and replicated that it names a Replicated or Shared engine.
	hasEngine, replicated bool
	// declaredEngine is set for an engine that reaches beyond the table itself. The engine is given Null in its place, and one of
	// target, kafka and lake says what it reaches.
	declaredEngine string
	target         *storev1.Reference
	kafka          *storev1.Kafka
	lake           *storev1.Lake
}

// sql returns the specification for the engine. like replaces the name of the table that is copied.
func (s *tableSpec) sql(like string) string {
	edits := append([]sqltext.Edit{{From: 0, To: s.start}}, s.edits...)
	if s.like.name != "" {
		edits = append(edits, sqltext.Edit{From: s.likeAt.From, To: s.likeAt.To, With: s.likeAt.With + " " + like + " "})
	}
	return s.text.Apply(edits)
}

func (s *tableSpec) replace(from, to int, with string) {
	s.edits = append(s.edits, sqltext.Edit{From: from, To: to, With: with})
}

// listsColumns reports whether the specification begins with a list of columns.
func (s *tableSpec) listsColumns() bool { return s.text.At(s.start).Is("(") }

// readTableSpec reads the rest of a CREATE TABLE, for a cluster that has agreed on a stored format.
func readTableSpec(sc scope.Scope, cur *sqltext.Cursor, format uint32) (*tableSpec, error) {
	s := &tableSpec{text: cur.Text, start: cur.Pos}
	if cur.Find(s.start, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		return nil, cherr.Unsupported("PARALLEL WITH")
	}
	end, err := s.readAs(sc)
	if err != nil {
		return nil, err
	}
	if err := resolve.CheckDefinition(cur.Slice(s.start, end)); err != nil {
		return nil, err
	}
	if at := cur.Find(s.start, end, "ENGINE"); at < end && !cur.At(at-1).Is("BY", "KEY", "AS", ".") {
		if err := s.readEngine(sc.Statement, at+1); err != nil {
			return nil, err
		}
	}
	for at := cur.Find(s.start, end, "SETTINGS"); at < end; at = cur.Find(at+1, end, "SETTINGS") {
		if err := s.readSettings(at); err != nil {
			return nil, err
		}
	}
	if s.replicated && seal.ContentDeduplication.In(format) { // It comes last, so that a value which the user gives counts.
		s.own = append(s.own, &storev1.Setting{Name: schema.ReplicatedSetting, Value: "1"})
	}
	return s, nil
}

// readAs reads AS SELECT or AS table, if there is one, and returns where the table's own clauses end.
func (s *tableSpec) readAs(sc scope.Scope) (end int, err error) {
	t := s.text
	end = t.Len()
	as := t.Find(s.start, end, "AS")
	switch {
	case as == end:
		return end, nil
	case t.At(as - 1).Is("CLONE"):
		return 0, cherr.Unsupported("CLONE AS with a definition of its own")
	case t.At(as+1).Is("SELECT", "WITH", "FROM", "("):
		if t.At(as - 1).Is("EMPTY") {
			return as, nil
		}
		if t.At(end-2).Is("COMMENT") && t.At(end-1).Kind == sqltext.String {
			end -= 2
		}
		s.fill = t.Slice(as+1, end)
		s.replace(as, as, " EMPTY ")
		return as, nil
	}
	source := sqltext.Cursor{Text: t, Pos: as + 1}
	var ok bool
	if s.like.database, s.like.name, ok = sc.TableName(&source); !ok {
		return 0, parse.ErrUnknownForm
	}
	if source.Peek().Is("(") {
		return 0, cherr.Unsupported("CREATE TABLE AS a table function")
	}
	s.likeAt = sqltext.Edit{From: as + 1, To: source.Pos}
	return end, nil
}

// readEngine reads what follows the keyword ENGINE.
func (s *tableSpec) readEngine(of *resolve.Statement, at int) (err error) {
	t := s.text
	s.hasEngine = true
	if t.At(at).Is("=") {
		at++
	}
	if !t.At(at).IsName() {
		return parse.ErrUnknownForm
	}
	name, end := t.At(at).Value(), at+1
	if t.At(end).Is("(") {
		end = t.Skip(end)
	}
	switch _, alias := aliasEngines[name]; {
	case name == "Kafka":
		s.declaredEngine = name
		s.kafka, err = readKafka(t, at+1)
	case name == schema.LakeEngine || name == "Iceberg":
		s.declaredEngine, s.lake = schema.LakeEngine, &storev1.Lake{}
		s.lake.Settings, err = resolve.LakeArguments(of, t, at+1)
	case alias:
		s.declaredEngine, s.target, err = readAlias(of, t, at)
		if err == nil && s.like.name == "" && s.fill == "" && !s.listsColumns() { // It takes its target's columns.
			s.like, s.likeAt = tableName{s.target.Database, s.target.Name}, sqltext.Edit{From: s.start, To: s.start, With: " AS"}
		}
	case slices.Contains(engine.PlainEngines, name):
		return nil
	default:
		return s.readMergeTree(of, at, end)
	}
	s.replace(at, end, " Null ")
	return err
}

// readMergeTree reads an engine of the MergeTree family, which stands between two positions. A replicated one becomes the plain one,
// without its path and its replica's name.
func (s *tableSpec) readMergeTree(of *resolve.Statement, at, end int) error {
	t := s.text
	name := t.At(at).Value()
	plain := strings.TrimPrefix(strings.TrimPrefix(name, "Replicated"), "Shared")
	if !slices.Contains(engine.TableEngines, plain) {
		return cherr.Unsupported("Table engine %s", name)
	}
	var arguments []string
	if end > at+1 {
		arguments = t.List(at+2, end-1)
	}
	s.replicated = plain != name
	if s.replicated && len(arguments) > 0 && t.At(at+2).Kind == sqltext.String {
		if t.At(at+3).Is(",") && t.At(at+4).Kind == sqltext.String {
			arguments = arguments[2:]
		} else if plain != "GraphiteMergeTree" {
			return cherr.New(cherr.BadArguments, "Engine %s takes a path and a replica's name, both strings, or neither", name)
		}
	}
	clauses := ""
	if of.Settings.On("allow_deprecated_syntax_for_merge_tree") {
		arguments, clauses = modernize(arguments)
	}
	if len(arguments) > 0 {
		plain += "(" + strings.Join(arguments, "\n, ") + "\n)"
	}
	s.replace(at, end, " "+plain+" "+clauses)
	return nil
}

// modernize turns the first arguments of the old syntax, (date, [sampling key,] key, granularity, …), into clauses.
func modernize(arguments []string) (rest []string, clauses string) {
	granularity := slices.IndexFunc(arguments, func(a string) bool { return sqltext.Literal(a) == a })
	if granularity != 2 && granularity != 3 {
		return arguments, ""
	}
	clauses = "PARTITION BY toYYYYMM(" + arguments[0] + ") ORDER BY " + arguments[granularity-1]
	if granularity == 3 {
		clauses += " SAMPLE BY " + arguments[1]
	}
	return arguments[granularity+1:], clauses + " SETTINGS index_granularity = " + arguments[granularity] + " "
}

// readSettings takes out of the SETTINGS clause at a position what the engine must not see.
func (s *tableSpec) readSettings(at int) error {
	settings := parse.SettingsAt(s.text, at)
	var kept []string
	for _, setting := range settings {
		if s.kafka != nil {
			s.kafka.Settings[setting.Name] = setting.Value
			continue
		}
		if s.lake != nil {
			s.lake.Settings[setting.Name] = setting.Value
			continue
		}
		own, forEngine, err := schema.ClassifySetting(setting.Name, setting.Value)
		if err != nil {
			return err
		}
		if own != nil {
			s.own = append(s.own, own)
		}
		if forEngine && s.target == nil { // Those of a Distributed or Buffer table tune a queue or a buffer, and there is none.
			kept = append(kept, s.text.Slice(setting.From, setting.To))
		}
	}
	switch {
	case len(kept) == len(settings):
	case len(kept) == 0:
		s.replace(at, settings[len(settings)-1].To, "")
	default:
		s.replace(at, settings[len(settings)-1].To, "SETTINGS "+strings.Join(kept, ", "))
	}
	return nil
}
