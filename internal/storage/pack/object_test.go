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

func TestAFlippedByteAnywhereFailsJustOneCheckAndStopsACopy(t *testing.T) {
	seed := rand.Uint64()
	t.Logf("seed %d", seed)
	r := rand.New(rand.NewPCG(seed, 0))
	for _, large := range []int{blockSize + 7, smallPack} {
		first, _ := writePart(t, r, map[string]int{"a.bin": large, "count.txt": 3})
		second, _ := writePart(t, r, map[string]int{"a.bin": 2 * blockSize, "b.bin": 40_000, "a.cmrk2": 900})
		stored, packed := build(t, first, second)
		a, b := packed[0].Location, packed[1].Location
		// The files of each part, the index of each, and the trailer, with the check that each belongs to.
		ends, owners := []uint64{uint64(large), a.Offset, b.Offset, b.Offset + b.Length, uint64(len(stored.data))}, []int{0, 1, 0, 1, 2}
		examine := func() (checks [3]error, copied []byte, err error) {
			o, err := OpenObject(t.Context(), stored, "key", int64(len(stored.data)))
			if err != nil {
				t.Fatal(err)
			}
			checks = [3]error{o.CheckPart(t.Context(), a), o.CheckPart(t.Context(), b), o.CheckTrailer(t.Context())}
			body, err := o.Stream(t.Context(), []*storev1.Location{b, a, b})
			if err == nil {
				copied, err = io.ReadAll(body)
			}
			return checks, copied, err
		}
		if checks, copied, err := examine(); errors.Join(checks[0], checks[1], checks[2], err) != nil || !bytes.Equal(copied, stored.data) {
			t.Fatalf("a sound pack: checks %v, %d of %d bytes copied, %v", checks, len(copied), len(stored.data), err)
		}
		if large < smallPack && stored.gets != 1 {
			t.Errorf("a small pack took %d GETs", stored.gets)
		}
		start := uint64(0)
		for region, end := range ends {
			for _, at := range []uint64{start, end - 1, start + r.Uint64N(end-start), start + r.Uint64N(end-start)} {
				stored.data[at] ^= 0x10
				checks, copied, err := examine()
				stored.data[at] ^= 0x10
				for i, err := range checks {
					if damaged := errors.Is(err, seal.ErrCorrupt) || errors.Is(err, seal.ErrNewer); damaged != (i == owners[region]) {
						t.Errorf("byte %d is in region %d, but check %d gave %v", at, region, i, err)
					}
				}
				if owners[region] < 2 && (err == nil || uint64(len(copied)) > at) {
					t.Errorf("byte %d is damaged, but %d were copied, then %v", at, len(copied), err)
				}
			}
			start = end
		}
		stored.data = stored.data[:b.Offset+b.Length-1]
		if checks, _, err := examine(); checks[0] != nil || !errors.Is(checks[1], seal.ErrCorrupt) || !errors.Is(err, seal.ErrCorrupt) {
			t.Errorf("a pack cut short: checks %v, copy %v", checks, err)
		}
	}
}
