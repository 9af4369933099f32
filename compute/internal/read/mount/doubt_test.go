package mount

import "testing"

func TestALoadIsDoubtedIfItOverlapsADrop(t *testing.T) {
	// A drop runs from ( to ), and the load from [ to ].
	for order, want := range map[string]bool{
		"[]": false, "()[]": false, "[]()": false, "(())[]": false,
		"[()]": true, "([])": true, "([)]": true, "[(])": true, "(()[])": true,
	} {
		var d doubts
		var ends []func()
		var doubted func() bool
		for _, event := range order {
			switch event {
			case '(':
				ends = append(ends, d.raise())
			case ')':
				ends[0]()
				ends = ends[1:]
			case '[':
				doubted = d.watch()
			case ']':
				if got := doubted(); got != want {
					t.Errorf("%s: doubted is %t", order, got)
				}
			}
		}
	}
}
