package seal

import (
	"encoding/hex"
	"errors"
	"slices"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestFormatOneKeepsOpening(t *testing.T) {
	sealed, _ := hex.DecodeString("544944450001c964ea2f08071005")
	var got storev1.Progress
	if err := Unmarshal(sealed, &got); err != nil || got.Archived != 7 || got.Checkpoint != 5 {
		t.Fatalf("got %v, %v", &got, err)
	}
}

func TestDamageAndNewerFormatsAreRefused(t *testing.T) {
	sealed, err := Marshal(&storev1.Progress{Archived: 7, Checkpoint: 5})
	if err != nil {
		t.Fatal(err)
	}
	for i := range sealed {
		flipped := slices.Clone(sealed)
		flipped[i] ^= 1
		if Unmarshal(flipped, &storev1.Progress{}) == nil {
			t.Errorf("opened with byte %d flipped", i)
		}
		if err := Unmarshal(sealed[:i], &storev1.Progress{}); !errors.Is(err, ErrCorrupt) {
			t.Errorf("cut at %d: %v", i, err)
		}
	}
	if err := Unmarshal(sealed, &storev1.Location{}); !errors.Is(err, ErrCorrupt) {
		t.Errorf("opened as another type: %v", err)
	}
	sealed[5] = Newest + 1
	if err := Unmarshal(sealed, &storev1.Progress{}); !errors.Is(err, ErrNewer) {
		t.Errorf("newer format: %v", err)
	}
}

func TestFormatOnlyRises(t *testing.T) {
	var f Format
	for _, step := range []struct{ to, want uint32 }{{0, 1}, {3, 3}, {2, 3}} {
		f.Raise(step.to)
		if sealed, err := f.Marshal(&storev1.Progress{}); err != nil || uint32(sealed[5]) != step.want {
			t.Errorf("after a raise to %d: %x, %v", step.to, sealed, err)
		}
	}
}
