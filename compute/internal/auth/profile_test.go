package auth

import (
	"net/url"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
)

var engineDefaults = settings.Defaults{
	"readonly":           {Value: "0"},
	"allow_ddl":          {Value: "1"},
	"max_threads":        {Value: "8"},
	"extremes":           {Value: "0"},
	"max_memory_usage":   {Value: "0"},
	"enable_analyzer":    {Value: "1", AliasFor: "allow_analyzer"},
	"allow_analyzer":     {Value: "1"},
	"max_execution_time": {Value: "0"},
}

func profileOf(t *testing.T, clause string) Profile {
	t.Helper()
	return userU(t, accountsAfter(t, "CREATE USER u SETTINGS "+clause)).Profile()
}

func TestChangesAreCheckedAgainstTheProfile(t *testing.T) {
	for _, c := range []struct {
		profile, asked string
		want           cherr.Code
	}{
		{"NONE", "max_threads = 1, readonly = 1, allow_ddl = 0", 0},
		{"max_threads = 2", "max_threads = 100", 0},
		{"max_threads = 2 CONST", "max_threads = 2", 0},
		{"max_threads = 2 CONST", "max_threads = 3", cherr.ConstraintViolation},
		{"max_threads = 2 CONST", "max_threads = 3, max_threads = 2", cherr.ConstraintViolation},
		{"max_threads = 2 CONST", "max_threads = DEFAULT", cherr.ConstraintViolation},
		{"max_threads CONST", "max_threads = default", 0},
		{"max_threads MIN 2 MAX 4", "max_threads = 4", 0},
		{"max_threads MIN 2 MAX 4", "max_threads = 1", cherr.ConstraintViolation},
		{"max_threads MIN 2 MAX 4", "max_threads = '1k'", cherr.ConstraintViolation},
		{"max_threads MIN 2 MAX 4", "max_threads = 'auto'", cherr.ConstraintViolation},
		{"allow_analyzer = 1 CONST", "enable_analyzer = 0", cherr.ConstraintViolation},
		{"allow_analyzer = 1 CONST", "enable_analyzer = true", 0},
		{"max_memory_usage = 1000", "max_memory_usage = 999", 0},
		{"max_memory_usage = 1000", "max_memory_usage = 0", cherr.ConstraintViolation},
		{"max_execution_time = 5", "max_execution_time = 0.0001", cherr.ConstraintViolation},
		{"readonly = 1", "extremes = 1", cherr.ReadOnly},
		{"readonly = 1", "extremes = 0, readonly = 1, unknown_to_the_engine = 1", 0},
		{"readonly = true", "extremes = 1", cherr.ReadOnly},
		{"readonly = 1, extremes CHANGEABLE_IN_READONLY", "extremes = 1", 0},
		{"readonly = 2", "extremes = 1", 0},
		{"readonly = 2", "readonly = 0", cherr.ReadOnly},
		{"readonly = 2", "readonly = DEFAULT", cherr.ReadOnly},
		{"allow_ddl = 0", "allow_ddl = false", 0},
		{"allow_ddl = 0", "allow_ddl = 1", cherr.QueryIsProhibited},
		{"allow_ddl = 0", "allow_ddl = DEFAULT", cherr.QueryIsProhibited},
		{"readonly = 1", "as_of = 7", 0},
		{"as_of = 'month_end' CONST", "as_of = 'month_end'", 0},
		{"as_of = 'month_end' CONST", "as_of = 7", cherr.ConstraintViolation},
	} {
		profile := profileOf(t, c.profile)
		inherited := profile.Inherit(nil)
		err := profile.CheckChanges(engineDefaults, inherited, parse.New("SELECT 1 SETTINGS "+c.asked).Clauses())
		if codeOf(err) != c.want || err != nil && !profile.Restricts(inherited) {
			t.Errorf("%s under %s: got %v, want code %d", c.asked, c.profile, err, c.want)
		}
	}
}

func TestASessionsOwnReadonlyRestrictsEvenTheDefaultUser(t *testing.T) {
	profile := DefaultUser().Profile()
	if profile.Restricts(profile.Inherit(nil)) {
		t.Error("a fresh session is restricted")
	}
	inherited := profile.Inherit(map[string][]byte{"readonly": []byte("1")})
	err := profile.CheckChanges(engineDefaults, inherited, settings.OfParams(url.Values{"readonly": {"0"}}))
	if !profile.Restricts(inherited) || !cherr.Has(err, cherr.ReadOnly) {
		t.Errorf("got %v", err)
	}
}

func TestASessionKeepsOnlyWhatItsUserMayStillSet(t *testing.T) {
	profile := profileOf(t, "max_threads = 2 MAX 4, extremes = 1, max_memory_usage = 100, as_of = '' CONST")
	session := map[string][]byte{"max_threads": []byte("8"), "max_memory_usage": []byte("50"), "as_of": []byte("7")}
	if got, want := profile.Inherit(session).Encode(), "as_of=7&extremes=1&max_memory_usage=50&max_threads=2"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestGivingUpARoleLiftsNoLimit(t *testing.T) {
	as := accountsWith(t, "ALTER ROLE r SETTINGS max_memory_usage = 100, extremes = 1; ALTER USER u SETTINGS extremes = 0; GRANT r TO u")
	profile := userU(t, as).WithRoles(nil).Profile()
	if profile.Limit(settings.QueryMemory) != 100 || profile["extremes"].GetValue() != "0" {
		t.Errorf("got %v", profile)
	}
}
