package bytesize

import (
	"math"
	"testing"
)

func TestSetReadsNumbersAndSuffixes(t *testing.T) {
	for text, want := range map[string]Size{
		"0": 0, "1048576": MiB, "512MiB": 512 * MiB, "1.5gib": 1536 * MiB, "10 GB": 10e9, "7B": 7,
		"9223372036854775807": math.MaxInt64,
	} {
		var got, again Size
		if err := got.Set(text); err != nil || got != want {
			t.Errorf("Set(%q) = %d, %v; want %d", text, got, err, want)
		}
		if err := again.Set(want.String()); err != nil || again != want {
			t.Errorf("%d prints as %q, which reads back as %d, %v", want, want.String(), again, err)
		}
	}
}

func TestSetRefusesWhatIsNotASize(t *testing.T) {
	for _, text := range []string{"", "-1", "MiB", "12 parsecs", "1.2.3", "8EiB"} {
		size := KiB
		if err := size.Set(text); err == nil || size != KiB {
			t.Errorf("Set(%q) = %v and left %d, want an error and no change", text, err, size)
		}
	}
}
