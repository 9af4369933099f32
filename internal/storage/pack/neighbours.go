package pack

import (
	"cmp"
	"context"
	"slices"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// maxIndexRun is the size past which indexes come sooner by requests side by side than by one.
const maxIndexRun = 4 << 20

// IndexRuns divides parts of one pack into runs whose indexes are worth one request.
func IndexRuns(parts []*storev1.Location) (runs [][]*storev1.Location) {
	var start, end uint64
	for _, at := range slices.SortedFunc(slices.Values(parts), func(a, b *storev1.Location) int { return cmp.Compare(a.Offset, b.Offset) }) {
		if runs == nil || at.Offset < end || at.Offset-end > maxGap || at.Offset+at.Length-start > maxIndexRun {
			runs, start = append(runs, nil), at.Offset
		}
		runs[len(runs)-1], end = append(runs[len(runs)-1], at), at.Offset+at.Length
	}
	return runs
}

// FetchRun reads the indexes of a run with one request, and passes each on as soon as it has come. Damage fails only the part
// that has it, and a failed request all that are left.
func FetchRun(ctx context.Context, src Source, parts []*storev1.Location, got func(*storev1.Location, Packed, error)) {
	last := parts[len(parts)-1]
	run := &fileRun{src: src, end: int64(last.Offset + last.Length)}
	defer run.Close()
	for i, at := range parts {
		sealed, err := fetchSealed(ctx, run, at)
		if err != nil {
			for _, at := range parts[i:] {
				got(at, Packed{}, err)
			}
			return
		}
		p, err := Open(at, sealed)
		got(at, p, err)
	}
}
