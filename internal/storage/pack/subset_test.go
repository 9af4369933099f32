package pack

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/tidehouse/tidehouse/internal/storage/seal"
	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestASubsetHasItsPartsAndNoByteOfOthers(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for _, large := range []int{blockSize + 7, smallPack} {
		var dirs []string
		var files []map[string][]byte
		for range 3 {
			dir, content := writePart(t, r, map[string]int{"a.bin": large, "b.bin": 40_000, "small.bin": 100, "empty.bin": 0})
			dirs, files = append(dirs, dir), append(files, content)
		}
		stored, packed := build(t, dirs...)
		wanted := []*storev1.Location{packed[2].Location, packed[0].Location, packed[2].Location}
		subset := func() (*Subset, []byte, error) {
			o, err := OpenObject(t.Context(), stored, "key", int64(len(stored.data)))
			if err != nil {
				t.Fatal(err)
			}
			s, err := o.Subset(t.Context(), "new", wanted, &seal.Format{})
			if err != nil {
				return nil, nil, err
			}
			data, err := io.ReadAll(s.Stream(t.Context()))
			return s, data, err
		}
		s, data, err := subset()
		if err != nil || int64(len(data)) != s.Size {
			t.Fatalf("copied %d bytes of %v: %v", len(data), s, err)
		}
		copied := &object{data: data}
		if all, err := ReadParts(t.Context(), copied, "key", s.Size); err != nil || len(all) != 2 {
			t.Errorf("the trailer has %v, %v", all, err)
		}
		for _, i := range []int{0, 2} {
			at := s.Locations[packed[i].Location.Offset]
			p, err := Fetch(t.Context(), copied, at)
			if err != nil || len(p.Index.Files) != len(files[i]) || at.Pack != "new" || at.PackParts != 2 || at.PackBytes != uint64(s.Size) {
				t.Fatalf("part %d is at %v: %v", i, at, err)
			}
			for n, f := range p.Index.Files {
				var got bytes.Buffer
				if err := p.Copy(t.Context(), &got, copied, n, 0, f.Size); err != nil || !bytes.Equal(got.Bytes(), files[i][f.Name]) {
					t.Errorf("file %s of part %d differs: %v", f.Name, i, err)
				}
			}
		}
		for name, content := range files[1] {
			if len(content) > 0 && bytes.Contains(data, content[:32]) {
				t.Errorf("the copy has file %s of the part that was left out", name)
			}
		}
		for _, at := range []uint64{0, packed[2].Location.Offset + 20} {
			stored.data[at] ^= 1
			if _, _, err := subset(); !errors.Is(err, seal.ErrCorrupt) {
				t.Errorf("with byte %d damaged: %v", at, err)
			}
			stored.data[at] ^= 1
		}
	}
}
