package system

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/parse"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

type cases = []commandtest.Case

var unknownForm = parse.ErrUnknownForm.Error()

func catalog() *meta.Head {
	return metatest.Head(metatest.Table("t", "n UInt8"), metatest.Dictionary("d", "t", "n UInt8"), metatest.Dictionary("other.d", "t", "n UInt8"))
}

func TestOnlyOurOwnTextReachesTheEngine(t *testing.T) {
	commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
		_, sql := classify(s.Cursor().Text)
		return sql, nil
	}, cases{
		{SQL: "system clear mark cache", Want: "SYSTEM DROP MARK CACHE"},
		{SQL: "SYSTEM DROP QUERY CONDITION CACHE", Want: "SYSTEM DROP QUERY CONDITION CACHE"},
		{SQL: "SYSTEM UNLOAD PRIMARY KEY", Want: "SYSTEM UNLOAD PRIMARY KEY"},
		{SQL: "SYSTEM UNLOAD PRIMARY KEY t"},
		{SQL: "SYSTEM SHUTDOWN"},
	})
}

func TestRouting(t *testing.T) {
	var ran string
	named := func(name string) command.Handler {
		return func(context.Context, command.Request) (command.Result, error) {
			ran = name
			return command.Result{}, nil
		}
	}
	r := Router{
		Prewarm: named("prewarm"), Consume: named("consume"), ReplayDeadLetters: named("replay"), SwitchPublication: named("publication"),
		DropFilesystemCache: func() error { ran = "cache"; return nil },
	}
	run := func(readOnly error, list cases) {
		commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
			ran = ""
			_, err := r.Handle(t.Context(), command.Request{Scope: s, ReadOnly: readOnly})
			return ran, err
		}, list)
	}
	run(nil, cases{
		{SQL: "SYSTEM SEEK CONSUME t TO EARLIEST", Want: "consume"},
		{SQL: "SYSTEM STOP PUBLICATION p", Want: "publication"},
		{SQL: "SYSTEM REPLAY DEAD LETTERS t", Want: "replay"},
		{SQL: "SYSTEM PREWARM t", As: commandtest.User(commandtest.Grants{"": auth.Select}), Refusal: "ACCESS_DENIED"},
		{SQL: "SYSTEM SHUTDOWN", Refusal: unknownForm},
	})
	run(errors.New("read-only"), cases{
		{SQL: "SYSTEM PREWARM t", Want: "prewarm"},
		{SQL: "SYSTEM DROP FILESYSTEM CACHE", Want: "cache"},
		{SQL: "SYSTEM STOP CONSUME t", Refusal: "read-only"},
		{SQL: "SYSTEM STOP MERGES", Refusal: "read-only"},
		{SQL: "SYSTEM RELOAD DICTIONARIES", Refusal: "read-only"},
	})
}

func TestSwitches(t *testing.T) {
	commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
		op, err := switchStep(s)
		return fmt.Sprintf("stopped=%t collection=%t %s", op.GetStopped(), op.GetCollection(), op.GetTableId()), err
	}, cases{
		{SQL: "SYSTEM STOP MERGES", Want: "stopped=true collection=false"},
		{SQL: "SYSTEM START MERGES ON CLUSTER c t", Want: "stopped=false collection=false t"},
		{SQL: "SYSTEM STOP GARBAGE COLLECTION", Want: "stopped=true collection=true"},
		{SQL: "SYSTEM STOP MERGES nothing", Refusal: "UNKNOWN_TABLE"},
		{SQL: "SYSTEM STOP MERGES ON VOLUME p.v", Refusal: unknownForm},
		{SQL: "SYSTEM STOP COLLECTION t", Refusal: unknownForm},
	})
}

func TestReloadDictionaries(t *testing.T) {
	commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
		cur := s.Cursor()
		cur.Accept("SYSTEM", "RELOAD")
		steps, err := reloadSteps(s, cur)
		return commandtest.Describe(steps...), err
	}, cases{
		{SQL: "SYSTEM RELOAD DICTIONARY d", Want: "alter d"},
		{SQL: "SYSTEM RELOAD DICTIONARY `other.d`", Want: "alter other.d"},
		{SQL: "SYSTEM RELOAD DICTIONARIES", Want: "alter d; alter other.d"},
		{SQL: "SYSTEM RELOAD DICTIONARY t", Refusal: "not found"},
	})
}

func TestPrewarm(t *testing.T) {
	commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
		p, err := readPrewarm(s)
		return fmt.Sprint(p), err
	}, cases{
		{SQL: "SYSTEM PREWARM TABLE t PARTITION (1, 'a')", Want: "{default t (1, 'a') false}"},
		{SQL: "SYSTEM PREWARM MARK CACHE other.t", Want: "{other t true}"},
		{SQL: "SYSTEM PREWARM t PARTITION", Refusal: "SYNTAX_ERROR"},
	})
}

func TestReadKill(t *testing.T) {
	commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
		cur := s.Cursor()
		k, ok := readKill(cur)
		if !ok {
			return "", parse.ErrUnknownForm
		}
		return fmt.Sprint(k, " ", cur.Rest()), nil
	}, cases{
		{SQL: "KILL QUERY WHERE user = 'ann'", Want: "{false user = 'ann' ASYNC}"},
		{SQL: "KILL MUTATION ON CLUSTER c WHERE 1 sync FORMAT JSON", Want: "{true 1 SYNC} FORMAT JSON"},
		{SQL: "KILL QUERY WHERE user = test", Want: "{false user = test ASYNC}"},
		{SQL: "KILL QUERY", Refusal: unknownForm},
		{SQL: "KILL TRANSACTION WHERE 1", Refusal: unknownForm},
	})
}

func TestAUserKillsOnlyItsOwnQueriesWithoutTheGrant(t *testing.T) {
	own, others := process{QueryID: "a", User: "ann", Node: "n1"}, process{QueryID: "b", User: "bob", Node: "n2"}
	run := func(rows []process, list cases) {
		commandtest.Run(t, catalog(), func(s scope.Scope) (string, error) {
			byNode, err := queriesByNode(s, rows)
			return fmt.Sprint(byNode), err
		}, list)
	}
	run([]process{own}, cases{{SQL: "KILL QUERY", As: commandtest.User(nil), Want: "map[n1:[a]]"}})
	run([]process{own, others}, cases{
		{SQL: "KILL QUERY", As: commandtest.User(nil), Refusal: "ACCESS_DENIED"},
		{SQL: "KILL QUERY", As: commandtest.User(commandtest.Grants{"": auth.KillQuery}), Want: "map[n1:[a] n2:[b]]"},
	})
}

func TestKillingAMutationNeedsTheGrantsToMakeOne(t *testing.T) {
	head, chosen := catalog(), &storev1.Mutation{Id: "chosen", Version: 3}
	head.Table("default", "t").State = &storev1.TableState{Mutations: []*storev1.Mutation{{Id: "other", Version: 2}, chosen}}
	commandtest.Run(t, head, func(s scope.Scope) (killed string, err error) {
		ops, err := killOps(s, []mutation{{Database: "default", Table: "t", ID: model.MutationName(chosen)}})
		for _, op := range ops {
			killed += op.GetUpdateMutation().GetMutationId()
		}
		return killed, err
	}, cases{
		{SQL: "KILL MUTATION", Want: "chosen"},
		{SQL: "KILL MUTATION", As: commandtest.User(commandtest.Grants{"default.t": auth.AlterDelete}), Refusal: "ACCESS_DENIED"},
	})
}
