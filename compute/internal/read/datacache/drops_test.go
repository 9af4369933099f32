package datacache

import "testing"

func TestALoadLearnsOfEveryDropThatOverlapsIt(t *testing.T) {
	// A drop runs from ( to ), and the load from [ to ].
	for order, want := range map[string]bool{
		"[]": false, "()[]": false, "[]()": false, "(())[]": false,
		"[()]": true, "([])": true, "([)]": true, "[(])": true, "(()[])": true,
	} {
		var d dropCounter
		var ends []func()
		var overlapped func() bool
		for _, event := range order {
			switch event {
			case '(':
				ends = append(ends, d.begin())
			case ')':
				ends[0]()
				ends = ends[1:]
			case '[':
				overlapped = d.watch()
			case ']':
				if got := overlapped(); got != want {
					t.Errorf("%s: overlapped is %t", order, got)
				}
			}
		}
	}
}
