// Package alter is what the statements that change one existing table share: ALTER, DELETE, UPDATE, OPTIMIZE and DETACH. It reads
// their commands, decides whether those change the definition, rewrite parts or move them, and orders them with pending mutations.
package alter

import (
	"context"
	"maps"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Statement is a request that changes one existing table, read as the engine formats it. It belongs to one run of one handler.
type Statement struct {
	command.Request
	// Target is the table that is changed. NeedRows moves it on to the one that holds the rows.
	Target *meta.Table
	// WorkParams are the settings and query parameters for the work, which may outlive the request.
	WorkParams map[string]string

	text  *sqltext.Text
	start int // the first token after the table's name
}

// Read has the engine format a statement, and reads it up to the end of the table's name, which follows these keywords.
func Read(ctx context.Context, e *engine.Engine, req command.Request, keywords ...string) (*Statement, error) {
	formatted, err := e.Format(ctx, req.SQL)
	if err != nil {
		return nil, err
	}
	return Parse(req, formatted, keywords...)
}

// Parse is Read for a statement that has been formatted.
func Parse(req command.Request, formatted string, keywords ...string) (*Statement, error) {
	cur := sqltext.NewCursor(sqltext.Escape(formatted))
	if !cur.Accept(keywords...) || cur.Find(0, cur.Len(), "PARALLEL", "WITH") < cur.Len() {
		return nil, parse.ErrUnknownForm
	}
	database, name, _ := req.TableName(cur)
	parse.SkipCluster(cur)
	target, err := req.Table(auth.Show, database, name)
	if err != nil {
		return nil, err
	}
	s := &Statement{Request: req, Target: target, WorkParams: map[string]string{}, text: cur.Text, start: cur.Pos}
	for name := range req.Params {
		s.WorkParams[name] = sqltext.Escape(req.Params.Get(name))
	}
	for _, setting := range s.ownSettings() {
		s.WorkParams[setting.Name] = sqltext.Escape(setting.Value)
	}
	maps.DeleteFunc(s.WorkParams, func(name, _ string) bool { return settings.Lookup(name).Is(settings.OfRequest) })
	return s, nil
}

// settingsAt returns the position of the statement's own SETTINGS clause, which the engine prints in capitals and last, or its end.
func (s *Statement) settingsAt() int {
	at := s.start
	for ; at < s.text.Len(); at = s.text.Skip(at) {
		if s.text.At(at).Text != "SETTINGS" {
			continue
		}
		if settings := parse.SettingsAt(s.text, at); len(settings) > 0 && settings[len(settings)-1].To == s.text.Len() {
			break
		}
	}
	return at
}

func (s *Statement) ownSettings() []parse.Setting { return parse.SettingsAt(s.text, s.settingsAt()) }

// WithOwnSettings returns the statement with the entries of its SETTINGS clause among its parameters.
func (s *Statement) WithOwnSettings() *resolve.Statement {
	with := s.Statement
	for _, setting := range s.ownSettings() {
		with = with.WithParam(setting.Name, setting.Value)
	}
	return with
}

// Body returns the text between the table's name and the closing SETTINGS or FORMAT.
func (s *Statement) Body() string {
	end := s.settingsAt()
	if s.text.At(end-2).Text == "FORMAT" && s.text.At(end-1).IsName() {
		end -= 2
	}
	return s.text.Slice(s.start, end)
}

// Commands returns those of an ALTER TABLE.
func (s *Statement) Commands() Commands {
	texts, _ := parse.Commands(s.text, s.start)
	return NewCommands(texts...)
}

// Need fails unless the user has privileges on Target.
func (s *Statement) Need(p auth.Privilege) error {
	return s.Caller.Need(p, s.Target.Def.Database, s.Target.Def.Name)
}

// NeedRows is Need for a change of rows. It moves Target on to the table that holds them, and needs the privileges all the way.
func (s *Statement) NeedRows(p auth.Privilege) error {
	if err := s.Need(p); err != nil {
		return err
	}
	storage, err := s.StorageOf(s.Target, p)
	if err != nil {
		return err
	}
	s.Target = storage
	return nil
}
