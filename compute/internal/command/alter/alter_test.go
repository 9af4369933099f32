package alter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/compute/internal/sql/scope"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	"github.com/tidehouse/tidehouse/internal/model"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

type (
	cases  = []commandtest.Case
	grants = commandtest.Grants
)

var as = commandtest.User

func catalog() *meta.Head {
	const n = "n UInt64"
	keyed, log := metatest.Table("keyed", n), metatest.Table("log", n)
	keyed.Buckets, keyed.BucketKey, keyed.Schema.Settings = 4, []string{"n"}, []*storev1.Setting{{Name: "buckets", Value: "4"}}
	keyed.Schema.Settings = append(keyed.Schema.Settings, &storev1.Setting{Name: "bucket_by", Value: "'n'"})
	log.Schema.DeclaredEngine = "Log"
	return metatest.Head(metatest.Table("a", n), metatest.Table("b", n, "_part String"), keyed, log,
		metatest.Alias("dist", "Distributed", "a", n), metatest.Alias("circle", "Distributed", "circle", n), metatest.View("v", "SELECT 1", n),
		metatest.Iceberg("lake", n), metatest.MaterializedView("follower", "lake", "a", n), metatest.MaterializedView("mv", "b", "a", n))
}

// ofStatement adapts a decision about an ALTER TABLE that is written as the engine formats it.
func ofStatement(decide func(*Statement) (string, error)) func(scope.Scope) (string, error) {
	return func(sc scope.Scope) (string, error) {
		s, err := Parse(command.Request{Scope: sc}, sc.SQL, "ALTER", "TABLE")
		if err != nil {
			return "", err
		}
		return decide(s)
	}
}

func TestOnlyAStatementsOwnSettingsGoWithItsWork(t *testing.T) {
	commandtest.Run(t, catalog(), ofStatement(func(s *Statement) (string, error) {
		return fmt.Sprint(s.Body(), " ", s.WorkParams), nil
	}), cases{
		{SQL: "ALTER TABLE a ON CLUSTER c (DELETE WHERE 1) FORMAT Null", Want: "(DELETE WHERE 1) map[]"},
		{SQL: "ALTER TABLE a (DELETE WHERE 1) SETTINGS max_threads = 2, max_execution_time = 1", Want: "(DELETE WHERE 1) map[max_threads:2]"},
		{
			SQL:  "ALTER TABLE a (DELETE WHERE (SELECT 1 SETTINGS max_threads = 2))",
			Want: "(DELETE WHERE (SELECT 1 SETTINGS max_threads = 2)) map[]",
		},
		{SQL: "ALTER TABLE a (DELETE WHERE 1) PARALLEL WITH DROP TABLE b", Refusal: "unknown form"},
		{SQL: "ALTER TABLE a (DELETE WHERE 1)", As: as(nil), Refusal: "ACCESS_DENIED"},
	})
}

