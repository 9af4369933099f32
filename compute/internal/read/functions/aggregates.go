package functions

import "strings"

// MayAggregate reports whether a name is that of one of the engine's aggregate functions, with any suffix in place of combinators.
func (r *Registry) MayAggregate(name string) bool {
	name = strings.ToLower(name)
	if f, known := r.builtin.Builtin[name]; known {
		return f.Aggregate
	}
	for end := range len(name) {
		if r.builtin.Builtin[name[:end]].Aggregate {
			return true
		}
	}
	return false
}
