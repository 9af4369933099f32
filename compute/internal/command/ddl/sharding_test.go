package ddl

import (
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/auth"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/command/commandtest"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestOnlyAnUnusedTableThatTheUserMayAlterAdoptsAKey(t *testing.T) {
	owner := as(grants{"default": auth.AlterDefinition})
	for name, c := range map[string]struct {
		change              func(*meta.Table)
		distributed, target string
		user                *auth.Principal
		format              uint32
		want                bool
	}{
		"a new table":              {distributed: "all", target: "local", format: 2, want: true},
		"with the grant":           {distributed: "all", target: "local", format: 2, user: owner, want: true},
		"without the grant":        {distributed: "all", target: "local", format: 2, user: as(grants{"default": auth.Select | auth.Insert})},
		"beside old builds":        {distributed: "all", target: "local", format: 1},
		"a missing table":          {distributed: "all", target: "later", format: 2},
		"the one that is replaced": {distributed: "local", target: "local", format: 2},
		"for a temporary table":    {distributed: temporaryDB + ".all", target: "local", format: 2},
		"one that has had rows":    {distributed: "all", target: "local", format: 2, change: func(t *meta.Table) { t.Buckets[3].Version = 1 }},
		"one with a mutation": {distributed: "all", target: "local", format: 2, change: func(t *meta.Table) {
			t.State = &storev1.TableState{Mutations: []*storev1.Mutation{{State: storev1.MutationState_MUTATION_STATE_RUNNING}}}
		}},
	} {
		local := metatest.Table("local", "n UInt64")
		local.Buckets = 32
		head := metatest.Head(local)
		if c.change != nil {
			c.change(head.Table("default", "local"))
		}
		distributed := metatest.Alias(c.distributed, "Distributed", c.target, "n UInt64")
		distributed.Schema.DeclaredEngine = "Distributed('c', 'default', '" + c.target + "', cityHash64(n))"
		got, columns := planAdoption(commandtest.Scope(t, head, c.user, "SELECT 1"), distributed, c.format)
		if (got != nil) != c.want || c.want && (got.Id != "local" || len(columns) != 1 || columns[0] != "n") {
			t.Errorf("%s: got %v hashed by %v", name, got, columns)
		}
	}
}
