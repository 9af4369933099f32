package resolve

import (
	"strings"
	"testing"
)

func TestASnapshotHoldsForTheSelectThatSetsIt(t *testing.T) {
	expand := strings.NewReplacer("$T", "icebergS3('s3://b/t')", "$AT", "SETTINGS iceberg_snapshot_id =")
	for text, want := range map[string]string{
		"SELECT * FROM $T, $T":                                                     ",",
		"SELECT * FROM $T ?iceberg_snapshot_id=1":                                  "1",
		"SELECT * EXCEPT (a) FROM $T, (SELECT * FROM $T $AT 2) $AT 1":              "1,2",
		"SELECT * FROM (SELECT * EXCEPT (a) FROM $T $AT 2), $T":                    "2,",
		"SELECT * FROM $T $AT 1 UNION ALL SELECT * FROM $T":                        "1,",
		"SELECT * FROM $T UNION ALL SELECT * FROM $T $AT 1":                        "1,1",
		"SELECT * FROM (SELECT * FROM $T EXCEPT SELECT * FROM $T $AT 1)":           ",1",
		"INSERT INTO t $AT 1 SELECT * FROM $T WHERE n IN (SELECT n FROM $T $AT 2)": "1,2",
	} {
		var got []string
		for _, lake := range analyze(t, expand.Replace(text)).Lakes() {
			got = append(got, lake.Travel.SnapshotID)
		}
		if strings.Join(got, ",") != want {
			t.Errorf("%s reads at %q, want %s", text, got, want)
		}
	}
}
