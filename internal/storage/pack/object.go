package pack

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// smallPack is the size up to which an Object is read with one request.
	smallPack = 4 << 20
	// maxTrailer is far more than any PackIndex takes. It keeps a damaged length from filling memory.
	maxTrailer = 64 << 20
)

// Object is a stored pack that is checked or copied as a whole. Its errors that wrap seal.ErrCorrupt or
// seal.ErrNewer are about the stored bytes; all others are about reaching them.
type Object struct {
	src  Source
	key  string
	size int64
	data []byte // all of a small pack
}

// OpenObject returns the pack of this size at a key, which need not be the one that its name implies.
func OpenObject(ctx context.Context, src Source, key string, size int64) (*Object, error) {
	o := &Object{src: src, key: key, size: size}
	var err error
	if size <= smallPack {
		o.data, err = o.read(ctx, 0, size)
	}
	return o, err
}

// Range makes the pack a Source, whatever the key.
func (o *Object) Range(ctx context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	switch {
	case offset < 0 || length < 1 || length > o.size-offset:
		return nil, fmt.Errorf("%w: %s is cut short at %d bytes", seal.ErrCorrupt, o.key, o.size)
	case o.data != nil:
		return io.NopCloser(bytes.NewReader(o.data[offset : offset+length])), nil
	}
	return o.src.Range(ctx, o.key, offset, length)
}

func (o *Object) read(ctx context.Context, offset, length int64) ([]byte, error) {
	return readRange(ctx, o, o.key, offset, length)
}

// CheckPart reads a part's index and every block of its files.
func (o *Object) CheckPart(ctx context.Context, at *storev1.Location) error {
	p, err := Fetch(ctx, o, at)
	for n, f := range p.Index.GetFiles() {
		if err == nil {
			err = p.Copy(ctx, io.Discard, o, n, 0, f.Size)
		}
	}
	return err
}

// CheckTrailer reads the PackIndex that ends the pack.
func (o *Object) CheckTrailer(ctx context.Context) error {
	_, err := o.Parts(ctx)
	return err
}

// Parts returns the places of all the pack's parts in their order, as its trailer has them.
func (o *Object) Parts(ctx context.Context) ([]*storev1.Location, error) {
	end := o.size - 4
	b, err := o.read(ctx, end, 4)
	if err != nil {
		return nil, err
	}
	length := int64(binary.BigEndian.Uint32(b))
	if length == 0 || length > min(end, maxTrailer) {
		return nil, fmt.Errorf("%w: %s does not end in a PackIndex", seal.ErrCorrupt, o.key)
	}
	if b, err = o.read(ctx, end-length, length); err != nil {
		return nil, err
	}
	index := &storev1.PackIndex{}
	if err := seal.Unmarshal(b, index); err != nil {
		return nil, fmt.Errorf("read %s: %w", o.key, err)
	}
	describe(index.Parts, o.size)
	return index.Parts, nil
}

// ReadParts is Object.Parts for a pack of which nothing else is wanted.
func ReadParts(ctx context.Context, src Source, key string, size int64) ([]*storev1.Location, error) {
	return (&Object{src: src, key: key, size: size}).Parts(ctx)
}

// Damaged reports whether an error is about a pack's stored bytes, and not about reaching them.
func Damaged(err error) bool { return errors.Is(err, seal.ErrCorrupt) || errors.Is(err, seal.ErrNewer) }
