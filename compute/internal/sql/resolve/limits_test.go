package resolve

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestWhatNeedsNoTurn(t *testing.T) {
	for sql, want := range map[string]bool{
		"KILL QUERY WHERE user = 'a' SYNC": true, "show processlist": true, "COMMIT": true, "SYSTEM START MERGES": true,
		"KILL QUERY WHERE query_id IN (SELECT query_id FROM system.processes)": true, "SELECT count() FROM `system`.processes;": true,
		"SELECT * FROM system.doctor": true, "SELECT * FROM doctor": false,
		"SELECT 'processes'": false, "SHOW TABLES": false, "INSERT INTO t SELECT * FROM system.processes": false,
		"SELECT 1 FROM system.processes, big": false, "SELECT 1 FROM (SELECT 1 FROM system.processes) JOIN big ON 1": false,
		"SELECT (SELECT count() FROM big) FROM system.processes": false, "KILL QUERY WHERE 1 IN (SELECT n FROM big)": false,
	} {
		if got := parse.New(sql).Is(parse.Supervises); got != want {
			t.Errorf("Supervises(%q) = %t", sql, got)
		}
	}
}

func TestTheEngineNeverSeesLimitsThatItWouldShareAmongUsers(t *testing.T) {
	for _, name := range []string{settings.QueriesForUser, settings.UserMemory, settings.UserDisk} {
		s, err := New("SELECT (SELECT 1 SETTINGS "+name+" = 7) SETTINGS "+name+" = 7", "d", url.Values{name: {"7"}})
		if err != nil || strings.Contains(s.SQL, name) || s.Params.Has(name) || s.Settings[name] != "7" || !s.Settings.AllowSpreading() {
			t.Errorf("%s: %+v, %v", name, s, err)
		}
	}
}

func TestAViewRunsWithinItsReadersLimits(t *testing.T) {
	reader, err := auth.Accounts{"u": {Name: "u", Settings: []*storev1.ProfileSetting{{Name: settings.QueryMemory, Max: "100"}}}}.User("u")
	if err != nil {
		t.Fatal(err)
	}
	for value, want := range map[string]string{"0": "100", "101": "100", "DEFAULT": "100", "'1G'": "100", "99": "99"} {
		const view = "SELECT 1 SETTINGS max_memory_usage = "
		s, err := New(view+value, "d", nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := strings.Join(strings.Fields(s.withinLimits(reader).SQL), " "); got != view+want {
			t.Errorf("with %s: %s", value, got)
		}
	}
}
