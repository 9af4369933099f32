package engine

import (
	"crypto/hmac"
	"crypto/sha256"
	_ "embed"
	"encoding/hex"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"text/template"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/internal/clickhouse/tuning"
	"github.com/tidehouse/tidehouse/internal/net/certs"
)

// Config describes an engine.
type Config struct {
	// Library is the path of libchdb.so.
	Library string
	// Dir is an absolute path. The engine keeps everything there and may touch nothing else.
	Dir string
	// Host is the address to listen on. Ports are picked free.
	Host string
	// ID names the engine in the cluster, if not its native address. Route returns the address at which it reaches
	// the engine with another ID.
	ID    string
	Route func(id string) (addr string, err error)
	// Key is shared by a cluster's engines, which derive their passwords from it.
	Key []byte
	// Extra, if set, is an XML file of further server settings.
	Extra string
	// MemoryBytes bounds all that it allocates, and SpillBytes its temporary files. 0 leaves that to the engine.
	MemoryBytes, SpillBytes int64
	// Budget, if set, bounds the results that wait for the end of their queries.
	Budget *admission.Budget
}

// The engine's users. Users' SQL runs as the first, also between engines, or as the second if it may reach
// outside sources.
const (
	restrictedUser = Prefix + "user"
	outsideUser    = Prefix + "outside"
	adminUser      = Prefix + "admin"
)

// SystemTables are the engine's system tables that users may read: those that say nothing about data or nodes.
var SystemTables = []string{
	"aggregate_function_combinators", "build_options", "codecs", "collations", "contributors", "data_type_families",
	"formats", "functions", "keywords", "licenses", "merge_tree_settings", "numbers", "numbers_mt", "one", "primes",
	"settings", "settings_changes", "table_engines", "table_functions", "time_zones", "tokenizers", "unicode", "zeros", "zeros_mt",
}

// TableEngines are the MergeTree family, less the replicated forms.
var TableEngines = []string{
	"MergeTree", "ReplacingMergeTree", "SummingMergeTree", "AggregatingMergeTree", "CollapsingMergeTree",
	"VersionedCollapsingMergeTree", "CoalescingMergeTree", "GraphiteMergeTree",
}

// PlainEngines are the others that a table may be declared with. They have no keys, and a MergeTree stands in for them.
var PlainEngines = []string{"Memory", "Log", "TinyLog", "StripeLog", "Null"}

//go:embed config.xml
var configText string

var configTemplate = template.Must(template.New("config").Parse(configText))

// fileShadow hides the function file(), which `clickhouse local` offers to every user for every path.
// The engine refuses to create a function of that name, but loads one, and prefers it to its own.
const fileShadow = "CREATE FUNCTION file AS (path) -> throwIf(1, 'Function file is not available: SQL cannot read local files')"

func (c Config) password(user string) string {
	mac := hmac.New(sha256.New, c.Key)
	mac.Write([]byte(user))
	return hex.EncodeToString(mac.Sum(nil))
}

// write makes the engine's folder and its configuration files.
func (c Config) write() error {
	var config strings.Builder
	err := configTemplate.Execute(&config, map[string]any{
		"Dir": c.Dir, "Host": c.Host, "Prefix": Prefix, "Scratch": scratchPrefix,
		"Users": map[string]string{restrictedUser: c.password(restrictedUser), outsideUser: c.password(outsideUser)}, "Outside": outsideUser,
		"Admin": adminUser, "AdminPassword": c.password(adminUser),
		"ServerLimits": c.serverLimits(), "QueryLimits": c.queryLimits(), "Server": tuning.Server, "Profile": tuning.Profile,
		"SystemTables": SystemTables, "TableEngines": slices.Concat(TableEngines, PlainEngines),
	})
	if err != nil {
		return err
	}
	files := map[string]string{"config.xml": config.String(), "data/user_defined/function_file.sql": fileShadow}
	files["authorities.pem"] = string(certs.SystemAuthorities())
	if c.Extra != "" {
		extra, err := os.ReadFile(c.Extra)
		if err != nil {
			return fmt.Errorf("read the engine's extra configuration: %w", err)
		}
		files["config.d/extra.xml"] = string(extra)
	}
	for name, text := range files {
		path := filepath.Join(c.Dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Digest names text in a way that all of a cluster's engines share, and that no user can work out.
func (e *Engine) Digest(text []byte) string { return e.cfg.password("digest " + string(text))[:32] }