func TestCommandsNeedTheirPrivilegesUpToTheRows(t *testing.T) {
	on := func(p auth.Privilege) *auth.Principal { return as(grants{"default": p}) }
	commandtest.Run(t, catalog(), ofStatement(func(s *Statement) (string, error) {
		err := s.authorize(s.Commands())
		return s.Target.Def.Id, err
	}), cases{
		{SQL: "ALTER TABLE a (UPDATE n = 1 WHERE 1)", As: on(auth.AlterUpdate), Want: "a"},
		{SQL: "ALTER TABLE a (UPDATE n = 1 WHERE 1), (DELETE WHERE 1)", As: on(auth.AlterUpdate), Refusal: "ALTER DELETE"},
		{SQL: "ALTER TABLE a (DROP COLUMN n)", As: on(auth.AlterDelete), Refusal: "ACCESS_DENIED"},
		{SQL: "ALTER TABLE a (DROP PARTITION 1)", As: on(auth.AlterDelete), Want: "a"},
		{SQL: "ALTER TABLE a (ATTACH PARTITION 1)", As: on(auth.Insert), Want: "a"},
		{SQL: "ALTER TABLE a (REPLACE PARTITION 1 FROM b)", As: on(auth.Insert), Refusal: "ALTER DELETE"},
		{SQL: "ALTER TABLE a (MOVE PARTITION 1 TO TABLE b)", As: on(auth.AlterDelete), Refusal: "SELECT"},
		{SQL: "ALTER TABLE dist (DELETE WHERE 1)", Want: "a"},
		{SQL: "ALTER TABLE mv (DELETE WHERE 1)", Want: "a"},
		{SQL: "ALTER TABLE dist (DELETE WHERE 1)", As: as(grants{"default.dist": auth.AlterDelete}), Refusal: "default.a"},
		{SQL: "ALTER TABLE dist (ADD COLUMN m UInt8)", Want: "dist"},
		{SQL: "ALTER TABLE dist (ADD COLUMN m UInt8), (DELETE WHERE 1)", Refusal: "both the definition and the rows"},
		{SQL: "ALTER TABLE circle (DELETE WHERE 1)", Refusal: "holds no rows"},
		{SQL: "ALTER TABLE v (DELETE WHERE 1)", Refusal: "holds no rows"},
		{SQL: "ALTER TABLE v (ADD COLUMN m UInt8)", Refusal: "storage View"},
		{SQL: "ALTER TABLE v (MODIFY COMMENT 'x')", Want: "v"},
		{SQL: "ALTER TABLE log (ADD COLUMN m UInt8)", Want: "log"},
		{SQL: "ALTER TABLE log (MODIFY COLUMN n TTL now())", Refusal: "storage Log"},
		{SQL: "ALTER TABLE log (DROP PARTITION 1)", Refusal: "storage Log"},
	})
}

func TestPlanSortsCommandsByWhoMustSeeThem(t *testing.T) {
	commandtest.Run(t, catalog(), ofStatement(func(s *Statement) (string, error) {
		p, err := newPlan(s.Commands(), s.Target.Def)
		text := fmt.Sprint(p.forDryRun, p.forParts, p.setsBuckets, " ", p.partition)
		for _, own := range p.own {
			text += " +" + own.Name + "=" + own.Value
		}
		return text, err
	}), cases{
		{SQL: "ALTER TABLE a (DELETE IN PARTITION 7 WHERE n)", Want: "[DELETE IN PARTITION 7 WHERE n] [DELETE WHERE n] false 7"},
		{SQL: "ALTER TABLE a (DELETE IN PARTITION 7 WHERE n), (DELETE WHERE n)", Refusal: "different partitions"},
		{
			SQL:  "ALTER TABLE keyed (MODIFY SETTING buckets = 8, index_granularity = 1)",
			Want: "[MODIFY SETTING index_granularity = 1] [] true +bucket_by='n' +buckets=8",
		},
		{SQL: "ALTER TABLE keyed (RESET SETTING buckets)", Want: "[] [] true +bucket_by='n'"},
		{
			SQL:  "ALTER TABLE keyed (MODIFY SETTING replicated_deduplication = 1)",
			Want: "[] [] false +buckets=4 +bucket_by='n' +replicated_deduplication=1",
		},
		{SQL: "ALTER TABLE a (MODIFY SETTING table_disk = 1)", Refusal: "Table setting table_disk"},
		{SQL: "ALTER TABLE a (RESET SETTING table_disk)", Want: "[] [] false"},
		{SQL: "ALTER TABLE a (FREEZE PARTITION 1)", Refusal: "FREEZE PARTITION"},
		{SQL: "ALTER TABLE a (DELETE WHERE _part = '')", Refusal: "Virtual column _part"},
		{SQL: "ALTER TABLE b (DELETE WHERE _part)", Want: "[DELETE WHERE _part] [DELETE WHERE _part] false"},
		{SQL: "ALTER TABLE a (DELETE WHERE _partition_id)", Want: "[DELETE WHERE _partition_id] [DELETE WHERE _partition_id] false"},
		{SQL: "ALTER TABLE keyed (DELETE WHERE _partition_id)", Refusal: "Virtual column _partition_id"},
	})
}

