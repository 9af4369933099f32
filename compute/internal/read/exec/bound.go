package exec

import (
	"errors"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
)

// Bound is a statement whose tables are pinned.
type Bound struct {
	// Nodes counts those that take part, this one included.
	Nodes int
	// Feeds has one for each of the query's.
	Feeds []*Bound

	query             *resolve.Query
	names             map[string]string // the engine's names for the user's databases
	users             map[string]string // the other way round, for all that the run pins
	again, warm, scan bool
}

// Current returns the engine's name for the current database.
func (b *Bound) Current() string {
	if internal, ok := b.names[b.query.Database]; ok {
		return internal
	}
	return engine.EmptyDatabase
}

// UserDatabase returns the user's name for one of the engine's databases, or "".
func (b *Bound) UserDatabase(internal string) string { return b.users[internal] }

// SetBlock names the scratch database in which a feed finds the inserted rows.
func (b *Bound) SetBlock(database string) { b.names[resolve.BlockDatabase] = database }

// Render returns the SQL for the engine. target replaces an INSERT's table.
func (b *Bound) Render(target string) string { return b.query.Render(b.names, target) }

// Request is Render with the statement's settings.
func (b *Bound) Request(target string) engine.Request {
	sql := b.Render(target)
	params := b.query.ParamsFor(sql, b.Current())
	if b.Nodes > 1 {
		for name, value := range settings.WhenSpread {
			params.Set(name, value)
		}
		if b.query.Subquery() {
			params.Set("prefer_global_in_and_join", "1")
		}
	}
	for name, value := range tuning.WarmReads {
		if b.warm && !params.Has(name) {
			params.Set(name, value)
		}
	}
	if b.scan && !params.Has(scanSetting) {
		params.Set(scanSetting, "1")
	}
	if b.again && params.Has("query_id") {
		params.Set("replace_running_query", "1") // The last run may not have ended yet.
	}
	return engine.Request{SQL: sql, Params: params, Outside: b.query.Outside}
}

// Unmask puts the user's database names back into text of the engine's.
func (b *Bound) Unmask(text string) string { return engine.Unmask(text, b.users, b.query.Database) }

func (b *Bound) unmask(err error) error {
	var exception *cherr.Error
	if errors.As(err, &exception) {
		exception.Text = b.Unmask(exception.Text)
	}
	return err
}
