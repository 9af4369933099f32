package pack

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// summed is a run of a pack with a checksum for each block.
type summed struct {
	offset, size, block uint64
	checksums           []uint32
}

// Stream reads the whole pack. It yields no byte of these parts that has not passed its checksum, so a copy
// of a damaged one never reaches its end.
func (o *Object) Stream(ctx context.Context, parts []*storev1.Location) (io.ReadCloser, error) {
	var runs []summed
	seen := map[uint64]bool{} // Clones share parts.
	for _, at := range parts {
		if seen[at.Offset] {
			continue
		}
		seen[at.Offset] = true
		p, err := Fetch(ctx, o, at)
		if err != nil {
			return nil, err
		}
		runs = append(runs, summed{at.Offset, at.Length, at.Length, []uint32{seal.Checksum(p.Sealed)}})
		for _, f := range p.Index.Files {
			if len(f.Checksums) > 0 {
				runs = append(runs, summed{f.Offset, f.Size, uint64(p.Index.BlockSize), f.Checksums})
			}
		}
	}
	slices.SortFunc(runs, func(a, b summed) int { return cmp.Compare(a.offset, b.offset) })
	body, err := o.Range(ctx, "", 0, o.size)
	if err != nil {
		return nil, err
	}
	return &stream{ReadCloser: body, key: o.key, size: uint64(o.size), runs: runs}, nil
}

type stream struct {
	io.ReadCloser
	key        string
	at, size   uint64
	runs       []summed // those that end after at, in order
	buf, ready []byte
	err        error
}

func (s *stream) Read(p []byte) (int, error) {
	if len(s.ready) == 0 && s.err == nil {
		s.ready, s.err = s.next()
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, s.err
}

// next returns the next block, or some of the bytes before it that no checksum covers.
func (s *stream) next() ([]byte, error) {
	if s.at == s.size {
		return nil, io.EOF
	}
	run := summed{offset: s.size}
	if len(s.runs) > 0 {
		run = s.runs[0]
	}
	if s.at < run.offset {
		return s.take(min(blockSize, run.offset-s.at))
	}
	start, end := s.at, run.offset+run.size
	data, err := s.take(min(run.block, end-start))
	if err == nil && seal.Checksum(data) != run.checksums[(start-run.offset)/run.block] {
		return nil, fmt.Errorf("%w: %s fails its checksum at byte %d", seal.ErrCorrupt, s.key, start)
	}
	if s.at == end {
		s.runs = s.runs[1:]
	}
	return data, err
}

func (s *stream) take(n uint64) ([]byte, error) {
	s.buf = slices.Grow(s.buf[:0], int(n))[:n]
	if _, err := io.ReadFull(s.ReadCloser, s.buf); err != nil {
		// Not wrapped: an io.EOF must not pass for the end of the pack.
		return nil, fmt.Errorf("read %s: %s", s.key, err.Error())
	}
	s.at += n
	return s.buf, nil
}
