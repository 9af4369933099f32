package pack

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestIndexRuns(t *testing.T) {
	for name, c := range map[string]struct {
		spans [][2]uint64
		want  string
	}{
		"neighbours in any order": {[][2]uint64{{20, 5}, {0, 10}, {10, 10}}, "[3]"},
		"a gap":                   {[][2]uint64{{0, 10}, {10 + maxGap, 10}, {21 + 2*maxGap, 10}}, "[2 1]"},
		"a long run":              {[][2]uint64{{0, maxIndexRun - 1}, {maxIndexRun - 1, 1}, {maxIndexRun, 1}}, "[2 1]"},
		"one part twice":          {[][2]uint64{{0, 10}, {0, 10}}, "[1 1]"},
	} {
		var parts []*storev1.Location
		for _, s := range c.spans {
			parts = append(parts, &storev1.Location{Offset: s[0], Length: s[1]})
		}
		var lengths []int
		for _, run := range IndexRuns(parts) {
			lengths = append(lengths, len(run))
		}
		if fmt.Sprint(lengths) != c.want {
			t.Errorf("%s: runs of %v, want %s", name, lengths, c.want)
		}
	}
}

// cutObject ends every reply at an offset.
type cutObject struct {
	*object
	end int64
}

func (o cutObject) Range(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error) {
	return o.object.Range(ctx, key, offset, min(length, o.end-offset))
}

func TestABrokenRunFailsThePartsThatAreLeft(t *testing.T) {
	dir, _ := writePart(t, rand.New(rand.NewPCG(1, 0)), map[string]int{"a.bin": 2 * blockSize})
	o, p := build(t, dir, dir, dir, dir)
	var failed []bool
	FetchRun(t.Context(), cutObject{o, int64(p[1].Location.Offset + 1)}, []*storev1.Location{p[0].Location, p[2].Location, p[3].Location},
		func(_ *storev1.Location, _ Packed, err error) {
			failed = append(failed, err != nil && strings.Contains(err.Error(), "packs/name"))
		})
	if fmt.Sprint(failed) != "[false true true]" || o.gets != 1 {
		t.Errorf("failed by name: %v, with %d GETs", failed, o.gets)
	}
}

func TestExtractingReadsOnlyThePartsOwnFiles(t *testing.T) {
	dir, _ := writePart(t, rand.New(rand.NewPCG(1, 0)), map[string]int{"a.bin": blockSize, "b.bin": 2 * blockSize, "count.txt": 1})
	o, p := build(t, dir, dir)
	if err := p[0].Extract(t.Context(), o, t.TempDir()); err != nil || o.gets != 1 || o.asked != 3*blockSize {
		t.Errorf("%d GETs of %d bytes: %v", o.gets, o.asked, err)
	}
}
