package lifecycle

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

// One server gets several of these wrong, so the tests here know the right values themselves.

var partForms = map[string]string{"wide": "min_bytes_for_wide_part = 0", "compact": "min_bytes_for_wide_part = 10000000"}

func TestCommandsOfOneAlterActInOrder(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	for form, setting := range partForms {
		for i, c := range []struct{ commands, want string }{
			{"RENAME COLUMN a TO c, DROP COLUMN c, ADD COLUMN c UInt64 DEFAULT 3", "1\t60\t3"},
			{"RENAME COLUMN a TO c, CLEAR COLUMN c", "1\t0\t60"},
			{"RENAME COLUMN a TO c, ADD COLUMN a UInt64 DEFAULT 3, CLEAR COLUMN a", "1\t50\t60\t3"},
			{"MODIFY COLUMN a Int128, RENAME COLUMN b TO c", "1\t50\t60"},
			{"DROP COLUMN a, DROP COLUMN b, ADD COLUMN a UInt64 DEFAULT 4", "1\t4"},
			{"ADD COLUMN c UInt8, DROP COLUMN a, MODIFY ORDER BY (k, c)", "1\t60\t0"},
			{"ADD COLUMN c UInt8, RENAME COLUMN a TO e, ADD COLUMN d UInt8, MODIFY ORDER BY (k, c, d)", "1\t50\t60\t0\t0"},
		} {
			table := fmt.Sprint(form, i)
			Run(t, e, "CREATE TABLE "+table+" (k UInt8, a UInt64, b UInt64) ENGINE = MergeTree ORDER BY k SETTINGS "+setting,
				"INSERT INTO "+table+" VALUES (1, 50, 60)", "ALTER TABLE "+table+" "+c.commands)
			Equal(t, form+" "+c.commands, Run(t, e, "SELECT * FROM "+table), c.want)
		}
		// Dropping the column is valid only with the command after it.
		Run(t, e, "CREATE TABLE "+form+" (k UInt8, at Date) ENGINE = MergeTree ORDER BY k TTL at + 1 SETTINGS "+setting,
			"INSERT INTO "+form+" VALUES (1, today())", "ALTER TABLE "+form+" (DROP COLUMN at), (REMOVE TTL)")
		WantResult(t, e, "SELECT * FROM "+form, "1")
	}
}

func TestATTLThatItsOwnAlterReplacesDeletesNothing(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	Run(t, e, "CREATE TABLE t (k UInt8, at Date, v UInt8) ENGINE = MergeTree ORDER BY k TTL at + INTERVAL 60 YEAR",
		"INSERT INTO t VALUES (1, '2020-01-01', 7)")
	const short, long = "TTL at + INTERVAL 1 DAY", "TTL at + INTERVAL 70 YEAR"
	for _, commands := range []string{
		"(MODIFY " + short + "), (MODIFY " + long + ")", "(MODIFY " + short + "), (REMOVE TTL)",
		"(MODIFY COLUMN v " + short + "), (MODIFY COLUMN IF EXISTS v " + long + ")",
	} {
		WantError(t, Attempt(t, e, "ALTER TABLE t "+commands), CodeNotImplemented, "TTL")
	}
	Run(t, e, "ALTER TABLE t (REMOVE TTL), (MODIFY "+long+"), (MODIFY COLUMN v "+long+")")
	WantResult(t, e, "SELECT k, v FROM t", "1\t7")
}

// modelColumn is a column's value in the table's one row, and its default.
type modelColumn struct{ value, fallback int }

// randomCommand returns a command that is valid for the columns, and does to them what it does, or returns "".
func randomCommand(r *rand.Rand, columns map[string]modelColumn, fresh int) string {
	x, y := string(rune('a'+r.IntN(3))), string(rune('a'+r.IntN(3)))
	c, exists := columns[x]
	_, taken := columns[y]
	switch verb := r.IntN(6); {
	case !exists:
		columns[x] = modelColumn{fresh, fresh}
		return fmt.Sprintf("ADD COLUMN %s UInt64 DEFAULT %d", x, fresh)
	case verb < 2 && !taken:
		columns[y] = c
		delete(columns, x)
		return "RENAME COLUMN " + x + " TO " + y
	case verb == 2:
		delete(columns, x)
		return "DROP COLUMN " + x
	case verb == 3:
		columns[x] = modelColumn{c.fallback, c.fallback}
		return "CLEAR COLUMN " + x
	case verb == 4:
		return fmt.Sprintf("MODIFY COLUMN %s Int128 DEFAULT %d", x, c.fallback)
	case verb == 5:
		columns[x] = modelColumn{100 * fresh, c.fallback}
		return fmt.Sprintf("UPDATE %s = %d WHERE 1", x, 100*fresh)
	}
	return ""
}