func TestAnAlterDoesTheLeastThatHasItsOutcome(t *testing.T) {
	same := func(*storev1.Table) {}
	commented := func(def *storev1.Table) { def.Schema.Comment = "new" }
	rebucketed := func(def *storev1.Table) { def.Schema.Comment, def.Buckets = "new", 16 }
	for _, c := range []struct {
		table     string
		edit      func(*storev1.Table)
		rewrites  bool
		partition *string
		want      string
	}{
		{"a", same, false, nil, "nothing"},
		{"a", same, true, new("7"), "MUTATION_KIND_MUTATE (C) 7"},
		{"a", commented, false, nil, "definition"},
		{"a", commented, true, nil, "MUTATION_KIND_ALTER (C) "},
		{"a", commented, true, new("7"), "refused"},
		{"a", rebucketed, false, nil, "MUTATION_KIND_ALTER  "},
		{"keyed", rebucketed, false, nil, "MUTATION_KIND_ALTER (C) "},
		{"dist", commented, true, nil, "definition"},
	} {
		old := catalog().Table("default", c.table).Def
		next := proto.CloneOf(old)
		c.edit(next)
		change, err := plan{forParts: []string{"C"}}.decide(old, outcome{next: next, rewrites: c.rewrites, partitionID: c.partition})
		got := "nothing"
		switch m := change.mutation; {
		case err != nil:
			got = "refused"
		case change.definition == next:
			got = "definition"
		case m != nil && (m.Table == next) == (m.Kind == storev1.MutationKind_MUTATION_KIND_ALTER):
			got = m.Kind.String() + " " + m.Commands.Sql + " " + m.GetPartitionId()
		}
		if got != c.want {
			t.Errorf("%s becomes %v, rewriting %t: got %q, want %q", c.table, next, c.rewrites, got, c.want)
		}
	}
}

func TestASmallerWindowForgetsInsertsAtOnce(t *testing.T) {
	withWindow := func(inserts string) *storev1.Table {
		def := metatest.Table("a")
		def.Schema.Settings = []*storev1.Setting{{Name: schema.PlainWindowSetting, Value: inserts}}
		return def
	}
	if steps := shrinkWindow(withWindow("5"), withWindow("5")); steps != nil {
		t.Errorf("an equal window gives %v", steps)
	}
	if steps := shrinkWindow(withWindow("5"), withWindow("2")); len(steps) != 1 || steps[0].GetUseContent().Tables[0].Window != 2 {
		t.Errorf("a window of 2 gives %v", steps)
	}
}

