package settings

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/internal/clickhouse/enginelib"
)

// notTheEngines are the entries of the registry that system.settings lacks, besides Tidehouse's own: the other parameters of a URL.
var notTheEngines = []string{
	"buffer_size", "client_protocol_version", "close_session", "compress", "database", "decompress", "default_format", "param_*", "password",
	"profile", "query", "query_id", "quota_key", "role", "session_check", "session_id", "session_timeout", "stacktrace", "user",
	"wait_end_of_query",
}

func engineDefaults(t *testing.T) Defaults {
	t.Helper()
	library, err := enginelib.Find(t.Context(), "", os.Stderr)
	if err != nil {
		t.Fatal(err)
	}
	e, err := engine.Start(t.Context(), engine.Config{Library: library, Dir: t.TempDir(), Host: "127.0.0.1", Key: []byte("key")})
	if err != nil {
		t.Fatal(err)
	}
	defer e.Stop()
	defaults, err := LoadDefaults(t.Context(), e)
	if err != nil || len(defaults) < 1000 {
		t.Fatalf("the engine has %d settings: %v", len(defaults), err)
	}
	return defaults
}

func TestTheRegistryHasNoEntryTwice(t *testing.T) {
	seen := map[string]bool{}
	for _, row := range registry {
		for _, entry := range row.entries {
			name, _, _ := strings.Cut(entry, "=")
			if seen[name] {
				t.Errorf("%s has two rules, and one is ignored", name)
			}
			seen[name] = true
		}
	}
}

// An upgrade of the engine fails this test until its new settings have been classified.
func TestTheRegistryAgreesWithTheEngine(t *testing.T) {
	defaults, used := engineDefaults(t), map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		entry, setting := entryFor(name), defaults[name]
		used[entry] = true
		rule := Lookup(name)
		changes := ChangesOf([]parse.Setting{{Name: name, Value: setting.Value}})
		switch {
		case entry == "":
			t.Errorf("%s is in no class: give it a row in registry.go, or add it to harmless.txt", name)
		case rule.hasDefault && rule.byDefault != setting.Value:
			t.Errorf("the default of %s is %q, and not %q", name, setting.Value, rule.byDefault)
		case changes.SpreadObstacle() != "" || !changes.AllowBatching() || changes.With(OfResult|Planned|BoundsReading) != "":
			t.Errorf("%s matters at its default: write it as %s=%s", name, name, setting.Value)
		case rule != Lookup(defaults.ProperName(name)):
			t.Errorf("%s has another rule than %s, whose alias it is", name, setting.AliasFor)
		}
	}
	for entry, rule := range byEntry {
		if !used[entry] && rule.Handling != Own && !slices.Contains(notTheEngines, entry) {
			t.Errorf("%s is the entry of none of the engine's settings", entry)
		}
	}
}
