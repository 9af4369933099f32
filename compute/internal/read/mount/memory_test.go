package mount

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestIdleMountsMakeRoomOldestFirst(t *testing.T) {
	var mounts []*mount
	add := func(name string, age time.Duration, bytes int64) *mount {
		mounts = append(mounts, &mount{content: name, used: time.Now().Add(-age), bytes: bytes})
		return mounts[len(mounts)-1]
	}
	add("pinned", 4*time.Hour, 400).pinnedLeases = 1
	old := add("old", 3*time.Hour, 200)
	add("newer", 2*time.Hour, 200)
	add("newest", time.Hour, 200)
	names := func(list []*mount) (names []string) {
		for _, mt := range list {
			names = append(names, mt.content)
		}
		return names
	}
	for _, c := range []struct {
		need     int64
		keep     *mount
		want     []string
		possible bool
	}{
		{60, nil, nil, true}, // A small one goes beyond the limit.
		{200, nil, []string{"old"}, true},
		{200, old, []string{"newer"}, true},
		{600, nil, []string{"old", "newer", "newest"}, true},
		{600, old, nil, false},
		{601, nil, nil, false},
	} {
		victims, possible := memoryLimit(1000).victimsFor(mounts, 1000, c.need, c.keep)
		if !slices.Equal(names(victims), c.want) || possible != c.possible {
			t.Errorf("for %d bytes: dropped %q, possible %t, want %q and %t", c.need, names(victims), possible, c.want, c.possible)
		}
	}
	if got := names(idleBeyond(mounts, 450)); !slices.Equal(got, []string{"old"}) {
		t.Errorf("beyond 450 idle bytes are %q", got)
	}
}

func TestAPartCountsOnlyTheColumnsThatItStores(t *testing.T) {
	var values []string
	for i := range 256 {
		values = append(values, fmt.Sprintf("'a, %d' = %[1]d", i))
	}
	for column, want := range map[*storev1.Column]int64{
		{Type: "UInt64"}:                                     bytesPerColumn,
		{Type: "Decimal(18, 2)"}:                             bytesPerColumn,
		{Type: "DateTime64(3, 'UTC')"}:                       bytesPerColumn,
		{Type: "SimpleAggregateFunction(sum, UInt64)"}:       bytesPerColumn,
		{Type: "Map(String, Decimal(18, 2))"}:                2 * bytesPerColumn,
		{Type: "Tuple(a Decimal(9, 2), b Map(Date, Date))"}:  3 * bytesPerColumn,
		{Type: "Enum16(" + strings.Join(values, ", ") + ")"}: bytesPerColumn + 256*bytesPerEnumValue,
		{Type: "UInt64", DefaultKind: "ALIAS"}:               0,
		{Type: "UInt64", DefaultKind: "EPHEMERAL"}:           0,
	} {
		def := &storev1.Table{Schema: &storev1.Schema{}, Columns: []*storev1.Column{column}}
		if got := footprintOf(def).perPart - bytesPerPart; got != want {
			t.Errorf("%.50s %s counts %d bytes, want %d", column.Type, column.DefaultKind, got, want)
		}
	}
}

func TestMountsLeaveStatementsAsMuchAsTheyTake(t *testing.T) {
	for engine, want := range map[int64]memoryLimit{0: 0, 172 << 20: 54 << 20, 570 << 20: 253 << 20, 1 << 20: 1} {
		if got := limitFor(engine); got != want {
			t.Errorf("an engine of %d bytes gives its mounts %d, want %d", engine, got, want)
		}
	}
}
