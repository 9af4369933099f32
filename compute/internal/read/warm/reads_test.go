package warm

import (
	"slices"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/compute/internal/read/datacache"
	clusterv1 "github.com/tidehouse/tidehouse/proto/tidehouse/cluster/v1"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func part(sequence uint64, wide bool) *storev1.Part {
	return &storev1.Part{PartitionId: "p", MinSequence: sequence, MaxSequence: sequence, Rows: 1000,
		Figures: &storev1.PartFigures{Wide: wide}}
}

// file has 100 bytes, and pieces of 10 cached at these offsets.
func file(name string, offsets ...uint64) cachedFile {
	f := cachedFile{DataFile: datacache.DataFile{Name: name, Size: 100}}
	for _, offset := range offsets {
		f.pieces = append(f.pieces, &clusterv1.CachedPiece{Offset: offset, Length: 10})
	}
	return f
}

func wantQueries(t *testing.T, wants []want, limit uint64, expected ...string) {
	t.Helper()
	var got []string
	for _, r := range readsOf(wants, limit) {
		got = append(got, strings.TrimSuffix(r.sql("d", "t"), readSettings))
	}
	if !slices.Equal(got, expected) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(expected, "\n"))
	}
}

func TestCachedFilesBecomeQueries(t *testing.T) {
	most, columnOf := []uint64{0, 10, 20, 30, 40}, map[string]string{"a": "a", "a.null": "a", "b%60": "b`", "c": "c", "data": "data"}
	wantQueries(t, slices.Concat(
		wantsOf(part(1, true), []cachedFile{file("a.bin", most...), file("a.null.bin", most...), file("b%60.bin", 80, 20, 10),
			file("c.bin")}, columnOf),
		wantsOf(part(2, true), []cachedFile{file("a.bin", most...), file("x.proj/a.bin", 0), file("x.proj/c.bin", 0)}, columnOf),
		wantsOf(part(3, false), []cachedFile{file("data.bin", most...)}, columnOf),
	), 1000,
		"SELECT `a` FROM `d`.`t` WHERE _part IN ('p_1_1_0', 'p_2_2_0')",
		"SELECT `b\\`` FROM `d`.`t` WHERE _part IN ('p_1_1_0') AND (_part_offset BETWEEN 100 AND 300 OR _part_offset BETWEEN 800 AND 900)",
		"SELECT * FROM mergeTreeProjection('d', 't', 'x')",
		"SELECT * FROM `d`.`t` WHERE _part IN ('p_3_3_0')")
}

func TestNoQueryReadsMuchMoreThanTheLimit(t *testing.T) {
	all := func(sequence, bytes uint64) want { return want{part: part(sequence, true), columns: "*", bytes: bytes} }
	wantQueries(t, []want{all(1, 60), all(2, 40), all(3, 200), all(4, 1)}, 100,
		"SELECT * FROM `d`.`t` WHERE _part IN ('p_1_1_0', 'p_2_2_0')",
		"SELECT * FROM `d`.`t` WHERE _part IN ('p_3_3_0') AND (_part_offset BETWEEN 0 AND 499)",
		"SELECT * FROM `d`.`t` WHERE _part IN ('p_3_3_0') AND (_part_offset BETWEEN 500 AND 999)",
		"SELECT * FROM `d`.`t` WHERE _part IN ('p_4_4_0')")
}
