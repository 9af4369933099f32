package exec

import (
	"cmp"
	"context"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
)

// builtin is the settings that the engine comes with.
type builtin struct {
	// settings has the value of each, for a user's statement that sets none.
	settings map[string]string
	// aliases has the proper name of each setting that is another name for one.
	aliases map[string]string
}

// Init asks the engine for its settings. It comes before any other use.
func (r *Runner) Init(ctx context.Context) error {
	r.builtin = builtin{settings: map[string]string{}, aliases: map[string]string{}}
	settings, err := engine.Ask[struct {
		Name     string `ch:"name"`
		Value    string `ch:"value"`
		AliasFor string `ch:"alias_for"`
	}](ctx, r.cfg.Engine, engine.Request{SQL: "SELECT name, value, alias_for FROM system.settings"})
	if err != nil {
		return err
	}
	for _, s := range settings {
		r.builtin.settings[s.Name], r.builtin.aliases[s.Name] = s.Value, s.AliasFor
	}
	return nil
}

// Setting returns the value that a setting has unless it is set, and whether the engine knows it.
func (r *Runner) Setting(name string) (value string, known bool) {
	value, known = r.builtin.settings[name]
	return value, known
}

// SettingName returns a setting's proper name.
func (r *Runner) SettingName(name string) string { return cmp.Or(r.builtin.aliases[name], name) }
