package show

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
)

type cases = []commandtest.Case

var unknownForm = parse.ErrUnknownForm.Error()

// runAnswers checks the query with which a handler answers.
func runAnswers(t *testing.T, handler command.Handler, list cases) {
	t.Helper()
	head := metatest.Head(metatest.Table("t", "n UInt8"), metatest.Table("sales.table", "n UInt8"),
		metatest.MaterializedView("mv", "t", "sales.table", "n UInt8"))
	commandtest.Run(t, head, func(s scope.Scope) (string, error) {
		result, err := handler(t.Context(), command.Request{Scope: s})
		if err != nil {
			return "", err
		}
		return result.Answer.SQL, nil
	}, list)
}

func TestShow(t *testing.T) {
	runAnswers(t, Handlers{}.Show, cases{
		{SQL: "SHOW DATABASES LIMIT 1 FORMAT JSON", Want: "SELECT name FROM system.databases WHERE 1 ORDER BY name LIMIT 1 FORMAT JSON"},
		{SQL: "SHOW FULL TABLES FROM sales", Want: "SELECT name, engine FROM system.tables WHERE database = 'sales' ORDER BY name"},
		{SQL: "SHOW TABLES NOT LIKE 'a%';", Want: "SELECT name FROM system.tables WHERE database = 'default' AND name NOT LIKE 'a%' ORDER BY name"},
		{SQL: "SHOW DICTIONARIES WHERE 1 OR 1", Want: "SELECT name FROM system.dictionaries WHERE database = 'default' AND (1 OR 1) ORDER BY name"},
		{SQL: "SHOW TABLES FROM nowhere", Refusal: "UNKNOWN_DATABASE"},
		{SQL: "SHOW TABLES PLEASE", Refusal: unknownForm},
		{SQL: "SHOW SETTINGS LIKE 'max%'", Want: "SHOW SETTINGS LIKE 'max%'"},
		{SQL: "SHOW QUOTAS", Refusal: unknownForm},
		{SQL: "SHOW CREATE DATABASE sales", Want: "SELECT formatQuery('CREATE DATABASE `sales` ENGINE = Atomic') AS statement"},
		{SQL: "SHOW CREATE TABLE nothing", Refusal: "CANNOT_GET_CREATE_TABLE_QUERY"},
		{SQL: "SHOW CREATE system.one", Refusal: "NOT_IMPLEMENTED"},
		{SQL: "SHOW CREATE t", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "SHOW CREATE DATABASE sales", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "SHOW COLUMNS FROM t", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "SHOW GRANTS FOR default", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
	})
}

func TestExists(t *testing.T) {
	const yes, no = "SELECT toUInt8(true) AS result", "SELECT toUInt8(false) AS result"
	runAnswers(t, Exists, cases{
		{SQL: "EXISTS t FORMAT JSON", Want: yes + " FORMAT JSON"},
		{SQL: "EXISTS TABLE sales.table", Want: yes},
		{SQL: "EXISTS table", Want: no},
		{SQL: "EXISTS VIEW t", Want: no},
		{SQL: "EXISTS VIEW mv", Want: yes},
		{SQL: "EXISTS TABLE mv", Want: yes},
		{SQL: "EXISTS TEMPORARY TABLE t", Want: no},
		{SQL: "EXISTS DATABASE sales", Want: yes},
		{SQL: "EXISTS DATABASE nowhere", Want: no},
		{SQL: "EXISTS system.parts", As: commandtest.User(nil), Want: yes},
		{SQL: "EXISTS t", As: commandtest.User(commandtest.Grants{"default.t": auth.Insert}), Want: yes},
		{SQL: "EXISTS nothing", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "EXISTS t t t", Refusal: unknownForm},
	})
}
