package nativeapi

import (
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ClickHouse/ch-go/proto"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

const (
	// flagImportant makes an unknown setting an error. Without it, the engine ignores one.
	flagImportant = 1
	// flagCustom says that the value is a literal, and not bare text.
	flagCustom = 2
)

// binaryTypes are the settings that change how a block names its types.
var binaryTypes = settings.Named(settings.BreaksNative)

// setting is a setting or a query's parameter, as it stands in a packet.
type setting struct {
	name  string
	flags uint64
	text  string
}

// value is the setting as the engine takes it in a URL.
func (s setting) value() string {
	if t := sqltext.NewLexer(s.text).Next(); s.flags&flagCustom != 0 && t.Kind == sqltext.String && t.Text == s.text {
		return t.Value()
	}
	return s.text
}

// settings reads a list, each of whose entries is a name and what rest reads.
func (r *reader) settings(what string, rest func(*setting)) (list []setting) {
	for size := 0; r.err == nil; {
		s := setting{name: r.name()}
		if s.name == "" {
			break
		}
		rest(&s)
		list, size = append(list, s), size+len(s.name)+len(s.text)
		r.within(uint64(len(list)), maxSettings, what)
		r.within(uint64(size), maxSettingsBytes, "bytes of "+what)
	}
	return list
}

func (r *reader) textSetting(s *setting) {
	s.flags, s.text = r.varint(), r.text(maxSettingsBytes, "The value of "+s.name)
}

// binarySetting reads a value in the form of old revisions, which depends on the setting's type.
func (r *reader) binarySetting(s *setting, types map[string]string) {
	s.flags = flagImportant
	switch types[s.name] {
	case "":
		r.refuse(cherr.UnknownSetting, "Unknown setting %s", sqltext.Quote(s.name))
	case "Bool", "UInt32", "UInt64", "NonZeroUInt64", "MaxThreads", "Seconds", "Milliseconds":
		s.text = strconv.FormatUint(r.varint(), 10)
	case "Int32", "Int64":
		zigzag := r.varint()
		s.text = strconv.FormatInt(int64(zigzag>>1)^-int64(zigzag&1), 10)
	case "Map":
		r.fail(cherr.Unsupported("Setting %s from a client older than revision %d", s.name, withTextSettings))
	default:
		s.text = r.text(maxSettingsBytes, "The value of "+s.name)
	}
}

func putSettings(b *proto.Buffer, list []setting) {
	for _, s := range list {
		b.PutString(s.name)
		b.PutUVarInt(s.flags)
		b.PutString(s.text)
	}
	b.PutString("")
}

// params returns the query's id, settings and parameters for the door.
func (q *query) params() (url.Values, error) {
	params := url.Values{}
	for _, s := range q.settings {
		switch {
		case !slices.Contains(engine.HTTPOnly, s.name):
			params.Set(s.name, s.value())
		case s.flags&flagImportant != 0:
			return nil, cherr.New(cherr.UnknownSetting, "Unknown setting %s", sqltext.Quote(s.name))
		}
	}
	for _, p := range q.parameters {
		params.Set(engine.ParameterPrefix+p.name, p.value())
	}
	if q.id != "" {
		params.Set("query_id", q.id)
	}
	return params, nil
}

// forEngine turns the params that the door has checked back into settings and parameters. A setting that it
// left as it was keeps the client's flags.
func (q *query) forEngine(params url.Values) (settings, parameters []setting) {
	asked := map[string]setting{}
	for _, s := range q.settings {
		asked[s.name] = s
	}
	for _, name := range slices.Sorted(maps.Keys(params)) {
		if len(params[name]) == 0 || slices.Contains(engine.HTTPOnly, name) {
			continue
		}
		value := params[name][len(params[name])-1] // As in a URL.
		if parameter, ok := strings.CutPrefix(name, engine.ParameterPrefix); ok && parameter != "" {
			parameters = append(parameters, setting{parameter, flagCustom, sqltext.Quote(value)})
		} else if s, ok := asked[name]; ok && s.value() == value {
			settings = append(settings, s)
		} else if name != "" {
			settings = append(settings, setting{name, flagImportant, value})
		}
	}
	return settings, parameters
}

// checkReadable refuses a request whose blocks could not be read here.
func checkReadable(req engine.Request) error {
	for _, name := range binaryTypes {
		values := slices.Clone(req.Params[name])
		if strings.Contains(req.SQL, name) {
			t := sqltext.Parse(req.SQL)
			for i := 0; i < t.Len(); i++ {
				if !t.At(i).Is("SETTINGS") {
					continue
				}
				for _, s := range parse.SettingsAt(t, i) {
					if i = s.To - 1; s.Name == name {
						values = append(values, s.Value)
					}
				}
			}
		}
		if slices.ContainsFunc(values, settings.IsOn) {
			return cherr.Unsupported("Setting %s over the native protocol", name)
		}
	}
	return nil
}

// setStatement returns a SET of all that the Query packet of an old revision cannot carry as text, if anything,
// and the settings that it can.
func setStatement(revision uint64, settings, parameters []setting) (sql string, rest []setting) {
	var changes []string
	if revision < withTextSettings {
		for _, s := range settings {
			changes = append(changes, sqltext.Name(s.name)+" = "+sqltext.Quote(s.value()))
		}
		settings = nil
	}
	if revision < withParameters {
		for _, p := range parameters {
			changes = append(changes, sqltext.Name(engine.ParameterPrefix+p.name)+" = "+p.text)
		}
	}
	if changes == nil {
		return "", settings
	}
	return "SET " + strings.Join(changes, ", "), settings
}
