package engine

import "testing"

// The values are the engine's lower(hex(reverse(sipHash128(object)))).
func TestCacheKeyIsTheEngines(t *testing.T) {
	for object, want := range map[string]string{
		"":                                "f711edcba8b6b5e5e983a656dbc1b532",
		"p/is/_MQ":                        "5d8e4891d4db2c51efb8407529c41a42",
		"p/205f6777-1.16271236.226809.17": "9e7f2d55b19a70590ff59e995a9dcfa3",
	} {
		if got := CacheKey(object); got != want {
			t.Errorf("%q: got %s, want %s", object, got, want)
		}
	}
}
