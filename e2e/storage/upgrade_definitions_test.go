package storage

import (
	"context"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
	"github.com/tidehouse/tidehouse/internal/testutil/testcluster"
)

func TestDeduplicationByContentWaitsForTheUpgradeAndAnAlter(t *testing.T) {
	t.Parallel()
	f := readFixture(t, formatOneFixture)
	f.startOutside(t)
	c := f.open(t)
	metad, e := c.metad, c.node.Endpoint
	const insert, count, turnOn = "INSERT INTO t VALUES (1)", "SELECT count() FROM t", "ALTER TABLE t MODIFY SETTING replicated_deduplication = 1"
	Equal(t, "rows in format 1", Run(t, e, "CREATE TABLE t (x UInt8)"+ReplicatedEngine, insert, insert, count), "2")
	for _, sql := range []string{turnOn, "CREATE TABLE u (x UInt8)" + WindowEngine} {
		WantError(t, Attempt(t, e, sql), CodeNotImplemented, "tidehouse upgrade")
	}
	Eventually(t, func(context.Context) error {
		_, err := RunAdmin(t, metad.Admin, nil, "upgrade", "2")
		return err
	})
	Equal(t, "rows after the upgrade", Run(t, e, insert, insert, count), "4")
	Equal(t, "rows after the ALTER", Run(t, e, turnOn, insert, insert, count), "5")
	CleanFsck(t, metad.Admin)
}

func TestLongKeysInTheReleasesDefinitionsAreUsed(t *testing.T) {
	SkipUnlessLong(t)
	const mac = "hex(HMAC('sha256', s, 'hush'))"
	r := newRollingCluster(t)
	r.roll(releasedBuild(t), r.metads[0], r.nodes[0])
	Run(t, r.front, "CREATE TABLE t (s String, d String DEFAULT "+mac+", m String MATERIALIZED "+mac+") ENGINE = MergeTree ORDER BY s")
	r.roll(Lab.Binary, r.metads[0], r.nodes[0])
	AllAtOnce(t, []testcluster.Endpoint{r.front}, Numbered("INSERT INTO t (s) VALUES ('%d')", 0, 30))
	WantResult(t, r.front, "SELECT count(), countIf(d = "+mac+" AND m = d) FROM t", "30\t30")
}
