package lake

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	. "github.com/tidehouse/tidehouse/e2e/harness"
)

func TestPyicebergTablesAreReadAndFollowed(t *testing.T) {
	python := os.Getenv("TIDEHOUSE_PYICEBERG")
	if python == "" {
		t.Skip("run `make test-lake`")
	}
	e, w := InNewDatabase(t, SpreadCluster(t).Endpoint), NewWarehouse(t, NewMinIOStorage(t))
	script := exec.CommandContext(t.Context(), python, "testdata/write.py", w.Config.URL, w.Token, fmt.Sprint(Seed(t)))
	script.Env, script.Stderr = append(os.Environ(), "AWS_EC2_METADATA_DISABLED=true"), t.Output()
	out, err := script.Output()
	Check(t, err)
	var snapshots []int64
	var sums []string
	for line := range strings.Lines(string(out)) {
		fields := strings.Fields(line)
		id, err := strconv.ParseInt(fields[0], 10, 64)
		Check(t, err)
		snapshots, sums = append(snapshots, id), append(sums, fields[1]+"\t"+fields[2])
	}
	Equal(t, "snapshots", len(snapshots), 5)
	checksum := func(withNote bool) string {
		values := []string{"id", "region", "day", "toUnixTimestamp64Micro(at)", "toInt64(price * 100)", "ratio * 8", "toUInt8(ok)", "arrayStringConcat(tags, ',')", "place.x", "place.y"}
		if withNote {
			values = append(values, "note")
		}
		return "SELECT count(), sum(CRC32(concatWithSeparator('|', ifNull(toString(" + strings.Join(values, "), 'null'), ifNull(toString(") + "), 'null')))) FROM "
	}
	db := e.Database + "_lake"
	Run(t, e, "CREATE TABLE src ENGINE = IcebergS3"+w.Arguments("wide"), "CREATE DATABASE "+db+" ENGINE = "+w.Engine())
	for _, source := range []string{"src", "icebergS3" + w.Arguments("wide"), db + ".`ns.wide`"} {
		WantResult(t, e, checksum(true)+source, sums[4])
		for i, id := range snapshots {
			WantResult(t, e, fmt.Sprint(checksum(i > 1), source, " SETTINGS iceberg_snapshot_id = ", id), sums[i])
		}
	}

	for _, condition := range []string{"id < 0", "id = -7", "price < -9990000", "region IS NULL", "day = '1960-02-29'", "note IS NULL", "place.y IS NULL", "at < '1940-01-01'"} {
		at := fmt.Sprint(" SETTINGS iceberg_snapshot_id = ", snapshots[3])
		WantResult(t, e, "SELECT count() FROM src WHERE "+condition+at, Run(t, e, "SELECT countIf("+condition+") FROM src"+at))
	}

	// What SHOW CREATE prints can be run again.
	shown := Run(t, e, "SELECT create_table_query FROM system.tables WHERE database = currentDatabase() AND name = 'src' FORMAT TSVRaw")
	columns, _, _ := strings.Cut(strings.TrimPrefix(shown, "CREATE TABLE "+e.Database+".src"), " ENGINE")
	Contains(t, "the columns", columns, "`place` Tuple(")
	Run(t, e, "CREATE OR REPLACE TABLE src "+columns+" ENGINE = IcebergS3"+w.Arguments("wide"), "CREATE TABLE t AS src ENGINE = MergeTree ORDER BY id",
		fmt.Sprint("INSERT INTO t SELECT *, NULL FROM src SETTINGS iceberg_snapshot_id = ", snapshots[0]),
		fmt.Sprint("SYSTEM SEEK CONSUME src TO SNAPSHOT ", snapshots[0]), "CREATE MATERIALIZED VIEW pipe TO t AS SELECT * FROM src")
	Contains(t, "the error", AwaitFollowing(t, e, "stopped", snapshots[3]), "only appends")
	WantResult(t, e, checksum(true)+"t", sums[3])
	t.Log(sums)
}
