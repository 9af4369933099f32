package functions

import (
	"maps"
	"slices"
	"testing"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

func TestOnlyChangedFunctionsGoToTheEngine(t *testing.T) {
	from := map[string]string{"kept": "x -> x", "changed": "x -> 1", "dropped": "x -> 2"}
	to := map[string]string{"kept": "x -> x", "changed": "x -> 3", "added": "x -> 4"}
	want := []string{
		"CREATE OR REPLACE FUNCTION `added` AS x -> 4", "CREATE OR REPLACE FUNCTION `changed` AS x -> 3",
		"DROP FUNCTION IF EXISTS `dropped`",
	}
	if got := slices.Sorted(slices.Values(changes(from, to))); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWhatCallsAVolatileFunctionIsVolatile(t *testing.T) {
	builtin := map[string]bool{"rand": true}
	volatile := withCallers(builtin, map[string]*storev1.Function{
		"Outer": {Lambda: "x -> inner(x)"}, "inner": {Lambda: "x -> x + RAND()"}, "steady": {Lambda: "rand -> rand || 'rand()'"},
	})
	if got := slices.Sorted(maps.Keys(volatile)); !slices.Equal(got, []string{"inner", "outer", "rand"}) || len(builtin) != 1 {
		t.Errorf("volatile are %q, and the engine's own have become %v", got, builtin)
	}
}
