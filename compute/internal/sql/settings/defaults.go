package settings

import (
	"cmp"
	"context"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// Default is a row of the engine's system.settings.
type Default struct {
	Name string `ch:"name"`
	// Value is what it has for a user's statement that sets nothing.
	Value string `ch:"value"`
	// AliasFor is set if Name is another name for that setting.
	AliasFor string `ch:"alias_for"`
}

// Defaults is all the settings that the engine knows, by name. It never changes.
type Defaults map[string]Default

// LoadDefaults asks the engine for its settings.
func LoadDefaults(ctx context.Context, e *engine.Engine) (Defaults, error) {
	rows, err := engine.Ask[Default](ctx, e, engine.Request{SQL: "SELECT name, value, alias_for FROM system.settings"})
	if err != nil {
		return nil, err
	}
	defaults := make(Defaults, len(rows))
	for _, row := range rows {
		defaults[row.Name] = row
	}
	return defaults, nil
}

// ProperName returns the name that an alias stands for, and any other name as it is.
func (d Defaults) ProperName(name string) string { return cmp.Or(d[name].AliasFor, name) }

// CheckStorable returns ClickHouse's error for a name that no session or account may keep.
func (d Defaults) CheckStorable(name string) error {
	if _, known := d[name]; known || Lookup(name).Is(Storable) || strings.HasPrefix(name, engine.ParameterPrefix) {
		return nil
	}
	return cherr.New(cherr.UnknownSetting, "Unknown setting %s", sqltext.Quote(name))
}
