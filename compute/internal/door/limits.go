package door

import (
	"time"

	"github.com/tidehouse/tidehouse/compute/internal/engine/admission"
	"github.com/tidehouse/tidehouse/compute/internal/sql/resolve"
	"github.com/tidehouse/tidehouse/compute/internal/sql/settings"
)

const (
	// timeGrace lets the engine end a statement first, which may be with a partial result.
	timeGrace = 2 * time.Second
	// forever is as good as no limit, in seconds, and fits a Duration.
	forever = 1e9
)

// limitsOf returns what the node's queue holds a statement to.
func limitsOf(s *resolve.Statement) admission.Limits {
	limits := admission.Limits{ForUser: amount(s, settings.QueriesForUser), UserMemory: amount(s, settings.UserMemory), Wait: admission.DefaultWait}
	if millis := settings.Amount(s.Settings["queue_max_wait_ms"]); millis >= 0 {
		limits.Wait = seconds(millis / 1000)
	}
	// The engine has the same limit, but counts only its own part of the work, and anew for each attempt.
	if most := s.Caller.Profile().Limit(settings.QueryTime); most > 0 {
		limits.Time = seconds(most) + timeGrace
	}
	return limits
}

// amount returns a setting's value as a count, which is 0 if it has none.
func amount(s *resolve.Statement, setting string) uint64 {
	if n := settings.Amount(s.Settings[setting]); n > 0 {
		return uint64(min(n, 1<<62))
	}
	return 0
}

func seconds(n float64) time.Duration { return time.Duration(min(n, forever) * float64(time.Second)) }
