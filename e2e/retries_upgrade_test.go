package e2e

import (
	"context"
	"testing"

	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestDeduplicationByContentWaitsForTheUpgradeAndAnAlter(t *testing.T) {
	t.Parallel()
	f := readFixture(t, formatOneFixture)
	f.startOutside(t)
	c := f.open(t)
	metad, e := c.metad, c.node.Endpoint
	const insert, count, turnOn = "INSERT INTO t VALUES (1)", "SELECT count() FROM t", "ALTER TABLE t MODIFY SETTING replicated_deduplication = 1"
	equal(t, "rows in format 1", run(t, e, "CREATE TABLE t (x UInt8)"+replicatedEngine, insert, insert, count), "2")
	for _, sql := range []string{turnOn, "CREATE TABLE u (x UInt8)" + windowEngine} {
		wantError(t, attempt(t, e, sql), codeNotImplemented, "tidehouse upgrade")
	}
	eventually(t, func(context.Context) error {
		_, err := operate(t, metad.Admin, nil, "upgrade", "2")
		return err
	})
	equal(t, "rows after the upgrade", run(t, e, insert, insert, count), "4")
	equal(t, "rows after the ALTER", run(t, e, turnOn, insert, insert, count), "5")
	cleanFsck(t, metad.Admin)
}

func TestLongKeysInTheReleasesDefinitionsAreUsed(t *testing.T) {
	skipUnlessLong(t)
	const mac = "hex(HMAC('sha256', s, 'hush'))"
	r := newRolling(t)
	r.roll(releasedBuild(t), r.metads[0], r.nodes[0])
	run(t, r.front, "CREATE TABLE t (s String, d String DEFAULT "+mac+", m String MATERIALIZED "+mac+") ENGINE = MergeTree ORDER BY s")
	r.roll(lab.Binary, r.metads[0], r.nodes[0])
	allAtOnce(t, []testcluster.Endpoint{r.front}, numbered("INSERT INTO t (s) VALUES ('%d')", 0, 30))
	wantResult(t, r.front, "SELECT count(), countIf(d = "+mac+" AND m = d) FROM t", "30\t30")
}
