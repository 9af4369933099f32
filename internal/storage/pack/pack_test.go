package pack

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
)

type object struct {
	data  []byte
	gets  int
	asked int64
}

func (o *object) Range(_ context.Context, _ string, offset, length int64) (io.ReadCloser, error) {
	o.gets, o.asked = o.gets+1, o.asked+length
	return io.NopCloser(bytes.NewReader(o.data[offset : offset+length])), nil
}

func writePart(t *testing.T, r *rand.Rand, sizes map[string]int) (string, map[string][]byte) {
	dir, files := t.TempDir(), map[string][]byte{}
	for name, size := range sizes {
		files[name] = make([]byte, size)
		for i := range files[name] {
			files[name][i] = byte(r.Uint32())
		}
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, files[name], 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir, files
}

func build(t *testing.T, dirs ...string) (*object, []Packed) {
	b, packed, err := Build("name", dirs, &seal.Format{})
	if err != nil {
		t.Fatal(err)
	}
	data, err := io.ReadAll(io.NewSectionReader(b, 0, b.Size()))
	if err != nil {
		t.Fatal(err)
	}
	return &object{data: data}, packed
}

func TestAnyRangeReadsBackAndMetadataCostsOneGet(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	first, _ := writePart(t, r, map[string]int{"a.bin": 100_000})
	second, want := writePart(t, r, map[string]int{
		"a.bin": 3*blockSize + 5, "b.bin": 2 * blockSize, "empty.bin": 0, "a.cmrk2": 200_000, "p.proj/count.txt": 3,
	})
	o, packed := build(t, first, second)
	p, err := Fetch(t.Context(), o, packed[1].Location)
	if err != nil || len(p.Index.Files) != len(want) {
		t.Fatalf("got %v, %v", p.Index, err)
	}
	for n, f := range p.Index.Files {
		o.gets = 0
		for i := range 50 {
			from, to := uint64(0), f.Size
			if i > 0 {
				to = r.Uint64N(f.Size + 1)
				from = r.Uint64N(to + 1)
			}
			var got bytes.Buffer
			if err := p.Copy(t.Context(), &got, o, n, from, to); err != nil || !bytes.Equal(got.Bytes(), want[f.Name][from:to]) {
				t.Fatalf("%s[%d:%d] differs: %v", f.Name, from, to, err)
			}
		}
		if !strings.HasSuffix(f.Name, ".bin") && o.gets > 0 {
			t.Errorf("%s took %d more GETs", f.Name, o.gets)
		}
	}
}

func TestAFlippedByteIsAnErrorThatNamesThePack(t *testing.T) {
	dir, _ := writePart(t, rand.New(rand.NewPCG(1, 0)), map[string]int{"a.bin": 2 * blockSize})
	o, packed := build(t, dir)
	o.data[blockSize+1] ^= 1
	var got bytes.Buffer
	err := packed[0].Copy(t.Context(), &got, o, 0, 0, 2*blockSize)
	if !errors.Is(err, seal.ErrCorrupt) || !strings.Contains(err.Error(), "packs/name") || got.Len() != blockSize {
		t.Errorf("wrote %d bytes, then %v", got.Len(), err)
	}
	o.data[packed[0].Location.Offset+12] ^= 1
	if _, err := Fetch(t.Context(), o, packed[0].Location); !errors.Is(err, seal.ErrCorrupt) {
		t.Errorf("damaged index: %v", err)
	}
}
