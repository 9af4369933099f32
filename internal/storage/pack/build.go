// Package pack lays the files of MergeTree parts out in one immutable object, and reads them back checked.
//
// A pack holds each part's large files, and then each part's sealed PartIndex, which has the small files
// inline, so that one GET brings all that the engine needs to load the parts. A sealed PackIndex and its
// length, as a big-endian uint32, end the pack. Readers go by offsets, and assume no place for an index.
package pack

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sort"
	"strings"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	blockSize = 64 << 10
	// Column data is inline up to the first size, marks and indexes up to the second, and together up to the third.
	inlineData  = 32 << 10
	inlineOther = 1 << 20
	inlineTotal = 4 << 20
)

// Builder is a pack that is ready to upload. It reads large files in place, so they must stay until then.
type Builder struct {
	format  *seal.Format
	size    int64
	extents []extent
	index   storev1.PackIndex
}

// extent is a run of the pack, held in memory or in a file.
type extent struct {
	offset, size int64
	data         []byte
	path         string
}

// Packed is a part as it stands in a pack.
type Packed struct {
	Location *storev1.Location
	Index    *storev1.PartIndex
	Sealed   []byte // the bytes at Location
}

// Build lays out a pack of the parts in these folders, and returns each one's place in it.
func Build(name string, dirs []string, format *seal.Format) (*Builder, []Packed, error) {
	b := &Builder{format: format}
	packed := make([]Packed, len(dirs))
	for i, dir := range dirs {
		var err error
		if packed[i], err = b.add(dir); err != nil {
			return nil, nil, fmt.Errorf("pack part %s: %w", filepath.Base(dir), err)
		}
	}
	if err := b.finish(name, packed); err != nil {
		return nil, nil, err
	}
	return b, packed, nil
}

// finish appends the parts' indexes and the trailer, and gives each part its location.
func (b *Builder) finish(name string, packed []Packed) error {
	for i, p := range packed {
		packed[i].Location = &storev1.Location{Pack: name, Offset: uint64(b.size), Length: uint64(len(p.Sealed))}
		b.index.Parts = append(b.index.Parts, packed[i].Location)
		b.appendBytes(p.Sealed)
	}
	trailer, err := b.format.Marshal(&b.index)
	if err != nil {
		return err
	}
	b.appendBytes(binary.BigEndian.AppendUint32(trailer, uint32(len(trailer))))
	describe(b.index.Parts, b.size)
	return nil
}

// describe tells all the parts of a pack how many they are, and its size.
func describe(parts []*storev1.Location, size int64) {
	for _, at := range parts {
		at.PackParts, at.PackBytes = uint32(len(parts)), uint64(size)
	}
}

// add appends a part's large files, and returns its index, which has no location yet.
func (b *Builder) add(dir string) (Packed, error) {
	files, err := list(dir)
	if err != nil {
		return Packed{}, err
	}
	room, buf := uint64(inlineTotal), make([]byte, blockSize)
	for _, f := range files {
		path := filepath.Join(dir, filepath.FromSlash(f.Name))
		if f.Size <= min(room, inlineLimit(f.Name)) {
			room -= f.Size
			if f.Inline, err = os.ReadFile(path); err == nil && uint64(len(f.Inline)) != f.Size {
				err = fmt.Errorf("%s changed while it was read", f.Name)
			}
		} else {
			f.Offset = uint64(b.size)
			b.append(extent{path: path, size: int64(f.Size)})
			f.Checksums, err = checksums(path, f.Size, buf)
		}
		if err != nil {
			return Packed{}, err
		}
	}
	p := Packed{Index: &storev1.PartIndex{Files: files, BlockSize: blockSize}}
	p.Sealed, err = b.format.Marshal(p.Index)
	return p, err
}

func inlineLimit(name string) uint64 {
	if strings.HasSuffix(name, ".bin") {
		return inlineData
	}
	return inlineOther
}

// list returns a part's files in the order of their claim to be inline: column data last, small ones first.
func list(dir string) ([]*storev1.PartFile, error) {
	var files []*storev1.PartFile
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, d fs.DirEntry, err error) error {
		if err != nil || d.IsDir() {
			return err
		}
		info, err := d.Info()
		if err == nil {
			files = append(files, &storev1.PartFile{Name: name, Size: uint64(info.Size())})
		}
		return err
	})
	slices.SortStableFunc(files, func(a, b *storev1.PartFile) int {
		return cmp.Or(cmp.Compare(inlineLimit(b.Name), inlineLimit(a.Name)), cmp.Compare(a.Size, b.Size))
	})
	return files, err
}

func checksums(path string, size uint64, buf []byte) ([]uint32, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	var sums []uint32
	for size > 0 {
		block := buf[:min(size, blockSize)]
		if _, err := io.ReadFull(f, block); err != nil {
			return nil, err
		}
		sums = append(sums, seal.Checksum(block))
		size -= uint64(len(block))
	}
	return sums, nil
}

func (b *Builder) appendBytes(data []byte) { b.append(extent{data: data, size: int64(len(data))}) }

func (b *Builder) append(e extent) {
	e.offset = b.size
	b.size += e.size
	b.extents = append(b.extents, e)
}

// Size is the pack's length in bytes.
func (b *Builder) Size() int64 { return b.size }

// ReadAt reads the pack. It is safe for concurrent use.
func (b *Builder) ReadAt(p []byte, offset int64) (int, error) {
	i := sort.Search(len(b.extents), func(i int) bool { return b.extents[i].offset+b.extents[i].size > offset })
	n := 0
	for ; n < len(p); i++ {
		if i == len(b.extents) {
			return n, io.EOF
		}
		e := b.extents[i]
		from := offset + int64(n) - e.offset
		piece := p[n : n+int(min(int64(len(p)-n), e.size-from))]
		if err := e.read(piece, from); err != nil {
			// Not wrapped: an io.EOF from a file that shrank must not pass for the end of the pack.
			return n, fmt.Errorf("read %s: %s", e.path, err.Error())
		}
		n += len(piece)
	}
	return n, nil
}

func (e extent) read(p []byte, from int64) error {
	var r io.ReaderAt = bytes.NewReader(e.data)
	if e.path != "" {
		f, err := os.Open(e.path)
		if err != nil {
			return err
		}
		defer f.Close()
		r = f
	}
	_, err := r.ReadAt(p, from)
	return err
}
