package resolve

import (
	"net/url"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestTheEngineNeverSeesLimitsThatItWouldShareAmongUsers(t *testing.T) {
	for _, name := range []string{settings.QueriesForUser, settings.UserMemory, settings.UserDisk} {
		s, err := New("SELECT (SELECT 1 SETTINGS "+name+" = 7) SETTINGS "+name+" = 7", "d", url.Values{name: {"7"}})
		if err != nil || strings.Contains(s.SQL, name) || s.Params.Has(name) || s.Settings[name] != "7" || s.Changes().SpreadObstacle() != "" {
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
