package scope

import (
	"slices"
	"time"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

// ParseTime reads a moment as as_of and SEEK take it. One without a zone is in UTC.
func ParseTime(text string) (time.Time, bool) {
	for _, form := range []string{time.DateTime, time.RFC3339, "2006-01-02T15:04:05", time.DateTime + "Z07:00", time.DateOnly} {
		if at, err := time.Parse(form, text); err == nil {
			return at, true
		}
	}
	return time.Time{}, false
}

// Snapshot returns the snapshot of this name in the current version, or nil.
func (s Scope) Snapshot(name string) *storev1.NamedSnapshot {
	if i := slices.IndexFunc(s.Head.Snapshots, func(n *storev1.NamedSnapshot) bool { return n.Name == name }); i >= 0 {
		return s.Head.Snapshots[i]
	}
	return nil
}
