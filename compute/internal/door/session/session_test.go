package session

import (
	"testing"
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// One node uses a session, and another sweeps.
func TestSessionLastsWhileInUseAndForItsTimeout(t *testing.T) {
	const timeout, busy = 20 * time.Second, 5 * time.Minute
	start := time.Unix(1e9, 0)
	records := &meta.Records{Sessions: map[string]*storev1.Session{"k": {Temporary: "d", ExpiresUnixMillis: Expiry(start, timeout)}}}
	uses, renewals := map[string]use{"k": {active: 1, timeout: timeout, last: start}}, 0
	for age := time.Duration(0); age < 2*busy; age += tendEvery {
		now := start.Add(age)
		if age == busy {
			uses["k"] = use{timeout: timeout, last: now}
		}
		for _, ops := range chores(records, uses, now, false) {
			records.Sessions["k"], renewals = ops[0].GetPutRecord().GetSession(), renewals+1
		}
		if edits := chores(records, nil, now, true); edits != nil {
			idle := age - busy
			if idle < timeout || idle > 2*timeout+tendEvery || edits[0][1].GetDropDatabase().GetName() != "d" || renewals > 25 || len(uses) > 0 {
				t.Errorf("after %v idle and %d renewals, with uses %v: %v", idle, renewals, uses, edits)
			}
			return
		}
	}
	t.Error("it never ended")
}