func TestLongRandomCommandsOfOneAlterActInOrder(t *testing.T) {
	SkipUnlessLong(t)
	e, r := InNewDatabase(t, DefaultCluster(t).Endpoint), rand.New(rand.NewPCG(Seed(t), 0))
	const rounds = 300
	accepted := 0
	for range rounds {
		columns, commands := map[string]modelColumn{"a": {50, 0}, "b": {60, 0}}, []string{}
		for count := 2 + r.IntN(3); len(commands) < count; {
			if command := randomCommand(r, columns, len(commands)+1); command != "" {
				commands = append(commands, command)
			}
		}
		form, sql := []string{"wide", "compact"}[r.IntN(2)], "ALTER TABLE t ("+strings.Join(commands, "), (")+")"
		Run(t, e, "CREATE OR REPLACE TABLE t (k UInt8, a UInt64, b UInt64) ENGINE = MergeTree ORDER BY k SETTINGS "+partForms[form],
			"INSERT INTO t VALUES (1, 50, 60)")
		if reply := Do(t, e, testcluster.Request{SQL: sql}); reply.Err() != nil {
			// The engine refuses some lists outright. One that it accepts must not fail on the parts.
			Equal(t, "whether a mutation failed for "+form+" "+sql+": "+reply.Body, strings.Contains(reply.Body, "UNFINISHED"), false)
			continue
		}
		accepted++
		selected, want := "k", "1"
		for _, name := range slices.Sorted(maps.Keys(columns)) {
			selected, want = selected+", "+name, fmt.Sprint(want, "\t", columns[name].value)
		}
		Equal(t, form+" "+sql, strings.TrimSpace(Do(t, e, testcluster.Request{SQL: "SELECT " + selected + " FROM t"}).Body), want)
	}
	if accepted < rounds/3 {
		t.Errorf("only %d of %d were accepted", accepted, rounds)
	}
}

func TestExpiryFollowsChangedValues(t *testing.T) {
	t.Parallel()
	e := InNewDatabase(t, DefaultCluster(t).Endpoint)
	const old, where = "'2020-01-01'", "TTL at + INTERVAL 1 DAY DELETE WHERE gone = 1"
	for form, setting := range partForms {
		for i, c := range []struct{ gone, ttl, at, change, want string }{
			{"UInt8", where, old, "UPDATE gone = 1 WHERE k = 1", "2"},
			{"UInt8 MATERIALIZED flag", where, old, "UPDATE flag = 1 WHERE k = 1", "2"},
			{"UInt8 DEFAULT 0", where, old, "MODIFY COLUMN gone MATERIALIZED k = 1), (MATERIALIZE COLUMN gone", "2"},
			{"UInt8", "TTL at + INTERVAL 1 DAY GROUP BY p SET k = max(k)", "today()", "UPDATE at = " + old + " WHERE 1", "2"},
		} {
			table := fmt.Sprint(form, i)
			Run(t, e, fmt.Sprintf("CREATE TABLE %s (p UInt8, k UInt8, at Date, flag UInt8, gone %s) ENGINE = MergeTree ORDER BY p %s SETTINGS %s",
				table, c.gone, c.ttl, setting), fmt.Sprintf("INSERT INTO %s (k, at) VALUES (1, %s), (2, %[2]s)", table, c.at),
				"OPTIMIZE TABLE "+table+" FINAL", "ALTER TABLE "+table+" ("+c.change+")", "OPTIMIZE TABLE "+table+" FINAL")
			Equal(t, form+" "+c.change, Run(t, e, "SELECT k FROM "+table), c.want)
		}
	}
}
