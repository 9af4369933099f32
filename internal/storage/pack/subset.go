package pack

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Subset is a new pack of some of another's parts, ready to be copied. It has no byte of the others.
type Subset struct {
	// Locations has each part's place in the new pack, by the offset that it has in the old.
	Locations map[uint64]*storev1.Location
	// Size is the new pack's length in bytes.
	Size int64

	from  *Object
	files []Packed // for each part, where its large files are in the old pack
	end   int64    // of the last of those
	tail  *Builder // the indexes and the trailer
}

// Distinct returns each of these places in one pack once, in order. Clones share parts.
func Distinct(parts []*storev1.Location) []*storev1.Location {
	sorted := slices.SortedFunc(slices.Values(parts), func(a, b *storev1.Location) int { return cmp.Compare(a.Offset, b.Offset) })
	return slices.CompactFunc(sorted, func(a, b *storev1.Location) bool { return a.Offset == b.Offset })
}

// Subset reads the indexes of these parts, and lays them out in the order of Distinct as a pack of this name.
func (o *Object) Subset(ctx context.Context, name string, parts []*storev1.Location, format *seal.Format) (*Subset, error) {
	s := &Subset{Locations: map[uint64]*storev1.Location{}, from: o, tail: &Builder{format: format}}
	var packed []Packed
	var err error
	for _, run := range IndexRuns(Distinct(parts)) {
		FetchRun(ctx, o, run, func(_ *storev1.Location, old Packed, failure error) {
			if err = cmp.Or(err, failure); err == nil {
				var p Packed
				p.Sealed, err = format.Marshal(s.place(old))
				packed = append(packed, p)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	if err := s.tail.finish(name, packed); err != nil {
		return nil, err
	}
	for i, p := range packed {
		s.Locations[s.files[i].Location.Offset] = p.Location
	}
	s.Size = s.tail.size
	return s, nil
}

// place gives a part's large files the next offsets, and returns its index with those.
func (s *Subset) place(p Packed) *storev1.PartIndex {
	large := &storev1.PartIndex{BlockSize: p.Index.BlockSize}
	for _, f := range p.Index.Files {
		if len(f.Checksums) > 0 {
			large.Files = append(large.Files, &storev1.PartFile{Name: f.Name, Size: f.Size, Offset: f.Offset, Checksums: f.Checksums})
			s.end = max(s.end, int64(f.Offset+f.Size))
			f.Offset = uint64(s.tail.size)
			s.tail.size += int64(f.Size)
		}
	}
	s.files = append(s.files, Packed{Location: p.Location, Index: large})
	return p.Index
}

// Stream reads the new pack. It yields no byte that has not passed its checksum, so a copy of a damaged part never reaches its end.
func (s *Subset) Stream(ctx context.Context) io.ReadCloser {
	r, w := io.Pipe()
	go func() { w.CloseWithError(s.write(ctx, w)) }()
	return r
}

func (s *Subset) write(ctx context.Context, w io.Writer) error {
	run := &fileRun{src: s.from, end: s.end}
	defer run.Close()
	for _, p := range s.files {
		for n, f := range p.Index.Files {
			if err := p.Copy(ctx, w, run, n, 0, f.Size); err != nil {
				if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
					err = errors.New(err.Error()) // It must not pass for the end of the new pack.
				}
				return err
			}
		}
	}
	for _, e := range s.tail.extents {
		if _, err := w.Write(e.data); err != nil {
			return err
		}
	}
	return nil
}