func TestPartitionCommandsBecomeMoves(t *testing.T) {
	parts := []*storev1.Part{{Id: 1, PartitionId: "7"}, {Id: 2, PartitionId: "7", Detached: true}}
	commandtest.Run(t, catalog(), ofStatement(func(s *Statement) (string, error) {
		pc, err := readPartitionCommand(s.Scope, s.Commands()[0])
		partition, part := &pc.subject, (*uint64)(nil)
		if err == nil && pc.other != nil {
			err = checkCanTrade(s.Target.Def, pc.other.Def, 1)
		} else if err == nil && pc.byPartName {
			partition = nil
			part, err = pc.findPart(s.Target.Def, parts)
		}
		if err != nil {
			return "", err
		}
		var steps []*storev1.Op
		for _, move := range pc.moves(s.Target.Def, partition, part) {
			steps = append(steps, model.MoveStep(move))
		}
		return commandtest.Describe(steps...), nil
	}), cases{
		{SQL: "ALTER TABLE a (DROP PARTITION 7)", Want: "remove a partition 7"},
		{SQL: "ALTER TABLE a (DROP DETACHED PARTITION 7)", Want: "remove detached a partition 7"},
		{SQL: "ALTER TABLE a (DETACH PARTITION 7)", Want: "move a partition 7 to a detached"},
		{SQL: "ALTER TABLE a (ATTACH PARTITION 7)", Want: "move detached a partition 7 to a"},
		{SQL: "ALTER TABLE a (ATTACH PARTITION 7 FROM b)", Want: "copy b partition 7 to a"},
		{SQL: "ALTER TABLE b (REPLACE PARTITION 7 FROM dist)", Want: "remove b partition 7; copy a partition 7 to b"},
		{SQL: "ALTER TABLE a (REPLACE PARTITION 7 FROM dist)"},
		{SQL: "ALTER TABLE a (MOVE PARTITION 7 TO TABLE b)", Want: "move a partition 7 to b"},
		{SQL: "ALTER TABLE a (DROP PART '7_0_0_0')", Want: "remove a part 1"},
		{SQL: "ALTER TABLE a (ATTACH PART '7_0_0_0')", Want: "move detached a part 2 to a"},
		{SQL: "ALTER TABLE a (DROP PART '8_0_0_0')", Refusal: "NO_SUCH_DATA_PART"},
		{SQL: "ALTER TABLE a (ATTACH PART '7_0_0_0' FROM b)", Refusal: "NOT_IMPLEMENTED"},
		{SQL: "ALTER TABLE a (MOVE PARTITION 7 TO DISK 'd')", Refusal: "disk, volume or shard"},
		{SQL: "ALTER TABLE a (DROP COLUMN n), (DROP PARTITION 7)", Refusal: "mixes"},
		{SQL: "ALTER TABLE a (ATTACH PARTITION 7 FROM keyed)", Refusal: "not bucketed alike"},
		{SQL: "ALTER TABLE a (ATTACH PARTITION 7 FROM b)", As: as(grants{"default": auth.Insert}), Refusal: "SELECT"},
		{
			SQL: "ALTER TABLE b (ATTACH PARTITION 7 FROM dist)", As: as(grants{"default.b": auth.Insert, "default.dist": auth.Select}),
			Refusal: "default.a",
		},
		{SQL: "ALTER TABLE a (MOVE PARTITION 7 TO TABLE b)", As: as(grants{"default": auth.Select}), Refusal: "INSERT"},
	})
}

func TestReplaceNeedsPartsInItsPartition(t *testing.T) {
	def, parts := metatest.Table("a"), []*storev1.Part{{UserPartitionId: "7"}}
	if err := cmp.Or(checkNotEmpty(def, parts, new("7")), checkNotEmpty(def, parts, nil)); err != nil {
		t.Error(err)
	}
	if checkNotEmpty(def, parts, new("8")) == nil || checkNotEmpty(def, nil, nil) == nil {
		t.Error("an empty source is taken")
	}
}

// recorder is a transaction that keeps what is staged in it.
type recorder struct{ steps []*storev1.Op }

func (r *recorder) Stage(_ context.Context, _ *meta.Ticket, steps ...*storev1.Op) error {
	r.steps = steps
	return nil
}

func TestATransactionStagesOnlyRemovalsAndCopies(t *testing.T) {
	for _, c := range []struct {
		move *storev1.MoveParts
		want string
	}{
		{&storev1.MoveParts{TableId: "a"}, "remove a"},
		{&storev1.MoveParts{TableId: "a", TargetId: "b", Keep: true}, "copy a at 1 to b"},
		{&storev1.MoveParts{TableId: "a", TargetId: "b"}, ""},
		{&storev1.MoveParts{TableId: "a", FromDetached: true}, ""},
		{&storev1.MoveParts{TableId: "a", PartId: new(uint64(1))}, ""},
	} {
		txn := &recorder{}
		err := CommitMoves(t.Context(), nil, command.Request{Scope: scope.Scope{Head: catalog()}, Transaction: txn}, c.move)
		if got := commandtest.Describe(txn.steps...); got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%v: staged %q with the error %v, want %q", c.move, got, err, c.want)
		}
	}
}

func TestChangingAFollowerTouchesItsIcebergTable(t *testing.T) {
	head := catalog()
	follower, other := head.ByID("follower").Def, head.ByID("mv").Def
	for _, c := range []struct {
		steps []*storev1.Op
		want  []string
	}{
		{[]*storev1.Op{model.DropStep(other, false), model.AlterStep(head.ByID("a").Def)}, nil},
		{[]*storev1.Op{model.DropStep(follower, false), model.CreateStep(follower)}, []string{"lake"}},
		{[]*storev1.Op{model.AlterStep(metatest.MaterializedView("follower", "b", "a"))}, []string{"lake"}},
		{[]*storev1.Op{model.AlterStep(metatest.MaterializedView("mv", "lake", "a"))}, []string{"lake"}},
	} {
		if got := followedTables(head, c.steps); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, want %v", commandtest.Describe(c.steps...), got, c.want)
		}
	}
}

