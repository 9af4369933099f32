package door

import (
	"slices"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// tableSpec is what follows the name in CREATE TABLE, made fit for one plain engine.
type tableSpec struct {
	text  *sqltext.Text
	start int
	edits []sqltext.Edit
	// own are the settings that only Tidehouse knows.
	own []*storev1.Setting
	// fill is the SELECT that gives the table its first rows, if any.
	fill string
	// like is the table whose definition is copied, if any, and where it is named.
	likeDatabase, like string
	likeAt             sqltext.Edit
	hasEngine          bool
	// replicated says that the engine was a Replicated or Shared one.
	replicated bool
	// alias is an engine that stands for another table, which is target. The engine gets Null in its place.
	alias  string
	target *storev1.Reference
	// kafka is set for ENGINE = Kafka, which is replaced in the same way.
	kafka *storev1.Kafka
	// lake is the same for ENGINE = IcebergS3.
	lake *storev1.Lake
}

// sql returns the specification. like replaces the name of the table that is copied.
func (s *tableSpec) sql(like string) string {
	edits := append([]sqltext.Edit{{From: 0, To: s.start}}, s.edits...)
	if s.like != "" {
		edits = append(edits, sqltext.Edit{From: s.likeAt.From, To: s.likeAt.To, With: s.likeAt.With + " " + like + " "})
	}
	return s.text.Apply(edits)
}

func (c *call) readTableSpec(cur *sqltext.Cursor) (*tableSpec, error) {
	s, end := &tableSpec{text: cur.Text, start: cur.Pos}, cur.Len()
	if cur.Find(cur.Pos, end, "PARALLEL", "WITH") < end {
		return nil, cherr.Unsupported("PARALLEL WITH")
	}
	switch as := cur.Find(cur.Pos, end, "AS"); {
	case as == end:
	case cur.At(as - 1).Is("CLONE"):
		return nil, cherr.Unsupported("CLONE AS with a definition of its own")
	case cur.At(as+1).Is("SELECT", "WITH", "FROM", "("):
		if !cur.At(as - 1).Is("EMPTY") {
			last := end
			if cur.At(end-2).Is("COMMENT") && cur.At(end-1).Kind == sqltext.String {
				last -= 2
			}
			s.fill = cur.Slice(as+1, last)
			s.edits = append(s.edits, sqltext.Edit{From: as, To: as, With: " EMPTY "})
		}
		end = as
	default:
		source := sqltext.Cursor{Text: cur.Text, Pos: as + 1}
		var ok bool
		if s.likeDatabase, s.like, ok = c.TableName(&source); !ok {
			return nil, parse.ErrUnknownForm
		}
		if source.Peek().Is("(") {
			return nil, cherr.Unsupported("CREATE TABLE AS a table function")
		}
		s.likeAt = sqltext.Edit{From: as + 1, To: source.Pos}
	}
	if err := resolve.CheckDefinition(cur.Slice(s.start, end)); err != nil {
		return nil, err
	}
	if at := cur.Find(s.start, end, "ENGINE"); at < end && !cur.At(at-1).Is("BY", "KEY", "AS", ".") {
		if err := s.readEngine(c.Statement, at+1); err != nil {
			return nil, err
		}
	}
	for at := cur.Find(s.start, end, "SETTINGS"); at < end; at = cur.Find(at+1, end, "SETTINGS") {
		if err := s.readSettings(at); err != nil {
			return nil, err
		}
	}
	if s.replicated && c.Meta.Format() >= model.ContentFormat { // It comes last, so that a value which is given counts.
		s.own = append(s.own, &storev1.Setting{Name: schema.ReplicatedSetting, Value: "1"})
	}
	return s, nil
}

// readEngine reduces a replicated engine to the plain one, dropping its path and replica name.
func (s *tableSpec) readEngine(of *resolve.Statement, at int) (err error) {
	t := s.text
	if s.hasEngine = true; t.At(at).Is("=") {
		at++
	}
	if !t.At(at).IsName() {
		return parse.ErrUnknownForm
	}
	name := t.At(at).Value()
	if name == "Kafka" {
		edit := sqltext.Edit{From: at, With: " Null "}
		s.kafka, edit.To, err = readKafka(t, at)
		s.alias, s.edits = name, append(s.edits, edit)
		return err
	}
	if name == schema.LakeEngine || name == "Iceberg" {
		s.alias, s.lake, s.edits = schema.LakeEngine, &storev1.Lake{}, append(s.edits, sqltext.Edit{From: at, To: t.Skip(at + 1), With: " Null "})
		s.lake.Settings, err = resolve.LakeArguments(of, t, at+1)
		return err
	}
	if _, alias := aliasEngines[name]; alias {
		s.edits = append(s.edits, sqltext.Edit{From: at, To: t.Skip(at + 1), With: " Null "})
		if s.alias, s.target, err = readAlias(of, t, at); err == nil && s.like == "" && s.fill == "" && !t.At(s.start).Is("(") {
			s.likeDatabase, s.like, s.likeAt = s.target.Database, s.target.Name, sqltext.Edit{From: s.start, To: s.start, With: " AS"}
		}
		return err
	}
	if slices.Contains(engine.PlainEngines, name) {
		return nil
	}
	plain := strings.TrimPrefix(strings.TrimPrefix(name, "Replicated"), "Shared")
	if !slices.Contains(engine.TableEngines, plain) {
		return cherr.Unsupported("Table engine %s", name)
	}
	var arguments []string
	end := at + 1
	if t.At(end).Is("(") {
		arguments, end = t.List(at+2, t.Skip(end)-1), t.Skip(end)
	}
	if s.replicated = plain != name; s.replicated && len(arguments) > 0 && t.At(at+2).Kind == sqltext.String {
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
	s.edits = append(s.edits, sqltext.Edit{From: at, To: end, With: " " + plain + " " + clauses})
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

// readSettings takes out of a SETTINGS clause what the engine must not see.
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
		own, keep, err := judgeTableSetting(setting)
		if err != nil {
			return err
		}
		if own != nil {
			s.own = append(s.own, own)
		}
		if keep && s.alias == "" { // Those of an alias tune a queue or a buffer, and there is none.
			kept = append(kept, s.text.Slice(setting.From, setting.To))
		}
	}
	if len(kept) < len(settings) {
		edit := sqltext.Edit{From: at, To: settings[len(settings)-1].To}
		if len(kept) > 0 {
			edit.With = "SETTINGS " + strings.Join(kept, ", ")
		}
		s.edits = append(s.edits, edit)
	}
	return nil
}

// judgeTableSetting returns the setting if it is Tidehouse's own, and whether the engine should get it.
func judgeTableSetting(s parse.Setting) (own *storev1.Setting, keep bool, err error) {
	switch s.Name {
	case schema.BucketsSetting:
		own = &storev1.Setting{Name: s.Name, Value: s.Value}
		_, err = schema.BucketCount(&storev1.Schema{Settings: []*storev1.Setting{own}})
		return own, false, err
	case schema.BucketBySetting:
		return &storev1.Setting{Name: s.Name, Value: sqltext.Escape(sqltext.Quote(s.Value))}, false, nil
	case schema.ReplicatedSetting:
		value, ok := map[string]string{"0": "0", "false": "0", "1": "1", "true": "1"}[strings.ToLower(s.Value)]
		if !ok {
			err = cherr.New(cherr.BadArguments, "Setting %s must be 0 or 1", s.Name)
		}
		return &storev1.Setting{Name: s.Name, Value: value}, false, err
	case "storage_policy": // All data is in the cluster's S3 prefix, whatever another cluster called its disks.
		return nil, false, nil
	case "disk", "table_disk", "table_readonly", "refresh_parts_interval":
		if s.Value != "0" {
			return nil, false, cherr.Unsupported("Table setting %s", s.Name)
		}
	}
	return nil, true, nil
}
