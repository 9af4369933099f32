package pack

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/tidehouse/tidehouse/internal/storage/layout"
	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// Source streams a range of an object with one request.
type Source interface {
	Range(ctx context.Context, key string, offset, length int64) (io.ReadCloser, error)
}

// Fetch reads a part's index with one request.
func Fetch(ctx context.Context, src Source, at *storev1.Location) (Packed, error) {
	sealed, err := fetchSealed(ctx, src, at)
	if err != nil {
		return Packed{}, err
	}
	return Open(at, sealed)
}

func fetchSealed(ctx context.Context, src Source, at *storev1.Location) ([]byte, error) {
	return readRange(ctx, src, layout.Pack(at.Pack), int64(at.Offset), int64(at.Length))
}

func readRange(ctx context.Context, src Source, key string, offset, length int64) ([]byte, error) {
	body, err := src.Range(ctx, key, offset, length)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	data := make([]byte, length)
	if _, err := io.ReadFull(body, data); err != nil {
		return nil, fmt.Errorf("read %s: %w", key, err)
	}
	return data, nil
}

// Open checks and decodes the bytes at a part's location.
func Open(at *storev1.Location, sealed []byte) (Packed, error) {
	p := Packed{Location: at, Index: &storev1.PartIndex{}, Sealed: sealed}
	if err := seal.Unmarshal(sealed, p.Index); err != nil {
		return Packed{}, fmt.Errorf("read %s: %w", layout.Pack(at.Pack), err)
	}
	return p, nil
}

// Copy writes bytes [from, to) of the part's nth file to w, with at most one request. It writes no byte
// that has not passed its checksum.
func (p Packed) Copy(ctx context.Context, w io.Writer, src Source, n int, from, to uint64) error {
	if n < 0 || n >= len(p.Index.Files) || from > to || to > p.Index.Files[n].Size {
		return fmt.Errorf("a part in %s has no bytes [%d, %d) in file %d", layout.Pack(p.Location.Pack), from, to, n)
	}
	f := p.Index.Files[n]
	if from == to {
		return nil
	}
	if len(f.Checksums) == 0 {
		_, err := w.Write(f.Inline[from:to])
		return err
	}
	key, block := layout.Pack(p.Location.Pack), uint64(p.Index.BlockSize)
	start, stop := from/block*block, min(f.Size, (to+block-1)/block*block)
	body, err := src.Range(ctx, key, int64(f.Offset+start), int64(stop-start))
	if err != nil {
		return err
	}
	defer body.Close()
	buf := make([]byte, block)
	for at := start; at < stop; at += block {
		data := buf[:min(block, stop-at)]
		if _, err := io.ReadFull(body, data); err != nil {
			return fmt.Errorf("read %s: %w", key, err)
		}
		if seal.Checksum(data) != f.Checksums[at/block] {
			return fmt.Errorf("%w: %s fails its checksum at byte %d, in file %s", seal.ErrCorrupt, key, f.Offset+at, f.Name)
		}
		if _, err := w.Write(data[max(at, from)-at : min(uint64(len(data)), to-at)]); err != nil {
			return err
		}
	}
	return nil
}

// Matches reports whether data is certainly what the part's nth file has at an offset. Only whole blocks can be.
func (p Packed) Matches(n int, offset uint64, data []byte) bool {
	f, block := p.Index.Files[n], uint64(p.Index.BlockSize)
	if offset+uint64(len(data)) > f.Size {
		return false
	}
	if len(f.Checksums) == 0 {
		return bytes.HasPrefix(f.Inline[offset:], data)
	}
	for piece := range slices.Chunk(data, int(block)) {
		if offset%block != 0 || seal.Checksum(piece) != f.Checksums[offset/block] {
			return false
		}
		offset += block
	}
	return true
}
