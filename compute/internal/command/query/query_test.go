package query

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/read/exec"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/sqltext"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

type cases = []commandtest.Case

func runSelects(t *testing.T, req command.Request, list cases) {
	t.Helper()
	head := metatest.Head(metatest.Table("t", "n UInt8"), metatest.Table("busy", "n UInt8"), metatest.Table("stopped", "n UInt8"))
	pending := []*storev1.Mutation{{Version: 5}}
	head.Table("default", "busy").State = &storev1.TableState{Mutations: pending}
	head.Table("default", "stopped").State = &storev1.TableState{Mutations: pending, MergesStopped: new(true)}
	modes := map[exec.Mode]string{exec.Repeatable: "repeatable", exec.Once: "once", exec.ShapeOnly: "shape"}
	commandtest.Run(t, head, func(s scope.Scope) (string, error) {
		req.Scope = s
		switch p, err := planSelect(t.Context(), req); {
		case err != nil:
			return "", err
		case p.waitFor != nil:
			return "wait for " + p.waitFor.Def.Name, nil
		default:
			return modes[p.mode] + " " + p.query.Params.Get("readonly"), nil
		}
	}, list)
}

func TestHowASelectRuns(t *testing.T) {
	runSelects(t, command.Request{FirstVersion: 5}, cases{
		{SQL: "SELECT * FROM t", Want: "repeatable 2"},
		{SQL: "SELECT getSetting('readonly')", Want: "repeatable"},
		{SQL: "DESCRIBE t", Want: "shape 2"},
		{SQL: "SELECT * FROM t SETTINGS read_buckets = '0'", Want: "once 2"},
		{SQL: "SELECT * FROM t", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "SELECT * FROM busy", Want: "repeatable 2"},
		{SQL: "SELECT * FROM t, busy SETTINGS apply_mutations_on_fly = 1", Want: "wait for busy"},
		{SQL: "SELECT * FROM stopped SETTINGS apply_mutations_on_fly = 1", Refusal: "cannot be waited for"},
	})
}

func TestASelectDoesNotWaitForMutationsThatCameAfterIt(t *testing.T) {
	runSelects(t, command.Request{FirstVersion: 4}, cases{{SQL: "SELECT * FROM busy SETTINGS apply_mutations_on_fly = 1", Want: "repeatable 2"}})
}

func TestASelectStaysHereIfItCannotBeRepeated(t *testing.T) {
	for _, req := range []command.Request{{Stale: true}, {Payload: command.Payload{Data: strings.NewReader("")}}} {
		runSelects(t, req, cases{{SQL: "SELECT * FROM t", Want: "once 2"}})
	}
}

func TestExplain(t *testing.T) {
	commandtest.Run(t, metatest.Head(), func(s scope.Scope) (string, error) {
		sql, format := cutFormat(s.Cursor().Text)
		return fmt.Sprintf("%s | %s | %s", sql, format, plannedQuery(sqltext.Parse(sql))), nil
	}, cases{
		{SQL: "EXPLAIN SELECT 1", Want: "EXPLAIN SELECT 1 | | SELECT 1"},
		{SQL: "EXPLAIN PIPELINE SELECT 1 FORMAT JSON", Want: "EXPLAIN PIPELINE SELECT 1 | FORMAT JSON | SELECT 1"},
		{SQL: "EXPLAIN AST SELECT 1 FORMAT JSON", Want: "EXPLAIN AST SELECT 1 FORMAT JSON | |"},
		{SQL: "EXPLAIN json = 1 SELECT 1", Want: "EXPLAIN json = 1 SELECT 1 | |"},
	})
}

func TestTheAnswerToExplainTakesOverItsQueryID(t *testing.T) {
	req := command.Request{Scope: commandtest.Scope(t, metatest.Head(), nil, "EXPLAIN SELECT 1")}
	if result, err := explained(req, "", []string{"a line"}); err != nil || result.Answer.Params.Get("replace_running_query") != "1" {
		t.Errorf("got %+v, %v; want an answer that replaces the engine's last query of its id", result.Answer, err)
	}
}
