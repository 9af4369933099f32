package resolve

import (
	"maps"
	"strings"

	"github.com/tidehouse/tidehouse/compute/internal/engine"
)

// WithSettings returns the statement with its query parameters, and with only those settings from outside its text that keep allows.
func (s *Statement) WithSettings(keep func(name string) bool) *Statement {
	drop := func(name string) bool { return !strings.HasPrefix(name, engine.ParameterPrefix) && !keep(name) }
	next := *s
	next.Params, next.Settings = maps.Clone(s.Params), maps.Clone(s.Settings)
	maps.DeleteFunc(next.Params, func(name string, _ []string) bool { return drop(name) })
	maps.DeleteFunc(next.Settings, func(name, _ string) bool { return drop(name) })
	return &next
}

// WithoutSettings is WithSettings for none.
func (s *Statement) WithoutSettings() *Statement {
	return s.WithSettings(func(string) bool { return false })
}
