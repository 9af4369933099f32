package pack

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
)

// maxGap is how many bytes between two files are cheaper to read in vain than another request is.
const maxGap = 1 << 20

// Runs divides some of the part's large files, by their numbers, into runs that are each worth one request.
func (p Packed) Runs(files []int) (runs [][]int) {
	var end uint64
	for _, n := range slices.Sorted(slices.Values(files)) {
		f := p.Index.Files[n]
		if runs == nil || f.Offset-end > maxGap {
			runs = append(runs, nil)
		}
		runs[len(runs)-1], end = append(runs[len(runs)-1], n), f.Offset+f.Size
	}
	return runs
}

// ReadRun reads the files of a run whole and checked, with one request. It passes each on as soon as it has come.
func (p Packed) ReadRun(ctx context.Context, src Source, files []int, got func(n int, data []byte)) error {
	last := p.Index.Files[files[len(files)-1]]
	run := &fileRun{src: src, end: int64(last.Offset + last.Size)}
	defer run.Close()
	for _, n := range files {
		size := p.Index.Files[n].Size
		data := bytes.NewBuffer(make([]byte, 0, size))
		if err := p.Copy(ctx, data, run, n, 0, size); err != nil {
			return err
		}
		got(n, data.Bytes())
	}
	return nil
}

// fileRun serves rising ranges from one response. A part's large files stand in the order of its index, without gaps.
type fileRun struct {
	src     Source
	at, end int64
	body    io.ReadCloser
}

func (r *fileRun) Range(ctx context.Context, key string, offset, length int64) (_ io.ReadCloser, err error) {
	if r.body == nil || offset < r.at {
		r.Close()
		r.body, err = r.src.Range(ctx, key, offset, max(length, r.end-offset))
	} else if _, err = io.CopyN(io.Discard, r.body, offset-r.at); err != nil {
		err = fmt.Errorf("read %s: %w", key, err)
	}
	if err != nil {
		return nil, err
	}
	r.at = offset + length
	return io.NopCloser(io.LimitReader(r.body, length)), nil
}

func (r *fileRun) Close() {
	if r.body != nil {
		r.body.Close()
		r.body = nil
	}
}
