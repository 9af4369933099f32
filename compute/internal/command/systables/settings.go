package systables

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
)

// settingsQuery is the engine's system.settings with the caller's constraints, of which the engine knows nothing.
// Drivers read there which settings they may send.
func settingsQuery(r request) string {
	const proper = "if(alias_for = '', name, alias_for)"
	constant, changeable, least, most := []string{"''"}, []string{"''"}, "min", "max"
	for name, s := range r.Caller.Profile() {
		name = sqltext.Quote(name)
		if s.Constant {
			constant = append(constant, name)
		} else if s.ChangeableInReadonly {
			changeable = append(changeable, name)
		}
		if s.Min != "" {
			least = fmt.Sprintf("if(%s = %s, %s, %s)", proper, name, sqltext.Quote(s.Min), least)
		}
		if s.Max != "" {
			most = fmt.Sprintf("if(%s = %s, %s, %s)", proper, name, sqltext.Quote(s.Max), most)
		}
	}
	// Inside a view the engine resets the limits of a result, and its readonly may be one that Tidehouse has set.
	value, changed := "value", "changed"
	for _, name := range settings.Named(settings.HiddenInViews) {
		value = fmt.Sprintf("if(name = '%s', %s, %s)", name, sqltext.Quote(cmp.Or(r.Settings[name], "0")), value)
		changed = fmt.Sprintf("if(name = '%s', toUInt8(%t), %s)", name, r.Settings.On(name), changed)
	}
	locked := "readonly"
	if r.Settings.ReadOnly() && r.Settings["readonly"] != "2" {
		locked = proper + " NOT IN (" + strings.Join(changeable, ", ") + ") OR name = 'readonly'"
	}
	return fmt.Sprintf("SELECT * REPLACE (%s AS value, %s AS changed, %s AS min, %s AS max, toUInt8(%s OR %s IN (%s)) AS readonly) "+
		"FROM system.settings",
		value, changed, least, most, locked, proper, strings.Join(constant, ", "))
}
