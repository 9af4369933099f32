package dryrun

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/cluster/meta/metatest"
	"github.com/tidehouse/tidehouse/compute/internal/sql/schema"
	"github.com/tidehouse/tidehouse/internal/clickhouse/cherr"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestTheEnginesDefinitionBecomesTheStoredSchema(t *testing.T) {
	own := []*storev1.Setting{{Name: schema.BucketsSetting, Value: "4"}, {Name: schema.BucketsSetting, Value: "8"}}
	const window = "MergeTree ORDER BY n SETTINGS " + schema.PlainWindowSetting + " = 5"
	for _, c := range []struct {
		engine, declared string
		format           uint32
		want             string // the declared and the stored engine, or a piece of the refusal
	}{
		{"MergeTree ORDER BY n", "", 1, "|MergeTree ORDER BY n SETTINGS buckets = 4|"},
		{"Log COMMENT 'kept'", "", 1, "Log|MergeTree ORDER BY tuple()|kept"},
		{"Null", "Kafka", 1, "Kafka|MergeTree ORDER BY tuple()|"},
		{"Memory SETTINGS compress = 1", "", 1, "Setting compress of a Memory table"},
		{"File('CSV')", "", 1, "Table engine File"},
		{"MergeTree ORDER BY n SETTINGS table_readonly = 1", "", 1, "Table setting table_readonly"},
		{"MergeTree ORDER BY n IN _th_x.t", "", 1, "reads another table"},
		{window, "", 1, "need stored format 2"},
		{window, "", 2, "|" + window + ", buckets = 4|"},
	} {
		s, err := storedSchema("CREATE TABLE d.t (`n` UInt8) ENGINE = "+c.engine, c.declared, own, c.format)
		got := fmt.Sprint(err)
		if err == nil {
			got = s.DeclaredEngine + "|" + schema.EngineFull(s) + "|" + s.Comment
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%s in format %d: got %q, want %q", c.engine, c.format, got, c.want)
		}
	}
}

func TestStoredColumns(t *testing.T) {
	rows := []columnRow{{Name: "n", InSortingKey: 1}, {Name: "_topic"}}
	if columns, err := storedColumns(rows, metatest.Table("t")); err != nil || len(columns) != 2 || !columns[0].InSortingKey {
		t.Errorf("a table has %v, %v", columns, err)
	}
	if columns, err := storedColumns(rows, metatest.Kafka("k")); err != nil || len(columns) != 1 {
		t.Errorf("a Kafka table has %v, %v; want no virtual column", columns, err)
	}
	if _, err := storedColumns([]columnRow{{Name: "\xff"}}, metatest.Table("t")); !cherr.Has(err, cherr.BadArguments) {
		t.Errorf("a name that is no UTF-8 gives %v", err)
	}
	tooMany := make([]columnRow, maxColumns+1)
	if _, err := storedColumns(tooMany, metatest.Table("t")); !cherr.Has(err, cherr.TooManyColumns) {
		t.Errorf("%d columns give %v", len(tooMany), err)
	}
	if _, err := storedColumns(tooMany, metatest.Table("t", make([]string, len(tooMany))...)); err != nil {
		t.Errorf("a table that is over the limit already cannot keep its columns: %v", err)
	}
}
