package catalog

import (
	"fmt"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func changes(c *Catalog, since, until uint64) string {
	resp, err := c.Publish().Changes(tableID, since, until)
	if err != nil {
		return "gone"
	}
	text := fmt.Sprint(len(resp.Inserted))
	for _, d := range resp.Disruptions {
		text += fmt.Sprintf(" %s@%d", d.Cause, d.Version)
	}
	return text
}

func TestChangesAreRightOrRefused(t *testing.T) {
	c, pack := filled(t)
	commit(t, c, &storev1.NamedSnapshot{Name: "s", Version: 1},
		&storev1.SwapParts{TableId: tableID, SchemaVersion: 1, Removed: []uint64{1, 2}, Added: []*storev1.Part{partIn(0, 1, 2, pack)}},
		insertOf(partIn(0, 0, 0, pack)))
	cp, manifests := stored(c)
	loaded := Load(cp, manifests)
	want := func(c *Catalog, since, until uint64, text string) {
		t.Helper()
		if got := changes(c, since, until); got != text {
			t.Errorf("after %d and up to %d: got %q, want %q", since, until, got, text)
		}
	}
	want(c, 0, 5, "5")
	want(c, 2, 4, "0")
	want(loaded, 0, 5, "5")
	want(loaded, 2, 4, "0")
	want(loaded, 4, 5, "1")
	commit(t, c, &storev1.Collect{Horizon: 3})
	want(c, 1, 5, "5")
	commit(t, c, &storev1.Collect{Horizon: 4})
	want(c, 1, 5, "gone")
	want(c, 4, 5, "1")
}

func TestMayHaveExpired(t *testing.T) {
	results := []*storev1.Part{{MinSequence: 1, MaxSequence: 2, UnixSeconds: 100, Ttl: &storev1.PartTTL{Clause: 7}}}
	for name, c := range map[string]struct {
		sequence uint64
		ttl      *storev1.PartTTL
		want     bool
	}{
		"not due":              {1, &storev1.PartTTL{First: 101, Clause: 7}, false},
		"due as the merge ran": {1, &storev1.PartTTL{First: 100, Clause: 7}, true},
		"under another clause": {1, &storev1.PartTTL{First: 101, Clause: 8}, true},
		"never worked out":     {1, nil, true},
		"nothing is left":      {3, &storev1.PartTTL{First: 101, Clause: 7}, true},
	} {
		if got := mayHaveExpired(&storev1.Part{MinSequence: c.sequence, MaxSequence: c.sequence, Ttl: c.ttl}, results); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