func TestWhatWaitsForPendingMutations(t *testing.T) {
	rows := &storev1.TableState{Mutations: []*storev1.Mutation{{}}}
	definition := &storev1.TableState{Mutations: []*storev1.Mutation{{Table: &storev1.Table{}}}}
	for _, c := range []struct {
		state     *storev1.TableState
		redefines bool
		format    uint32
		want      bool
	}{
		{nil, true, 1, false}, {rows, false, 1, false}, {rows, true, 1, true}, {rows, true, 2, false}, {definition, false, 2, true},
	} {
		if got := mustWait(c.state, c.redefines, c.format); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestAStatementReportsHowItsMutationEnded(t *testing.T) {
	const done, failed = storev1.MutationState_MUTATION_STATE_DONE, storev1.MutationState_MUTATION_STATE_FAILED
	const killed, optimize = storev1.MutationState_MUTATION_STATE_KILLED, storev1.MutationKind_MUTATION_KIND_OPTIMIZE
	if err := endError(&storev1.Mutation{State: done}, true, context.Canceled); err != nil {
		t.Errorf("a mutation that committed before its statement was killed reports %v", err)
	}
	for _, c := range []struct {
		m       *storev1.Mutation
		killed  bool
		waitErr error
		code    cherr.Code
		text    string
	}{
		{&storev1.Mutation{State: failed, Error: "why"}, false, nil, cherr.Unfinished, "changed nothing: 'why'"},
		{&storev1.Mutation{State: failed, Kind: optimize, ErrorCode: 36, Error: "why"}, false, nil, cherr.BadArguments, "why"},
		{&storev1.Mutation{State: killed}, true, nil, cherr.QueryWasCancelled, "changed nothing"},
		{&storev1.Mutation{State: killed}, false, nil, cherr.Unfinished, "was killed"},
		{&storev1.Mutation{}, false, context.Canceled, cherr.Unfinished, "goes on"},
		{nil, false, nil, cherr.Unfinished, "not known"},
	} {
		if err := endError(c.m, c.killed, c.waitErr); !cherr.Has(err, c.code) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestAKafkaTableMustBeAbleToFillItsColumns(t *testing.T) {
	for _, c := range []struct {
		user                      auth.Principal
		format, kind, defaultKind string
		refusal                   string
	}{
		{auth.DefaultUser(), "CSV", "UInt8", "", ""},
		{auth.DefaultUser(), "RawBLOB", "UInt8", "ALIAS", ""},
		{auth.DefaultUser(), "RawBLOB", "String", "", "a single column"},
		{auth.DefaultUser(), "CSV", "UInt8", "DEFAULT", "cannot have DEFAULT"},
		{auth.DefaultUser(), "\xff", "UInt8", "", "UTF-8"},
		{auth.DefaultUser(), "", "UInt8", "", "needs kafka_broker_list"},
		{*as(grants{"default": auth.CreateTable}), "CSV", "UInt8", "", "ACCESS_DENIED"},
	} {
		def := metatest.Kafka("queue", "message String", "other "+c.kind)
		def.Columns[1].DefaultKind = c.defaultKind
		def.Kafka.Settings = map[string]string{
			"kafka_broker_list": "127.0.0.1:1", "kafka_topic_list": "t", "kafka_group_name": "g", "kafka_format": c.format,
		}
		if _, err := kafkaConfig(c.user, def); (err == nil) != (c.refusal == "") || !strings.Contains(fmt.Sprint(err), c.refusal) {
			t.Errorf("%s into a %s %s: got %v, want %q", c.format, c.defaultKind, c.kind, err, c.refusal)
		}
	}
}
