package schema

import (
	"strings"

	storev1 "github.com/tidehouse/tidehouse/proto/tidehouse/store/v1"
)

const (
	// ReplicatedSetting is Tidehouse's own. It says that a table drops repeated inserts as a Replicated one does.
	ReplicatedSetting = "replicated_deduplication"
	// PlainWindowSetting is how many inserts any other table remembers.
	PlainWindowSetting = "non_replicated_deduplication_window"
)

// Window is how many of its latest inserts a table remembers, and for how long. 0 seconds is no limit.
type Window struct{ Inserts, Seconds uint32 }

func bounded(s *storev1.Schema, name string, otherwise uint64) uint32 {
	return uint32(min(Number(s, name, otherwise), 1<<31-1))
}

func replicated(s *storev1.Schema) bool { return Number(s, ReplicatedSetting, 0) != 0 }

func replicatedWindow(s *storev1.Schema) uint32 {
	return bounded(s, "replicated_deduplication_window", 10_000)
}

// ContentWindow returns the window of the inserts that a table knows by their rows. It is zero if there are none.
func ContentWindow(s *storev1.Schema) Window {
	if !replicated(s) {
		return Window{Inserts: bounded(s, PlainWindowSetting, 0)}
	}
	w := Window{replicatedWindow(s), bounded(s, "replicated_deduplication_window_seconds", 3600)}
	if w.Inserts == 0 || w.Seconds == 0 {
		return Window{}
	}
	return w
}

// TokenWindow returns how many tokens a table remembers. Every table does, and for any length of time.
func TokenWindow(s *storev1.Schema) uint32 {
	if plain := bounded(s, PlainWindowSetting, 0); plain != 0 && !replicated(s) {
		return plain
	}
	return replicatedWindow(s)
}

// NeedsContentFormat reports whether a table has a setting that a build for format 1 cannot load.
func NeedsContentFormat(s *storev1.Schema) bool {
	_, set := Setting(s, ReplicatedSetting)
	return set || Number(s, PlainWindowSetting, 0) != 0
}

// Cancels reports whether the rows of an inserted block may cancel each other out, so that the block leaves no part.
func Cancels(s *storev1.Schema) bool {
	return s.Engine == "SummingMergeTree" || strings.HasSuffix(s.Engine, "CollapsingMergeTree")
}
