package kubeapi

import "testing"

func TestQuantityReadsWhatKubernetesWrites(t *testing.T) {
	for text, want := range map[string]Quantity{"4": 4, "1500m": 1.5, "5M": 5e6, "100k": 1e5, "2Ki": 2048, "1e3": 1000, "0": 0} {
		var got Quantity
		if err := got.UnmarshalText([]byte(text)); err != nil || got != want {
			t.Errorf("%s: got %v (%v), want %v", text, got, err, want)
		}
	}
	for _, text := range []string{"", "m", "4mm", "4 k", "four"} {
		if err := new(Quantity).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a quantity", text)
		}
	}
	if text, _ := Quantity(7.0 / 3).MarshalText(); string(text) != "2333m" {
		t.Errorf("7/3 is written as %s, want 2333m", text)
	}
}
